"""Decides what in a message is HTML. `<your name>` and `x<y and y>z` are not."""

import html
import re
from collections.abc import Callable

from convdoc.corpus.manuals.html import body_text

# Someone who types "use the <b> tag" has written no HTML.
_HTML = re.compile(
    r"</(?:p|div|span|a|b|i|u|s|del|ins|su[bp]|strike|font|strong|em|li|[ou]l|td|table|body|html|h\d"
    r"|blockquote)>|<br ?/?>",
    re.I,
)
_ENTITY = re.compile(r"&(?:[a-zA-Z]{2,8}|#\d{2,6}|#x[0-9a-fA-F]{2,5});")
_OPENING = re.compile(r"<(?![/!?])(?:([a-zA-Z][\w:-]*+)([^<>]*+)>)?")
_CLOSING = re.compile(r"</([a-zA-Z][\w:-]*+)")
_ATTRIBUTES = re.compile(r"\s*+/?$|\s++(?:hidden|open|nowrap|controls|download)\b|\s[^=]*+=")
_NEEDS_NO_END = {"br", "hr", "p", "li", "td", "th", "tr", "dt", "dd", "wbr", "tbody", "html"}
_LINE_BREAKING = re.compile(r"<(?:p|div|br|li|tr|h\d|blockquote|html|body)[\s/>]", re.I)
_BLOCKQUOTE = re.compile(r"<blockquote>((?:[^<]++|<(?!/?blockquote))*+)</blockquote>", re.I)


def _entity(found: re.Match[str]) -> str:
    """Decodes a whole HTML entity. `html.unescape` alone would also decode a mere prefix of one."""
    text = html.unescape(found[0])
    return found[0] if len(text) > 1 else text


def without_html(body: str, is_quote: Callable[[str], bool] = lambda text: False) -> str:
    """Converts a message's HTML to plain text. Block quotes that `is_quote` accepts are removed."""
    if "<" not in body or not _HTML.search(body):
        return _ENTITY.sub(_entity, body) if "&" in body else body
    closed = {name.lower() for name in _CLOSING.findall(body)} | _NEEDS_NO_END

    def escaped(tag: re.Match[str]) -> str:
        name, rest = (tag[1] or "").lower(), tag[2] or ""
        is_tag = name in closed or (name in ("img", "meta", "link", "input") and "=" in rest)
        if (is_tag and _ATTRIBUTES.match(rest)) or '="' in rest or "='" in rest or rest == " /":
            return tag[0]
        return "&lt;" + tag[0][1:]

    body = _OPENING.sub(escaped, body)
    if not _LINE_BREAKING.search(body):  # typed text with a few tags keeps its lines
        body = body.replace("\n", "<br>")
    return body_text(_BLOCKQUOTE.sub(lambda q: "" if is_quote(body_text(q[1])) else q[0], body))

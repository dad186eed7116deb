"""Tells HTML tags from text that merely has angle brackets, such as `<your name>` or `x<y`.

Parsers take both for tags. So the opening bracket of such text is swapped for a stand-in before
parsing, which keeps every offset, and swapped back in what the parser returns.
"""

import re
from collections import defaultdict

_STAND_IN = "\ufdd0"  # Unicode reserves it for a program's internal use
_VALUE = r"""=\s*+(?:"[^"]*+"|'[^']*+')"""
_TAG = re.compile(rf"<(/?)([a-zA-Z][^\s/<>]*+)((?:{_VALUE}|[^<>])*+)(>?)")
_ATTRIBUTE = re.compile(rf"([^\s=/]++)\s*+({_VALUE}|=\s*+\S*+)?")
_NAME = re.compile(r"[a-z][a-z\d]*+(?:[:._-][a-z\d]++)*+")
_AUTOLINK = re.compile(r"<(?:[\w+.-]{2,32}+:|[^\s@<>]++@)[^\s<>]*+>")
_OFTEN_UNCLOSED = """
b blockquote body br center dd div dl dt em font h1 h2 h3 h4 h5 h6 head hr html i li ol p pre span
strong table tbody td tfoot th thead tr u ul wbr
"""
_NEEDS_NO_END = frozenset(_OFTEN_UNCLOSED.split())
_FLAGS = {"border", "compact", "download", "hidden", "href", "itemscope", "noshade", "nowrap"}


def _is_tag(name: str, rest: str, closed: bool) -> bool:
    attributes = _ATTRIBUTE.findall(rest)
    words = [key for key, value in attributes if not value and key not in _FLAGS and "-" not in key]
    if not _NAME.fullmatch(name):
        return False
    if re.search(_VALUE, rest) or rest.endswith("/") or (closed and len(name) > 1):
        return True
    return not words and (closed or name in _NEEDS_NO_END or "=" in rest)


def protect_brackets(source: str, markdown: bool = False) -> str:
    """Replaces each "<" that looks like the start of a tag but is only text with a stand-in.

    With `markdown`, the brackets of escapes and links are kept, since the parser must see them.
    """
    openings = []
    unclosed: defaultdict[str, list[int]] = defaultdict(list)
    closed = set()
    for tag in _TAG.finditer(source):
        name = tag[2].lower()
        if not tag[1]:
            openings.append((tag.start(), name, tag[3], tag[4]))
            unclosed[name].append(tag.start())
        elif unclosed[name]:
            closed.add(unclosed[name].pop())
    pieces, done = [], 0
    for start, name, rest, end in openings:
        syntax = markdown and (
            source.endswith(("\\", "](", "]: "), 0, start) or _AUTOLINK.match(source, start)
        )
        if not (syntax or (end and _is_tag(name, rest, start in closed))):
            pieces.append(source[done:start])
            done = start + 1
    return _STAND_IN.join([*pieces, source[done:]])


def restore_brackets(text: str) -> str:
    return text.replace(_STAND_IN, "<")

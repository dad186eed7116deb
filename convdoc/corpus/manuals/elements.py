"""Applies HTML elements to the text inside them: hidden text, line breaks, superscripts.

HTML files, the HTML within Markdown and the bodies of messages all go through this one class.
"""

import re
from collections import Counter

from convdoc.corpus.manuals.builder import CELL_EDGE, DocumentBuilder
from convdoc.corpus.manuals.styles import Attributes, Styles
from convdoc.corpus.manuals.tags import restore_brackets

_UNSEEN = {"script", "style", "template", "noscript", "svg", "title", "iframe", "rt", "rp", "xml"}
_STRUCK = {"del", "s", "strike"}
_PAGE_BOILERPLATE = {"nav", "footer"}
_MAIL_BOILERPLATE = re.compile(
    r"_quote\b|yahoo_quoted|signature(?![\w-])|moz-cite|divRplyFwdMsg|\bcite\b"
)
_MARKS = ("class", "id", "type")  # the attributes that mark a quote or a signature
_HEADINGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
_BLOCKS = {"p", "div", "br", "hr", "li", "tr", "dt", "dd", "ul", "ol", "pre", "table", "summary"}
_BLOCKS |= {"section", "article", "header", "main", "aside", "blockquote", "caption", "figcaption"}
_BLOCKS |= {"dl", "details", "figure", "address", "form", "fieldset", "legend", "option", "center"}
_BLOCKS |= _PAGE_BOILERPLATE
_CELLS = {"td", "th"}
_BOXES = {"button", "label", "select", "textarea", "input", "img"}  # set apart within a line
_EMPTY = {"br", "hr", "img", "input", "meta", "link", "wbr", "col", "source", "area", "base"}
_EMPTY |= {"embed", "track", "param"}
# These elements need no end tag: the start of any element listed for them closes them.
_ENDED_BY = {
    "p": (_BLOCKS | _HEADINGS | _CELLS) - {"br"},
    "li": {"li"},
    "dt": {"dt", "dd"},
    "dd": {"dt", "dd"},
    "td": {*_CELLS, "tr", "tbody"},
    "th": {*_CELLS, "tr", "tbody"},
    "tr": {"tr", "tbody"},
    "thead": {"tbody"},
    "option": {"option"},
}
_READ_ON = re.compile(r"(?:st|nd|rd|th|er|re|e|o|a)\b|[^\w+\u2212-]")  # as in 1st


class Elements:
    """Tracks the open HTML elements, and adds their visible text to a DocumentBuilder."""

    def __init__(self, builder: DocumentBuilder, message: bool = False) -> None:
        self._builder, self._message, self._styles = builder, message, Styles()
        self._open: list[str] = []
        self._counts: Counter[str] = Counter()
        self._hidden_at: int | None = None  # the depth of the outermost element that is left out
        self._link, self._link_text = "", ""
        self._script = ""  # "sup" or "sub", until its first text
        self._row_has_text, self._new_cell = False, False

    def _hides(self, tag: str, attributes: Attributes) -> bool:
        if tag in _UNSEEN or tag in _STRUCK or self._styles.leave_out(tag, attributes):
            return True
        if tag == "a" and self._counts["sup"] and (attributes.get("href") or "").startswith("#"):
            return True  # a footnote's mark
        if not self._message:
            return tag in _PAGE_BOILERPLATE
        return bool(_MAIL_BOILERPLATE.search(" ".join(attributes.get(n) or "" for n in _MARKS)))

    def _edge(self, tag: str) -> None:
        """Adds the line break or the space that a tag's start or end implies."""
        if tag in _BLOCKS:
            self._builder.end_block()
        elif tag in _CELLS or tag in _BOXES:
            self._builder.space()
        if tag in ("tr", "table") or tag in _HEADINGS:
            self._row_has_text = self._new_cell = False

    def start(self, tag: str, attributes: Attributes) -> None:
        while self._open and tag in _ENDED_BY.get(self._open[-1], ()):
            self._close_last()
        if self._hidden_at is None:
            self._edge(tag)
        if tag in _EMPTY:
            return
        self._open.append(tag)
        self._counts[tag] += 1
        if self._hidden_at is not None:
            return
        if self._hides(tag, attributes):
            self._hidden_at = len(self._open)
        elif tag in _HEADINGS:
            self._builder.open_heading()
        elif tag in _CELLS:
            self._new_cell = self._row_has_text
        elif tag in ("sup", "sub"):
            self._script = tag
        elif tag == "a" and self._message:
            self._link, self._link_text = attributes.get("href") or "", ""

    def end(self, tag: str) -> None:
        """Closes an element, and any elements inside it that were left open."""
        if not self._counts[tag] and self._hidden_at is None:
            self._edge(tag)
        while self._counts[tag] and self._close_last() != tag:
            pass

    def _close_last(self) -> str:
        hidden = self._hidden_at is not None
        if self._hidden_at == len(self._open):
            self._hidden_at = None
        self._counts[tag := self._open.pop()] -= 1
        if self._hidden_at is None:
            self._edge(tag)
        if hidden:
            return tag
        if tag in _HEADINGS:
            self._builder.close_heading()
        elif tag in ("sup", "sub"):
            self._script = ""
        elif tag == "a" and self._link.startswith("http") and self._link_text not in self._link:
            self._builder.add(f" ({self._link})", self._builder.cursor)  # "see this page" needs it
        return tag

    def text(self, text: str, limit: int) -> None:
        text, builder = restore_brackets(text), self._builder
        if self._hidden_at is not None:
            if self._open[-1] == "style":
                self._styles.add_sheet(text)
            elif self._open[-1] == "title" and not self._counts["svg"]:
                builder.title = builder.title or text.strip()
            builder.skip(text, limit)
            return
        if stripped := text.strip():
            # A mail's tables lay out its paragraphs, so their breaks stay.
            if self._new_cell and (builder.in_line or not self._message):
                builder.join(" ", CELL_EDGE)
            elif self._script and builder.in_word and not text[0].isspace():
                raised = self._script == "sup" and not _READ_ON.match(stripped)
                builder.join("^" if raised else "", "^" if raised else "_")
            self._script, self._new_cell, self._row_has_text = "", False, True
            self._link_text = stripped
        builder.add(text, limit)

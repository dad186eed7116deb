"""Reads the HTML of help pages and message bodies. Python's own parser is used because it reports
where each piece of text lies in the file."""

import re
from html import unescape
from html.parser import HTMLParser
from itertools import accumulate

from convdoc.corpus.manuals.builder import NO_DOCUMENT, DocumentBuilder, source_of
from convdoc.corpus.manuals.elements import Elements
from convdoc.corpus.manuals.tags import protect_brackets
from convdoc.storage import StoragePath


class _Parser(HTMLParser):
    """Passes tags and text to Elements, with each text's offset in the source."""

    def __init__(self, builder: DocumentBuilder, elements: Elements, html: str, start: int) -> None:
        super().__init__()
        self._builder, self._elements = builder, elements
        self._lines = list(accumulate((len(line) + 1 for line in html.split("\n")), initial=start))
        self._held_text: tuple[str, int] | None = None

    def _offset(self) -> int:
        line, column = self.getpos()
        return self._lines[line - 1] + column

    def flush(self, limit: int) -> None:
        """Adds the pending text. Text is held until the next tag, whose offset is `limit`."""
        if self._held_text:
            text, self._builder.cursor = self._held_text
            self._elements.text(text, limit)
            self._held_text = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.flush(self._offset())
        self._elements.start(tag, dict(attrs))

    def handle_endtag(self, tag: str) -> None:
        self.flush(self._offset())
        self._elements.end(tag)

    def handle_data(self, data: str) -> None:
        self.flush(self._offset())
        self._held_text = re.sub(r"\s+", " ", data), self._offset()


def add_html(builder: DocumentBuilder, elements: Elements, html: str, start: int) -> None:
    """Adds HTML that lies at `start` in the draft's source, and whose brackets are protected."""
    parser = _Parser(builder, elements, html, start)
    parser.feed(html.replace("<![", "<!_"))  # browsers skip this, but it crashes HTMLParser
    if parser.rawdata:  # close() is quadratic in unfinished tags
        parser.handle_data(unescape(parser.rawdata))
    parser.flush(start + len(html))


def _builder(source: str, message: bool) -> DocumentBuilder:
    builder = DocumentBuilder(source, spaced=False)
    add_html(builder, Elements(builder, message), protect_brackets(source), 0)
    return builder


def read(file: StoragePath) -> DocumentBuilder | None:
    source = source_of(file)
    return None if source.startswith(NO_DOCUMENT) else _builder(source, message=False)


def body_text(body: str) -> str:
    """Returns a message's plain text, without struck-out or hidden text, and without the parts that
    mail programs mark as a quote or a signature."""
    return _builder(body, message=True).text

"""Markdown, without its markup, its front matter and the source links of convdoc's own pages."""

import re
from itertools import accumulate
from typing import Any

from markdown_it import MarkdownIt

from convdoc.corpus.manuals.builder import NO_DOCUMENT, DocumentBuilder, source_of
from convdoc.corpus.manuals.elements import Elements
from convdoc.corpus.manuals.front_matter import front_matter
from convdoc.corpus.manuals.html import add_html
from convdoc.corpus.manuals.tags import protect_brackets
from convdoc.storage import StoragePath

SOURCES = "sources"  # the folder that written pages link to
_PARSER = MarkdownIt("commonmark", {"maxNesting": 100})  # deeper text is dropped
_PARSER.enable(["table", "strikethrough"]).disable("text_join")
_AS_IN_HTML = {"s", "h1", "h2", "h3", "h4", "h5", "h6", "table", "tr", "th", "td"}


def _add_edge(elements: Elements, token: Any) -> None:
    if token.nesting > 0:
        elements.start(token.tag, {})
    else:
        elements.end(token.tag)


def _add_inline(
    builder: DocumentBuilder, elements: Elements, children: list[Any], limit: int
) -> None:
    citing = False
    for child in children:
        if child.type == "link_open":
            citing = (
                child.attrs["href"].startswith(f"{SOURCES}/") and ".html" in child.attrs["href"]
            )
        elif child.type == "link_close":
            if builder.source.startswith("](", builder.cursor):
                builder.skip(")", limit)
            citing = False
        elif citing:
            continue
        elif child.type in ("text", "code_inline"):
            elements.text(child.content, limit)
        elif child.type == "text_special":  # an escape or an entity
            start = max(builder.cursor, builder.source.find(child.markup, builder.cursor, limit))
            builder.cursor = start
            elements.text(child.content, start + len(child.markup))
            builder.cursor = start + len(child.markup)
        elif child.type == "html_inline":
            add_html(builder, elements, child.content, builder.cursor)
            builder.skip(child.content.rpartition("\n")[2], limit)
        elif child.type == "softbreak":
            builder.space()
        elif child.type == "hardbreak":
            builder.end_block()
        elif child.tag in _AS_IN_HTML:
            _add_edge(elements, child)


def read(file: StoragePath) -> DocumentBuilder | None:
    builder = DocumentBuilder(source := source_of(file))
    if source.startswith(NO_DOCUMENT):
        return None
    length, builder.title = front_matter(source)
    source = re.sub(r"[^\n]", " ", source[:length]) + protect_brackets(source[length:], True)
    lines = [0, *accumulate(len(line) + 1 for line in source.split("\n"))]
    limit, elements = len(source), Elements(builder)
    for token in _PARSER.parse(source):
        if token.map:
            builder.cursor, limit = max(builder.cursor, lines[token.map[0]]), lines[token.map[1]]
        if token.type == "inline":
            _add_inline(builder, elements, token.children or [], limit)
        elif token.type in ("fence", "code_block"):
            elements.text(token.content, limit)
            builder.end_block()
        elif token.type == "html_block":
            start = max(
                builder.cursor, source.find("<", builder.cursor, limit)
            )  # after a list's marker
            html = source[start:limit]
            if token.level:
                html = re.sub(r"(?m)^[ >]+", lambda quoting: " " * len(quoting[0]), html)
            add_html(builder, elements, html, start)
            builder.end_block()
        elif token.tag in _AS_IN_HTML:
            _add_edge(elements, token)
        elif token.nesting < 0:
            builder.end_block()
    return builder

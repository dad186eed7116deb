"""Reads help pages as documents, one module per file type. To add a type, list it in MANUALS."""

from collections.abc import Callable

from convdoc.corpus.manuals import html, markdown, pdf, text
from convdoc.corpus.manuals.builder import DocumentBuilder
from convdoc.storage import StoragePath

MANUALS: dict[str, Callable[[StoragePath], DocumentBuilder | None]] = {
    "md": markdown.read,
    "markdown": markdown.read,
    "html": html.read,
    "htm": html.read,
    "txt": text.read,
    "pdf": pdf.read,
}

"""Plain text. A short line that stands alone and ends no sentence is a heading."""

import re

from convdoc.corpus.manuals.builder import DocumentBuilder, source_of
from convdoc.storage import StoragePath

_HEADING = re.compile(r"(?:\A|(?<=\n\n))[A-Z0-9][^\n]{1,78}[^\n.!,;:](?=\n\n|\n[=-]{3})")


def read(file: StoragePath) -> DocumentBuilder:
    builder = DocumentBuilder(source_of(file))
    builder.add(builder.source, len(builder.source))
    text = builder.source.strip()
    indent = len(builder.source) - len(builder.source.lstrip())
    for heading in _HEADING.finditer(text):
        builder.mark_heading(heading[0].strip(), builder.offset_in_text(indent + heading.start()))
    return builder

"""A PDF's text layer. Offsets count in that text, and each heading names its page.

A PDF has no markup, so a line set larger than most of the text counts as a heading.
"""

from collections import Counter

from convdoc.corpus.manuals.builder import DocumentBuilder
from convdoc.corpus.manuals.pdf.columns import reading_order
from convdoc.corpus.manuals.pdf.lines import Line
from convdoc.corpus.manuals.pdf.margins import without_margins
from convdoc.corpus.manuals.pdf.paragraphs import joined, with_notes_after_sentences
from convdoc.extras import require_extra
from convdoc.storage import StoragePath

_LARGER = 1.15


def read(file: StoragePath) -> DocumentBuilder:
    require_extra("pdf")
    from convdoc.corpus.manuals.pdf.glyphs import read_pages  # pdfminer is slow to import

    pages = read_pages(file.read_bytes())
    sizes: Counter[float] = Counter()
    for line in (line for page in pages for line in page.lines):
        sizes[line.size] += len(line.text)
    body_size = sizes.most_common(1)[0][0]
    lines: list[Line] = [
        line for body in without_margins(pages, body_size) for line in reading_order(body)
    ]
    lines = with_notes_after_sentences(lines, body_size)
    texts = joined(lines)

    builder = DocumentBuilder("".join(texts))
    builder.scanned = [number for number, own in enumerate(pages, 1) if own.is_scan]
    builder.add(builder.source, len(builder.source))
    start, heading, page, marked = 0, "", 0, 0
    for index, (line, text) in enumerate(zip(lines, texts, strict=True)):
        large = line.size > _LARGER * body_size
        if index >= marked and (large or line.page != page):
            if large:
                marked = index + 1
                while marked < len(lines) and not texts[marked - 1].endswith("\n"):
                    marked += 1
                heading = "".join(texts[index:marked]).strip()
            builder.title = builder.title or heading or file.name
            builder.mark_heading(f"{heading}, page {line.page}".removeprefix(", "), start)
            page = line.page
        start += len(text)
    return builder

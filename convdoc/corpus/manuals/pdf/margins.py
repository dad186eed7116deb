"""Removes running headers, footers and page numbers.

They lie near a page's edge and apart from its body, and a nearby page has the same text at the same
height. Only a number that counts up with the pages may differ.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median

from convdoc.corpus.manuals.pdf.lines import Line, PdfPage, rows_of

_MARGIN, _OUTER_MARGIN = 0.15, 0.07  # shares of a page's height
_MOST_ROWS = 4
_LONGEST = 300  # characters
_NUMBER = re.compile(r"(?<!\d)\d{1,5}(?!\d)")
_PAGE_NUMBER = re.compile(
    r"(?:page|seite|p\.|s\.) ?\d+(?: ?(?:of|von|/) ?\d+)?|\d+ (?:of|von) \d+"
    r"|[\u2013\u2014-] ?\d+ ?[\u2013\u2014-]",
    re.I,
)
_ROMAN = re.compile(r"[ivx]{1,5}")
_Key = tuple[str, int | None]


def _keys(line: Line) -> Iterator[_Key]:
    """Yields the keys that match a line across pages: its text, and for each number in it, the text
    without that number together with the number minus the page number."""
    yield (text := line.text[:_LONGEST]), None
    for number in _NUMBER.finditer(text):
        yield f"{text[: number.start()]}#{text[number.end() :]}", int(number[0]) - line.page


def _edge_rows(rows: Sequence[list[Line]], height: float, body_size: float) -> list[list[Line]]:
    """Returns the rows in the margin, up to the last wide gap. `rows` start at the page's edge."""
    gaps = [abs(a[0].y - b[0].y) for a, b in pairwise(rows)]
    count = 0
    for index, row in enumerate(rows[:_MOST_ROWS]):
        line, inner = row[0], gaps[index:]
        distance = min(line.y, height - line.y) / height
        if distance > _MARGIN:
            break
        gap = inner[0] if inner else height
        spacing = median(inner[1:]) if len(inner) > 1 else height
        outer = distance < _OUTER_MARGIN
        if line.size > 1.15 * body_size and not outer:  # a heading
            break
        wide = gap > 1.7 * body_size and (outer or gap > min(1.3 * spacing, 3.5 * body_size))
        if wide or line.size < 0.95 * body_size:
            count = index + 1
    return list(rows[:count])


def without_margins(pages: Sequence[PdfPage], body_size: float) -> list[list[Line]]:
    """Returns each page's lines without headers and footers. `body_size` is the usual font size."""
    edges = []
    for page in pages:
        rows = rows_of(page.lines)
        upright = [row for row in rows if row[0].y <= page.height]
        ends = (_edge_rows(side, page.height, body_size) for side in (upright, upright[::-1]))
        edges += [*(row for side in ends for row in side), *rows[len(upright) :]]
    heights: defaultdict[tuple[_Key, int], set[int]] = defaultdict(set)
    for line in (line for row in edges for line in row):
        for key in _keys(line):
            heights[key, line.page].update(range(round(line.y) - 3, round(line.y) + 4))

    def recurs(line: Line, key: _Key) -> bool:
        nearby = (heights.get((key, line.page + step), ()) for step in (-2, -1, 1, 2))
        return any(round(line.y) in ys for ys in nearby)

    def is_page_number(line: Line, alone: bool) -> bool:
        """Beside other text, a bare number may be a table's cell unless it counts the pages."""
        is_this_page = line.text in (str(line.page), f"{line.page}/{len(pages)}")
        if _PAGE_NUMBER.fullmatch(line.text) or (
            alone and (is_this_page or _ROMAN.fullmatch(line.text))
        ):
            return True
        return line.text.isdigit() and any(recurs(line, key) for key in [*_keys(line)][1:])

    def is_running(line: Line) -> bool:
        """Whether a line recurs on nearby pages. A sentence in at least the body's font size must
        recur exactly, with the same numbers."""
        keys = list(_keys(line))
        stated = line.ends_sentence and line.size >= body_size
        return any(recurs(line, key) for key in (keys[:1] if stated else keys))

    removed = set()
    for row in edges:
        numbered = any(is_page_number(line, len(row) == 1) for line in (row[0], row[-1]))
        titles = len(row) <= 3 and not any(line.ends_sentence for line in row)  # and no footnote
        if (numbered and titles) or all(
            is_running(line) or _PAGE_NUMBER.fullmatch(line.text) for line in row
        ):
            removed.update(row)
    bodies = [[line for line in page.lines if line not in removed] for page in pages]
    return bodies if any(bodies) else [page.lines for page in pages]

"""Puts a page's lines in reading order: columns of prose one after another, and tables by row."""

from collections import Counter
from dataclasses import replace
from itertools import groupby, pairwise
from statistics import median

from convdoc.corpus.manuals.pdf.lines import BULLET, Line, merged, rows_of

_MOST_GUTTERS = 6  # the most gutters that are tried on a page, which bounds the cost
_SLACK = 3.0  # points


def _gutters(rows: list[list[Line]]) -> list[float]:
    """Returns the x positions of possible column gaps: where several lines start to the right of
    another line's end."""
    lines = [line for row in rows for line in row if not BULLET.fullmatch(line.text)]
    first_end = min((line.right for line in lines), default=0.0)
    starts = Counter(round(line.left) for row in rows for line in row if line.left > first_end)
    return sorted(x - _SLACK for x, count in starts.most_common(_MOST_GUTTERS) if count > 1)


def _is_wordy(column: list[Line]) -> bool:
    return len(column) > 1 and median(len(line.text.split()) / line.cells for line in column) >= 3


def _flows(column: list[Line]) -> bool:
    """Whether sentences continue from line to line, as they do in prose but not in a table."""
    runs_on = sum(not a.ends_sentence and not b.text[0].isupper() for a, b in pairwise(column))
    return runs_on >= 0.25 * (len(column) - 1)


def _are_columns(left: list[Line], right: list[Line], drawn_apart: bool) -> bool:
    sides = [list(map(merged, rows_of(side))) for side in (left, right)]
    if not all(map(_is_wordy, sides)):
        return False
    stops = all(
        any(line.ends_sentence or ". " in line.text for line in side) for side in (left, right)
    )
    return drawn_apart or (stops and any(map(_flows, sides)))


def _moves_up(before: Line, after: Line) -> bool:
    return after.left > before.right and before.y - after.y > 0.5 * before.size


def _by_cell(drawn: list[Line]) -> list[Line]:
    """Keeps a table with multi-line cells in drawing order, and marks the lines that start a cell
    to the right."""
    return [
        drawn[0],
        *(replace(b, beside=b.left > a.right and b.y < a.y + a.size) for a, b in pairwise(drawn)),
    ]


def _ordered(rows: list[list[Line]], gutters: list[float]) -> list[Line]:
    """Puts rows in reading order, splitting them recursively at gutters that divide columns."""
    if not gutters:
        return list(map(merged, rows))
    x, *others = gutters
    found: list[Line] = []
    undivided: list[list[Line]] = []  # rows that this gutter does not divide
    for crossed, group in groupby(rows, lambda row: any(c.left < x < c.right for c in row)):
        band = list(group)
        drawn = sorted((line for row in band for line in row), key=lambda line: line.order)
        left, right = ([c for c in drawn if (c.left < x) == side] for side in (True, False))
        if crossed or not left or not right:
            undivided += band
            continue
        changes = sum((a.left < x) != (b.left < x) for a, b in pairwise(drawn))
        moves_up = any(_moves_up(a, b) for a, b in pairwise(drawn))
        sparse = len(rows_of(left)) != len(rows_of(right))
        if moves_up and changes > 2 and drawn[0].y <= drawn[-1].y:
            band_lines = _by_cell(drawn)
        elif _are_columns(left, right, changes == 1):
            band_lines = _ordered(rows_of(left), others) + _ordered(rows_of(right), others)
        elif moves_up and sparse:
            band_lines = _by_cell(drawn)
        else:
            undivided += band
            continue
        found += _ordered(undivided, others) + band_lines
        undivided = []
    return found + _ordered(undivided, others)


def reading_order(lines: list[Line]) -> list[Line]:
    rows = rows_of(lines)
    return _ordered(rows, _gutters(rows))

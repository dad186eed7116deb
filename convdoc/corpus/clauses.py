"""Cuts text into sentences and clauses, for documents that come without any.

An answer may span several clauses, so a needless cut costs little and a missing one costs
precision. The rules are for English and run in one pass.
"""

import re
from itertools import pairwise

from convdoc.corpus.records import Span
from convdoc.corpus.sentence_ends import sentence_cuts

_MIN_WORDS = 4  # on each side of a comma; a shorter part is a list item, not a clause
_MAX_WORDS = 60  # per clause, so that text without punctuation is still cut
_NEARBY = 300  # characters
_WORD = re.compile(r"\S+")


def sentences(text: str) -> list[str]:
    parts = (text[start:end].strip() for start, end in pairwise(sentence_cuts(text)))
    return [part for part in parts if part]


def whole_sentences(text: str, start: int, end: int) -> tuple[int, int]:
    """Extends a span to the nearest sentence boundaries within a limit."""
    offset = max(0, start - _NEARBY)
    cuts = [offset + cut for cut in sentence_cuts(text[offset : end + _NEARBY])]
    return max(c for c in cuts if c <= start), min(c for c in cuts if c >= end)


def sentence_around(text: str, start: int, end: int) -> str:
    return text[slice(*whole_sentences(text, start, end))].strip()


def _opens_item(before: str, word: str, after: str) -> bool:
    """In a list that has lost its line breaks, only a capital shows where an item starts."""
    return before.isalpha() and before.islower() and word.istitle() and after[:1].islower()


def clauses(text: str) -> list[Span]:
    """Returns the spans of a text's clauses in order, without the white space between them."""
    found = []
    for start, end in pairwise(sentence_cuts(text)):
        matches = list(_WORD.finditer(text, start, end))
        words = [*(place[0] for place in matches), "", ""]
        first = 0
        for index, last in enumerate(matches):
            length, remaining = index + 1 - first, len(matches) - index - 1
            pause = last[0].endswith(",") or _opens_item(*words[index : index + 3])
            pause = pause and min(length, remaining) >= _MIN_WORDS
            if pause or last[0].endswith((":", ";")) or not remaining or length == _MAX_WORDS:
                found.append(Span(start=matches[first].start(), end=last.end()))
                first = index + 1
    return found

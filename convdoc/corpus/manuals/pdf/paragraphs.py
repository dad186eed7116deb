"""Joins the lines of a paragraph, also across columns and pages, and mends hyphenated words."""

import re
from collections import defaultdict
from collections.abc import Container, Sequence
from functools import cache
from itertools import pairwise

from convdoc.corpus.manuals.pdf.lines import BULLET, Line, cell_gap
from convdoc.corpus.words import FUNCTION_WORDS

_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*")
_LETTERS = re.compile(r"[^\W\d_]*")
_HYPHENATED_PREFIXES = {"non", "self", "co", "ex", "pre", "re", "anti", "multi"}
_CONJUNCTIONS = {"and", "or", "und", "oder", "bzw"}
_LEADING = 1.7  # font sizes between the baselines of a paragraph, at most


@cache
def _english() -> Container[str]:
    from spellchecker import SpellChecker

    return frozenset(SpellChecker("en").word_frequency.keys())


def _dehyphenated(text: str, following: str, words: Container[str]) -> str:
    """Returns a line that ends in a hyphen, without the hyphen if it only splits a word. The
    document's own spelling decides, or else an English word list."""
    head = _LETTERS.findall(text[-2::-1][:60])[0][::-1]
    tail = _LETTERS.findall(following[:60])[0]
    if not head or not tail or (tail[0].isupper() != head.isupper()):
        return f"{text} " if tail in _CONJUNCTIONS else text
    head, tail = head.lower(), tail.lower()
    if f"{head}-{tail}" in words or len(head) == 1:
        return text
    if head + tail in words or (head + tail in _english() and head not in ("non", "self")):
        return text[:-1]
    if tail in _CONJUNCTIONS:  # "pre- and post-paid"
        return f"{text} "
    whole = (head in _HYPHENATED_PREFIXES or head in _english()) and tail in _english()
    return text if whole else text[:-1]


def _wraps(line: Line, following: Line, edge: float) -> bool:
    """Whether `following` goes on with the paragraph. `edge` is where its column's lines end."""
    if max(line.cells, following.cells) > 1 or abs(line.size - following.size) > 0.1 * line.size:
        return False
    last, first = line.text.split()[-1], following.text.split()[0]
    unfinished = (last.islower() and last in FUNCTION_WORDS) or last.endswith(",")
    if BULLET.match(following.text):
        return False
    if following.page == line.page and following.left < line.left - 4 * line.size:
        return False  # the next row of a table
    if not line.ends_sentence and (unfinished or first[0].islower() or last.endswith("-")):
        return True
    if following.page == line.page and following.y - line.y > _LEADING * line.size:
        return False
    letter = (following.right - following.left) / len(following.text)
    is_full = line.right + letter * (len(first) + 2) > edge
    return is_full and line.text.count(" ") >= 4


def with_notes_after_sentences(lines: Sequence[Line], body_size: float) -> list[Line]:
    """Moves small print at a page break, such as a footnote, after the sentence that it splits."""
    found: list[Line] = []
    small: list[Line] = []
    waiting: list[Line] = []
    for line in lines:
        if line.size < 0.92 * body_size:
            small.append(line)
            continue
        if found and small and line.page == found[-1].page + 1 and _wraps(found[-1], line, 0):
            waiting, small = (waiting, small) if found[-1].ends_sentence else (waiting + small, [])
        if small or line.size > 1.1 * body_size or (found and found[-1].ends_sentence):
            found += [*waiting, *small]
            waiting, small = [], []
        found.append(line)
    return [*found, *waiting, *small]


def joined(lines: Sequence[Line]) -> list[str]:
    """Returns each line's text with its separator: a line break, a space, or none within a word."""
    words = {word for line in lines for word in _WORD.findall(line.text.lower())}
    edges: defaultdict[tuple[int, int], float] = defaultdict(float)  # by page and left edge
    for line in lines:
        column = line.page, round(line.left / 20)
        edges[column] = max(edges[column], line.right)
    texts = []
    for line, following in pairwise(lines):
        edge = max(edges[line.page, round(line.left / 20) + step] for step in (-1, 0, 1))
        if following.beside:
            texts.append(line.text + cell_gap(line, following))
        elif not _wraps(line, following, edge):
            texts.append(f"{line.text}\n")
        elif line.text.endswith("-") and line.text[-2:-1].isalnum():
            texts.append(_dehyphenated(line.text, following.text, words))
        else:
            texts.append(f"{line.text} ")
    return [*texts, lines[-1].text]

"""Shortens a long message to the sentences that ask something, and those nearest to them."""

import re
from collections.abc import Callable

from convdoc.corpus.clauses import sentences
from convdoc.corpus.words import content_stems

_PIECE = 30  # words; a longer sentence is split into pieces of at most this length
_ASKS = re.compile(
    r"\b(?:how (?:much|many|long|do|does|can|to)|wonder(?:ing)?|(?:tell|let) (?:me|us)|question"
    r"|to (?:know|ask|find out)|please|(?:can|could|do|should|may) (?:i|we|you)"
    r"|(?:what|when|where|why|which|who) (?:is|are|do|does|can|will))\b",
    re.I,
)
_OPENS_QUESTION = re.compile(r"(?:how|what|why|is|are|does|will)\b", re.I)
_ENOUGH_STEMS = 3  # a question with fewer content words needs the sentences around it


def _pieces(text: str) -> list[str]:
    """Splits text into sentences, and long sentences into pieces. A long sentence is also cut where
    a request starts, so that the request stays whole."""
    found = []
    for sentence in sentences(" ".join(text.split())):
        parts = [sentence]
        if sentence.count(" ") >= _PIECE:
            parts = _ASKS.sub(r"\n\g<0>", sentence).split("\n")
        for words in map(str.split, parts):
            found += [" ".join(words[n : n + _PIECE]) for n in range(0, len(words), _PIECE)]
    return found


def _question_score(piece: str) -> int:
    """Scores from 0 to 3 how much a piece looks like a question. A piece without content words,
    such as "How are you?", scores 0."""
    if not content_stems(piece):
        return 0
    return 2 * ("?" in piece) + bool(_ASKS.search(piece) or _OPENS_QUESTION.match(piece))


def shortened(text: str, fits: Callable[[str], bool]) -> str:
    """Returns the text if it fits, and otherwise its questions with the context that they need.

    A message in which nothing looks like a question keeps its beginning and its end.
    """
    if fits(text):
        return text
    pieces = _pieces(text)
    scores = list(map(_question_score, pieces))
    asking = sorted((n for n, s in enumerate(scores) if s), key=lambda n: (-scores[n], -n))
    if asking:
        vague = [n for n in asking if len(content_stems(pieces[n])) < _ENOUGH_STEMS]
        wanted = [*asking, *(n + step for step in (-1, 1, -2) for n in vague)]
    else:
        wanted = sorted(range(len(pieces)), key=lambda n: min(n + 0.5, len(pieces) - 1 - n))
    kept: list[int] = []
    for index in dict.fromkeys(n for n in wanted if 0 <= n < len(pieces)):
        if kept and not fits(" ".join(pieces[n] for n in sorted([*kept, index]))):
            break
        kept.append(index)
    return " ".join(pieces[n] for n in sorted(kept))

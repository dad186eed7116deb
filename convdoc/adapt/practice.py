"""Turns written documents into training documents for the reader.

A written document consists of the replies that anchor in it, in their order, so a reader could
learn just to pick the statement after the previous one. To prevent that, a document's statements
are shuffled together with statements from the nearest topics by BM25.

A written document also repeats most facts in different words, and a label on one wording would
teach the reader that the other wordings are wrong. So only the longest wording is kept, and all of
those replies anchor in it.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from convdoc.corpus.clauses import clauses
from convdoc.corpus.records import Document
from convdoc.corpus.words import content_stems, stems
from convdoc.search.bm25 import BM25
from convdoc.search.overlap import OverlapIndex

_QUERY_STEMS = 16
_BORROWED = 12  # statements from each neighbour; one huge topic must not swell all the others
# Lines are duplicates from this Dice overlap of content stems. Of the replies in Doc2Dial's train
# set that overlap this much, two in three are grounded in the same span.
_DUPLICATE_OVERLAP = 0.5


def _nearest(documents: Sequence[Document], count: int) -> Iterator[list[int]]:
    """Yields, for each document, the `count` others that best match its most distinctive stems."""
    bags = [stems(document["text"]) for document in documents]
    count = min(count, len(documents) - 1)
    doc_freq = Counter(stem for bag in bags for stem in set(bag))
    index = BM25(bags)
    for row, bag in enumerate(map(Counter, bags)):
        query = sorted(
            bag, key=lambda stem: (doc_freq[stem] == 1, -bag[stem] / doc_freq[stem], stem)
        )
        scores = index.scores(query[:_QUERY_STEMS])
        scores[row] = -1
        best = np.argpartition(-scores, count)[:count]
        yield sorted(best.tolist(), key=lambda other: (-scores[other], other))


def _distinct(lines: Iterable[str]) -> Iterator[str]:
    """Yields the lines that have at least two content stems and duplicate no earlier line."""
    kept = OverlapIndex()
    for line in lines:
        bag = set(content_stems(line))
        if len(bag) > 1 and next(kept.near(bag, _DUPLICATE_OVERLAP), None) is None:
            kept.add(bag)
            yield line


def _with_lines(document: Document, lines: list[str]) -> Document:
    text = "\n".join(lines)
    return {**document, "text": text, "clauses": clauses(text)}


def training_documents(
    documents: Sequence[Document], neighbours: int | None, seed: int
) -> Iterator[Document]:
    """Yields each document deduplicated and shuffled with statements from its neighbours.

    If `neighbours` is None, the documents are yielded unchanged.
    """
    if neighbours is None:
        yield from documents
        return
    random = np.random.default_rng(seed)
    statements = [document["text"].splitlines() for document in documents]
    for row, others in enumerate(_nearest(documents, neighbours)):
        lines = sorted(statements[row], key=len, reverse=True)
        for neighbour_lines in (statements[other] for other in others):
            drawn = random.choice(
                len(neighbour_lines), min(_BORROWED, len(neighbour_lines)), replace=False
            )
            lines += [neighbour_lines[index] for index in drawn]
        lines = list(_distinct(lines)) or statements[row]
        shuffled = [lines[index] for index in random.permutation(len(lines))]
        yield {**_with_lines(documents[row], shuffled), "ordered": False}

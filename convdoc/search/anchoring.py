"""Finds the span that an expert's reply paraphrases, without a model.

Each run of consecutive clauses is scored against the reply by an IDF-weighted F-measure of word
stems. A long document is cut into sections, and only the sections that share the most with the
reply are searched, so a reply costs about the same in a document of any size.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from convdoc.corpus.clauses import clauses as cut_clauses
from convdoc.corpus.records import Span
from convdoc.corpus.words import stems

MAX_CLAUSES = 5
THRESHOLD = 0.3
_SECTION_CLAUSES = 128
_SEARCHED_SECTIONS = 8

Anchor = tuple[int, int, float]  # the first and the last clause, and a score from 0 to 1


class _Section:
    """Scores the runs that start in one section. Its last runs extend into the next section."""

    def __init__(self, bags: Sequence[Counter[str]], idf: Mapping[str, float], first: int) -> None:
        bags = bags[first : first + _SECTION_CLAUSES + MAX_CLAUSES - 1]
        self.first = first
        self.rows = {
            stem: row for row, stem in enumerate(dict.fromkeys(s for b in bags for s in b))
        }
        counts = np.zeros((len(self.rows), len(bags) + MAX_CLAUSES), np.int64)
        for column, bag in enumerate(bags, 1):
            counts[[self.rows[stem] for stem in bag], column] = list(bag.values())
        # (stems, clauses): how often each stem occurs before each clause. These uint8 prefix sums
        # may overflow, but a difference of two is still right for counts below 256.
        self._before = counts.cumsum(1, np.uint8)
        self._idf = np.array([idf[stem] for stem in self.rows])
        self._clauses = len(bags)
        self._starts = min(len(bags), _SECTION_CLAUSES)
        self._ends = np.arange(self._starts) + np.arange(1, MAX_CLAUSES + 1)[:, None]
        mass_before = (self._idf @ counts).cumsum()
        self._mass = mass_before[self._ends] - mass_before[: self._starts]  # (lengths, starts)

    def find(self, bag: Counter[str], mass: float) -> Anchor:
        """Returns the best run for a reply with stem counts `bag` and total IDF weight `mass`."""
        shared = [stem for stem in bag if stem in self.rows]
        rows, reply_counts = [self.rows[stem] for stem in shared], [bag[stem] for stem in shared]
        before = self._before[rows]
        within = before[:, self._ends] - before[:, None, : self._starts]
        common = np.minimum(
            within.reshape(len(rows), self._mass.size), np.array(reply_counts)[:, None]
        )
        scores = (self._idf[rows] @ common) / (mass + self._mass.ravel())
        best = int(scores.round(9).argmax())  # ties go to the shortest run
        extra_clauses, start = divmod(best, self._starts)
        score = min(2 * float(scores[best]), 1.0)
        return self.first + start, self.first + min(start + extra_clauses, self._clauses - 1), score


class AnchorIndex:
    """An inverted index from word stems to the clauses of one document."""

    def __init__(self, text: str, clauses: Sequence[Span]) -> None:
        self.clauses = clauses or cut_clauses(text)
        self._bags = [Counter(stems(text[span["start"] : span["end"]])) for span in self.clauses]
        postings = defaultdict(list)
        for index, bag in enumerate(self._bags):
            for stem in bag:
                postings[stem].append(index)
        self.postings = {stem: np.array(found, np.int32) for stem, found in postings.items()}
        self.idf = {stem: self._weight(len(found)) for stem, found in postings.items()}
        self._count = math.ceil(len(self.clauses) / _SECTION_CLAUSES)
        self._sections: dict[int, _Section] = {}
        self._sections_with: dict[str, np.ndarray] = {}

    def _weight(self, clauses_with_stem: int) -> float:
        return math.log(1 + len(self.clauses) / (1 + clauses_with_stem))

    def weight(self, stem: str) -> float:
        """Returns the stem's IDF. A stem that the document lacks gets the highest weight."""
        return self.idf.get(stem) or self._weight(0)

    def _likeliest(self, shared: list[str]) -> Sequence[int]:
        """Returns the indexes of the sections that share the most IDF weight with the reply."""
        if self._count <= _SEARCHED_SECTIONS:
            return range(self._count)
        scores = np.zeros(self._count)
        for stem in shared:
            if stem not in self._sections_with:
                self._sections_with[stem] = np.unique(self.postings[stem] // _SECTION_CLAUSES)
            scores[self._sections_with[stem]] += self.idf[stem]
        return sorted(np.argsort(-scores, kind="stable")[:_SEARCHED_SECTIONS].tolist())

    def _section(self, number: int) -> _Section:
        if number not in self._sections:
            self._sections[number] = _Section(self._bags, self.idf, number * _SECTION_CLAUSES)
        return self._sections[number]

    def find(self, reply: str) -> Anchor | None:
        """Returns the run of clauses that best matches the reply, or None if no stem is shared."""
        bag = Counter(stems(reply))
        shared = [stem for stem in bag if stem in self.idf]
        if not shared:
            return None
        mass = sum(self.weight(stem) * count for stem, count in bag.items())
        found = (self._section(number).find(bag, mass) for number in self._likeliest(shared))
        return max(found, key=lambda run: (round(run[2], 9), run[0] - run[1]))

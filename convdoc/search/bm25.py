"""BM25 in Lucene's form, over a sparse matrix of terms by documents."""

from array import array
from collections.abc import Iterable, Sequence

import numpy as np

_K1, _B = 1.5, 0.75


class BM25:
    """An in-memory BM25 index over tokenized documents."""

    def __init__(self, documents: Iterable[Sequence[str]]) -> None:
        """Each document is the list of its terms."""
        from scipy import sparse  # imported lazily, since most importers never search

        self._term_ids: dict[str, int] = {}
        term_ids, lengths = array("i"), []
        for terms in documents:
            term_ids.extend(self._term_ids.setdefault(term, len(self._term_ids)) for term in terms)
            lengths.append(len(terms))
        self._size = len(lengths)
        owners = np.repeat(np.arange(self._size, dtype=np.int32), lengths)
        counts = sparse.csr_array(
            (np.ones(len(owners), np.float32), (np.asarray(term_ids), owners)),
            shape=(len(self._term_ids), self._size),
        )
        self._starts, self._documents = counts.indptr, counts.indices
        frequency = np.diff(self._starts)
        idf = np.log1p((self._size - frequency + 0.5) / (frequency + 0.5))
        relative_length = np.array(lengths)[self._documents] * self._size / max(len(owners), 1)
        saturation = counts.data / (counts.data + _K1 * (1 - _B + _B * relative_length))
        self._weights = (np.repeat(idf, frequency) * saturation).astype(np.float32)

    def scores(self, query: Iterable[str]) -> np.ndarray:
        """Returns a score for each document. A term that the query repeats counts once."""
        scores = np.zeros(self._size, np.float32)
        for term in sorted(self._term_ids.keys() & set(query)):  # sorted for deterministic sums
            term_id = self._term_ids[term]
            postings = slice(self._starts[term_id], self._starts[term_id + 1])
            scores[self._documents[postings]] += self._weights[postings]
        return scores

import math

import pytest

from convdoc.search.bm25 import BM25


def test_scores_follow_lucenes_formula():
    index = BM25([["fee", "fee", "bike"], ["bike"], []])
    # "fee" is in one of three documents, twice, in a document 2.25 times the mean length.
    expected = math.log(1 + 2.5 / 1.5) * 2 / (2 + 1.5 * (0.25 + 0.75 * 2.25))
    assert index.scores(["fee", "fee", "unknown"]).tolist() == pytest.approx([expected, 0, 0])
    assert index.scores(["bike"]).argmax() == 1


def test_documents_without_terms_score_nothing():
    assert BM25([[], []]).scores(["fee"]).tolist() == [0, 0]

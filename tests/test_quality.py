import numpy as np
import pytest
from intervals import bleu_sums, corpus_bleu, gap_closed, interval
from quality import rank_agreement

from convdoc.evaluate.metrics import bleu


def test_the_interval_is_about_two_standard_errors_wide_on_each_side():
    scores = np.random.default_rng(1).normal(50, 10, 400)
    mean, low, high = interval([[1, score, 0] for score in scores])
    assert mean == pytest.approx(scores.mean())
    assert (high - low) / 2 == pytest.approx(1.96 * 10 / 20, rel=0.15)


def test_pairing_cancels_what_two_recipes_share():
    baseline = [[n, n * score, 0] for n, score in ((2, 10), (5, 90), (3, 40))]
    better = [[n, total + 3 * n, 0] for n, total, _ in baseline]
    assert interval(better, baseline) == pytest.approx((3, 3, 3))


def test_the_gap_closed_is_a_share_of_the_paired_way():
    floor, own, ceiling = (
        [[n, n * (score + gain), 0] for n, score in ((2, 10), (5, 80), (3, 40))]
        for gain in (0, 6, 8)
    )
    assert gap_closed(own, floor, ceiling) == pytest.approx((75, 75, 75))


def test_bleu_from_stored_sums_is_sacrebleu_on_the_texts():
    random = np.random.default_rng(0)
    replies, references = (
        [" ".join(random.choice(list("abcd"), random.integers(most))) for _ in range(20)]
        for most in (12, 16)
    )
    sums = list(map(bleu_sums, replies, references))
    assert interval(sums, None, corpus_bleu)[0] == pytest.approx(bleu(replies, references))


def test_rank_agreement_is_1_for_the_same_order_and_minus_1_for_the_reverse():
    results = {
        str(n): {"dmv": {"validation": [[1, n, 0]], "label_free": {"real": n**2, "written": -n}}}
        for n in (1, 2, 5)
    }
    assert rank_agreement(results, "real") == "dmv 1.00 over 3 rows"
    assert rank_agreement(results, "written") == "dmv -1.00 over 3 rows"

"""Bootstrap confidence intervals, from the per-conversation sums that quality.py stores."""

from collections.abc import Callable, Sequence

import numpy as np
from sacrebleu.metrics import BLEU

from convdoc.errors import ConvdocError

RESAMPLES = 10_000
Sums = Sequence[Sequence[float]]  # one row per conversation; column 0 counts its questions


def mean_f1(total: np.ndarray) -> float:
    """Returns the mean F1 from the totals [questions, summed F1, summed EM]."""
    return total[1] / total[0]


def bleu_sums(reply: str, reference: str) -> list[int]:
    found = BLEU(force=True).corpus_score([reply], [[reference]])
    return [1, found.sys_len, found.ref_len, *found.counts, *found.totals]


def corpus_bleu(total: np.ndarray) -> float:
    """Returns corpus BLEU from the sum of `bleu_sums` rows."""
    _, length, reference, *grams = total.astype(int).tolist()
    return BLEU.compute_bleu(grams[:4], grams[4:], length, reference, "exp").score


def interval(
    sums: Sums, baseline: Sums | None = None, score: Callable[[np.ndarray], float] = mean_f1
) -> tuple[float, float, float]:
    """Returns the score, or its paired gain over `baseline`, and its 95% interval."""
    if baseline is not None and [row[0] for row in baseline] != [row[0] for row in sums]:
        raise ConvdocError("two rows were scored on different conversations")
    own, other = np.array(sums), np.array(baseline or [])

    def on(rows: np.ndarray) -> float:
        return score(own[rows].sum(0)) - (score(other[rows].sum(0)) if baseline else 0)

    drawn = np.random.default_rng(0).integers(len(own), size=(RESAMPLES, len(own)))
    low, high = np.percentile(list(map(on, drawn)), [2.5, 97.5])
    return on(np.arange(len(own))), low, high


def gap_closed(sums: Sums, floor: Sums, ceiling: Sums) -> tuple[float, float, float]:
    """Returns the percentage of the floor-to-ceiling F1 gap that is closed, and its 95%
    interval."""
    ways = [
        [low[0], own[1] - low[1], high[1] - low[1]]
        for own, low, high in zip(sums, floor, ceiling, strict=True)
    ]
    return interval(ways, None, lambda total: 100 * total[1] / total[2])

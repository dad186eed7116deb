"""Chooses a question's answer from its n-best spans.

The spans are stored without tensors, so changing the decoding rule does not rerun the model.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from typing import TypedDict

import numpy as np
import pyarrow as pa

from convdoc.config import ReaderInferenceConfig, WindowConfig
from convdoc.corpus.records import ANSWER, QUESTIONS, Answer
from convdoc.evaluate.metrics import bag_of_words, overlap

N_BEST = 20
_VOTERS = 10  # how many of the best spans expected-F1 decoding compares


class SpanSearchConfig(WindowConfig):
    """The settings that decide which spans a reader finds."""

    max_answer_tokens: int
    max_windows: int | None
    n_best: int = N_BEST


def span_search_config(settings: ReaderInferenceConfig, n_best: int = N_BEST) -> SpanSearchConfig:
    return SpanSearchConfig(
        **settings.model_dump(include=set(SpanSearchConfig.model_fields)), n_best=n_best
    )


class DocumentAnswer(Answer):
    doc_id: str


class Candidate(DocumentAnswer):
    score: float
    start_logit: float
    end_logit: float


class SpanPrediction(TypedDict):
    candidates: list[Candidate]  # best first; empty if the document is empty or missing
    null_score: float


_LOGITS = [(name, pa.float64()) for name in ("score", "start_logit", "end_logit")]
PREDICTIONS = pa.schema(
    [
        *QUESTIONS,
        ("candidates", pa.list_(pa.struct([*ANSWER, ("doc_id", pa.string()), *_LOGITS]))),
        ("null_score", pa.float64()),
    ]
)


# The score, the document's id, the start and the end in characters, and the start and end logits.
ScoredSpan = tuple[float, str, int, int, float, float]


def merge(
    spans: Iterable[ScoredSpan], texts: Mapping[str, str], softmax: str, n_best: int
) -> list[Candidate]:
    """Merges the spans of all of a question's windows and returns the `n_best` highest-scoring.

    Overlapping windows can find the same span. With a softmax per question its probabilities are
    summed; otherwise its best score is kept. `texts` maps document ids to their text.
    """
    merged: dict[tuple[str, int, int], ScoredSpan] = {}
    for span in sorted(spans, key=itemgetter(0), reverse=True):
        if (kept := merged.get(key := span[1:4])) is None:
            merged[key] = span
        elif softmax == "question":
            merged[key] = (kept[0] + math.log1p(math.exp(span[0] - kept[0])), *kept[1:])
    best = sorted(merged.values(), key=itemgetter(0), reverse=True)[:n_best]
    return [
        {
            "start": start,
            "end": end,
            "text": texts[doc_id][start:end],
            "doc_id": doc_id,
            "score": score,
            "start_logit": start_logit,
            "end_logit": end_logit,
        }
        for score, doc_id, start, end, start_logit, end_logit in best
    ]


def softmax_of(scores: Sequence[float]) -> np.ndarray:
    weights = np.exp(np.array(scores) - max(scores))
    return weights / weights.sum()


def no_answer_probability(found: SpanPrediction) -> float:
    return float(softmax_of([found["null_score"], *(c["score"] for c in found["candidates"])])[0])


def _expected_f1(candidates: list[Candidate]) -> Candidate:
    """Returns the candidate with the highest probability-weighted F1 against the top candidates."""
    voters = candidates[:_VOTERS]
    bags = [bag_of_words(voter["text"]) for voter in voters]
    agreement = np.array([[overlap(one, other) for other in bags] for one in bags])
    return voters[(agreement @ softmax_of([voter["score"] for voter in voters])).argmax()]


def _extend(candidates: list[Candidate]) -> Candidate:
    """Extends the best span to the first candidate that contains it and has a higher start or end
    logit, if there is such a candidate.
    """
    best = candidates[0]
    for other in candidates[1:]:
        contains = other["start"] <= best["start"] and best["end"] <= other["end"]
        contains = contains and other["doc_id"] == best["doc_id"]
        surer = other["start_logit"] > best["start_logit"] or other["end_logit"] > best["end_logit"]
        if contains and surer:
            return other
    return best


def choose(found: SpanPrediction, decoding: str) -> DocumentAnswer | None:
    """Returns the answer under the `decoding` rule.

    The result is None if there is no candidate, or if "plain" decoding prefers "no answer".
    """
    candidates = found["candidates"]
    if not candidates or (decoding == "plain" and found["null_score"] > candidates[0]["score"]):
        return None
    rules = {"expected_f1": _expected_f1, "extend": _extend}
    chosen = rules[decoding](candidates) if decoding in rules else candidates[0]
    return DocumentAnswer(
        start=chosen["start"], end=chosen["end"], text=chosen["text"], doc_id=chosen["doc_id"]
    )

"""Scores from 0 to 100: SQuAD's F1 and exact match, ROUGE and SacreBLEU."""

import re
import string
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import Any

from convdoc.corpus.records import Question

_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(a|an|the)\b")


def words(text: str) -> list[str]:
    """Splits text into words as SQuAD does: in lower case, without punctuation or articles."""
    return _ARTICLES.sub(" ", text.lower().translate(_PUNCTUATION)).split()


def bag_of_words(text: str) -> set[tuple[str, int]]:
    """Returns (word, occurrence index) pairs, so that set intersection counts repeated words."""
    return {(word, n) for word, count in Counter(words(text)).items() for n in range(count)}


def overlap(first: set[tuple[str, int]], second: set[tuple[str, int]]) -> float:
    """F1 of two bags of words, from 0 to 1."""
    if not first or not second:
        return float(first == second)
    return 2 * len(first & second) / (len(first) + len(second))


def f1(prediction: str, reference: str) -> float:
    return 100 * overlap(bag_of_words(prediction), bag_of_words(reference))


def exact_match(prediction: str, reference: str) -> float:
    return 100.0 * (words(prediction) == words(reference))


class _RougeTokenizer:
    """rouge_score's tokenizer with a cache, since scoring mostly re-stems the same words."""

    def __init__(self) -> None:
        from rouge_score.tokenizers import DefaultTokenizer

        self._tokens_of = lru_cache(maxsize=1 << 16)(DefaultTokenizer(use_stemmer=True).tokenize)

    def tokenize(self, text: str) -> list[str]:
        return [token for word in text.split() for token in self._tokens_of(word)]


@cache
def _rouge_scorer(kind: str) -> Any:
    # Imported lazily, since the import takes a second and `inspect` does not need it.
    from rouge_score.rouge_scorer import RougeScorer

    return RougeScorer([kind], tokenizer=_RougeTokenizer())


def rouge(kind: str, prediction: str, reference: str) -> float:
    """The stemmed F-measure; `kind` is "rouge1" or "rougeL"."""
    return 100 * _rouge_scorer(kind).score(reference, prediction)[kind].fmeasure


def bleu(replies: Sequence[str], references: Sequence[str]) -> float:
    from sacrebleu.metrics import BLEU

    return BLEU(force=True).corpus_score(replies, [references]).score if replies else 0.0


def score_answers(answered: Iterable[tuple[Question, str | None, str | None]]) -> dict[str, Any]:
    """Scores (question, span, reply) over the labelled questions.

    A span of None is missing and scores 0. Without a reply, the span stands in for it. BLEU counts
    the questions whose true reply is not empty.
    """
    sums = {"f1": 0.0, "em": 0.0, "rouge_l": 0.0}
    count = missing = 0
    replies, references = [], []
    for question, span, reply in answered:
        if question["answer"] is None:
            continue
        count += 1
        missing += span is None and reply is None
        if span is not None:
            truth = question["answer"]["text"]
            sums["f1"] += f1(span, truth)
            sums["em"] += exact_match(span, truth)
            sums["rouge_l"] += rouge("rougeL", span, truth)
        if question["reply"].strip():
            replies.append((span or "") if reply is None else reply)
            references.append(question["reply"])
    means = {name: total / max(count, 1) for name, total in sums.items()}
    return means | {"bleu": bleu(replies, references), "count": count, "missing": missing}


def score_highlights(pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """Mean ROUGE of (highlights, reference), over the conversations that have a reference."""
    scores = [(rouge("rouge1", *pair), rouge("rougeL", *pair)) for pair in pairs if pair[1]]
    count = max(len(scores), 1)
    return {
        "rouge_1": sum(score[0] for score in scores) / count,
        "rouge_l": sum(score[1] for score in scores) / count,
        "count": len(scores),
    }

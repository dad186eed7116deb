"""Judges whether one text supports another, and whether two say the same or conflict.

An entailment model judges the meaning. Figures have a fixed form, so a rule compares those too.
"""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from scipy.special import softmax

from convdoc.corpus.figures import FIGURE, figures
from convdoc.corpus.words import wording
from convdoc.errors import ConvdocError

if TYPE_CHECKING:
    from convdoc.models.pairs import CrossEncoder

Pairs = Sequence[tuple[str, str]]
Verdict = Literal["same", "conflict", "other"]

ENTAILS, _CONTRADICTS = 0.8, 0.9  # the probabilities that count
_CLOSE_WORDING = 0.55  # the share of words, in order, from which a contradiction is about one thing
_FEW_WORDS, _SMALL_WORD, _ANY_FIGURE = 3, 5, "17"


class Relation(NamedTuple):
    """The probabilities that a premise entails and that it contradicts a hypothesis."""

    entails: float
    contradicts: float


def _words(text: str) -> list[str]:
    """Returns a text's words without its figures."""
    return wording(FIGURE.sub(" ", text)).split()


def _differences(one: str, other: str) -> list[tuple[list[str], list[str]]]:
    """Returns the runs of words in which two texts differ."""
    ours, theirs = _words(one), _words(other)
    changes = SequenceMatcher(None, ours, theirs).get_opcodes()
    return [(ours[a:b], theirs[c:d]) for kind, a, b, c, d in changes if kind != "equal"]


def _with_shared_figures(one: str, other: str) -> tuple[str, str]:
    """If each text has a figure that the other lacks, replaces all those by one figure."""
    ours, theirs = figures(one), figures(other)
    if not (ours - theirs and theirs - ours):
        return one, other

    def shared(figure: re.Match[str]) -> str:
        return figure[0] if figures(figure[0]) & ours & theirs else _ANY_FIGURE

    return FIGURE.sub(shared, one), FIGURE.sub(shared, other)


def _by_wording(premise: str, hypothesis: str) -> Relation:
    """Without a model, only the same words are related: they entail or, with other figures,
    contradict."""
    contained = f" {' '.join(_words(hypothesis))} " in f" {' '.join(_words(premise))} "
    same_figures = figures(hypothesis) <= figures(premise)
    return Relation(float(contained and same_figures), float(contained and not same_figures))


class Judge:
    """An entailment model, or a comparison of wordings if `model` is None."""

    def __init__(self, model: "CrossEncoder | None") -> None:
        self._model = model
        labels = self._model.labels if self._model else ["entailment", "contradiction"]
        if not {"entailment", "contradiction"} <= set(labels):
            raise ConvdocError(
                "pages.entailment: the model has no labels for entailment and contradiction; "
                "use a model that was trained for natural language inference"
            )
        self._columns = [labels.index("entailment"), labels.index("contradiction")]

    def relations(self, pairs: Pairs) -> list[Relation]:
        """Relates each (premise, hypothesis). No premise entails a figure that it lacks, or a
        hypothesis that is too long to be read whole."""
        if not self._model or not pairs:
            return [_by_wording(*pair) for pair in pairs]
        found = softmax(self._model.predict(pairs), 1)[:, self._columns]
        for row, (premise, hypothesis) in zip(found, pairs, strict=True):
            read_whole = self._model.reads_whole(hypothesis)
            row[0] *= read_whole and figures(hypothesis) <= figures(premise)
        return [Relation(*row) for row in found.tolist()]

    def _both_ways(self, pairs: Pairs) -> np.ndarray:
        """Returns (pairs, 2 directions, 2): the probabilities to entail and to contradict."""
        found = self.relations([one_way for pair in pairs for one_way in (pair, pair[::-1])])
        return np.array(found).reshape(-1, 2, 2)

    def equivalent(self, pairs: Pairs) -> list[bool]:
        """Whether the texts of each pair entail each other."""
        return (self._both_ways(pairs)[:, :, 0].min(1) >= ENTAILS).tolist()

    def verdicts(self, pairs: Pairs) -> list[Verdict]:
        """Compares pairs of close passages. They conflict if they are worded alike and contradict
        each other, or if they would be the same but for their figures."""
        compared = [_with_shared_figures(*pair) for pair in pairs]
        verdicts: list[Verdict] = []
        for pair, texts, both_ways in zip(pairs, compared, self._both_ways(compared), strict=True):
            entails, contradicts = both_ways.T
            if self._are_the_same(*texts, entails) and contradicts.max() < 0.5:
                verdicts.append("same" if texts == pair else "conflict")
                continue
            alike = (
                SequenceMatcher(None, _words(pair[0]), _words(pair[1])).ratio() >= _CLOSE_WORDING
            )
            opposed = texts == pair and alike and contradicts.min() >= _CONTRADICTS
            verdicts.append("conflict" if opposed else "other")
        return verdicts

    def _are_the_same(self, one: str, other: str, entails: np.ndarray) -> bool:
        """Each must entail the other. One way is enough if the figures agree and the texts are
        worded differently, since a paraphrase often adds a harmless word."""
        differences = _differences(one, other)
        sizes = [max(map(len, runs)) for runs in differences]
        # Models overlook one small word in place of another, such as "to" for "from".
        if sizes == [1] and all(run and len(run[0]) <= _SMALL_WORD for run in differences[0]):
            return False
        one_way = self._model and figures(one) == figures(other) and sum(sizes) > _FEW_WORDS
        return bool((entails.max() if one_way else entails.min()) >= ENTAILS)

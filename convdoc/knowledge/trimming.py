"""Trims the chat padding at a sentence's ends, as in "Thanks for waiting, I can confirm that ...".

A logistic regression on each word's neighbours, fitted on the packaged examples, scores how likely
the word is padding. It cuts only runs of words that the examples have in their padding, so that it
cannot drop a condition that it has never seen.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from operator import itemgetter

import numpy as np
from sklearn.feature_extraction import FeatureHasher
from sklearn.linear_model import LogisticRegression

from convdoc.knowledge.examples import examples
from convdoc.knowledge.kinds import KNOWLEDGE
from convdoc.models.cache import Arrays, cached_arrays

_TOKEN = re.compile(r"\[name\]|\w+(?:['\u2019]\w+)?|\S")
_HASHER = FeatureHasher(1 << 18, input_type="string")
_KEPT_TOKENS, _CLOSING_WEIGHT = 3, 3
_UNSOUND_ODDS = 6
_LEAST_ODDS = -1.0
_MARGIN = 1.5  # the summed log-odds that a cut needs


def _contexts(tokens: Sequence[str]) -> Iterator[list[str]]:
    """Yields the features of each token."""
    words = ["^", "^", *tokens, "$", "$"]
    for place in range(len(tokens)):
        near = words[place : place + 5]
        spans = ((2, 3), (1, 2), (3, 4), (1, 3), (2, 4), (0, 3), (1, 4), (2, 5), (0, 2), (3, 5))
        features = [f"{start} {' '.join(near[start:end])}" for start, end in spans]
        yield [*features, f"from {min(place, 12)}", f"to {min(len(tokens) - place, 12)}"]


def _lowered(tokens: Sequence[re.Match[str]]) -> list[str]:
    return [token[0].lower().replace("\u2019", "'") for token in tokens]


def _edged(word: str) -> str:
    """Returns "|" for the punctuation at which padding can start or end."""
    return "|" if word in ",.:;!-\u2013\u2014" else word


class Trimmer:
    def __init__(self, multilingual: bool) -> None:
        self._sentences: list[tuple[list[str], list[bool]]] = []
        self._sound_openings: set[tuple[str, ...]] = set()  # such as "in order" and "do not"
        sound, unsound = Counter[str](), Counter[str]()  # first words
        for example in examples(multilingual):
            if example.label in KNOWLEDGE:
                parts = [
                    _lowered(list(_TOKEN.finditer(p))) for p in re.split("[{}]", example.marked)
                ]
                padding = [number % 2 == 1 for number, part in enumerate(parts) for _ in part]
                if kept := parts[0] or parts[2]:
                    (unsound if example.label == "more" else sound)[kept[0]] += 1
                    self._sound_openings.update([tuple(kept[:2])] * (example.label != "more"))
                unsound.update(parts[1][:1] if not parts[0] else ())
                self._sentences.append(([word for part in parts for word in part], padding))
        self._bad_openers = {w for w, n in unsound.items() if n >= _UNSOUND_ODDS * (sound[w] + 1)}
        # The pairs of words that follow each other within padding, where "|" is its edge.
        self._pairs = {
            pair
            for words, padding in self._sentences
            for is_padding, run in groupby(zip(words, padding, strict=True), itemgetter(1))
            if is_padding
            for pair in pairwise(["|", *(_edged(word) for word, _ in run), "|"])
        }
        # Words such as "if", which open the knowledge far more often than they close its padding.
        opens = Counter[str]()
        for words, padding in self._sentences:
            if (first := padding.index(False) if False in padding else 0) < len(words):
                opens[words[first]] += 1
                opens[words[first - 1]] -= _CLOSING_WEIGHT * bool(first)
        self._openers = set(+opens)
        # Pairs such as "confirm that", which padding often ends on and no cut divides.
        ends, divided = Counter[tuple[str, ...]](), Counter[tuple[str, ...]]()
        for words, padding in self._sentences:
            if False in padding and (first := padding.index(False)):
                ends[tuple(words[max(0, first - 2) : first])] += 1
                divided[tuple(words[first - 1 : first + 1])] += _UNSOUND_ODDS
        self._closings = {pair for pair, count in (ends - divided).items() if count > 1}
        self._reversed_pairs = {(second, first) for first, second in self._pairs}
        self._head = cached_arrays(repr(("cuts", self._sentences, _HASHER)).encode(), self._fit)

    def _fit(self) -> Arrays:
        """Fits a regression for whether a word is padding, and one for a cut before it."""
        features = _HASHER.transform(c for words, _ in self._sentences for c in _contexts(words))
        is_padding = [label for _, padding in self._sentences for label in padding]
        is_cut = [a != b for _, p in self._sentences for a, b in pairwise([p[0], *p])]
        fitted = [
            LogisticRegression(C=10, solver="liblinear", random_state=0).fit(features, labels)
            for labels in (is_padding, is_cut)
        ]
        return {
            "weights": np.vstack([regression.coef_ for regression in fitted]).T,
            "bias": np.hstack([regression.intercept_ for regression in fitted]),
        }

    def opens_badly(self, text: str) -> bool:
        """Whether a text starts with a word such as "but" or "it", which in the examples mostly
        opens padding or a sentence that leans on another."""
        words = tuple(_lowered(list(_TOKEN.finditer(text[:80])))[:2])
        return not self._bad_openers.isdisjoint(words[:1]) and words not in self._sound_openings

    def trimmed(self, sentence: str) -> str:
        """Trims twice, since one piece of padding often follows another."""
        return self._trimmed_once(self._trimmed_once(sentence))

    def _trimmed_once(self, sentence: str) -> str:
        tokens = list(_TOKEN.finditer(sentence))
        if len(words := _lowered(tokens)) <= _KEPT_TOKENS:
            return sentence
        odds = _HASHER.transform(_contexts(words)) @ self._head["weights"] + self._head["bias"]
        (padding, cuts), edged = odds.T, list(map(_edged, words))
        padding[[word == "|" for word in edged]] = 0
        after = np.where([word in self._openers for word in words[:-1]], -np.inf, cuts[1:])
        first = _cut(edged, padding, after, self._pairs)
        first += bool(first) and tuple(words[first - 1 : first + 1]) in self._closings
        last = _cut(edged[first:][::-1], padding[::-1], cuts[::-1], self._reversed_pairs)
        start, end = (
            tokens[first - 1].end() if first else 0,
            tokens[-last].start() if last else None,
        )
        return sentence[start:end].lstrip(" ,.:;!-\u2013\u2014").rstrip()


def _cut(
    words: list[str], padding: np.ndarray, cuts: np.ndarray, known: set[tuple[str, str]]
) -> int:
    """Returns how many of the first words are padding, given the log-odds that each word is, and
    that a cut follows it."""
    best, most, gain = 0, _MARGIN, 0.0
    for place, pair in enumerate(pairwise(["|", *words[:-_KEPT_TOKENS]])):
        if pair != ("|", "|") and pair not in known:
            break
        gain += max(padding[place], _LEAST_ODDS)
        at_a_pause = pair[1] == "|"
        cut = max(cuts[place], 0) if at_a_pause else cuts[place]
        shows_edge = padding[place] > _MARGIN and padding[place + 1] < 0
        if shows_edge and np.isfinite(cut):
            cut = max(cut, _LEAST_ODDS / 2)
        if gain + cut > most and cut > _LEAST_ODDS:
            best, most = place + 1, gain + cut
    return best

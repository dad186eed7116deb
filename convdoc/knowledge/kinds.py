"""Tells what kind a sentence is: general knowledge, this customer's case, a script or a question.

The classifier is a logistic regression on a sentence encoder's states. It is packaged for the
default encoders. For any other, a node fits it on the packaged examples when it first needs it.
After a change to the examples, `python -m convdoc.knowledge.kinds` fits the packaged ones again.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load_file
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from convdoc.device import Device
from convdoc.knowledge.examples import examples
from convdoc.knowledge.languages import ENGLISH, MULTILINGUAL
from convdoc.models.cache import Arrays, cached_arrays, file_name, save_arrays
from convdoc.models.embedder import Embedder

# sentences/english.txt defines the labels.
KNOWLEDGE = ("fact", "more", "step", "intro")
CUSTOMERS = ("wants", "yes", "no", "detail", "chat")
LABELS = sorted([*KNOWLEDGE, *CUSTOMERS, "case", "script", "ask", "check", "noise"])
HEADS = Path(__file__).with_name("heads")
PACKAGED = ((ENGLISH["model"], False), (MULTILINGUAL["model"], True))
_AT_ONCE = 4096  # sentences
_INVERSE_PENALTY = 0.002


class Kind(NamedTuple):
    """A sentence's probability for each label, and its embedding."""

    probabilities: dict[str, float]
    vector: np.ndarray

    def likeliest(self, labels: Sequence[str] = LABELS) -> str:
        return max(labels, key=self.probabilities.__getitem__)

    def share(self, *labels: str) -> float:
        return sum(self.probabilities[label] for label in labels)


def head_key(encoder: bytes, multilingual: bool) -> bytes:
    return encoder + repr((examples(multilingual), _INVERSE_PENALTY)).encode()


def fit_head(embedder: Embedder, multilingual: bool) -> Arrays:
    labels, texts = zip(*((e.label, e.text) for e in examples(multilingual)), strict=True)
    features = embedder.predict(texts).features
    mean, spread = features.mean(0), features.std(0)
    spread = spread.clip(spread.mean())  # so that a rare feature is not blown up
    regression = LogisticRegression(C=_INVERSE_PENALTY, tol=1e-3, max_iter=300)
    regression.fit((features - mean) / spread, labels)
    weights = (regression.coef_ / spread).T.astype(np.float32)
    return {"weights": weights, "bias": regression.intercept_ - mean @ weights}


class KindClassifier:
    def __init__(self, embedder: Embedder, multilingual: bool) -> None:
        self._embedder, key = embedder, head_key(embedder.identity, multilingual)
        if (packaged := HEADS / file_name(key)).exists():
            self._head = load_file(packaged)
        else:
            self._head = cached_arrays(key, lambda: fit_head(embedder, multilingual))

    def predict(self, sentences: Sequence[str]) -> list[Kind]:
        kinds = []
        for first in range(0, len(sentences), _AT_ONCE):
            vectors, features = self._embedder.predict(sentences[first : first + _AT_ONCE])
            rows = softmax(features @ self._head["weights"] + self._head["bias"], 1).tolist()
            kinds += [
                Kind(dict(zip(LABELS, row, strict=True)), vector)
                for row, vector in zip(rows, vectors, strict=True)
            ]
        return kinds


def _fit_packaged_heads() -> None:
    wanted = {HEADS / file_name(head_key(m.encode(), flag)): (m, flag) for m, flag in PACKAGED}
    for file in set(HEADS.glob("*")) - wanted.keys():
        file.unlink()
    for file, (model, multilingual) in wanted.items():
        if not file.exists():
            save_arrays(file, fit_head(Embedder(model, Device()), multilingual))


if __name__ == "__main__":
    _fit_packaged_heads()

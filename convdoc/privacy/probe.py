"""Finds what a PII model misses: health and money, bare first names, and plain-looking secrets.

The probe is a logistic regression on a sentence encoder's word vectors. It is fitted on
examples.txt at every load, which takes seconds and lets it work with any encoder.
"""

import re
from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from transformers import AutoModel

from convdoc.corpus.records import Utterance
from convdoc.device import Device
from convdoc.models.pretrained import open_for_inference
from convdoc.models.token_outputs import token_outputs
from convdoc.models.tokenizer import load_tokenizer
from convdoc.privacy.detail import WORD, Detail, merge_adjacent

_MARKED = re.compile(r"\{(\w+):(.*?)\}")
# The probability that a word needs to start a detail. The probe reports only these kinds.
_THRESHOLDS = {
    "private": 0.7,
    "name": 0.5,
    "handle": 0.6,
    "secret": 0.6,
    "account": 0.6,
    "address": 0.7,
}
_EXTEND_THRESHOLD = 0.15  # the probability that a word needs to extend a detail
# Most of what an expert says is public, so an expert's words need a higher probability.
_EXPERT_THRESHOLDS = dict.fromkeys(_THRESHOLDS, 0.8)
_SUSPECT_THRESHOLD = 0.07


class ProbeResult(NamedTuple):
    """The probe's predictions for one message."""

    details: list[Detail]
    suspects: list[
        tuple[int, int]
    ]  # spans of words with even a small probability of being personal


def _examples() -> Iterator[tuple[Utterance, dict[int, str]]]:
    """Yields each message of examples.txt, with the kind of each marked character by offset."""
    for line in (files("convdoc.privacy") / "examples.txt").read_text("utf-8").splitlines():
        if not line.startswith("#"):
            role: Any
            role, marked = line.split("|")
            before, *rest = _MARKED.split(marked)
            text, kinds = before, dict[int, str]()
            for kind, words, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
                kinds |= dict.fromkeys(range(len(text), len(text) + len(words)), kind)
                text += words + after
            yield Utterance(role=role, text=text), kinds


class WordProbe:
    """A linear classifier that predicts each word's kind of detail from frozen encoder states."""

    def __init__(self, model: str, device: Device) -> None:
        self._tokenizer, self._device = load_tokenizer(model), device
        self._network = open_for_inference(AutoModel, model, device)
        messages, kinds = zip(*_examples(), strict=True)
        features, labels = [], []
        for index, words, vectors in self._features(messages):
            features.append(vectors)
            labels += [kinds[index].get(start, "") for start, _ in words]
        classifier = make_pipeline(StandardScaler(), LogisticRegression(C=0.01, tol=1e-3))
        self._classifier = classifier.fit(np.vstack(features), labels)

    def _states(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        """Concatenates a middle layer, which encodes more of the word itself, and the last layer,
        which encodes more of its context."""
        states = self._network(ids, mask, output_hidden_states=True).hidden_states
        return torch.cat([states[len(states) // 2], states[-1]], -1).float()

    def _features(
        self, messages: Sequence[Utterance]
    ) -> Iterator[tuple[int, list[tuple[int, int]], np.ndarray]]:
        """Yields the message index, word spans and word features for each chunk of a message."""
        texts, device = [message["text"] for message in messages], self._device
        outputs = token_outputs(texts, self._tokenizer, self._states, device, device.batch_tokens)
        for index, offsets, states in outputs:
            words = [word.span() for word in WORD.finditer(texts[index], *offsets.flat[[0, -1]])]
            if words:
                starts, ends = np.array(words).T[..., None]
                inside = ((offsets[:, 1] > starts) & (offsets[:, 0] < ends)).astype("float32")
                mean = inside @ states / inside.sum(1, keepdims=True).clip(1)
                context = np.append(states.mean(0), messages[index]["role"] == "user")
                yield index, words, np.hstack([mean, np.tile(context, (len(mean), 1))], dtype="f4")

    def predict(self, messages: Sequence[Utterance]) -> list[ProbeResult]:
        scaler, regression = self._classifier
        weights = (regression.coef_ / scaler.scale_).T  # folding in the scaler is far faster
        bias = regression.intercept_ - scaler.mean_ @ weights
        found = [ProbeResult([], []) for _ in messages]
        for index, words, vectors in self._features(messages):
            probs = torch.from_numpy(vectors @ weights + bias).softmax(1).numpy()
            kinds = regression.classes_[1:][probs[:, 1:].argmax(1)].tolist()  # class 0: harmless
            personal = dict(zip(words, (1 - probs[:, 0]).tolist(), strict=True))
            candidates = [
                Detail(*word, kind, "probe")
                for word, kind in zip(words, kinds, strict=True)
                if kind in _THRESHOLDS and personal[word] >= _EXTEND_THRESHOLD
            ]
            thresholds = _THRESHOLDS if messages[index]["role"] == "user" else _EXPERT_THRESHOLDS
            for span in merge_adjacent(messages[index]["text"], candidates):
                best = max(personal[word] for word in words if span.start <= word[0] < span.end)
                found[index].details.extend([span] * (best >= thresholds[span.kind]))
            found[index].suspects.extend(
                word for word in words if personal[word] >= _SUSPECT_THRESHOLD
            )
        return found

"""Embeds sentences, by mean-pooling an encoder's hidden states or by hashing their words."""

import os
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.preprocessing import normalize
from transformers import AutoModel

from convdoc.corpus.words import content_stems
from convdoc.device import Device
from convdoc.models.attention import expand_mask
from convdoc.models.batching import batches_by_length
from convdoc.models.padding import token_arrays
from convdoc.models.pretrained import open_for_inference
from convdoc.models.tokenizer import load_tokenizer

_MAX_TOKENS = 126
_HASHED_MEANING = HashingVectorizer(n_features=512, analyzer=content_stems, dtype=np.float32)
_HASHED_FORM = HashingVectorizer(
    n_features=4096, ngram_range=(1, 2), token_pattern=r"\w+|\S", dtype=np.float32
)


class Embeddings(NamedTuple):
    vectors: np.ndarray  # (texts, dimensions): unit vectors that stand for the meaning
    features: np.ndarray  # (texts, features), for a linear probe; they also tell person and tense


class Embedder:
    """A sentence encoder, or hashed words if `model` is None."""

    def __init__(self, model: str | None, device: Device) -> None:
        self._model, self._device = model, device
        if model:
            self._tokenizer = load_tokenizer(model)
            self._network = open_for_inference(AutoModel, model, device)

    @cached_property
    def identity(self) -> bytes:
        """Keys a cache: a Hub model's name, or else an output that changes with the weights."""
        if self._model and not os.path.isdir(self._model):
            return self._model.encode()
        return self.predict(["Which model is this?"]).features.round(2).tobytes()

    def vectors(self, texts: Sequence[str]) -> np.ndarray:
        return self.predict(texts).vectors

    def predict(self, texts: Sequence[str]) -> Embeddings:
        if not texts:
            return Embeddings(*(array[:0] for array in self.predict([""])))
        if not self._model:
            return Embeddings(
                *(h.transform(texts).toarray() for h in (_HASHED_MEANING, _HASHED_FORM))
            )
        before, after = self._tokenizer.single
        distinct = {text: row for row, text in enumerate(dict.fromkeys(texts))}
        rows = [before + self._tokenizer.ids(text)[:_MAX_TOKENS] + after for text in distinct]
        pooled = np.zeros((len(rows), 3, self._network.config.hidden_size), np.float32)
        for batch in batches_by_length(list(map(len, rows)), self._device.batch_tokens):
            pooled[batch] = self._pooled([rows[index] for index in batch])
        pooled = pooled[[distinct[text] for text in texts]]
        return Embeddings(normalize(pooled[:, -1]), pooled.reshape(len(texts), -1))

    @torch.no_grad()
    def _pooled(self, rows: list[list[int]]) -> np.ndarray:
        """Returns the mean state after each third of the layers, as (rows, 3, hidden)."""
        batch = self._device.put(token_arrays(rows, self._tokenizer.pad_id))
        mask = batch["attention_mask"]
        states = self._network(
            input_ids=batch["input_ids"],
            attention_mask=expand_mask(self._network.config, mask),
            output_hidden_states=True,
        ).hidden_states
        layers = torch.stack([states[(len(states) - 1) * third // 3] for third in (1, 2, 3)], 1)
        weights = mask / mask.sum(1, keepdim=True)
        return torch.einsum("rlth,rt->rlh", layers.float(), weights).cpu().numpy()

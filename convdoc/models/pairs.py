"""Runs a cross-encoder on pairs of texts, for entailment and for relevance."""

from collections.abc import Sequence

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification

from convdoc.device import Device
from convdoc.models.batching import batches_by_length
from convdoc.models.padding import padded, token_arrays
from convdoc.models.pretrained import open_for_inference
from convdoc.models.tokenizer import load_tokenizer

_MAX_TOKENS = 250  # of each text
_CPU_BATCH_TOKENS = 768  # pairs differ much in length, so small batches waste less on padding


class CrossEncoder:
    """A sequence classifier that reads two texts at once."""

    def __init__(self, model: str, device: Device) -> None:
        self.tokenizer, self._device = load_tokenizer(model), device
        self._network = open_for_inference(AutoModelForSequenceClassification, model, device)
        config = self._network.config
        self.labels = [config.id2label[number].lower() for number in range(config.num_labels)]
        self._has_segments = getattr(config, "type_vocab_size", 0) > 1

    def reads_whole(self, text: str) -> bool:
        return len(self.tokenizer.ids(text)) <= _MAX_TOKENS

    @torch.no_grad()
    def predict(self, pairs: Sequence[tuple[str, str]]) -> np.ndarray:
        """Returns the logits as (pairs, labels)."""
        before, between, after = self.tokenizer.pair
        distinct = {pair: row for row, pair in enumerate(dict.fromkeys(pairs))}
        ids = {text: self.tokenizer.ids(text)[:_MAX_TOKENS] for pair in distinct for text in pair}
        halves = [(before + ids[a] + between, ids[b] + after) for a, b in distinct]
        logits = np.zeros((len(halves), len(self.labels)), np.float32)
        budget = self._device.batch_tokens if self._device.is_gpu else _CPU_BATCH_TOKENS
        for batch in batches_by_length([len(a) + len(b) for a, b in halves], budget):
            members = [halves[row] for row in batch]
            arrays = token_arrays([a + b for a, b in members], self.tokenizer.pad_id)
            inputs = {name: arrays[name].astype(int) for name in ("input_ids", "attention_mask")}
            if self._has_segments:
                inputs["token_type_ids"] = padded(
                    [[0] * len(a) + [1] * len(b) for a, b in members], 0
                )
            logits[batch] = self._network(**self._device.put(inputs)).logits.float().cpu().numpy()
        return logits[[distinct[pair] for pair in pairs]]

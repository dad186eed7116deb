"""Finds personal details with a token classifier, such as a model for PII or for named entities."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from transformers import AutoModelForTokenClassification

from convdoc.device import Device
from convdoc.errors import ConvdocError
from convdoc.models.pretrained import open_for_inference
from convdoc.models.token_outputs import token_outputs
from convdoc.models.tokenizer import load_tokenizer
from convdoc.privacy.detail import Detail, Kind, merge_adjacent
from convdoc.privacy.vocabulary import is_common

# The first pattern that matches a label's name decides its kind. Other labels are not masked.
_LABELS: dict[str, Kind] = {
    r"\bper\b|person": "name",
    "mail": "email",
    "phone": "phone",
    "url": "link",
    "address": "address",
    "date": "date",
    "secret": "secret",
    "account": "account",
}
_COMMON_THRESHOLD, _RARE_THRESHOLD = 0.5, 0.1  # probability needed to tag a common or rare word
_CHUNK = re.compile(r"[^\s(\[<\"',;]\S{0,200}(?<![.,;:!?)\]>\"'])|\w")
_NAME = re.compile(r"[^\W\d_]+(?:['\u2019-](?!s\b|ll\b|m\b|ve\b|d\b|re\b|t\b)[^\W\d_]+)*")
_ALL_CAPS = re.compile(r"\b[^\W\d_a-z]{2,}(?:[ ,'-]{1,2}[^\W\d_a-z]+)+\b")
_MIXTURE_BATCH_TOKENS = 8192  # each expert of a mixture sees only a few of a batch's tokens


def _title_case_all_caps(text: str) -> str:
    """Title-cases runs of all-caps words, in which cased models find few names."""

    def titled(found: re.Match[str]) -> str:
        words = found[0]
        return words.title() if words.isupper() and len(words.title()) == len(words) else words

    return _ALL_CAPS.sub(titled, text)


class TokenTagger:
    """Runs a token classification model and maps its labels to kinds of detail."""

    def __init__(self, model: str, device: Device) -> None:
        self._tokenizer, self._device = load_tokenizer(model), device
        self._network = open_for_inference(AutoModelForTokenClassification, model, device)
        config = self._network.config
        kinds = [
            next(
                (kind for pattern, kind in _LABELS.items() if re.search(pattern, label, re.I)), None
            )
            for _, label in sorted(config.id2label.items())
        ]
        if "name" not in kinds:
            raise ConvdocError(f"{model} has no label for people, such as PER; use another model")
        self._kinds = list(_LABELS.values())
        self._by_kind = np.array(
            [[label_kind == kind for kind in self._kinds] for label_kind in kinds], "float32"
        )
        mixture = hasattr(config, "num_local_experts")
        self._batch_tokens = max(device.batch_tokens, _MIXTURE_BATCH_TOKENS * mixture)

    def _probabilities(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return self._network(input_ids=ids, attention_mask=mask).logits.float().softmax(-1)

    def predict(self, texts: Sequence[str]) -> list[list[Detail]]:
        inputs = list(map(_title_case_all_caps, texts))
        outputs = token_outputs(
            inputs, self._tokenizer, self._probabilities, self._device, self._batch_tokens
        )
        found: list[list[Detail]] = [[] for _ in texts]
        for index, offsets, probabilities in outputs:
            words = self._tagged_words(texts[index], offsets, probabilities @ self._by_kind)
            found[index] += merge_adjacent(texts[index], sorted(set(words)))
        return found

    def _tagged_words(
        self, text: str, offsets: np.ndarray, kind_probs: np.ndarray
    ) -> Iterator[Detail]:
        """Yields the whole word around each tagged token, so that no part stays unmasked."""
        total = kind_probs.sum(1)
        if not len(total) or total.max() < _RARE_THRESHOLD:
            return
        for chunk in _CHUNK.finditer(text, offsets[0, 0]):
            if chunk.start() >= offsets[-1, 1]:
                break
            in_chunk = (offsets[:, 1] > chunk.start()) & (offsets[:, 0] < chunk.end())
            if not in_chunk.any():
                continue
            kind = self._kinds[kind_probs[in_chunk].sum(0).argmax()]
            plain = kind == "name" and not re.search(r"[\d_@]", chunk[0])
            for word in _NAME.finditer(text, *chunk.span()) if plain else [chunk]:
                tokens = (offsets[:, 1] > word.start()) & (offsets[:, 0] < word.end())
                threshold = (
                    _COMMON_THRESHOLD if is_common(self._tokenizer, word[0]) else _RARE_THRESHOLD
                )
                if total[tokens].max(initial=0) >= threshold:
                    yield Detail(
                        *word.span(), "handle" if kind == "name" and not plain else kind, "tagger"
                    )

"""A tokenizer that runs without importing torch or transformers, so that data tasks start fast.

Model inputs are assembled from ids, never from strings. If a user types "</s>" or "<expert>", it is
tokenized as ordinary text and not as a special token.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any

import tokenizers


class Tokenizer:
    """A picklable fast tokenizer that never pads, truncates or adds special tokens."""

    def __init__(self, tokenizer_json: str, pad_id: int) -> None:
        self._json, self.pad_id = tokenizer_json, pad_id
        self._backend = tokenizers.Tokenizer.from_str(tokenizer_json)
        self._backend.no_truncation()
        self._backend.no_padding()
        self._backend.encode_special_tokens = True
        self.single = self._template(None)  # the special ids before and after one text
        self.pair = self._template("a")  # the special ids before, between and after two texts

    def __reduce__(self) -> tuple[Any, ...]:
        return Tokenizer, (self._json, self.pad_id)  # pickling the backend would lose its flags

    def _template(self, second: str | None) -> list[list[int]]:
        """Finds the special ids around one or two texts, by encoding a dummy input."""
        probe = self._backend.encode("a", second)
        parts: list[list[int]] = [[]]
        tokens = zip(probe.special_tokens_mask, probe.ids, strict=True)
        for special, run in groupby(tokens, key=lambda token: token[0]):
            if special:
                parts[-1] += [token for _, token in run]
            else:
                parts.append([])
        return parts

    def ids(self, text: str) -> list[int]:
        return self._backend.encode(text, add_special_tokens=False).ids

    def ids_and_offsets(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        encoding = self._backend.encode(text, add_special_tokens=False)
        return encoding.ids, encoding.offsets

    def token(self, name: str) -> int | None:
        return self._backend.token_to_id(name)

    def text(self, ids: list[int]) -> str:
        return self._backend.decode(ids, skip_special_tokens=True).strip()


def load_hf_tokenizer(model: str, added: Sequence[str] = ()) -> Any:
    """Loads the Hugging Face tokenizer, and adds `added` as special tokens."""
    from transformers import AutoTokenizer

    hf_tokenizer = AutoTokenizer.from_pretrained(model, trust_remote_code=False)
    hf_tokenizer.add_tokens(list(added), special_tokens=True)
    return hf_tokenizer


@lru_cache(maxsize=4)
def load_tokenizer(model: str, added: tuple[str, ...] = ()) -> Tokenizer:
    hf_tokenizer = load_hf_tokenizer(model, added)
    return Tokenizer(hf_tokenizer.backend_tokenizer.to_str(), hf_tokenizer.pad_token_id)

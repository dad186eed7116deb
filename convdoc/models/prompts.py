"""A seq2seq model's inputs and targets as token ids, and their batches."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from convdoc.corpus.records import Utterance
from convdoc.models.padding import Arrays, padded, slots_of, token_arrays
from convdoc.models.tokenizer import Tokenizer

ROLE_TOKENS = ("<user>", "<expert>")
IGNORED = -100  # the label that the loss ignores


@dataclass(frozen=True)
class Prompt:
    """A seq2seq example as token ids, without special tokens. The output continues `prefix`."""

    source: list[int]
    target: list[int] = field(default_factory=list)
    prefix: list[int] = field(default_factory=list)


def role_ids(tokenizer: Tokenizer, role: str) -> list[int]:
    """Returns the role's token, or the role as a word if convdoc has not trained the model."""
    token = tokenizer.token(f"<{role}>")
    return tokenizer.ids(f" {role}:") if token is None else [token]


def turn_ids(tokenizer: Tokenizer, turn: Utterance) -> list[int]:
    return role_ids(tokenizer, turn["role"]) + tokenizer.ids(" " + " ".join(turn["text"].split()))


def token_budget(tokenizer: Tokenizer, max_length: int) -> int:
    """Returns how many tokens fit in `max_length` next to the model's special tokens."""
    return max_length - sum(map(len, tokenizer.single))


def source_arrays(tokenizer: Tokenizer, prompts: Sequence[Prompt]) -> Arrays:
    before, after = tokenizer.single
    return token_arrays([before + prompt.source + after for prompt in prompts], tokenizer.pad_id)


def collate(tokenizer: Tokenizer, examples: Sequence[Sequence[Prompt]]) -> Arrays:
    """Builds a training batch. An example has several prompts if its conversation was split."""
    prompts = [prompt for example in examples for prompt in example]
    before, after = tokenizer.single
    outputs = padded([before + p.prefix + p.target + after for p in prompts], IGNORED)
    labels = outputs.copy()
    for row, prompt in zip(labels, prompts, strict=True):
        row[: len(before) + len(prompt.prefix)] = IGNORED  # forced during generation
    return source_arrays(tokenizer, prompts) | {
        "outputs": np.where(outputs == IGNORED, tokenizer.pad_id, outputs),
        "output_mask": outputs != IGNORED,
        "output_indexes": np.flatnonzero(outputs != IGNORED),
        "labels": labels,
        "slots": slots_of([len(example) for example in examples]),
    }

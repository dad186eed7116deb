"""The writer's inputs and targets. The target is a conversation's answers, joined in order.

A conversation is split into parts, and each part's target has only that part's answers. An answer
whose reply is empty is left out, or the writer would learn to invent text.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from convdoc.config import WriterInferenceConfig
from convdoc.corpus.records import Conversation, Turn
from convdoc.models.padding import Arrays
from convdoc.models.prompts import Prompt, collate, role_ids, token_budget, turn_ids
from convdoc.models.tokenizer import Tokenizer


@dataclass
class _Part:
    """A stretch of a conversation that becomes one input of the writer."""

    source: list[int] = field(default_factory=list)
    answers: list[str] = field(default_factory=list)
    replies: list[str] = field(default_factory=list)
    exchanges: int = 0  # the number of completed exchanges
    said: int = 0  # the number of tokens in expert turns


def _answers(turns: Sequence[Turn]) -> Iterator[str]:
    """Yields the text that each turn adds to the reference highlights, or "" if it adds none."""
    for index, turn in enumerate(turns):
        asked = index > 0 and turns[index - 1]["role"] == "user"
        answer = turn["answer"] if asked and turn["text"].strip() else None
        yield " ".join(answer["text"].split()) if answer else ""


def reference(conversation: Conversation) -> str:
    """Returns the reference highlights: the conversation's summary, or else its joined answers."""
    if conversation["summary"]:
        return " ".join(conversation["summary"].split())
    return " ".join(filter(None, _answers(conversation["turns"])))


def copied(conversation: Conversation) -> str:
    """Returns the experts' turns, which are the baseline and the highlights without a writer."""
    return "\n".join(turn["text"] for turn in conversation["turns"] if turn["role"] == "expert")


def parts_of(
    conversation: Conversation, tokenizer: Tokenizer, settings: WriterInferenceConfig
) -> list[tuple[Prompt, str]]:
    """Splits a conversation into parts, and returns each part's prompt and its experts' text.

    A part ends after `settings.exchanges` exchanges, when its input is full, or before its expert
    turns would exceed `max_new_tokens`. A part without an expert turn is left out.
    """
    limit, turns = token_budget(tokenizer, settings.max_length), conversation["turns"]
    max_target = min(settings.max_new_tokens, limit)
    if conversation["summary"]:  # a summary cannot be split, so the input is truncated instead
        source = [token for turn in turns for token in turn_ids(tokenizer, turn)][:limit]
        return [
            (
                Prompt(source, tokenizer.ids(reference(conversation))[:max_target]),
                copied(conversation),
            )
        ]
    parts, last_role = [_Part()], None
    for turn, answer in zip(turns, _answers(turns), strict=True):
        if not turn["text"].strip():
            continue
        if (last_role, turn["role"]) == ("expert", "user"):
            parts[-1].exchanges += 1
            parts += [_Part()] if parts[-1].exchanges == settings.exchanges else []
        last_role, role = turn["role"], role_ids(tokenizer, turn["role"])
        text = turn_ids(tokenizer, turn)[len(role) :]
        for first in range(0, len(text), limit - len(role)):
            piece = role + text[first : first + limit - len(role)]
            expert_tokens = len(piece) if turn["role"] == "expert" else 0
            output_full = (
                expert_tokens
                and parts[-1].said
                and parts[-1].said + expert_tokens > settings.max_new_tokens
            )
            parts += [_Part()] if output_full or len(parts[-1].source) + len(piece) > limit else []
            parts[-1].source += piece
            parts[-1].answers += [answer] if answer and first == 0 else []
            parts[-1].said += expert_tokens
            parts[-1].replies += [turn["text"]] if expert_tokens else []
    return [
        (
            Prompt(part.source, tokenizer.ids(" ".join(part.answers))[:max_target]),
            "\n".join(part.replies),
        )
        for part in parts
        if part.said
    ]


def prompts(
    conversation: Conversation, tokenizer: Tokenizer, settings: WriterInferenceConfig
) -> list[Prompt]:
    return [prompt for prompt, _ in parts_of(conversation, tokenizer, settings)]


class WriterExamples:
    """The writer's training dataset. An example is the prompts of one conversation's parts."""

    def __init__(
        self, conversations: pa.Table, tokenizer: Tokenizer, settings: WriterInferenceConfig
    ) -> None:
        rows = (row for batch in conversations.to_batches(1024) for row in batch.to_pylist())
        usable = (bool(reference(r)) and any(t["text"].strip() for t in r["turns"]) for r in rows)
        self._usable = np.flatnonzero(np.fromiter(usable, bool))
        self._conversations, self._tokenizer, self._settings = conversations, tokenizer, settings

    def __len__(self) -> int:
        return len(self._usable)

    def example(self, index: int, random: np.random.Generator) -> list[Prompt]:
        conversation = self._conversations.slice(self._usable[index], 1).to_pylist()[0]
        return prompts(conversation, self._tokenizer, self._settings)

    def collate(self, examples: Sequence[list[Prompt]]) -> Arrays:
        return collate(self._tokenizer, examples)

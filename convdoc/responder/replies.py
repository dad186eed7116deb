"""The responder's prompts: the last turns, then the passage that grounds the reply."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from convdoc.config import ResponderInferenceConfig
from convdoc.corpus.records import Utterance
from convdoc.models.padding import Arrays
from convdoc.models.prompts import Prompt, collate, role_ids, token_budget, turn_ids
from convdoc.models.tokenizer import Tokenizer
from convdoc.responder.grounding import in_training
from convdoc.search.store import DocumentStore

_LAST_TURNS = 2
_CHARACTERS_PER_TOKEN = 16  # an upper bound, used to cut a long passage before tokenizing it


def prompt(
    history: Sequence[Utterance],
    passage: str,
    tokenizer: Tokenizer,
    settings: ResponderInferenceConfig,
    reply: str = "",
) -> Prompt:
    """Builds the responder's input, its target and, with `settings.prefix`, its decoder prefix."""
    limit = token_budget(tokenizer, settings.max_length)

    def newest(turns: Sequence[Utterance], max_tokens: int) -> list[int]:
        return [token for turn in turns for token in turn_ids(tokenizer, turn)][-max_tokens:]

    last = history[-_LAST_TURNS:]
    source = newest(history if settings.grounding == "document" else last, limit // 2)
    source += tokenizer.single[1]
    source += tokenizer.ids(" ".join(passage[: limit * _CHARACTERS_PER_TOKEN].split()))
    prefix = newest(last, limit // 4) + role_ids(tokenizer, "expert") if settings.prefix else []
    target = tokenizer.ids(" ".join(reply.split()))
    return Prompt(source[:limit], target[: min(settings.max_new_tokens, limit // 2)], prefix)


class ResponderExamples:
    """The responder's training dataset: the labelled questions with a reply, from all corpora."""

    def __init__(
        self,
        corpora: Sequence[tuple[pa.Table, DocumentStore]],
        tokenizer: Tokenizer,
        settings: ResponderInferenceConfig,
    ) -> None:
        self._corpora = [(self._usable(questions), store) for questions, store in corpora]
        self._tokenizer, self._settings = tokenizer, settings

    @staticmethod
    def _usable(questions: pa.Table) -> pa.Table:
        replied = pc.not_equal(pc.utf8_trim_whitespace(questions["reply"]), "")
        return questions.filter(pc.and_(replied, questions["answer"].is_valid()))

    def __len__(self) -> int:
        return sum(len(questions) for questions, _ in self._corpora)

    def example(self, index: int, random: np.random.Generator) -> list[Prompt]:
        for questions, store in self._corpora:
            if index < len(questions):
                question = questions.slice(index, 1).to_pylist()[0]
                document = store.get(question["doc_id"])
                text = document.text if document else ""
                passage = in_training(question, text, self._settings.grounding)
                history, reply = question["history"], question["reply"]
                return [prompt(history, passage, self._tokenizer, self._settings, reply)]
            index -= len(questions)
        raise IndexError(index)

    def collate(self, examples: Sequence[list[Prompt]]) -> Arrays:
        return collate(self._tokenizer, examples)

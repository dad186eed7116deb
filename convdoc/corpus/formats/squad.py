"""SQuAD 1.1 and 2.0, and QuAC, which has SQuAD's shape: as published and as `datasets` rows.

A SQuAD question is a conversation of one exchange, and a QuAC paragraph is one of several.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from convdoc.corpus.formats.fields import Clauses, dialogue, passage
from convdoc.corpus.records import Conversation, Document

_NO_ANSWER = "CANNOTANSWER"  # QuAC appends it to every passage


def matches(record: Mapping[str, Any]) -> bool:
    return "paragraphs" in record or "context" in record


def _paragraphs(record: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return record.get("paragraphs", [record])


def _text(paragraph: Mapping[str, Any]) -> str:
    return paragraph["context"].removesuffix(_NO_ANSWER)


def documents(record: Mapping[str, Any]) -> Iterator[tuple[Document, Clauses]]:
    for paragraph in _paragraphs(record):
        yield passage(_text(paragraph)), {}


def _exchange(question: str, text: str = "", start: int = 0) -> tuple[str, str, int, int]:
    if text in ("", _NO_ANSWER):
        return question, "", 0, 0
    return question, text, start, start + len(text)


def _published(entry: Mapping[str, Any]) -> tuple[str, str, int, int]:
    answer = entry.get("orig_answer") or next(iter(entry["answers"]), None)
    if answer is None:
        return _exchange(entry["question"])
    return _exchange(entry["question"], answer["text"], answer["answer_start"])


def conversations(
    record: Mapping[str, Any], clauses: Mapping[str, Clauses]
) -> Iterator[Conversation]:
    for paragraph in _paragraphs(record):
        text = _text(paragraph)
        if "dialogue_id" in paragraph:  # a row of QuAC
            answers = paragraph["orig_answers"]
            exchanges = zip(
                paragraph["questions"], answers["texts"], answers["answer_starts"], strict=True
            )
            yield dialogue(
                paragraph["dialogue_id"], text, [_exchange(*parts) for parts in exchanges]
            )
        elif "qas" not in paragraph:  # a row of SQuAD
            answers = paragraph["answers"]
            first = (*answers["text"][:1], *answers["answer_start"][:1])
            yield dialogue(paragraph["id"], text, [_exchange(paragraph["question"], *first)])
        elif text != paragraph["context"]:  # QuAC as published
            yield dialogue(paragraph["id"], text, [_published(e) for e in paragraph["qas"]])
        else:
            for entry in paragraph["qas"]:
                yield dialogue(str(entry["id"]), text, [_published(entry)])

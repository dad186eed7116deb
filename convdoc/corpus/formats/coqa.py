"""CoQA, as published and as `datasets` rows.

CoQA's rationale becomes the answer span, and its free-form answer becomes the expert's reply.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from convdoc.corpus.formats.fields import Clauses, dialogue, hash_id, passage
from convdoc.corpus.records import Conversation, Document


def matches(record: Mapping[str, Any]) -> bool:
    return "story" in record


def documents(record: Mapping[str, Any]) -> Iterator[tuple[Document, Clauses]]:
    yield passage(record["story"]), {}


def conversations(
    record: Mapping[str, Any], clauses: Mapping[str, Clauses]
) -> Iterator[Conversation]:
    questions, answers = record["questions"], record["answers"]
    if isinstance(answers, list):  # as published
        questions = [question["input_text"] for question in questions]
        columns = [[a[key] for a in answers] for key in ("input_text", "span_start", "span_end")]
    else:
        columns = [answers[key] for key in ("input_text", "answer_start", "answer_end")]
    exchanges = [
        (question, reply, max(start, 0), max(end, 0))  # an unknown answer lies at -1
        for question, reply, start, end in zip(questions, *columns, strict=True)
    ]
    name = record.get("id") or hash_id(record["story"] + "".join(questions))
    yield dialogue(name, record["story"], exchanges)

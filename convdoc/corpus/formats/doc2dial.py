"""Doc2Dial v1.0.1. An answer runs from a turn's first referenced clause to its last."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import Field

from convdoc.corpus.formats.fields import (
    MAX_TURNS,
    Clauses,
    Name,
    Record,
    Speaker,
    Text,
    TurnText,
)
from convdoc.corpus.records import Answer, Conversation, Document, Span, Turn


class _Clause(Record):
    start_sp: int
    end_sp: int


class _Document(Record):
    doc_id: Name
    doc_text: Text
    domain: str | None = None
    title: str = ""
    spans: dict[str, _Clause]


class _Reference(Record):
    sp_id: Name


class _Turn(Record):
    turn_id: Name
    role: Speaker
    utterance: TurnText
    references: list[_Reference] = Field(default=[])


class _Dialogue(Record):
    dial_id: Name
    doc_id: Name
    domain: str | None = None
    turns: list[_Turn] = Field(max_length=MAX_TURNS)


def matches(record: Mapping[str, Any]) -> bool:
    return "dial_id" in record or "doc_text" in record


def documents(record: Mapping[str, Any]) -> Iterator[tuple[Document, Clauses]]:
    if "doc_text" in record:
        parsed = _Document.model_validate(record)
        named = {name: Span(start=c.start_sp, end=c.end_sp) for name, c in parsed.spans.items()}
        document = Document(
            id=parsed.doc_id,
            domain=parsed.domain,
            title=parsed.title,
            text=parsed.doc_text,
            clauses=list(named.values()),
            ordered=True,
        )
        yield document, named


def conversations(
    record: Mapping[str, Any], clauses: Mapping[str, Clauses]
) -> Iterator[Conversation]:
    if "dial_id" in record:
        parsed = _Dialogue.model_validate(record)
        named = clauses.get(parsed.doc_id)
        turns = [
            Turn(id=turn.turn_id, role=turn.role, text=turn.utterance, answer=_answer(turn, named))
            for turn in parsed.turns
        ]
        yield Conversation(
            id=parsed.dial_id, domain=parsed.domain, doc_id=parsed.doc_id, turns=turns, summary=None
        )


def _answer(turn: _Turn, named: Clauses | None) -> Answer | None:
    if turn.role != "expert" or not turn.references:
        return None
    if named is None:  # the turn is labelled, but its offsets need the missing document
        return Answer(start=0, end=0, text="")
    for reference in turn.references:
        if reference.sp_id not in named:
            raise ValueError(
                f"turn {turn.turn_id} refers to clause {reference.sp_id}, which its document lacks"
            )
    spans = [named[reference.sp_id] for reference in turn.references]
    return Answer(start=min(s["start"] for s in spans), end=max(s["end"] for s in spans), text="")

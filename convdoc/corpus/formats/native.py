"""convdoc's own schema: a record per document or per conversation. docs/data.md shows both."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import Field

from convdoc.config import ColumnsConfig
from convdoc.corpus.clauses import clauses as cut_clauses
from convdoc.corpus.flags import is_private, speaker_or_note
from convdoc.corpus.formats.fields import (
    MAX_TURNS,
    Clauses,
    Name,
    Record,
    Text,
    TurnText,
    normalize_record,
)
from convdoc.corpus.records import Answer, Conversation, Document, Role, Span, Turn
from convdoc.corpus.roles import Roles, is_name_field, is_role, skipped_note
from convdoc.corpus.times import TimeParser


class _Span(Record):
    start: int
    end: int


class _Document(Record):
    id: Name
    text: Text
    domain: str | None = None
    title: str = ""
    clauses: list[_Span] | None = None


class _Turn(Record):
    id: Name | None = None
    role: Role
    text: TurnText
    answer: _Span | None = None


class _Conversation(Record):
    id: Name
    doc_id: Name | None = None
    domain: str | None = None
    turns: list[_Turn] = Field(max_length=MAX_TURNS)
    summary: str | None = None
    date: Any = None


_TURN_FIELDS = set(_Turn.model_fields)


def matches(record: Mapping[str, Any]) -> bool:
    return "turns" in record or "text" in record


def documents(record: Mapping[str, Any]) -> Iterator[tuple[Document, Clauses]]:
    if "turns" not in record:
        parsed = _Document.model_validate(record)
        if parsed.clauses is None:
            spans = cut_clauses(parsed.text)
        else:
            spans = [Span(start=clause.start, end=clause.end) for clause in parsed.clauses]
        document = Document(
            id=parsed.id,
            domain=parsed.domain,
            title=parsed.title,
            text=parsed.text,
            clauses=spans,
            ordered=True,
        )
        yield document, {}


def conversations(
    record: Mapping[str, Any], clauses: Mapping[str, Clauses]
) -> Iterator[Conversation]:
    if "turns" in record:
        parsed = _Conversation.model_validate(record)
        turns = [_turn(turn, number) for number, turn in enumerate(parsed.turns, 1)]
        yield Conversation(
            id=parsed.id,
            domain=parsed.domain,
            doc_id=parsed.doc_id,
            turns=turns,
            summary=parsed.summary,
            date=TimeParser(None).day(parsed.date),
        )


def spoken(
    turns: Any, roles: Roles, columns: ColumnsConfig, notes: Counter[str], names: set[str]
) -> Any:
    """Maps each turn's speaker to user or expert, and drops private notes and skipped speakers. The
    speakers' names are added to `names`."""
    if not isinstance(turns, list) or not all(isinstance(turn, dict) for turn in turns):
        return turns  # validation rejects these later
    kept = []
    for turn in map(normalize_record, turns):
        speaker = turn.get("role")
        if (
            speaker in ("user", "expert")
            and roles.of(speaker) == speaker
            and _TURN_FIELDS.issuperset(turn)
        ):
            kept.append(turn)  # as convdoc writes it
            continue
        private = is_private(turn, columns)
        speaker = speaker_or_note(speaker, private, not private and roles.of(speaker) == "expert")
        if role := roles.of(speaker):
            kept.append(turn | {"role": role})
            given = (value for key, value in turn.items() if is_name_field(key))
            names.update(n for n in (speaker, *given) if isinstance(n, str) and not is_role(n))
        else:
            notes[skipped_note(speaker)] += 1
    return kept


def _fields(record: Mapping[str, Any], model: type[Record]) -> dict[str, Any]:
    return {name: record[name] for name in model.model_fields if record.get(name) is not None}


def record_of(conversation: Conversation) -> dict[str, Any]:
    """A conversation as JSON in this schema, without its participants' names."""
    turns = [_fields(turn, _Turn) for turn in conversation["turns"]]
    for turn in turns:
        if "answer" in turn:
            turn["answer"] = _fields(turn["answer"], _Span)
    return _fields(conversation, _Conversation) | {"turns": turns}


def document_record_of(document: Document) -> dict[str, Any]:
    """A document as JSON in this schema. Its clauses count characters in its plain text."""
    return _fields(document, _Document)


def _turn(turn: _Turn, number: int) -> Turn:
    if turn.answer and turn.role == "user":
        raise ValueError(f"turn {number} is the user's; put its answer on the expert's reply")
    answer = Answer(start=turn.answer.start, end=turn.answer.end, text="") if turn.answer else None
    return Turn(id=turn.id or str(number), role=turn.role, text=turn.text, answer=answer)

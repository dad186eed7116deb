"""Field types and small builders that the formats share."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from convdoc.corpus.records import Answer, Conversation, Document, Role, Span, Turn

Clauses = Mapping[str, Span]

MAX_DOCUMENT_CHARACTERS = 50_000_000
MAX_TURN_CHARACTERS = 1_000_000
MAX_TURNS = 10_000
# The pagination fields of API responses.
PAGING = frozenset(
    [
        "next_page",
        "previous_page",
        "count",
        "meta",
        "links",
        "after_url",
        "before_url",
        "after_cursor",
        "before_cursor",
        "end_of_stream",
        "end_time",
        "pages",
        "page",
        "per_page",
        "total",
        "total_count",
        "has_more",
        "next",
        "type",
    ]
)


def as_text(value: object) -> str | None:
    """Returns a value as text, or None if it is empty. Spreadsheets and data frames turn the id 7
    into 7.0, which this undoes."""
    if isinstance(value, float):
        return None if value != value else str(int(value) if value.is_integer() else value)
    if isinstance(value, dict | list):
        raise ValueError("an id should be text or a number")
    return None if value is None else str(value).strip() or None


Speaker = Annotated[Role, BeforeValidator(lambda role: "expert" if role == "agent" else role)]
Name = Annotated[str, BeforeValidator(as_text), Field(min_length=1)]
Text = Annotated[str, Field(max_length=MAX_DOCUMENT_CHARACTERS)]
TurnText = Annotated[str, Field(max_length=MAX_TURN_CHARACTERS)]


def normalize_record(record: Mapping[str, Any]) -> dict[str, Any]:
    """Lower-cases a record's keys and drops nulls, which is how Parquet stores a missing field."""
    return {str(key).strip().lower(): value for key, value in record.items() if value is not None}


def first_of(record: Mapping[str, Any], keys: Iterable[str]) -> Any:
    found = (record.get(key.lower()) for key in keys)
    return next((value for value in found if value is not None), None)


class Record(BaseModel):
    """A validated input record, whose keys may be in any case and whose nulls count as missing."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, record: Any) -> Any:
        return normalize_record(record) if isinstance(record, Mapping) else record


def hash_id(text: str) -> str:
    """Returns a hash of the text, as the id for a record that has none."""
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def passage(text: str) -> Document:
    """Builds a document without clauses, so that an answer may be any span."""
    return Document(id=hash_id(text), domain=None, title="", text=text, clauses=[], ordered=True)


def dialogue(name: str, text: str, exchanges: list[tuple[str, str, int, int]]) -> Conversation:
    """Builds a conversation about a passage from (question, reply, start, end) tuples."""
    turns: list[Turn] = []
    for question, reply, start, end in exchanges:
        answer = Answer(start=start, end=end, text="")
        turns.append(Turn(id=str(len(turns) + 1), role="user", text=question, answer=None))
        turns.append(Turn(id=str(len(turns) + 1), role="expert", text=reply, answer=answer))
    return Conversation(id=name, domain=None, doc_id=hash_id(text), turns=turns, summary=None)

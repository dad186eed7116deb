"""A row per question and its answer, as in Bitext's support corpus. Rows with the same conversation
id form one conversation."""

from collections.abc import Iterator, Mapping
from typing import Any

from convdoc.corpus.chats import rows
from convdoc.corpus.chats.chat import Chat, Message
from convdoc.corpus.chats.export import Export
from convdoc.corpus.chats.ids import id_of
from convdoc.corpus.flags import is_private
from convdoc.corpus.keys import flattened

_PAIR = ("question", "answer")


def matches(record: Mapping[str, Any], export: Export) -> bool:
    if export.columns.question or export.columns.answer:
        return bool(export.layout(flattened(record)).first.keys() & set(_PAIR))
    found = export.layout(record).first
    # If the row has a text column, `customer` and `agent` hold names and not messages.
    return "text" not in found and all(
        key in found and not isinstance(record[found[key]], dict | list) for key in _PAIR
    )


def parts(record: Mapping[str, Any], export: Export) -> Iterator[tuple[str | None, Any]]:
    fields = flattened(record)
    layout = rows.checked_layout(fields, _PAIR, export)
    question, answer = (rows.text_of(fields[layout.first[key]]) for key in _PAIR)
    if layout.first["question"] == "instruction" and fields.get("input"):  # as Alpaca has it
        question = f"{question}\n{rows.text_of(fields['input'])}"
    column = layout.first.get("conversation_id", "")
    name = id_of(fields.get(column), column)
    messages = [Message("user", question, file=export.file_number)]
    if answer.strip():
        private = is_private(fields, export.columns)
        messages.append(Message("expert", answer, private=private, file=export.file_number))
    found = [rows.row_of(fields, layout, name or "", message) for message in messages]
    if name:
        yield from ((name, row) for row in found)
    else:
        yield None, found


def chat(parts: list[Any], export: Export) -> Chat:
    return rows.chat(parts[0] if isinstance(parts[0], list) else parts, export)

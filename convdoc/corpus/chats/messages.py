"""A record per conversation with a list of messages: the `messages` and ShareGPT shapes, and any
nested JSON, for which `columns.messages` names the list."""

from collections.abc import Iterator, Mapping
from typing import Any

from convdoc.corpus.chats import rows
from convdoc.corpus.chats.chat import Chat, Message
from convdoc.corpus.chats.export import Export
from convdoc.corpus.chats.ids import id_of
from convdoc.corpus.formats.fields import as_text, normalize_record
from convdoc.corpus.keys import flattened, lowered

LISTS = ("messages", "conversations", "conversation", "turns", "utterances", "dialogue", "dialog")
_PARTICIPANTS = ("participants", "users", "members")


def as_messages(listed: Any) -> list[Any] | None:
    """`datasets` turns a list of objects into an object of lists, which this undoes."""
    if not isinstance(listed, dict):
        return listed if isinstance(listed, list) else None
    lengths = {len(value) if isinstance(value, list) else None for value in listed.values()}
    if len(listed) < 2 or len(lengths) > 1 or None in lengths:
        return None
    return [dict(zip(listed, row, strict=True)) for row in zip(*listed.values(), strict=True)]


def fields_of(item: Any, export: Export) -> dict[str, Any]:
    """Returns the fields of a message, which may be an object, a text or a [speaker, text] pair."""
    if isinstance(item, dict):
        return flattened(lowered(item))
    if isinstance(item, list) and len(item) == 2:
        return {export.columns.role or "role": item[0], export.columns.text or "text": item[1]}
    if isinstance(item, str):
        return {export.columns.text or "text": item}
    raise ValueError("a message should be an object, a text, or a speaker and a text")


def _find(record: Mapping[str, Any], export: Export) -> tuple[str, list[Any]] | None:
    """Returns the path of a record's message list, and the list. The configured path may start
    above the record, at the top of its file."""
    if not export.columns.messages:
        found = ((name, as_messages(record[name])) for name in LISTS if name in record)
        return next(((name, listed) for name, listed in found if listed is not None), None)
    path = export.columns.messages.lower().split(".")
    for start in range(len(path)):
        node: Any = record
        for name in path[start:]:
            node = lowered(node).get(name) if isinstance(node, dict) else None
        if (listed := as_messages(node)) is not None:
            return ".".join(path[start:]), listed
    return None


def is_native(record: Mapping[str, Any], export: Export) -> bool:
    """Whether a record's `turns` are in convdoc's own schema, unlike those of MultiWOZ."""
    turns = [
        normalize_record(turn) if isinstance(turn, dict) else {} for turn in record["turns"][:1]
    ]
    found = export.layout(flattened(turns[0])).first if turns else {}
    if (
        found.get("role", "role") == "role"
        and found.get("text", "text") == "text"
        and "id" in record
    ):
        return not turns or "role" in found
    return any(isinstance(turn, dict) and turn.get("answer") for turn in record["turns"])


def matches(record: Mapping[str, Any], export: Export) -> bool:
    if not (found := _find(record, export)):
        return False
    if export.columns.messages:
        return True
    has_id, listed = "conversation_id" in export.layout(record).first, found[1]
    if not listed or not isinstance(listed[0], dict):
        return has_id or bool(listed and isinstance(listed[0], str))
    first = export.layout(fields_of(listed[0], export))
    if not has_id and first.names_conversation:
        return False  # a wrapper around rows
    return "role" in first.first or ("text" in first.first and "conversation_id" not in first.first)


def _messages(listed: list[Any], export: Export) -> list[Message]:
    items = [fields_of(item, export) for item in listed]
    layouts = [export.layout(fields) for fields in items]
    for meaning in ("text",) if export.schema.first_speaker else ("role", "text"):
        if items and not any(meaning in layout.first for layout in layouts):
            layouts[0].require([meaning])
    messages = []
    for fields, layout in zip(items, layouts, strict=True):
        if not layout.used:
            export.use(layout, ("role", "text", "time"))
        message = rows.message_of(fields, layout, export)._replace(turn_id=None)
        if fields.get(layout.first.get("text", "")) is None:
            if fields.keys() & {"tool_calls", "function_call", "function_call.name"}:
                message = message._replace(speaker="tool")
            elif "text" in layout.first or fields.keys() & {"type", "event", "attachments"}:
                message = message._replace(speaker="event")
            else:
                raise ValueError("a message has no content; name its field with columns.text=NAME")
        messages.append(message)
    return messages


def parts(record: Mapping[str, Any], export: Export) -> Iterator[tuple[None, Chat]]:
    path, listed = _find(record, export) or ("", [])
    export.choose("messages", path)
    messages = _messages(listed, export)
    fields = flattened({key: value for key, value in record.items() if key != path})
    layout = export.layout(fields)
    column = layout.first
    if "role" in column and "text" in column and export.roles.knows(fields[column["role"]]):
        opening = rows.message_of(fields, layout, export)  # a ticket's own text, before its replies
        if opening.text not in (message.text for message in messages):
            messages.insert(0, opening._replace(turn_id=None))
    if export.columns.conversation_id:
        layout.require(["conversation_id"])
    id_column = "id" if "id" in fields and not export.columns.conversation_id else ""
    id_column = "conversation_id" if fields.get("conversation_id") and id_column else id_column
    id_column = id_column or column.get("conversation_id", "")
    for meaning, name in (("conversation_id", id_column), ("doc_id", column.get("doc_id"))):
        if name:
            export.choose(meaning, name)
    names = [fields[key] for key in layout.people if key != "name"]
    for person in (p for key in _PARTICIPANTS for p in as_messages(fields.get(key)) or ()):
        person_fields = lowered(person) if isinstance(person, dict) else {"name": person}
        names += (person_fields[key] for key in export.layout(person_fields).people)
    document = fields.get(column.get("doc_id", ""))
    name, domain = id_of(fields.get(id_column), id_column), as_text(fields.get("domain"))
    yield None, Chat(name, messages, document, domain, names, listed=True)


def chat(parts: list[Chat], export: Export) -> Chat:
    return parts[0]

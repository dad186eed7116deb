"""Chatwoot: conversations with their messages, or messages alone, as JSON or as a table.

Chatwoot calls its agents users, so a message's type says who speaks, and not its sender's type.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from convdoc.corpus.chats.chat import Chat, Message, deduplicate
from convdoc.corpus.chats.export import Export
from convdoc.corpus.chats.ids import id_of
from convdoc.corpus.flags import is_private
from convdoc.corpus.formats.fields import as_text, first_of
from convdoc.corpus.keys import flattened, lowered, normalize_key

_SPEAKERS = {"0": "user", "1": "expert", "2": "event", "3": "bot"}
_SPEAKERS |= {"incoming": "user", "outgoing": "expert", "activity": "event", "template": "bot"}
_BOTS = ("agentbot", "captainassistant")
_SENDERS = ("contact", "user", "", *_BOTS)
_NAMES = (
    "sender.name",
    "sender.available_name",
    "sender_name",
    "meta.sender.name",
    "meta.assignee.name",
    "sender.additional_attributes.screen_name",
)
_COLUMNS = {"conversation_id": "conversation_id", "role": "message_type", "text": "content"}


def _type(message: Mapping[str, Any]) -> str:
    return str(message.get("message_type")).strip().lower().removesuffix(".0")


def _sender(fields: Mapping[str, Any]) -> str:
    return normalize_key(str(first_of(fields, ("sender_type", "sender.type")) or ""))


def _is_message(record: Any, export: Export) -> bool:
    if not isinstance(record, dict) or "message_type" not in record or "content" not in record:
        return False
    fields = flattened(record)
    speaker_is_elsewhere = export.columns.role or fields.keys() & {"role", "speaker", "author_type"}
    has_chatwoot_fields = fields.keys() & {"private", "inbox_id", "sender_type", "sender.type"}
    is_known = _type(record) in _SPEAKERS and _sender(fields) in _SENDERS
    return bool(is_known and has_chatwoot_fields and not speaker_is_elsewhere)


def matches(record: Mapping[str, Any], export: Export) -> bool:
    listed = record.get("messages")
    if isinstance(listed, list) and "id" in record:
        return _is_message(listed[0], export) if listed else "inbox_id" in record
    return _is_message(record, export)


def parts(record: Mapping[str, Any], export: Export) -> Iterator[tuple[str, Any]]:
    whole = isinstance(record.get("messages"), list)
    conversation_fields = flattened(record) if whole else {}
    for meaning, column in _COLUMNS.items():
        export.choose(meaning, column)
    for fields in map(flattened, map(lowered, record["messages"] if whole else [record])):
        raw_id = record["id"] if whole else first_of(fields, ("conversation_id", "conversation.id"))
        if not (name := id_of(raw_id, "conversation_id")):
            raise ValueError("the message has no conversation_id")
        if _type(fields) not in _SPEAKERS:
            raise ValueError("a message_type is none of Chatwoot's, which are 0 to 3")
        if not (layout := export.layout(fields)).used:
            export.use(layout, ("time",))
        automated = _sender(fields) in _BOTS or fields.get("content_attributes.automation_rule_id")
        speaker = "bot" if automated else _SPEAKERS[_type(fields)]
        text = as_text(fields.get("content")) or ""
        if not text or fields.get("content_attributes.deleted"):
            speaker = "event"
        names = tuple(fields.get(key) or conversation_fields.get(key) for key in _NAMES)
        time, private = fields.get("created_at"), is_private(fields, export.columns)
        export.clock.notice(time)
        message = Message(speaker, text, time, names, private, file=export.file_number)
        yield name, (name, as_text(fields.get("id")), message)


def chat(parts: list[Any], export: Export) -> Chat:
    if all(number and number.isdecimal() for _, number, _ in parts):
        parts = sorted(parts, key=lambda part: int(part[1]))  # times are only to the second
    return Chat(parts[0][0], deduplicate((n and (n, m.text), m) for _, n, m in parts))

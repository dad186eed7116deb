"""Intercom: a conversation as its API returns it. The opening message is its `source`.

The list endpoint and the single-conversation endpoint may both return a conversation, so its copies
are merged.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from convdoc.corpus.chats.chat import CUT_SHORT, Chat, Message, deduplicate
from convdoc.corpus.chats.export import Export
from convdoc.corpus.flags import is_private
from convdoc.corpus.formats.fields import as_text


def matches(record: Mapping[str, Any], export: Export) -> bool:
    opens = record.get("type") == "conversation" and isinstance(record.get("source"), dict)
    return opens or "conversation_parts" in record


def _message(part: Mapping[str, Any], export: Export) -> Message:
    author = part.get("author") or {}
    speaker = author.get("type")
    if not part.get("body"):
        speaker = "event"
    elif author.get("from_ai_agent") or part.get("delivered_as") in (
        "automated",
        "campaigns_initiated",
        "operator_initiated",
    ):
        speaker = "bot"
    text, private = part.get("body") or "", is_private(part, export.columns)
    return Message(speaker, text, part.get("created_at"), (author.get("name"),), private)


def parts(record: Mapping[str, Any], export: Export) -> Iterator[tuple[str | None, Any]]:
    listing = record.get("conversation_parts") or {}
    opening = record.get("source") or record.get("conversation_message")
    messages = [("source", _message(opening, export))] if opening else []
    for index, part in enumerate(listing.get("conversation_parts") or ()):
        messages.append((str(part.get("id", f"part {index}")), _message(part, export)))
    total = (listing.get("total_count") or 0) if listing else None
    yield as_text(record["id"]), (record["id"], messages, total)


def chat(parts: list[Any], export: Export) -> Chat:
    names, copies, totals = zip(*parts, strict=True)
    messages = [message for copy in sorted(copies, key=len) for message in copy]
    result = Chat(names[0], deduplicate(messages))
    if all(total is None for total in totals):
        result.notes.append("conversations without their replies, which a list reply lacks")
    elif max(total or 0 for total in totals) > len({name for name, _ in messages} - {"source"}):
        result.notes.append(CUT_SHORT)  # the API returns at most 500 parts
    return result

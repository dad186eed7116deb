"""Amazon Connect: chat transcripts, and Contact Lens's analyses of chats and calls.

A contact's pages and copies are merged. A redacted copy is read only where the original is missing.
"""

from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from convdoc.corpus.chats.chat import CUT_SHORT, Chat, Message, deduplicate
from convdoc.corpus.chats.export import Export
from convdoc.corpus.flags import is_private
from convdoc.corpus.formats.fields import as_text

_CONNECT_FIELDS = {"ParticipantId", "ParticipantRole", "AbsoluteTime", "ContentType"}


class _TranscriptPart(NamedTuple):
    contact: str | None
    messages: list[tuple[object, Message]]
    redacted: bool
    more: bool


def matches(record: Mapping[str, Any], export: Export) -> bool:
    items = record.get("transcript")
    return isinstance(items, list) and all(
        isinstance(item, dict) and item.keys() & _CONNECT_FIELDS for item in items[:1]
    )


def parts(
    record: Mapping[str, Any], export: Export
) -> Iterator[tuple[str | None, _TranscriptPart]]:
    roles = {p["ParticipantId"]: p.get("ParticipantRole") for p in record.get("participants") or ()}
    messages = []
    for item in record["transcript"]:
        who = item.get("ParticipantId")  # in a call, this is the role itself
        speaker = item.get("ParticipantRole") or roles.get(who) or who
        written = (item.get("ContentType") or "text/").startswith("text/")
        if item.get("Type", "MESSAGE") != "MESSAGE" or not written:
            speaker = "event"
        time = item.get("AbsoluteTime") or item.get("BeginOffsetMillis")
        names, private = (item.get("DisplayName"),), is_private(item, export.columns)
        message = Message(speaker, item.get("Content") or "", time, names, private)
        messages.append((item.get("Id"), message._replace(file=export.file_number)))
    name = record.get("contactid") or (record.get("customermetadata") or {}).get("ContactId")
    contact = as_text(name or record.get("initialcontactid"))
    output = (record.get("contentmetadata") or {}).get("Output")
    redacted = "redacted" in str(output or PurePosixPath(export.file).name).lower()
    yield contact, _TranscriptPart(contact, messages, redacted, bool(record.get("nexttoken")))


def chat(parts: list[_TranscriptPart], export: Export) -> Chat:
    pages = [page for page in parts if not page.redacted] or parts
    result = Chat(
        parts[0].contact, deduplicate(message for page in pages for message in page.messages)
    )
    if len(pages) < len(parts):
        result.notes.append("redacted copies skipped, as their originals are there")
    if all(page.more for page in pages):
        result.notes.append(CUT_SHORT)
    return result

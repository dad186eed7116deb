"""Exports of chats and tickets, one module per format. To add a format, list its module in CHATS.

An export may spread a conversation over many records and files. So a format first says which
conversation each part of a record belongs to, and later gets all of that conversation's parts.
"""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from convdoc.corpus.chats import (
    amazon_connect,
    chains,
    chatwoot,
    freshdesk,
    intercom,
    messages,
    pairs,
    rows,
    zendesk,
)
from convdoc.corpus.chats.chat import Chat
from convdoc.corpus.chats.export import Export
from convdoc.corpus.formats import FORMATS, native


class ChatFormat(Protocol):
    """The functions that each export format's module provides."""

    def matches(self, record: Mapping[str, Any], export: Export) -> bool:
        """Whether a record, with its keys in lower case, is of this format."""

    def parts(self, record: Mapping[str, Any], export: Export) -> Iterable[tuple[str | None, Any]]:
        """Yields a record's parts, each with its conversation's key. The key is None if the part is
        a whole conversation."""

    def chat(self, parts: list[Any], export: Export) -> Chat:
        """Builds one conversation from its parts, which come in the order that they were read."""


CHATS: tuple[ChatFormat, ...] = (
    amazon_connect,
    intercom,
    freshdesk,
    zendesk,
    chatwoot,
    messages,
    chains,
    pairs,
    rows,
)
_PUBLIC = [known for known in FORMATS if known is not native]


def chat_format(record: Mapping[str, Any], export: Export) -> ChatFormat | None:
    """Returns the export format of a record with lower-case keys, or None if no format matches."""
    if not {dict, list}.isdisjoint(map(type, record.values())) or "message_type" in record:
        return _matching(record, export)
    if (layout := export.layout(record)).format is None:  # a table's header alone decides
        layout.format = _matching(record, export)
    return layout.format


def _matching(record: Mapping[str, Any], export: Export) -> ChatFormat | None:
    if export.columns.messages and messages.matches(record, export):
        return messages
    if any(known.matches(record) for known in _PUBLIC):
        # A row may have an "article" too, and a list of messages may be called "dialogue".
        is_chat = export.layout(record).known == 3 or pairs.matches(record, export)
        if not is_chat and not isinstance(record.get("dialogue"), list):
            return None
    if isinstance(record.get("turns"), list) and messages.is_native(record, export):
        return None
    return next((known for known in CHATS if known.matches(record, export)), None)

"""Freshdesk: tickets, and their conversations inside them or in files of their own.

A ticket's description is its first message, and is not among its conversations.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from convdoc.corpus.chats.chat import CUT_SHORT, Chat, Message, deduplicate
from convdoc.corpus.chats.export import Export
from convdoc.corpus.flags import is_private, parse_bool
from convdoc.corpus.formats.fields import as_text

_OUTBOUND_MAIL = 10  # a ticket's source where an agent wrote first
_MOST_INSIDE = 10  # conversations that include=conversations puts in a ticket
_FORWARDED = 8  # a conversation's source where it went to a third party


def _is_ticket(record: Mapping[str, Any]) -> bool:
    return "requester_id" in record and ("description_text" in record or "fr_due_by" in record)


def matches(record: Mapping[str, Any], export: Export) -> bool:
    return _is_ticket(record) or record.keys() >= {"body_text", "incoming", "ticket_id"}


def parts(record: Mapping[str, Any], export: Export) -> Iterator[tuple[Any, Any]]:
    yield as_text(record["id" if _is_ticket(record) else "ticket_id"]), record


def _message(reply: Mapping[str, Any], requester: object, export: Export) -> Message:
    is_user = parse_bool(reply.get("incoming")) or (requester and reply.get("user_id") == requester)
    private = reply.get("source") == _FORWARDED or is_private(reply, export.columns)
    # body_text has lost its line breaks, and with them where the quoted mail begins.
    text = reply.get("body") or reply["body_text"] or ""
    return Message("user" if is_user else "expert", text, reply.get("created_at"), private=private)


def chat(parts: list[Any], export: Export) -> Chat:
    ticket: Mapping[str, Any] = next(filter(_is_ticket, reversed(parts)), {})
    replies = [*(ticket.get("conversations") or ()), *(p for p in parts if not _is_ticket(p))]
    name = ticket["id"] if ticket else replies[0]["ticket_id"]
    requester = ticket.get("requester_id")
    result = Chat(name, deduplicate((r.get("id"), _message(r, requester, export)) for r in replies))
    result.names = [(ticket.get("requester") or {}).get("name")]
    if len(ticket.get("conversations") or ()) == len(replies) == _MOST_INSIDE:
        result.notes.append(CUT_SHORT)
    elif not replies and "conversations" not in ticket:
        result.notes.append("tickets without their conversations")
    if opening := ticket.get("description") or ticket.get("description_text"):
        speaker = "expert" if ticket.get("source") == _OUTBOUND_MAIL else "user"
        result.messages.insert(0, Message(speaker, opening))
    else:
        result.notes.append("tickets without their description, the first message")
    return result

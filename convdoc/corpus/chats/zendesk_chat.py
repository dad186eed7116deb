"""Zendesk's chat and messaging transcripts, which lie in one comment of their ticket.

Each message starts a line, as in "(09:01:20) Ana: Hello". Only the names tell the sides apart.
"""

import re
from collections.abc import Mapping
from typing import Any

from convdoc.corpus.chats.chat import Message

_STAMP = re.compile(
    r"^[ \t]*\((?:[\d/.-]{8,10},? )?\d\d?:\d\d(?::\d\d)?(?:\s?[AP]M)?(?: [A-Z]{3,4})?\)[ \xa0]",
    re.M | re.I,
)
_SPEAKER_PREFIX = re.compile(r"([^\n:]{1,80}):\s", re.S)
_JOINED = re.compile(r"[*\\ ]{0,8}([^\n*\\]{1,80}) joined the chat")
_TITLE = re.compile(r"(?:Chat|Conversation) with ([^\n]{1,80})")
_ANONYMOUS = re.compile(r"(?:Visitor|Web User|iOS User|Android User) [0-9a-f]+", re.I)
_BOT = re.compile(r".*(?:\b[Bb]ot|[a-z]Bot|[Cc]hatbot)|System|Customer Service|AI [Aa]gent")


def visitor_in(description: str) -> str | None:
    """Zendesk opens a chat's ticket with "Chat with" and the visitor's name."""
    title = _TITLE.match(description)
    return title[1].strip() if title else None


def transcript(body: str, roles: Mapping[Any, str]) -> list[Message]:
    """Parses a transcript's messages. Returns an empty list if the body is not a transcript.
    `roles` maps names to roles."""
    heading, *entries = _STAMP.split(body)
    if not entries or (heading.strip() and not re.search("chat|conversation", heading, re.I)):
        return []
    lines = [(None if e.startswith(("*", "\\*")) else _SPEAKER_PREFIX.match(e), e) for e in entries]
    names = [
        prefix[1].strip() for prefix, _ in lines if prefix and not prefix[1].endswith(" uploaded")
    ]
    joined = [found[1] for prefix, entry in lines if not prefix and (found := _JOINED.match(entry))]
    if heading.strip() and not joined and not heading.startswith("Chat started"):
        return []  # someone's own words, with a part of a chat pasted below them
    people = [name for name in (*joined, *names) if not _BOT.fullmatch(name)]
    users = {name for name in people if roles.get(name) == "user" or _ANONYMOUS.fullmatch(name)}
    if not users.intersection(names):  # the visitor joins first, and speaks first
        users.update([name for name in people if name not in roles][:1])
    messages = []
    for prefix, entry in lines:
        if not prefix or prefix[1].endswith(" uploaded"):
            messages.append(Message("event", entry))
            continue
        name = prefix[1].strip()
        speaker = "user" if name in users else "bot" if _BOT.fullmatch(name) else "expert"
        speaker = roles.get(name, speaker)
        messages.append(Message(speaker, entry[prefix.end() :], names=(name,)))
    return messages if names or joined else []

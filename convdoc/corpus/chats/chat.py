"""A conversation as an export stores it, and its conversion to convdoc's Conversation."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from convdoc.corpus.chats.bodies import BodyCleaner
from convdoc.corpus.chats.export import Export
from convdoc.corpus.flags import speaker_or_note
from convdoc.corpus.formats.fields import MAX_TURN_CHARACTERS, MAX_TURNS, as_text, hash_id
from convdoc.corpus.records import Conversation, Role, Turn
from convdoc.corpus.roles import is_role, skipped_note

CUT_SHORT = "conversations with more messages than the export holds"
_COMPANY = re.compile(r"support|help|\bteam\b|service|\bcares?\b|[a-z]Cares?\b|\bbot\b", re.I)
_OTHER_SIDE: dict[Role, Role] = {"user": "expert", "expert": "user"}


class Message(NamedTuple):
    """A message as the export stores it, before its role is resolved and its text is cleaned."""

    speaker: object  # a role's or a person's name, as the export spells it
    text: str
    time: Any = None
    names: tuple[Any, ...] = ()  # the names and handles that come with the message
    private: bool | None = False  # as flags.is_private returns it
    turn_id: str | None = None
    file: int = 0  # its file's number in the export


@dataclass
class Chat:
    """A conversation as the export stores it, before its messages are sorted and filtered."""

    id: object
    messages: list[Message]
    doc_id: object = None
    domain: str | None = None
    names: Iterable[object] = ()
    notes: list[str] = field(default_factory=list)
    listed: bool = False  # the messages came as a list, whose order is used if times are unusable


def deduplicate(messages: Iterable[tuple[object, Message]]) -> list[Message]:
    """Removes duplicates from (id, message) pairs, since API responses may overlap. A message
    without an id is always kept."""
    return list({place if n is None else (n,): m for place, (n, m) in enumerate(messages)}.values())


def role_of(message: Message, export: Export) -> tuple[object, Role | None]:
    """Returns a message's speaker ("note" if it is private) and that speaker's role."""
    speaker = message.speaker
    if message.private is not False:
        is_expert = not message.private and export.roles.of(speaker) == "expert"
        speaker = speaker_or_note(speaker, message.private, is_expert)
    return speaker, export.roles.of(speaker, export.chosen.get("role", ()))


def _in_order(chat: Chat, export: Export) -> list[Message]:
    """Sorts a chat's messages by turn id if all have a numeric id, and otherwise by time."""
    messages = chat.messages
    numbers = [int(m.turn_id) for m in messages if m.turn_id and m.turn_id.isdecimal()]
    if len(numbers) == len(messages):
        return [messages[i] for i in sorted(range(len(numbers)), key=numbers.__getitem__)]
    try:
        return [messages[i] for i in export.clock.order([message.time for message in messages])]
    except ValueError:
        if chat.listed and not export.columns.time:
            return messages
        raise


def _with_sides(messages: Sequence[Message], first: Role, export: Export) -> Iterator[Message]:
    """Gives the first speaker the role `first`, and all other speakers the opposite role. Known
    speakers keep their roles, and messages without a speaker alternate."""
    opener = None
    for number, message in enumerate(messages):
        speaker = message.speaker
        if not export.roles.knows(speaker) and not message.private:
            opener = speaker if opener is None else opener
            opens = number % 2 == 0 if speaker is None else speaker == opener
            side = first if opens else _OTHER_SIDE[first]
            message = message._replace(speaker=side, names=(*message.names, speaker))
        yield message


def _names(chat: Chat, messages: Sequence[Message], export: Export) -> list[str]:
    """Returns the participants' names and handles, without bots and company accounts."""
    names = {name for name in chat.names if isinstance(name, str)}
    for speaker, handles in {(message.speaker, message.names) for message in messages}:
        role = export.roles.of(speaker) if export.roles.knows(speaker) else "expert"
        given = (name for name in (speaker, *handles) if isinstance(name, str))
        if role or not is_role(speaker):
            names.update(name for name in given if role == "user" or not _COMPANY.search(name))
    return sorted({name.strip() for name in names if name.strip() and not is_role(name)})


def conversation_of(chat: Chat, export: Export) -> Conversation:
    """Converts a chat to a Conversation: sorts, filters and cleans its messages."""
    if len(chat.messages) > MAX_TURNS:
        raise ValueError(f"its conversation has more than {MAX_TURNS:,} messages")
    notes, messages = export.notes, _in_order(chat, export)
    notes.update(chat.notes)
    if first := export.schema.first_speaker:
        messages = list(_with_sides(messages, first, export))
    turns: list[Turn] = []
    files: dict[object, int] = {}
    last, bodies = None, BodyCleaner(notes)
    for message in messages:
        speaker, role = role_of(message, export)
        if len(message.text) > MAX_TURN_CHARACTERS:
            raise ValueError(f"a message is longer than {MAX_TURN_CHARACTERS:,} characters")
        identity = role, message.text, message.time, message.turn_id
        # Exports may overlap. But if times are only dates, a second "Yes" is not a duplicate.
        overlaps = identity == last or files.get(identity, message.file) != message.file
        if role is None:
            notes[skipped_note(speaker)] += 1
        elif identity in files and (message.turn_id or (message.time and overlaps)):
            notes["repeated messages skipped"] += 1
        else:
            files[identity], last = message.file, identity
            # A truncated emoji leaves a lone surrogate, which is replaced here.
            text = bodies.clean(message.text.encode(errors="replace").decode())
            turn_id = message.turn_id or str(len(turns) + 1)
            turns.append(Turn(id=turn_id, role=role, text=text, answer=None))
    return Conversation(
        id=as_text(chat.id) or hash_id("\n".join(turn["text"] for turn in turns)),
        domain=chat.domain,
        doc_id=as_text(chat.doc_id),
        turns=turns,
        summary=None,
        names=_names(chat, messages, export),
        date=export.clock.day(messages[-1].time) if messages else None,
    )

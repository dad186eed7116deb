"""Finds the messages in JSON of an unknown format, and suggests settings that would read them."""

import re
import shlex
from collections.abc import Iterator
from typing import Any, NamedTuple

from convdoc.corpus.chats.export import Export
from convdoc.corpus.chats.messages import as_messages, fields_of
from convdoc.corpus.quoting import field_name
from convdoc.corpus.roles import is_role

_SAMPLE, _MAX_DEPTH = 50, 6
_LONGEST_SPEAKER = 40
_OTHER_THAN_A_SPEAKER = re.compile(r"(?:^|[._])(?:id|at|ts)$|time|date|index|pos")
_LIKE_A_SPEAKER = re.compile("role|type|kind|side|party|who|speaker|actor|author|sender|from|by")


class MessageList(NamedTuple):
    """A list that looks like messages, with the fields that likely hold the role and the text."""

    path: tuple[str, ...]
    first: Any  # the first message, as the file has it
    role: str | None
    text: str
    speakers: list[Any]
    words: int


def _describe(path: tuple[str, ...], listed: list[Any], export: Export) -> MessageList | None:
    """Guesses a list's role and text fields. Returns None if it does not look like messages."""
    try:
        items = [fields_of(item, export) for item in listed[:_SAMPLE]]
    except ValueError:
        return None
    values: dict[str, list[Any]] = {}
    for name, value in (field for item in items for field in item.items()):
        if isinstance(value, str | int):
            values.setdefault(name, []).append(value)
    words = {name: sum(len(str(v).split()) for v in column) for name, column in values.items()}
    sizes = {
        name: sum(len(v) for v in column if isinstance(v, str)) for name, column in values.items()
    }
    known = export.layout(values).first
    prose = [n for n in values if sizes[n] and not _OTHER_THAN_A_SPEAKER.search(n)]
    if not (
        text := known.get("text") or max(prose, key=lambda n: (words[n], sizes[n]), default="")
    ):
        return None

    def speaker_rank(name: str) -> tuple[bool, bool, bool, int]:
        distinct = set(values[name])
        is_known = any(map(export.roles.knows, distinct))
        return is_known, len(distinct) > 1, bool(_LIKE_A_SPEAKER.search(name)), -len(distinct)

    short = [
        name
        for name, column in values.items()
        if name != text and max(len(str(value)) for value in column) <= _LONGEST_SPEAKER
        if not _OTHER_THAN_A_SPEAKER.search(name) or _LIKE_A_SPEAKER.search(name)
    ]
    role = known.get("role") or max(short, key=speaker_rank, default=None)
    if not role and (len(items) < 2 or words[text] < 2 * len(items)):
        return None  # for example, a list of tags
    if (isinstance(listed[0], str) and len(path) > 1) or not re.search(
        r"[^\W\d]", str(values.get(text))
    ):
        return None  # for example, a list of annotations
    speakers = list(dict.fromkeys(values[role])) if role else []
    return MessageList(path, listed[0], role, text, speakers, words[text])


def message_lists(
    node: Any, export: Export, into_lists: bool = True, path: tuple[str, ...] = ()
) -> Iterator[MessageList]:
    """Yields the nested lists that look like messages. Keys that may be data are not followed."""
    if listed := as_messages(node):
        if path and (found := _describe(path, listed, export)):
            yield found
        if into_lists and isinstance(listed[0], dict):
            yield from message_lists(listed[0], export, into_lists, path)
    if isinstance(node, dict) and len(path) < _MAX_DEPTH:
        for key, value in node.items():
            if isinstance(value, dict | list) and re.fullmatch(r"[^\d.]+", field_name(key)):
                yield from message_lists(value, export, into_lists, (*path, key))


def _speaker_settings(found: MessageList, export: Export) -> list[str]:
    """Returns the settings that would assign a list's speakers to the user and expert roles."""
    if found.role and export.layout({found.role: None}).speaker_flag is not None:
        return []
    roles = export.roles
    sides = {roles.of(speaker) for speaker in found.speakers if roles.knows(speaker)}
    lacking = [side for side in ("user", "expert") if side not in sides]
    others = [speaker for speaker in found.speakers if not roles.knows(speaker)]
    others = others or [speaker for speaker in found.speakers if roles.of(speaker) is None]
    if not lacking or (found.role and not others):
        return []
    if others and len(others) <= len(lacking) and all(map(is_role, others)):
        return [f"{side}_roles={str(s).lower()}" for side, s in zip(lacking, others, strict=False)]
    return [f"first_speaker={lacking[0]}"]


def suggestion(record: Any, export: Export) -> str | None:
    """A sentence with the settings that would read a record, if it seems to hold messages."""

    def rank(found: MessageList) -> tuple[bool, bool, int]:
        return any(map(export.roles.knows, found.speakers)), bool(found.role), found.words

    if not (found := max(message_lists(record, export), key=rank, default=None)):
        return None
    columns = {"messages": ".".join(found.path)}
    if isinstance(found.first, dict):
        columns |= {
            "role": field_name(found.role or "") if found.role else "",
            "text": field_name(found.text),
        }
    settings = [f"columns.{key}={name}" for key, name in columns.items() if name]
    sides = _speaker_settings(found, export)
    check = " (check the sides with inspect --records)" if sides else ""
    return f"it holds messages that these settings read{check}: {shlex.join(settings + sides)}"

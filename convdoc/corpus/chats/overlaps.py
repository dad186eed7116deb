"""Handles a conversation id that occurs in several files.

The files may overlap, a conversation may continue in the next file, or each file may reuse the same
ids. Reuse is suspected when each file's rows form a whole conversation.
"""

from collections import Counter
from itertools import groupby, pairwise

from convdoc.corpus.chats.chat import Message
from convdoc.corpus.chats.export import Export
from convdoc.errors import ConvdocError

_PAUSE, _LONG_PAUSE = 3600, 7 * 86_400  # seconds


def _shared_length(earlier: list[Message], later: list[Message]) -> int:
    """Returns how many messages at the start of `later` repeat messages in `earlier`."""
    codes: dict[object, str] = {}
    old, new = (
        "".join(codes.setdefault((m.speaker, m.text), chr(len(codes))) for m in messages)
        for messages in (earlier, later)
    )
    if old.startswith(new) or (len(new) > 1 and new in old):
        return len(new)
    return next((len(old) - n for n in range(len(old)) if new.startswith(old[n:])), 0)


def _reused(where: str, other: str) -> ConvdocError:
    return ConvdocError(
        f"{where} has the conversation id of {other}, but seems to start another conversation. "
        "If ids are reused across files, set ids_per_file=true; if a conversation goes on in "
        "another file, set ids_per_file=false"
    )


class OverlapMerger:
    """Merges a conversation's rows from several files, and detects ids that the files reuse."""

    def __init__(self, export: Export) -> None:
        self._export = export
        self._ends: dict[int, tuple[str, str]] = {}  # each file's first and last id
        self._sizes: Counter[int] = Counter()  # the number of conversations in each file
        self._suspects: dict[tuple[int, int], list[tuple[float, str, str]]] = {}

    def notice(self, name: str) -> None:
        """Records a conversation id as the last one seen in the current file."""
        file = self._export.file_number
        self._ends[file] = self._ends.get(file, (name,))[0], name

    def _is_whole(self, messages: list[Message]) -> bool:
        """Whether at least two sides speak, as in a whole conversation."""
        roles = self._export.roles
        sides = [roles.of(m.speaker) if roles.knows(m.speaker) else m.speaker for m in messages]
        return len(set(sides) - {None}) > 1

    def _users(self, messages: list[Message]) -> set[str]:
        roles = self._export.roles
        from_users = (
            m for m in messages if roles.knows(m.speaker) and roles.of(m.speaker) == "user"
        )
        return {name.casefold() for message in from_users for name in message.names if name}

    def _compare(
        self, name: str, old: list[Message], new: list[Message], locations: tuple[str, str]
    ) -> None:
        """Raises, or records a suspect, if two files' messages look like separate conversations."""
        if not self._is_whole(old) or not self._is_whole(new):
            return
        if {(m.text, m.time) for m in old if m.time} & {(m.text, m.time) for m in new}:
            return
        times = [[self._export.clock.seconds(m.time) for m in piece] for piece in (old, new)]
        first, second = ([t for t in piece if t is not None] for piece in times)
        users = self._users(old), self._users(new)
        if first and second:
            pause = max(min(first), min(second)) - min(max(first), max(second))
            if pause > _PAUSE:
                self._suspects.setdefault((old[0].file, new[0].file), []).append(
                    (pause, *locations)
                )
            if pause > 0 and all(users) and users[0].isdisjoint(users[1]):
                raise _reused(*locations)
            return
        opening, last = self._ends[old[0].file]
        was_cut = opening != last == name == self._ends[new[0].file][0]
        if not was_cut and old[0].speaker == new[0].speaker:
            raise _reused(*locations)

    def joined(self, name: str, messages: list[Message], places: list[str]) -> list[Message]:
        """Returns one conversation's messages, without those that an earlier file already had.
        `places` holds each message's location."""
        self._sizes.update({message.file for message in messages})
        if messages[0].file == messages[-1].file:
            return messages
        pieces = [list(group) for _, group in groupby(messages, lambda message: message.file)]
        starts = dict(zip([m.file for m in reversed(messages)], reversed(places), strict=True))
        kept = list(pieces[0])
        for old, new in pairwise(pieces):
            shared = 0 if any(m.time or m.turn_id for m in new) else _shared_length(kept, new)
            if shared:
                self._export.notes["repeated messages skipped"] += shared
            elif self._export.schema.ids_per_file is None and not new[0].turn_id:
                self._compare(name, old, new, (starts[new[0].file], starts[old[0].file]))
            kept += new[shared:]
        return kept

    def check(self) -> None:
        """Raises if most of a file's conversations resume in another file after a pause. A few
        tickets may be reopened, but that many means that the ids were reused."""
        for files, found in self._suspects.items():
            pause, where, other = max(found)
            are_most = 2 * len(found) > min(self._sizes[file] for file in files)
            if are_most and (len(found) > 2 or pause > _LONG_PAUSE):
                raise _reused(where, other)

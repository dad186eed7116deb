"""Decides which speakers are users, which are experts, and which are skipped."""

import re
from collections.abc import Sequence
from functools import lru_cache

from convdoc.config import ExportSchema
from convdoc.corpus.keys import normalize_key
from convdoc.corpus.quoting import is_role_word
from convdoc.corpus.records import Role

_NAMES: dict[Role | None, str] = {
    "user": "user customer client enduser requester visitor caller contact lead human guest "
    "inbound incoming",
    "expert": "expert agent assistant gpt admin support supportagent staff operator representative "
    "rep advisor adviser supervisor teammate team outbound outgoing",
    None: "bot chatbot custombot system developer tool function functioncall observation note "
    "privatenote internal internalnote private automation trigger event action",
}
_DEFAULT_ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}
_PERSON = "author|sender|speaker|from|to|user|customer|client|contact|requester|visitor|agent"
_HANDLE = "(?:full|first|last|display|screen|user|nick|available|sur)?name|handle|login|nick"
_NAMES_A_PERSON = re.compile(f"(?:{_PERSON}|assignee|participant|actor)?(?:{_HANDLE})|{_PERSON}")


def _key(name: object) -> str:
    return normalize_key(text := str(name).strip().removesuffix(".0")) or text


def is_role(speaker: object) -> bool:
    """Whether a speaker's value is a word for a role. Any other value may be a person's name."""
    return speaker in _DEFAULT_ROLES or _key(speaker) in _DEFAULT_ROLES or is_role_word(speaker)


@lru_cache(maxsize=1024)
def is_name_field(name: str) -> bool:
    """Whether a field holds a person's name or handle."""
    return bool(_NAMES_A_PERSON.fullmatch(normalize_key(name)))


def skipped_note(speaker: object) -> str:
    """Returns the `notes` key for a speaker's skipped messages. It never has a person's name."""
    named = str(speaker).strip().lower() if is_role(speaker) else "other speakers'"
    return f"{named} messages skipped"


class Roles:
    """Maps speakers to roles, using the default role names and those in the export schema."""

    def __init__(self, schema: ExportSchema) -> None:
        given: dict[Role | None, list[str]] = {
            "user": schema.user_roles,
            "expert": schema.expert_roles,
            None: schema.skipped_roles,
        }
        self._roles = _DEFAULT_ROLES | {
            _key(name): role for role, names in given.items() for name in names
        }

    def knows(self, speaker: object) -> bool:
        return speaker is not None and _key(speaker) in self._roles

    def of(self, speaker: object, columns: Sequence[str] = ()) -> Role | None:
        """Returns a speaker's role, or None for a skipped speaker. An unknown speaker is an error,
        whose message names `columns`."""
        key = speaker if isinstance(speaker, str) and speaker in self._roles else _key(speaker)
        if speaker is None or not key:
            raise ValueError("a message has no speaker; fill it in, or set columns.role=NAME")
        if key not in self._roles:
            shown = f" {str(speaker).strip()!r}" if is_role_word(speaker) else ""
            shown += f" in the column {' or '.join(map(repr, columns))}" if columns else ""
            raise ValueError(
                f"the speaker{shown} is neither user nor expert; name it in user_roles, "
                "expert_roles or skipped_roles, or choose another column with columns.role=NAME. "
                "If speakers are people's names and a user always opens, set first_speaker=user"
            )
        return self._roles[key]

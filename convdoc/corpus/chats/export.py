"""The state that the formats share while an export is read."""

from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from convdoc.config import ExportSchema
from convdoc.corpus.chats.columns import ColumnMap
from convdoc.corpus.keys import normalize_key
from convdoc.corpus.roles import Roles
from convdoc.corpus.times import TimeParser


class Export:
    """An export's settings, and the columns, people and date formats found in it so far."""

    def __init__(self, schema: ExportSchema, notes: Counter[str] | None = None) -> None:
        self.schema, self.columns = schema, schema.columns
        self.roles, self.clock = Roles(schema), TimeParser(schema.day_first)
        self.notes: Counter[str] = Counter() if notes is None else notes
        self.chosen: dict[str, list[str]] = {}  # the columns that were read, by their meaning
        self.people: dict[object, dict[str, Any]] = {}  # a helpdesk's users, by their ids
        self.staff: set[object] = set()  # the ids of people who did what only agents can do
        self.file, self.file_number = "", 0  # the file that is being read
        self._layout = lru_cache(maxsize=1024)(lambda header: ColumnMap(header, schema.columns))

    def layout(self, fields: Mapping[str, Any]) -> ColumnMap:
        """Returns the cached ColumnMap for a record's field names."""
        return self._layout(tuple(fields))

    def choose(self, meaning: str, name: str) -> None:
        """Records that the column `name` was read for `meaning`."""
        if name not in (names := self.chosen.setdefault(meaning, [])):
            names.append(name)

    def use(self, layout: ColumnMap, meanings: tuple[str, ...]) -> None:
        """Records a layout's columns for these meanings, and its flags, as chosen."""
        layout.used = True
        for meaning in meanings:
            is_repeat = meaning == "speaker_flag" and layout.first.get(meaning) == layout.first.get(
                "role"
            )
            if meaning in layout.first and not is_repeat:
                self.choose(meaning, layout.first[meaning])
        for name, kind in layout.flags.items():
            if kind in ("private", "public", "visibility"):
                self.choose(kind, name)

    def check_flags(self) -> None:
        """Raises if no message had the field that columns.private or columns.public names.

        A misspelt setting would let private notes through. In JSON, only the notes may have the
        field, so this check runs after the whole export is read.
        """
        for kind in ("private", "public"):
            name, found = getattr(self.columns, kind), map(normalize_key, self.chosen.get(kind, ()))
            if name and self.chosen and normalize_key(name) not in found:
                raise ValueError(f"no message has the field {name}; correct columns.{kind}")

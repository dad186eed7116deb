"""Groups the parts of conversations that are scattered over an export.

The parts are stored in a temporary SQLite database, which spills to an unnamed file, so only their
ids stay in memory.
"""

import pickle
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from typing import Any

from convdoc.corpus.chats import chains
from convdoc.corpus.formats.fields import MAX_TURNS

Key = tuple[int, int, str]  # the format's number, the file's if ids are per file, and the id
_BATCH = 32  # neighbouring parts of one conversation that are stored together


class ThreadGrouper:
    """Collects parts in any order, and returns them grouped by conversation."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE parts (thread INTEGER, part BLOB)")
        self._threads: dict[Key, int] = {}
        self._sizes: list[int] = []
        self._buffer: list[tuple[Key, str, Any]] = []
        self._links: dict[tuple[int, int], dict[str, tuple[str | None, str | None]]] = {}

    def add(self, key: Key, where: str, part: Any) -> None:
        thread = self._threads.setdefault(key, len(self._threads))
        if thread == len(self._sizes):
            self._sizes.append(0)
        self._sizes[thread] += 1
        if self._sizes[thread] > MAX_TURNS:
            raise ValueError(f"its conversation has more than {MAX_TURNS:,} messages")
        if isinstance(part, chains.ChainedMessage):
            self._links.setdefault(key[:2], {})[key[2]] = part.parent, part.customer
        if self._buffer and (self._buffer[0][0] != key or len(self._buffer) == _BATCH):
            self._store()
        self._buffer.append((key, where, part))

    def _store(self) -> None:
        row = self._threads[self._buffer[0][0]], pickle.dumps(self._buffer)
        self._database.execute("INSERT INTO parts VALUES (?, ?)", row)
        self._buffer.clear()

    def ids(self) -> list[str]:
        return [key[2] for key in self._threads]

    def _join_chains(self) -> None:
        """Defines the SQL function `head`, which maps a reply to its conversation's thread."""
        heads = {
            self._threads[(*scope, name)]: self._threads[(*scope, head)]
            for scope, links in self._links.items()
            for name, head in chains.conversations(links)
        }
        self._database.create_function("head", 1, lambda thread: heads.get(thread, thread))

    def gathered(self) -> Iterator[tuple[Key, list[str], list[Any]]]:
        """Yields each conversation's key, locations and parts, in the order first seen."""
        if self._buffer:
            self._store()
        self._join_chains()
        with closing(self._database) as database:
            rows = database.execute("SELECT head(thread) AS h, part FROM parts ORDER BY h, rowid")
            for _, group in groupby(rows, key=lambda row: row[0]):
                keys, places, parts = zip(
                    *(p for row in group for p in pickle.loads(row[1])), strict=True
                )
                yield keys[0], list(places), list(parts)

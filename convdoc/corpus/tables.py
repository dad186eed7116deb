"""A table is a folder of Parquet files. These functions stream through one without Ray."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from convdoc.errors import ConvdocError
from convdoc.storage import StoragePath

_ROWS_PER_FILE = 20_000


def parts(table: StoragePath) -> list[StoragePath]:
    return [file for file in table.files() if file.name.endswith(".parquet")]


def reject_pickles(schema: pa.Schema, where: object) -> None:
    """Rejects columns of pickled objects, which a read would unpickle once Ray Data is loaded."""
    if found := [field.name for field in schema if "pickled_object" in str(field.type)]:
        raise ConvdocError(f"{where}: the column {found[0]!r} holds pickles, which could run code")


def open_part(part: StoragePath) -> pq.ParquetFile:
    file = pq.ParquetFile(part.path, filesystem=part.system)
    reject_pickles(file.schema_arrow, part)
    return file


def count_rows(table: StoragePath) -> int:
    return sum(open_part(part).metadata.num_rows for part in parts(table))


def rows(table: StoragePath, columns: list[str] | None = None) -> Iterator[Any]:
    for part in parts(table):
        with open_part(part) as file:
            for batch in file.iter_batches(batch_size=1024, columns=columns):
                yield from batch.to_pylist()


def load(table: StoragePath, schema: pa.Schema) -> pa.Table:
    """Reads a whole table. A column that was added to the schema after it was stored is null."""
    loaded = [open_part(part).read(columns=schema.names) for part in parts(table)]
    typed = [part.cast(pa.schema(map(schema.field, part.column_names))) for part in loaded]
    return pa.concat_tables([schema.empty_table(), *typed], promote_options="default")


def write_part(part: StoragePath, content: pa.Table) -> None:
    with part.create() as stream:
        pq.write_table(content, stream)


@contextmanager
def writing(table: StoragePath, schema: pa.Schema) -> Iterator[Callable[[Mapping[str, Any]], None]]:
    """Yields a function that adds a row."""
    buffer: list[Mapping[str, Any]] = []
    numbers = count()

    def flush() -> None:
        if buffer:
            write_part(table / f"{next(numbers):06}.parquet", pa.Table.from_pylist(buffer, schema))
            buffer.clear()

    def add(row: Mapping[str, Any]) -> None:
        buffer.append(row)
        if len(buffer) == _ROWS_PER_FILE:
            flush()

    yield add
    flush()


def write(table: StoragePath, schema: pa.Schema, records: Iterable[Mapping[str, Any]]) -> None:
    with writing(table, schema) as add:
        for record in records:
            add(record)

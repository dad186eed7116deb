"""Transforms one stored table into another with Ray Data.

Each block of input rows gives one output file, which is named by the block's position. So the
output keeps the input's order, and a restarted stage skips the blocks that it has finished. Ray
Data is imported on use, since most processes that import this module run no dataset.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from convdoc.corpus import tables
from convdoc.engine.autoscaler import count_live_resources, on_live_nodes
from convdoc.engine.events import Emit, Event
from convdoc.storage import StoragePath

if TYPE_CHECKING:
    from ray.data import Dataset

RowFunction = Callable[[list[Any]], Iterable[Mapping[str, Any]]]

_TARGET_BLOCK_COUNT = 256  # enough to balance the workers and to keep the progress bar moving
_MAX_BLOCK_SIZE = 4096


@dataclass(frozen=True)
class BlockWriter:
    """Applies a function to a block's rows, and writes the result as a file of `output_table`."""

    output_table: StoragePath
    schema: pa.Schema
    block_size: int
    # If set, only the rows where this column is null are processed, and each must give one output
    # row. The other rows pass through without being converted to Python objects.
    fill_column: str | None = None

    def locate_file(self, block_start: int) -> StoragePath:
        return self.output_table / f"{block_start:012}-{self.block_size}.parquet"

    def write_block(self, block: pa.Table, function: RowFunction) -> None:
        from convdoc.engine.datasources import BLOCK_START

        def apply_function(rows: pa.Table) -> pa.Table:
            return pa.Table.from_pylist(list(function(rows.to_pylist())), self.schema)

        file = self.locate_file(block[BLOCK_START][0].as_py())
        block = block.drop_columns(BLOCK_START)
        if self.fill_column:
            is_missing = block[self.fill_column].is_null().to_numpy()
            kept = block.filter(~is_missing).cast(self.schema)
            combined = pa.concat_tables([kept, apply_function(block.filter(is_missing))])
            result = combined.take(np.argsort(is_missing.argsort(stable=True)))
        else:
            result = apply_function(block)
        tables.write_part(file, result)


@dataclass(frozen=True)
class TableTransform:
    """The writer of a transform's output, and the readers of the blocks that it still lacks."""

    writer: BlockWriter
    readers: list[Callable[[], pa.Table]]
    block_count: int  # including the finished blocks


def plan_transform(
    table: StoragePath,
    output_table: StoragePath,
    schema: pa.Schema,
    min_rows: int,
    fill_column: str | None = None,
) -> TableTransform:
    """Divides `table` into blocks of about `min_rows` rows or more. Deletes any files in
    `output_table` that were written with another block size."""
    from convdoc.engine.datasources import create_table_readers

    row_counts = {file: tables.count_rows(file) for file in tables.parts(table)}
    block_size = min(
        max(sum(row_counts.values()) // _TARGET_BLOCK_COUNT, min_rows), _MAX_BLOCK_SIZE
    )
    writer = BlockWriter(output_table, schema, block_size, fill_column)
    readers = {
        writer.locate_file(start): reader
        for start, reader in create_table_readers(row_counts, block_size).items()
    }
    existing_files = set(tables.parts(output_table))
    for file in existing_files - readers.keys():
        file.remove()
    pending = [reader for file, reader in readers.items() if file not in existing_files]
    return TableTransform(writer, pending, len(readers))


def create_receipt(block: pa.Table) -> pa.Table:
    """Returns the output of an operator that has stored its results for `block` itself."""
    return pa.table({"input_rows": [len(block)]})


def execute_dataset(receipts: "Dataset", finished: int, block_count: int, emit: Emit) -> None:
    """Runs a dataset that gives one receipt for each block, and emits its progress."""
    batches = iter(receipts.iter_batches(batch_size=None, batch_format="pyarrow"))
    with closing(batches):  # on Ctrl-C, this stops the executor before Ray shuts down
        for batch in batches:
            finished += len(batch)
            emit(Event(finished, block_count))


def _choose_task_count(transform: TableTransform) -> int:
    return max(1, min(len(transform.readers), int(count_live_resources("CPU"))))


def map_blocks(transform: TableTransform, function: RowFunction, emit: Emit) -> None:
    """Runs the unfinished blocks of `transform` in Ray Data tasks."""
    from convdoc.engine.datasources import create_task_options, read_blocks

    if not transform.readers:
        return
    writer, task_count = transform.writer, _choose_task_count(transform)

    def map_rows(block: pa.Table) -> pa.Table:
        writer.write_block(block, function)
        return create_receipt(block)

    receipts = read_blocks("Table", transform.readers, task_count).map_batches(
        map_rows, batch_size=None, batch_format="pyarrow", **create_task_options(task_count)
    )
    finished = transform.block_count - len(transform.readers)
    execute_dataset(receipts, finished, transform.block_count, emit)


def map_table(
    table: StoragePath,
    function: RowFunction,
    output_table: StoragePath,
    schema: pa.Schema,
    emit: Emit,
    min_rows: int = 1024,
) -> None:
    """Applies `function` to blocks of about `min_rows` rows or more, keeping the rows' order."""
    map_blocks(plan_transform(table, output_table, schema, min_rows), function, emit)


def map_groups(
    table: StoragePath,
    columns: Sequence[str],
    function: RowFunction,
    output_table: StoragePath,
    schema: pa.Schema,
) -> None:
    """Groups the rows by `columns[0]`, and writes the results of `function` on each group.

    The rows within a group are in no particular order. The results are sorted by the group's key.
    """
    from ray.data.context import ShuffleStrategy

    from convdoc.engine.datasources import create_task_options, read_blocks

    transform = plan_transform(table, output_table, schema, _MAX_BLOCK_SIZE)
    if not transform.readers:
        return

    def map_group(group: pa.Table) -> pa.Table:
        return pa.Table.from_pylist(list(function(group.to_pylist())), schema)

    task_count = _choose_task_count(transform)
    readers = [lambda read=read: read().select(columns) for read in transform.readers]
    rows = read_blocks("Table", readers, task_count)
    # The default hash shuffle starts actors, and does not order the groups.
    rows.context.shuffle_strategy = ShuffleStrategy.SORT_SHUFFLE_PULL_BASED
    rows.context.execution_options.label_selector = on_live_nodes()
    results = rows.groupby(columns[0]).map_groups(
        map_group, batch_format="pyarrow", **create_task_options(task_count)
    )
    results.write_parquet(
        output_table.path, filesystem=output_table.system, try_create_dir=output_table.is_local
    )

"""The Ray Data settings of every dataset, and the datasource of a stored table."""

import time
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import pyarrow as pa
import ray.data
from ray.data import Dataset, Datasource, ExecutionResources, ReadTask
from ray.data.block import BlockMetadata

from convdoc.corpus.tables import open_part
from convdoc.engine.autoscaler import count_live_resources, on_live_nodes
from convdoc.storage import StoragePath

BLOCK_START = "_block_start"  # the column with the index of the first row of a row's block
_EXECUTOR_SLEEP_SECONDS = 0.02
_BUFFER_BYTES_PER_TASK = 128 << 20


class _ExecutorThrottle:
    """An execution callback. Without it, Ray Data's executor busy-waits on a whole core while its
    consumer is behind, which is the normal state of training."""

    def on_execution_step(self, executor: Any) -> None:
        time.sleep(_EXECUTOR_SLEEP_SECONDS)

    def before_execution_starts(self, executor: Any) -> None: ...

    def after_execution_succeeds(self, executor: Any) -> None: ...

    def after_execution_fails(self, executor: Any, error: Exception) -> None: ...


class _BlockDatasource(Datasource):
    """A datasource with one read task for each block, so that block boundaries are fixed."""

    def __init__(self, name: str, readers: Sequence[Callable[[], pa.Table]]) -> None:
        super().__init__()
        self._name, self._readers = name, readers

    def get_name(self) -> str:
        return self._name

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(self, parallelism: int, **options: Any) -> list[ReadTask]:
        metadata = BlockMetadata(num_rows=None, size_bytes=None, exec_stats=None, input_files=None)
        return [ReadTask(lambda read=read: [read()], metadata) for read in self._readers]


def read_blocks(
    name: str, readers: Sequence[Callable[[], pa.Table]], task_count: int, gpu_count: int = 0
) -> Dataset:
    """Returns a dataset with one block for each of `readers`, in order.

    At most `task_count` blocks are read at a time. The dataset's operators may use `gpu_count`
    GPUs. Its tasks reserve no CPU, and its limits are the resources that it may use, because Ray
    Data would otherwise request more nodes from the autoscaler, and get GPU nodes.
    """
    dataset = ray.data.read_datasource(
        _BlockDatasource(name, readers),
        override_num_blocks=len(readers),
        **create_task_options(task_count),
    )
    context = dataset.context
    context.target_max_block_size = None
    context.execution_options.preserve_order = True
    context.execution_options.resource_limits = ExecutionResources.for_limits(
        cpu=count_live_resources("CPU"),
        gpu=gpu_count,
        object_store_memory=2 * task_count * _BUFFER_BYTES_PER_TASK,
    )
    context.execution_no_progress_timeout_s = -1  # waiting for GPUs may take longer than 30 minutes
    context.custom_execution_callback_classes = [_ExecutorThrottle]
    context.enable_progress_bars = False
    context.raise_original_map_exception = True
    return dataset


def create_task_options(task_count: int) -> dict[str, Any]:
    """Returns the options of a task operator. Operators with equal options are fused."""
    return {
        "compute": ray.data.TaskPoolStrategy(size=task_count),
        "num_cpus": 0,
        "label_selector": on_live_nodes(),
    }


@lru_cache(maxsize=1)
def _read_file(file: StoragePath, version: object) -> pa.Table:
    """Reads a whole file. `version` is only part of the cache key, for a rewritten file."""
    return open_part(file).read()


def _read_rows(
    pieces: Sequence[tuple[StoragePath, int, int]], start: int, version: object
) -> pa.Table:
    rows = pa.concat_tables(
        _read_file(file, version).slice(offset, length) for file, offset, length in pieces
    )
    return rows.append_column(BLOCK_START, pa.repeat(start, len(rows)))


def create_table_readers(
    row_counts: dict[StoragePath, int], block_size: int
) -> dict[int, Callable[[], pa.Table]]:
    """Returns a reader for each `block_size` consecutive rows of a table, by the index of its first
    row. `row_counts` lists the table's files in order. A block may span several files."""
    pieces: dict[int, list[tuple[StoragePath, int, int]]] = {}
    row_index = 0
    for file, row_count in row_counts.items():
        offset = 0
        while offset < row_count:
            length = min(block_size - row_index % block_size, row_count - offset)
            pieces.setdefault(row_index - row_index % block_size, []).append((file, offset, length))
            offset += length
            row_index += length
    version = time.time_ns()
    return {start: partial(_read_rows, pieces[start], start, version) for start in pieces}

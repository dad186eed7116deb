"""The Ray dataset of a training phase. A row is a micro-batch of tokenized, padded windows.

Tasks cut and collate the windows, and the executor runs in the streaming split's coordinator, so
neither competes with a training worker for the GIL. A block has one rank's micro-batches for a
range of steps. The blocks of a range are equally long and in rank order, so the split, which gives
each block to the rank that has the fewest rows, gives it to that rank.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import batched
from typing import Any

import numpy as np
import pyarrow as pa
from ray.data import DataIterator, Dataset
from ray.train import DataConfig

from convdoc.engine.datasources import read_blocks
from convdoc.engine.plan import TrainPlan

Arrays = dict[str, np.ndarray]

_EXAMPLES_PER_BLOCK = 256
_TASKS_PER_GPU = 3  # one core builds examples about twice as fast as the fastest GPU trains on them


def _encode_arrays(arrays: Sequence[np.ndarray]) -> pa.Array:
    """Returns a column with the shape and the flattened values of each array."""
    offsets = np.cumsum([0, *(array.size for array in arrays)])
    values = pa.LargeListArray.from_arrays(offsets, np.concatenate([a.ravel() for a in arrays]))
    shapes = pa.array([array.shape for array in arrays], pa.list_(pa.int64()))
    return pa.StructArray.from_arrays([shapes, values], ["shape", "values"])


def _decode_array(cell: pa.StructScalar) -> np.ndarray:
    values = cell["values"].values.to_numpy(zero_copy_only=False, writable=True)
    return values.reshape(cell["shape"].as_py())


def _collate_steps(plan: TrainPlan, steps: Sequence[int], rank: int) -> pa.Table:
    examples, schedule = plan.examples.get(), plan.schedule
    micro_batches = []
    for step in steps:
        for indexes, weight in schedule.shares(step, rank):
            batch = [examples.example(i, schedule.random(step, i)) for i in indexes.tolist()]
            weights = np.full(len(batch), weight, np.float32)
            micro_batches.append(examples.collate(batch) | {"weight": weights})
    columns = {name: _encode_arrays([b[name] for b in micro_batches]) for name in micro_batches[0]}
    position = {
        "step": np.repeat(steps, schedule.micro_batches),
        "rank": np.full(len(micro_batches), rank),
    }
    return pa.table(columns | position)


def create_dataset(plan: TrainPlan, is_gpu: bool) -> Dataset:
    """Returns the micro-batches from the plan's latest checkpoint on. Ray Train calls it again
    whenever it restarts the workers."""
    schedule = plan.schedule
    # A checkpoint is never taken at the last step, so the range is not empty.
    steps = range(plan.get_first_step(plan.find_checkpoint()), plan.stop_step)
    readers = [
        partial(_collate_steps, plan, step_range, rank)
        for step_range in batched(
            steps, math.ceil(_EXAMPLES_PER_BLOCK / schedule.examples_per_rank)
        )
        for rank in range(schedule.workers)
    ]
    task_count = schedule.workers * (_TASKS_PER_GPU if is_gpu else 1)
    return read_blocks("Windows", readers, min(task_count, len(readers)))


class OrderedSplit(DataConfig):
    """Splits each dataset by whole blocks, in order. The default split would prefer a block's node,
    and cut the last blocks."""

    def configure(
        self, datasets: dict[str, Dataset], world_size: int, *arguments: Any, **options: Any
    ) -> list[dict[str, DataIterator]]:
        splits = {name: dataset.streaming_split(world_size) for name, dataset in datasets.items()}
        return [{name: split[rank] for name, split in splits.items()} for rank in range(world_size)]


def iterate_steps(
    shard: DataIterator, micro_batch_count: int, rank: int
) -> Iterator[tuple[int, list[Arrays]]]:
    """Yields each step's number with its micro-batches for this rank."""
    for block in shard.iter_batches(batch_size=None, batch_format="pyarrow"):
        assert block["rank"][0].as_py() == rank, "Ray Data gave a block to another rank"
        steps = block["step"].to_pylist()
        arrays = block.drop_columns(["step", "rank"])
        columns = dict(zip(arrays.column_names, arrays.columns, strict=True))
        for rows in batched(range(len(block)), micro_batch_count):
            micro_batches = [
                {name: _decode_array(column[row]) for name, column in columns.items()}
                for row in rows
            ]
            yield steps[rows[0]], micro_batches

"""Batch inference on a Ray Data actor pool, in which each actor holds one device and one model.

torch is imported inside the actors, because the driver and the tasks that read blocks need none.
"""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import ray

from convdoc.config import ScaleConfig
from convdoc.corpus import tables
from convdoc.engine.events import WAITING_FOR_RESOURCES, Emit
from convdoc.engine.layout import WorkerLayout, plan_layout
from convdoc.engine.plan import CHECKPOINTS
from convdoc.engine.shared import local_model, run_as_task
from convdoc.engine.transforms import (
    RowFunction,
    create_receipt,
    execute_dataset,
    map_blocks,
    plan_transform,
)
from convdoc.storage import StoragePath

if TYPE_CHECKING:
    from convdoc.device import Device

# Takes the predictor and a block's rows.
Predict = Callable[[Any, list[Any]], Iterable[Mapping[str, Any]]]
# Takes the predictor and a block, and stores the block's results.
ProcessBlock = Callable[[Any, pa.Table], None]

# The block size does not depend on the number of workers. So batches are the same on any cluster,
# and a retry on fewer workers writes the same files as an actor that outlived the failure.
_MIN_CPU_ROWS = 32
_MIN_GPU_ROWS = 512
# An actor is a new process, whose imports take longer than loading a model this many times. So on
# CPUs, a table this small runs in tasks, whose processes Ray keeps.
_MAX_TASK_BLOCKS = 2
_RELEASE_SECONDS = 10  # the time that the previous stage's workers may take to exit


@dataclass(frozen=True)
class PredictorSpec:
    """How an actor builds the predictor that a stage needs."""

    predictor: Callable[..., Any]  # a class that takes the models, `settings` and a Device
    models: tuple[StoragePath | str | None, ...]
    settings: tuple[Any, ...] = ()

    def build_predictor(self, device: "Device") -> Any:
        import torch

        torch.manual_seed(0)  # a newly initialized head must be the same on every actor
        models = (model and local_model(model) for model in self.models)
        return self.predictor(*models, *self.settings, device)


class Predictor:
    """The actor of a pool. It loads its model on the first block, since Ray would report an error
    in the constructor as a lost actor."""

    def __init__(
        self,
        pickled_work: bytes,  # the spec and its ProcessBlock, whose imports take seconds
        layout: WorkerLayout,
        precision: str,
        profile_directory: StoragePath | None,
    ) -> None:
        self._pickled_work = pickled_work
        self._layout = layout
        self._precision = precision
        self._profile_directory = profile_directory
        self._process_block: Callable[[pa.Table], None] | None = None

    def _load_model(self, device: "Device") -> Callable[[pa.Table], None]:
        from convdoc.engine.hardware import prepare

        prepare(device, self._layout.threads)
        spec, process_block = ray.cloudpickle.loads(self._pickled_work)
        return partial(process_block, spec.build_predictor(device))

    def __call__(self, block: pa.Table) -> pa.Table:
        from convdoc.device import Device
        from convdoc.engine.hardware import profiled
        from convdoc.engine.memory import explain_oom

        device = Device.open(0 if self._layout.gpu else None, self._precision)
        profile_directory = None if self._process_block else self._profile_directory
        with explain_oom(device, "use a smaller model, or lower its max_length"):
            if not self._process_block:
                self._process_block = self._load_model(device)
            with profiled(profile_directory):
                self._process_block(block)
        return create_receipt(block)


def _predict_once(block: pa.Table, *arguments: Any) -> pa.Table:
    """Runs a Predictor in a task, and frees its model, since Ray reuses the task's process."""
    receipt = Predictor(*arguments)(block)

    from convdoc.device import Device
    from convdoc.engine.memory import release

    release(Device())
    return receipt


def split_on_oom(
    function: RowFunction, rows: list[Any], too_large: type[Exception]
) -> list[Mapping[str, Any]]:
    """Calls `function` on the rows, and retries on each half whenever it raises `too_large`."""
    with suppress(too_large) if len(rows) > 1 else nullcontext():
        return list(function(rows))
    halves = rows[: len(rows) // 2], rows[len(rows) // 2 :]
    return [row for half in halves for row in split_on_oom(function, half, too_large)]


def _note_if_cluster_is_full(layout: WorkerLayout, emit: Emit) -> None:
    ((resource, amount),) = layout.bundle.items()
    deadline = time.monotonic() + _RELEASE_SECONDS
    while ray.available_resources().get(resource, 0) < amount:
        if time.monotonic() > deadline:
            emit(WAITING_FOR_RESOURCES)
            return
        time.sleep(0.1)


def infer_blocks(
    readers: Sequence[Callable[[], pa.Table]],
    block_count: int,
    block_size: int,
    spec: PredictorSpec,
    process_block: ProcessBlock,
    stage_directory: StoragePath,
    scale: ScaleConfig,
    emit: Emit,
) -> None:
    """Calls `process_block` on the block of each of `readers`, in a pool that ends with the call.
    `block_count` also counts the blocks that were finished earlier. Every block but the last has
    `block_size` rows."""
    from ray.data import ActorPoolStrategy, TaskPoolStrategy

    from convdoc.engine.datasources import read_blocks

    if not readers:
        return
    layout = plan_layout(scale)
    actor_count = min(layout.workers, len(readers))
    _note_if_cluster_is_full(layout, emit)
    profile_directory = stage_directory if scale.profile else None
    pickled_work = ray.cloudpickle.dumps((spec, process_block))
    arguments = pickled_work, layout, scale.precision, profile_directory
    if layout.gpu or block_count > _MAX_TASK_BLOCKS:
        operator = {
            "fn": Predictor,
            "fn_constructor_args": arguments,
            "compute": ActorPoolStrategy(size=actor_count, max_tasks_in_flight_per_actor=2),
            # The stage retries with a new layout. Ray would wait for a lost node's replacement.
            "max_restarts": 0,
        }
    else:
        operator = {
            "fn": _predict_once,
            "fn_args": arguments,
            "compute": TaskPoolStrategy(size=actor_count),
            "max_retries": 0,
        }
    receipts = read_blocks("Table", readers, actor_count, actor_count * layout.gpu).map_batches(
        batch_size=block_size,  # one block; Ray Data refuses None on GPUs
        batch_format="pyarrow",
        num_cpus=layout.reserved_cpus,
        num_gpus=int(layout.gpu),
        **operator,
    )
    execute_dataset(receipts, block_count - len(readers), block_count, emit)


def _has_null(table: StoragePath, column: str) -> bool:
    parts = map(tables.open_part, tables.parts(table))
    return any(part.read([column])[column].null_count for part in parts)


def infer_table(
    table: StoragePath,
    spec: PredictorSpec,
    predict: Predict,
    output_table: StoragePath,
    schema: pa.Schema,
    scale: ScaleConfig,
    emit: Emit,
    fill_column: str | None = None,
    min_rows: int | None = None,
) -> None:
    """Runs a predictor over a table, and writes the results in the order of the rows.

    For `fill_column`, see `BlockWriter`. `min_rows` replaces the device's default block size. No
    model is loaded if there is no row to fill.
    """
    min_rows = min_rows or (_MIN_GPU_ROWS if plan_layout(scale).gpu else _MIN_CPU_ROWS)
    transform = plan_transform(table, output_table, schema, min_rows, fill_column)
    writer, stage_directory = transform.writer, output_table.parent
    # This marker makes a restarted stage keep its finished blocks.
    (stage_directory / CHECKPOINTS / "inference").write_bytes(b"")

    def process_block(predictor: Any, block: pa.Table) -> None:
        from torch import OutOfMemoryError

        function = partial(predict, predictor)
        writer.write_block(block, lambda rows: split_on_oom(function, rows, OutOfMemoryError))

    if fill_column and not run_as_task(lambda: _has_null(table, fill_column)):
        map_blocks(transform, list, emit)
    else:
        readers, block_count = transform.readers, transform.block_count
        infer_blocks(
            readers,
            block_count,
            writer.block_size,
            spec,
            process_block,
            stage_directory,
            scale,
            emit,
        )

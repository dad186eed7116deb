"""The driver's side of training: one Ray Train run for one or several consecutive phases.

`ray.train.report` is a barrier that waits for the controller's next poll, so the workers call it
only with checkpoints. Their progress reaches the driver through a queue.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any

from ray.train import (
    CheckpointConfig,
    ControllerError,
    FailureConfig,
    RunConfig,
    ScalingConfig,
    UserCallback,
    WorkerGroupError,
)
from ray.train.backend import Backend, BackendConfig
from ray.util.queue import Empty, Queue

from convdoc.engine.autoscaler import this_node
from convdoc.engine.batches import OrderedSplit, create_dataset
from convdoc.engine.checkpoints import prune_checkpoints
from convdoc.engine.events import Event
from convdoc.engine.failures import find_fatal_failure, has_cause, summarize_error
from convdoc.engine.layout import WorkerLayout
from convdoc.engine.plan import TrainPlan
from convdoc.engine.train_function import run_phases
from convdoc.errors import ConvdocError

_POLL_SECONDS = 0.1


class WorkersUnavailableError(Exception):
    """The cluster had no room for the workers within Ray Train's start-up timeout."""


class _Backend(Backend):
    share_cuda_visible_devices = True  # NCCL connects GPUs directly only if they see each other


@dataclass
class _DeferredTorchConfig(BackendConfig):
    """Leaves the process group to the train function. TorchConfig would open an unauthenticated
    port on every interface, pass no device_id, and make the controller import torch."""

    backend: str | None = None  # TorchTrainer sets it

    @property
    def backend_cls(self) -> type[Backend]:
        return _Backend


class _FailureCallback(UserCallback):
    """Runs in the controller. It ends the run on a failure that a restart would only repeat."""

    def __init__(self, events: Queue) -> None:
        self._events = events

    def after_exception(self, run_context: Any, worker_exceptions: dict[int, Exception]) -> None:
        failures = list(worker_exceptions.values())
        if fatal_failure := find_fatal_failure(failures):
            raise fatal_failure
        # This raises if the driver has cancelled the run by deleting the queue.
        self._events.put(Event(note=f"trying again after {summarize_error(failures[0])}"))


def _create_trainer(plans: Sequence[TrainPlan], layout: WorkerLayout, events: Queue) -> Any:
    from ray.train.torch import TorchTrainer  # it imports torch, which the controller does not need

    directory = plans[-1].checkpoint_directory
    return TorchTrainer(
        partial(run_phases, plans, layout, events),
        torch_config=_DeferredTorchConfig(),
        scaling_config=ScalingConfig(
            num_workers=layout.workers,
            use_gpu=layout.gpu,
            resources_per_worker={"CPU": 0} | layout.bundle,
            placement_strategy="PACK" if layout.gpu else "SPREAD",
        ),
        datasets={plan.name: partial(create_dataset, plan, layout.gpu) for plan in plans},
        dataset_config=OrderedSplit(),
        run_config=RunConfig(
            name=directory.name,
            storage_path=directory.parent.path,
            storage_filesystem=directory.system,
            checkpoint_config=CheckpointConfig(num_to_keep=1),
            failure_config=FailureConfig(
                max_failures=plans[0].scale.retries, controller_failure_limit=0
            ),
            callbacks=[_FailureCallback(events)],
        ),
    )


def _run_in_thread(function: Callable[[], Any]) -> Future[Any]:
    """In the main thread, `fit` would replace the SIGINT handler with one that exits with 0."""
    future: Future[Any] = Future()

    def run_function() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run_function, daemon=True).start()
    return future


def train(plans: Sequence[TrainPlan], layout: WorkerLayout, emit: Callable[[Event], None]) -> None:
    """Trains `plans` in order on one group of workers, and emits rank 0's events."""
    prune_checkpoints(plans[-1].checkpoint_directory)
    placement = {"num_cpus": 0, "label_selector": this_node(), "scheduling_strategy": "DEFAULT"}
    events = Queue(actor_options=placement)
    try:
        result = _run_in_thread(_create_trainer(plans, layout, events).fit)
        while not (result.done() and events.empty()):
            try:
                emit(events.get(timeout=_POLL_SECONDS))
            except Empty:
                continue
        result.result()
    except WorkerGroupError as error:
        raise ConvdocError(
            f"the workers failed more than scale.retries={plans[0].scale.retries} times, "
            f"last with {summarize_error(error)}"
        ) from error
    except ControllerError as error:
        if has_cause(error, "WorkerGroupStartupTimeoutError"):
            raise WorkersUnavailableError from error
        raise
    finally:
        events.shutdown(force=True)

"""The function that Ray Train runs on each worker. It trains the phases of one run in order.

torch is imported inside the function, so that Ray Data starts while the imports load.
"""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import ray.train
from ray.train.collective import barrier
from ray.util.queue import Queue

from convdoc.engine.batches import Arrays, iterate_steps
from convdoc.engine.events import Event
from convdoc.engine.layout import WorkerLayout
from convdoc.engine.plan import TrainPlan


def _prefetch_steps(plan: TrainPlan, rank: int) -> Iterator[tuple[int, list[Arrays]]]:
    """Returns the steps of the plan's dataset shard, and starts its stream in the background."""

    def open_stream() -> Iterator[tuple[int, list[Arrays]]]:
        shard = ray.train.get_dataset_shard(plan.name)
        steps = iterate_steps(shard, plan.schedule.micro_batches, rank)
        return chain([next(steps)], steps)

    executor = ThreadPoolExecutor(1)
    stream = executor.submit(open_stream)
    executor.shutdown(wait=False)
    return chain.from_iterable(future.result() for future in [stream])


def run_phases(plans: Sequence[TrainPlan], layout: WorkerLayout, events: Queue) -> None:
    """Trains each of `plans` that is not finished. Rank 0 puts its progress into `events`."""
    rank = ray.train.get_context().get_world_rank()
    # DeepSpeed reads this on import.
    os.environ["DS_ACCELERATOR"] = "cuda" if layout.gpu else "cpu"
    worker = None
    for plan in plans:
        if not plan.completion_marker.exists():  # it exists after a restart in a later phase
            steps = _prefetch_steps(plan, rank)

            from convdoc.engine.loop import train
            from convdoc.engine.memory import SMALLER_STEP, explain_oom, release
            from convdoc.engine.rendezvous import join_workers

            worker = worker or join_workers(layout, plan.scale.precision)
            with explain_oom(worker.device, SMALLER_STEP):
                for event in train(plan, steps, worker):
                    if rank == 0:
                        events.put(event)
            release(worker.device)
            if rank == 0:
                plan.completion_marker.write_bytes(b"")
            barrier()
        if rank == 0:
            events.put(Event(finished_phase=plan.name))

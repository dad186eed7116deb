"""Chooses the number of workers and their resources for a cluster.

A CPU worker computes on its full share of a node's cores, but reserves only about a third of that
share from Ray, because a run's Ray tasks need CPUs too. With a third reserved, a node has room for
the workers of two runs plus a task, and a third run waits.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import ray

from convdoc.config import ScaleConfig
from convdoc.engine.autoscaler import live_nodes, max_gpus, on_live_nodes, select_node
from convdoc.errors import ConvdocError

_SMALLEST_GPU_NODE = {"CPU": 4.0, "GPU": 1.0}
_RESERVED_SHARE = 0.34


@dataclass(frozen=True)
class WorkerLayout:
    """How many workers a job gets, and the resources of each worker."""

    workers: int
    gpu: bool
    threads: int  # torch threads per worker
    reserved_cpus: float  # Ray CPUs reserved per worker
    max_concurrent_jobs: int = field(compare=False)  # how many such jobs the cluster has room for

    @property
    def bundle(self) -> dict[str, float]:
        """The resources that each worker reserves."""
        return {"GPU": 1} if self.gpu else {"CPU": self.reserved_cpus}

    def __str__(self) -> str:
        each = "a GPU" if self.gpu else f"{self.threads} CPU thread{'s' * (self.threads > 1)}"
        return f"{self.workers} worker{'s' * (self.workers > 1)} with {each}"


Node = Mapping[str, float]  # a node's Ray resources


def choose_layout(scale: ScaleConfig, nodes: Sequence[Node], gpu_limit: float = 0) -> WorkerLayout:
    """Chooses a layout for `nodes`. "auto" means one worker per GPU, or else one per CPU node.

    A job may ask for up to `gpu_limit` GPUs, which is as many as an autoscaler may provide.
    """
    gpu = scale.device == "gpu" or (scale.device == "auto" and any(n.get("GPU") for n in nodes))
    unit = "GPU" if gpu else "CPU"
    hosts = [node for node in nodes if node.get(unit, 0) >= 1]
    available = int(sum(node[unit] for node in hosts))
    slots = available if gpu else len(hosts)
    workers = max(1, slots) if scale.workers == "auto" else scale.workers
    limit = max(available, gpu_limit) if gpu else available
    if workers > limit:
        size, remedy = (
            ("can grow to", "raise max_workers") if limit > available else ("has", "add nodes")
        )
        raise ConvdocError(
            f"the job needs {workers} {unit}s, and the cluster {size} {limit:.0f}; "
            f"change scale.workers or scale.device, or {remedy}"
        )
    hosts = hosts or [_SMALLEST_GPU_NODE]
    cpus = min(node.get("CPU", 0) for node in hosts)
    share = cpus / (max(node[unit] for node in hosts) if gpu else math.ceil(workers / len(hosts)))
    reserved = 0 if gpu else round(_RESERVED_SHARE * share, 3)
    threads, max_concurrent_jobs = max(1, int(share)), max(1, slots // workers)
    return WorkerLayout(workers, gpu, threads, reserved, max_concurrent_jobs)


def task_cpus(nodes: Sequence[Node]) -> float:
    """Returns a CPU reservation that lets about one task per core run next to a run's workers."""
    return 0.3 if any(node.get("CPU") == 1 for node in nodes) else 0.6


def _live_resources() -> list[Node]:
    return [node["Resources"] for node in live_nodes()]


def task_options() -> dict[str, Any]:
    """Returns the Ray options of a task that runs next to the workers on the connected cluster."""
    return {
        "num_cpus": task_cpus(_live_resources()),
        "scheduling_strategy": "DEFAULT",  # outside a trial's placement group
        "label_selector": on_live_nodes(),
    }


def plan_layout(scale: ScaleConfig) -> WorkerLayout:
    """Chooses a layout for the connected cluster."""
    return choose_layout(scale, _live_resources(), max_gpus())


@ray.remote(num_cpus=0, max_calls=1, scheduling_strategy="DEFAULT")
def _read_gpu_memory() -> int:
    import torch

    return min(
        torch.cuda.get_device_properties(index).total_memory
        for index in range(torch.cuda.device_count())
    )


@cache
def _start_memory_query(node_id: str, job_id: str) -> Any:
    """Reserves no GPU, so it sees all of the node's GPUs and waits for no other job."""
    return _read_gpu_memory.options(label_selector=select_node(node_id)).remote()


def query_gpu_memory() -> list[Any]:
    """Returns a reference to the bytes of memory of the smallest GPU of each live node. A worker
    may get any of them. Each node is queried once."""
    job_id = ray.get_runtime_context().get_job_id()
    nodes = [node["NodeID"] for node in live_nodes() if node["Resources"].get("GPU")]
    return [_start_memory_query(node_id, job_id) for node_id in nodes]


def find_min_gpu_memory() -> int:
    """Returns the bytes of memory of the cluster's smallest GPU. If it has none yet, this waits
    for the autoscaler to provide one."""
    return min(ray.get(query_gpu_memory() or [_read_gpu_memory.options(num_gpus=1).remote()]))

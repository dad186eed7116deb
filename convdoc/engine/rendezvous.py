"""Forms the process group of Ray Train's workers, and chooses the settings that they share.

torch's rendezvous port has no password and opens on every interface. So workers on one node meet
through a file instead, and gloo is bound to the interface that Ray itself uses.

The group has torch's default timeout, like the group that DeepSpeed creates. Ranks wait for rank
0's uploads in Ray's barriers, which have no timeout.
"""

import os
import socket
import tempfile
import uuid
from dataclasses import dataclass

import psutil
import ray.train
import torch
from ray.train.collective import broadcast_from_rank_zero
from ray.train.torch import get_device
from torch import distributed

from convdoc.device import Device
from convdoc.engine.collectives import ProcessGroup
from convdoc.engine.hardware import prepare
from convdoc.engine.layout import WorkerLayout


@dataclass(frozen=True)
class Worker:
    """One rank's device and group. The least capable device sets the precision and the memory."""

    layout: WorkerLayout
    device: Device
    group: ProcessGroup
    device_memory: int  # bytes


def _create_init_method(is_single_node: bool) -> str:
    if is_single_node:
        return f"file://{tempfile.gettempdir()}/convdoc-{uuid.uuid4().hex}"
    with socket.create_server((ray.util.get_node_ip_address(), 0)) as listener:
        return "tcp://{}:{}".format(*listener.getsockname())


def _bind_to_ray_interface(is_single_node: bool) -> None:
    node_ip = ray.util.get_node_ip_address()
    for interface, addresses in psutil.net_if_addrs().items():
        if any(address.address == node_ip for address in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
            if is_single_node:  # between nodes, NCCL detects the fastest fabric
                os.environ.setdefault("NCCL_SOCKET_IFNAME", interface)


def join_workers(layout: WorkerLayout, precision: str) -> Worker:
    """Initializes the process group. Every rank must call it. `precision` is scale.precision."""
    context = ray.train.get_context()
    group = ProcessGroup(context.get_world_rank(), context.get_world_size())
    is_single_node = context.get_local_world_size() == group.size
    gpu_index = get_device().index if layout.gpu else None
    device = Device.open(gpu_index, precision)
    prepare(device, layout.threads)

    _bind_to_ray_interface(is_single_node)
    # DeepSpeed uses LOCAL_RANK as the index of the worker's GPU.
    os.environ.update(
        RANK=str(group.rank), WORLD_SIZE=str(group.size), LOCAL_RANK=str(gpu_index or 0)
    )
    distributed.init_process_group(
        "nccl" if layout.gpu else "gloo",
        broadcast_from_rank_zero(_create_init_method(is_single_node) if group.rank == 0 else None),
        rank=group.rank,
        world_size=group.size,
        # As in DeepSpeed, one GPU has none: splitting its eager NCCL group fails on some hosts.
        device_id=device.location if layout.gpu and group.size > 1 else None,
    )

    memory = torch.cuda.mem_get_info()[1] if layout.gpu else psutil.virtual_memory().total
    capabilities = torch.tensor([memory, device.dtype == torch.bfloat16], device=device.location)
    distributed.all_reduce(capabilities, distributed.ReduceOp.MIN)
    min_memory, has_bf16 = capabilities.tolist()
    return Worker(layout, Device.open(gpu_index, "bf16" if has_bf16 else "fp32"), group, min_memory)

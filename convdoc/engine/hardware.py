"""Sets up a worker's process for its device, measures peak FLOP/s, and runs the profiler."""

import ctypes
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from convdoc.device import Device
from convdoc.storage import StoragePath

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # from glibc's malloc.h
_PEAK_TRIES = 5


def prepare(device: Device, threads: int) -> None:
    """Sets the thread count, then enables TF32 on a GPU or tunes malloc on a CPU."""
    torch.set_num_threads(threads)
    if device.is_gpu:
        torch.set_float32_matmul_precision("high")  # TF32
        return
    # glibc returns each freed large tensor to the kernel, which must zero the pages again for the
    # next tensor. Keeping the pages in the process saves about 5% of the CPU time.
    for option, value in ((_M_TRIM_THRESHOLD, -1), (_M_MMAP_MAX, 0), (_M_ARENA_MAX, 1)):
        ctypes.CDLL(None).mallopt(option, value)


@cache
def peak_flops(device: Device) -> float:
    """Measures the FLOP/s of a large matrix product, which is the most a model could reach here."""
    size = 8192 if device.is_gpu else 1024
    square = torch.randn(size, size, device=device.location, dtype=device.dtype)
    seconds = []
    for _ in range(_PEAK_TRIES):
        began = time.perf_counter()
        for _ in range(products := 4 if device.is_gpu else 1):  # amortizes the device sync
            product = square @ square
        product[0, 0].item()
        seconds.append((time.perf_counter() - began) / products)
    return 2 * size**3 / min(seconds)


@contextmanager
def profiled(directory: StoragePath | None) -> Iterator[None]:
    """If `directory` is given, profiles the block and writes a Chrome trace to its profile/."""
    if not directory:
        yield
        return
    with torch.profiler.profile(record_shapes=True) as profile:
        yield
    with (directory / "profile").writing_locally() as local:
        profile.export_chrome_trace(str(local / f"{os.uname().nodename}-{os.getpid()}.json"))

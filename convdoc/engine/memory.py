"""Explains out-of-memory errors from torch, and frees memory after training."""

import ctypes
import gc
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from convdoc.device import Device
from convdoc.errors import ConvdocError

SMALLER_STEP = (
    "lower scale.micro_batch or the model's max_length, or set "
    "scale.activation_checkpointing=true, or raise scale.zero_stage"
)


def gpu_diagnosis(free: int, total: int, own: int, remedy: str) -> str:
    """Returns the message for a GPU out-of-memory error. All sizes are in bytes.

    If other processes hold more memory than this one (`own`), the message points to them instead of
    suggesting `remedy`.
    """
    others = total - free - own
    if others <= own:
        return f"out of memory; {remedy}"
    return (
        f"out of memory, because other processes hold {others / 2**30:.1f} of the GPU's "
        f"{total / 2**30:.1f} GiB; nvidia-smi lists them"
    )


@contextmanager
def explain_oom(device: Device, remedy: str) -> Iterator[None]:
    """Turns torch's out-of-memory errors into a ConvdocError, with `remedy` if it can help."""
    try:
        yield
    except RuntimeError as error:
        if device.is_gpu and isinstance(error, torch.OutOfMemoryError):
            reserved = torch.cuda.memory_reserved()
            raise ConvdocError(
                gpu_diagnosis(*torch.cuda.mem_get_info(), reserved, remedy)
            ) from None
        if "can't allocate memory" in str(error):  # on a CPU, torch raises a plain RuntimeError
            raise ConvdocError(f"out of memory; {remedy}") from None
        raise


def release(device: Device) -> None:
    """Returns freed memory to the GPU driver or to the operating system."""
    gc.collect()
    if device.is_gpu:
        torch.cuda.empty_cache()
    else:
        ctypes.CDLL(None).malloc_trim(0)

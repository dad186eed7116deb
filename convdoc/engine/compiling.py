"""Decides whether torch.compile is worth its time."""

import importlib.util
import os
import shutil
import sysconfig
from pathlib import Path

import torch

from convdoc.device import Device

# Compiling takes seconds and saves a few percent of each step, so it takes minutes to pay off.
_BREAK_EVEN_SECONDS = 300


class AutoCompile:
    """Decides once whether to compile, from the step time between the first two logs.

    The steps before the first log are warm-up, and would overestimate the time left.
    """

    def __init__(self, device: Device, allowed: bool) -> None:
        self._device, self._undecided = device, allowed and device.is_gpu
        self._first_logged: int | None = None

    def is_due(self, done: int, total: int, seconds_since_last_log: float) -> bool:
        """Returns True at most once: at the second log, if enough training is left to pay off."""
        if not self._undecided:
            return False
        if self._first_logged is None:
            self._first_logged = done
            return False
        self._undecided = False
        seconds_left = seconds_since_last_log / (done - self._first_logged) * (total - done)
        return seconds_left > _BREAK_EVEN_SECONDS and _triton_works(self._device)


def _triton_works(device: Device) -> bool:
    """Whether Triton can run here. It needs an Ampere or newer GPU, and a C compiler and Python's
    headers, which slim images lack."""
    return bool(
        torch.cuda.get_device_capability(device.location)[0] >= 8
        and importlib.util.find_spec("triton")
        and (os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang"))
        and Path(sysconfig.get_path("include"), "Python.h").exists()
    )

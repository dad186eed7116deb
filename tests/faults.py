"""What tests run inside workers: a reader task that goes wrong at a chosen point, and a witness."""

import os
import signal
import uuid
from dataclasses import dataclass
from pathlib import Path

import psutil

from convdoc.errors import ConvdocError
from convdoc.reader.network import ReaderTask


@dataclass(frozen=True)
class FaultyTask:
    task: ReaderTask
    fault: str
    flag: Path  # appears once the fault has struck, so that it strikes once
    micro_batch: int = ReaderTask.micro_batch

    def build(self, model, activation_checkpointing):
        module = self.task.build(model, activation_checkpointing)
        module.register_forward_pre_hook(lambda _, arguments: self._strike(arguments[1]))
        return module

    def _strike(self, progress):
        if progress < 0.5 or self.flag.exists() or os.environ.get("RANK", "0") != "0":
            return
        self.flag.touch()
        if self.fault == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.fault == "memory":
            import torch

            torch.empty(1 << 50)
        raise ConvdocError("stopped")


class Witness:
    """A predictor without a model, which signs each row with its process and its own name."""

    def __init__(self, model, device):
        self._name = uuid.uuid4().hex

    def predict(self, rows):
        signature = f"{os.getpid()}|{psutil.Process().cmdline()[0]}|{self._name}"
        return [row | {"seen": signature} for row in rows]

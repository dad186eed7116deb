"""Writes TensorBoard events to the run's storage, uploading every 30 seconds if it is remote."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from convdoc.storage import StoragePath

_UPLOAD_SECONDS = 30


class TensorBoardLogger:
    def __init__(self, folder: StoragePath, stack: ExitStack) -> None:
        self._folder, self._stack = folder, stack
        self._uploaded = time.monotonic()

    @cached_property
    def _writer(self) -> Any:
        """Creates the writer on first use, so that a stage that logs nothing leaves no run."""
        from torch.utils.tensorboard import SummaryWriter

        local = self._stack.enter_context(self._folder.writing_locally())
        return self._stack.enter_context(SummaryWriter(str(local), flush_secs=5))

    def scalars(self, group: str, values: Mapping[str, float], step: int) -> None:
        for name, value in values.items():
            self._writer.add_scalar(f"{group}/{name}", value, step)
        if not self._folder.is_local and time.monotonic() - self._uploaded > _UPLOAD_SECONDS:
            self._uploaded = time.monotonic()
            self._writer.flush()
            StoragePath.at(self._writer.log_dir).copy_to(self._folder)

    def histogram(self, name: str, counts: Sequence[int], step: int) -> None:
        """Logs a histogram from the `counts` of equal-width bins between 0 and 1."""
        if sum(counts):
            centres = (np.arange(len(counts)) + 0.5) / len(counts)
            edges = np.linspace(0, 1, len(counts) + 1)
            self._writer.add_histogram(name, np.repeat(centres, counts), step, bins=edges)

    def hparams(self, settings: Mapping[str, Any], scores: Mapping[str, float]) -> None:
        plain = {k: v if isinstance(v, int | float | str) else str(v) for k, v in settings.items()}
        self._writer.add_hparams(plain, dict(scores), run_name=".")

    def text(self, name: str, markdown: str, step: int) -> None:
        self._writer.add_text(name, markdown, step)


@contextmanager
def open_tensorboard(folder: StoragePath) -> Iterator[TensorBoardLogger]:
    with ExitStack() as stack:
        yield TensorBoardLogger(folder, stack)

"""Shows a running stage's events on the terminal and in TensorBoard, and averages its speed."""

import logging
from collections.abc import Callable

from convdoc.engine.events import Event
from convdoc.engine.tensorboard import TensorBoardLogger
from convdoc.terminal import ProgressBar

_AVERAGED = ("tokens_per_second", "share_of_peak", "data_wait_share")


class StageMonitor:
    """The event sink of one running stage."""

    def __init__(
        self, say: Callable[[str], None], bar: ProgressBar, logger: TensorBoardLogger
    ) -> None:
        self._say, self._bar, self._logger = say, bar, logger
        self._seconds = 0.0
        self._sums = dict.fromkeys(_AVERAGED, 0.0)

    def __call__(self, event: Event) -> None:
        if event.note:
            self._say(event.note)
        elif event.scalars:
            self._log_train_step(event)
        else:
            self._bar.update(event.done, event.total)

    def _log_train_step(self, event: Event) -> None:
        scalars = event.scalars
        self._bar.update(event.done, event.total, f"loss {scalars['loss']:.3f}")
        self._seconds += scalars["seconds"]
        for name in _AVERAGED:
            self._sums[name] += scalars[name] * scalars["seconds"]
        try:
            self._logger.scalars("train", scalars, event.done)
        except OSError:  # a failed TensorBoard write must not stop the job
            logging.getLogger(__name__).exception("a step was not recorded")

    def speed(self) -> dict[str, float] | None:
        """Returns the seconds spent in training steps and their time-weighted mean speed, or None
        if the stage did not train."""
        if not self._seconds:
            return None
        means = {name: total / self._seconds for name, total in self._sums.items()}
        return {"step_seconds": self._seconds, **means}

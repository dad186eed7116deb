"""What a person sees while a job runs: notes, one progress bar per stage, and tables.

Ray and DeepSpeed print from C++ as well as from Python, so their chatter is diverted at the file
descriptors. Without a terminal (`ray job logs`), a bar becomes a plain line every half minute.
"""

import os
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stderr, redirect_stdout
from datetime import timedelta
from pathlib import Path
from typing import TextIO

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
from rich.table import Table

_LINE_SECONDS = 30
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: object) -> str:
    """Replaces control characters with spaces, so that users' text cannot control the terminal."""
    return _CONTROLS.sub(" ", str(text))


def format_duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def console_on(stream: TextIO) -> Console:
    width = None if stream.isatty() else 200
    return Console(file=stream, markup=False, highlight=False, emoji=False, width=width)


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    grid = Table(*columns, box=None, header_style="bold", pad_edge=False)
    for column in grid.columns[1:]:
        column.justify = "right"
    for row in rows:
        grid.add_row(*(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row))
    return grid


class ProgressBar:
    """A stage's progress bar.

    The time left is estimated from the rate since the first update, which leaves out start-up time.
    """

    def __init__(self, progress: Progress, title: str) -> None:
        self._progress, self._title = progress, title
        self._task = progress.add_task(title, total=None, left="")
        self._first: tuple[float, int] | None = None
        self._printed = time.monotonic()

    def update(self, done: int, total: int, detail: str = "") -> None:
        now = time.monotonic()
        self._first = began, done_at_start = self._first or (now, done)
        status = detail
        if done > done_at_start:
            seconds_left = (now - began) / (done - done_at_start) * (total - done)
            status = f"{format_duration(seconds_left)} left  {detail}"
        self._progress.update(self._task, completed=done, total=total, left=status)
        if self._progress.disable and now - self._printed >= _LINE_SECONDS:
            self._printed = now
            self._progress.console.print(f"  {self._title}: {done}/{total}  {status}".rstrip())


class Terminal:
    """Prints notes and progress bars to a stream."""

    def __init__(self, stream: TextIO) -> None:
        self.console = console_on(stream)

    def say(self, text: str) -> None:
        self.console.print(printable(text), soft_wrap=True)

    @contextmanager
    def bar(self, title: str) -> Iterator[ProgressBar]:
        progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TextColumn("{task.fields[left]}", markup=False),
            console=self.console,
            transient=True,
            refresh_per_second=2,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not self.console.is_terminal,
        )
        with progress.live if self.console.is_terminal else nullcontext():
            yield ProgressBar(progress, title)


@contextmanager
def redirect_output(log: Path) -> Iterator[Terminal]:
    """Sends all of the process's output to `log`, and yields a Terminal on the original stderr."""
    sys.stdout.flush()
    sys.stderr.flush()
    original_stderr = sys.stderr
    stdout, stderr = os.dup(1), os.dup(2)
    with (
        open(stderr, "w", encoding="utf-8", buffering=1) as screen,
        log.open("a", encoding="utf-8", errors="replace", buffering=1) as file,
    ):
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
        # Log handlers created in the block keep their stream, so give them one that stays open.
        with redirect_stdout(sys.__stderr__), redirect_stderr(sys.__stderr__):
            try:
                yield Terminal(screen if original_stderr is sys.__stderr__ else original_stderr)
            finally:
                sys.stderr.flush()
                os.dup2(stdout, 1)
                os.dup2(stderr, 2)
                os.close(stdout)

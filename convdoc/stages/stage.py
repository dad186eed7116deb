"""The `@stage` decorator, which runs a function once for each distinct set of arguments.

A stage's folder is named by a fingerprint of its arguments, its version and the precision, and the
stage is finished once stage.json is in that folder. So a rerun skips what is finished and redoes
what has changed. The other hardware settings change no result, and are not in the fingerprint.
"""

import gc
import hashlib
import json
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, is_dataclass, replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, Literal, ParamSpec, Self

from filelock import FileLock

from convdoc.config import Config, ScaleConfig
from convdoc.engine.events import Emit
from convdoc.engine.failures import is_transient, known_cause, summarize_error
from convdoc.engine.plan import CHECKPOINTS
from convdoc.engine.preflight import wait_for_nodes
from convdoc.engine.tensorboard import open_tensorboard
from convdoc.errors import FORMAT, ConvdocError, check_format
from convdoc.jobfile import HUB_CORPUS
from convdoc.stages.monitor import StageMonitor
from convdoc.storage import StoragePath, is_uri
from convdoc.terminal import Terminal, format_duration

if TYPE_CHECKING:
    from convdoc.stages.training import TrainingQueue

Metadata = dict[str, Any]
Arguments = ParamSpec("Arguments")

_RECORD = "stage.json"
_RETRY_SECONDS = 5


@dataclass(frozen=True)
class Artifact:
    """A table, a model or an input file, with a fingerprint that stands for its content."""

    where: StoragePath | str
    fingerprint: str

    @classmethod
    def given(cls, location: str) -> "Artifact":
        """Wraps a user's input. A file is fingerprinted by its content, and a Hub model or corpus
        by its name."""
        stored = not location.startswith(HUB_CORPUS) and (is_uri(location) or location[0] == "/")
        return cls(location, StoragePath.at(location).digest() if stored else location)

    @property
    def path(self) -> StoragePath:
        return StoragePath.at(self.where) if isinstance(self.where, str) else self.where


@dataclass(frozen=True)
class StageOutput:
    """A finished stage's folder, and the metadata that its function returned."""

    folder: StoragePath
    metadata: Metadata

    def __getitem__(self, name: str) -> Artifact:
        """The table or model called `name`. If the stage stored a digest of it, that digest is its
        fingerprint, so later stages are reused whenever the content is the same."""
        digest = self.metadata.get("digests", {}).get(name)
        return Artifact(self.folder / name, digest or f"{self.folder.name}/{name}")


@dataclass(frozen=True)
class Milestone:
    """The scores at the end of an epoch or a round. TensorBoard plots them, and a sweep may stop a
    trial on them."""

    curve: Literal["reader_validation", "writer_validation", "validation"]
    number: int  # the round for the "validation" curve, and the epoch for the other curves
    scores: Metadata | None
    labels: Metadata | None = None


@dataclass(frozen=True)
class RunContext:
    """The folders, hardware settings and loggers that all stages of a run share."""

    stages: StoragePath
    tensorboard: StoragePath
    scale: ScaleConfig
    terminal: Terminal
    on_milestone: Callable[[Milestone], None] = lambda milestone: None
    locks: Path | None = None  # a folder of lock files, so that two trials never run one stage
    base_precision: str = "auto"  # see runfolder.base_precision
    may_stop_early: bool = False  # whether `on_milestone` may end the job after a source epoch
    training_queue: "TrainingQueue | None" = None  # see training.consecutive_training
    label: str = ""
    timings: dict[str, Metadata] = field(default_factory=dict)
    began: float = field(default_factory=time.monotonic)  # when the command started

    @property
    def precision_key(self) -> list[str]:
        """The precision's part of a fingerprint, which is empty at the run's base precision."""
        return [] if self.scale.precision == self.base_precision else [self.scale.precision]

    def with_label(self, label: str) -> "RunContext":
        """A copy whose stages are shown with `label`, as in "ingest: source"."""
        return replace(self, label=label)


@dataclass(frozen=True)
class StageContext:
    """A stage's output directory, the hardware settings and an event sink."""

    out: StoragePath
    scale: ScaleConfig
    emit: Emit


def fingerprint(*values: object) -> str:
    """Returns a short, stable hash of artifacts, configs, dataclasses and plain values."""

    def plain(value: object) -> object:
        if isinstance(value, Artifact):
            return value.fingerprint
        if isinstance(value, Config):
            return value.fingerprinted()
        if is_dataclass(value):
            return vars(value)
        raise TypeError(f"a stage cannot take {type(value).__name__}")

    content = json.dumps([FORMAT, *values], default=plain, sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()[:16]


@dataclass(frozen=True)
class StageCall:
    """A stage with one set of arguments, and the directory that holds its output."""

    run: RunContext
    title: str
    directory: StoragePath

    @classmethod
    def create(
        cls, run: RunContext, function_name: str, version: int, args: object, kwargs: object
    ) -> Self:
        # Version 1 and the base precision stay out of the key, so stored runs still match.
        key = fingerprint(args, kwargs, *[version] * (version > 1), *run.precision_key)
        title = function_name.replace("_", " ") + (f": {run.label}" if run.label else "")
        return cls(run, title, run.stages / f"{function_name.replace('_', '-')}-{key}")

    def lock(self) -> AbstractContextManager[object]:
        locks = self.run.locks
        return FileLock(locks / self.directory.name) if locks else nullcontext()

    def is_finished(self) -> bool:
        return (self.directory / _RECORD).exists()

    def say(self, note: str) -> None:
        self.run.terminal.say(f"{'':8}  {self.title}: {note}")

    @contextmanager
    def open_monitor(self) -> Iterator[StageMonitor]:
        name = "-".join([*self.title.replace(":", "").split(), self.directory.name[-6:]])
        with (
            self.run.terminal.bar(self.title) as bar,
            open_tensorboard(self.run.tensorboard / name) as logger,
        ):
            yield StageMonitor(self.say, bar, logger)

    def write_record(
        self, metadata: Metadata, seconds: float, speed: dict[str, float] | None
    ) -> None:
        """Marks the stage as finished."""
        record = {"format": FORMAT, "seconds": round(seconds, 1), "speed": speed, "facts": metadata}
        (self.directory / _RECORD).write_json(record)

    def load_output(self, reused: bool) -> StageOutput:
        """Returns the finished stage's output, and adds the stage to the run's timings."""
        record, run = (self.directory / _RECORD).read_json(), self.run
        check_format(record["format"], self.directory)
        if self.directory.name not in run.timings:
            timing = {"stage": self.title, "seconds": record["seconds"], "reused": reused}
            run.timings[self.directory.name] = timing | {"speed": record.get("speed")}
            duration = "reused" if reused else format_duration(record["seconds"])
            run.terminal.say(f"{duration:>8}  {self.title}")
        return StageOutput(self.directory, record["facts"])


def retry[Result](action: Callable[[], Result], get_call: Callable[[], StageCall]) -> Result:
    """Calls `action`, and again if it loses a worker, a node or its storage. `get_call` returns the
    stage that a failure belongs to."""
    failure_count = 0
    while True:
        try:
            return action()
        except Exception as error:
            traceback.print_exc()  # to the log
            call = get_call()
            failure_count += 1
            if failure_count > call.run.scale.retries or not is_transient(error):
                cause = known_cause(error) or summarize_error(error)
                raise ConvdocError(f"{call.title}: {cause}") from error
            call.say(f"trying again after {summarize_error(error)}")
        gc.collect()  # the error's traceback keeps a failed pool's actors, and their GPUs
        time.sleep(_RETRY_SECONDS * failure_count)
        wait_for_nodes()


def stage(
    version: int,
) -> Callable[
    [Callable[Concatenate[StageContext, Arguments], Metadata]],
    Callable[Concatenate[RunContext, Arguments], StageOutput],
]:
    """Turns a function into a cached stage, which callers call with a `RunContext`.

    Increase `version` when a change to the code makes the stage's stored outputs wrong.
    """

    def decorate(
        work: Callable[Concatenate[StageContext, Arguments], Metadata],
    ) -> Callable[Concatenate[RunContext, Arguments], StageOutput]:
        @wraps(work)
        def run_once(
            run: RunContext, /, *args: Arguments.args, **kwargs: Arguments.kwargs
        ) -> StageOutput:
            call = StageCall.create(run, work.__name__, version, args, kwargs)

            def attempt() -> None:
                directory = call.directory
                if not (directory / CHECKPOINTS).children():  # without a checkpoint, start afresh
                    directory.remove()
                with call.open_monitor() as monitor:
                    metadata = work(StageContext(directory, run.scale, monitor), *args, **kwargs)
                call.write_record(metadata, time.monotonic() - began, monitor.speed())
                (directory / CHECKPOINTS).remove()

            with call.lock():
                if not (reused := call.is_finished()):
                    began = time.monotonic()
                    retry(attempt, lambda: call)
            return call.load_output(reused)

        return run_once

    return decorate

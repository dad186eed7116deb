"""The `@training_stage` decorator, for the stages that train a model with Ray Train.

Starting Ray Train's controller and workers takes seconds. So within `consecutive_training`, these
stages are only scheduled, and are then trained as the phases of one Ray Train run.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Concatenate

from convdoc.config import TrainingConfig
from convdoc.engine.events import WAITING_FOR_RESOURCES, Event
from convdoc.engine.layout import WorkerLayout, find_min_gpu_memory, plan_layout
from convdoc.engine.plan import CHECKPOINTS, FINAL_CHECKPOINT, TrainPlan, export_name
from convdoc.engine.schedule import Schedule
from convdoc.engine.shared import SharedObject, local_model, run_as_task, share, share_value
from convdoc.engine.task import Examples, Task
from convdoc.errors import ConvdocError
from convdoc.models.tokenizer import Tokenizer, load_tokenizer
from convdoc.stages.monitor import StageMonitor
from convdoc.stages.stage import Artifact, Metadata, RunContext, StageCall, StageOutput, retry
from convdoc.storage import StoragePath

_BYTES_PER_CPU_MICRO_BATCH = 4 << 30


@dataclass(frozen=True)
class Epoch:
    """One epoch of a training run that is split into a stage per epoch."""

    number: int
    earlier: Artifact | None  # the training state after the previous epoch


@dataclass(frozen=True)
class Training:
    """What a training stage's function returns: the model to train, on which examples, and how."""

    task: Task
    model: Artifact
    added_tokens: tuple[str, ...]
    build_examples: Callable[[Tokenizer], Examples]  # a Ray task calls it, never the driver
    settings: TrainingConfig
    seed: int
    epoch: Epoch | None = None  # None trains all epochs
    may_be_empty: bool = False  # without examples, the stage trains nothing instead of failing

    @property
    def last_epoch(self) -> int:
        return self.epoch.number if self.epoch else self.settings.epochs


@dataclass
class _Phase:
    """A training stage that is scheduled and not finished."""

    call: StageCall
    training: Training
    tokenizer: Tokenizer
    examples: SharedObject[Examples]
    metadata: Metadata
    lock: ExitStack
    seconds: float  # spent on this stage so far

    def create_plan(self, layout: WorkerLayout, experiment_directory: StoragePath) -> TrainPlan:
        training, scale, directory = self.training, self.call.run.scale, self.call.directory
        micro_batch = scale.micro_batch
        if micro_batch == "auto":  # a CPU is no faster with larger micro-batches
            memory = find_min_gpu_memory() if layout.gpu else 0
            micro_batch = training.task.micro_batch * max(1, memory // _BYTES_PER_CPU_MICRO_BATCH)
        is_last = experiment_directory.parent == directory
        earlier = training.epoch and training.epoch.earlier
        return TrainPlan(
            task=share_value(training.task),
            model=training.model.where,
            examples=self.examples,
            schedule=Schedule(
                self.metadata["examples"],
                training.settings,
                training.seed,
                layout.workers,
                micro_batch,
            ),
            scale=scale,
            output_directory=directory,
            checkpoint_directory=(
                experiment_directory if is_last else experiment_directory / directory.name
            ),
            until_epoch=training.last_epoch,
            previous_checkpoints=earlier.path if earlier else None,
        )

    def finish(self, speed: dict[str, float] | None) -> None:
        self.call.write_record(self.metadata, self.seconds, speed)
        self.lock.close()
        self.call.load_output(reused=False)
        if self.training.epoch and (earlier := self.training.epoch.earlier):
            earlier.path.remove()  # the old state is three times the model's size


@dataclass
class TrainingQueue:
    """The phases of the next Ray Train run, in order."""

    phases: list[_Phase] = field(default_factory=list)

    def find_producer(self, artifact: Artifact | None) -> _Phase | None:
        """Returns the queued phase that will write `artifact`, if there is one."""
        directory = artifact and artifact.path.parent
        return next((phase for phase in self.phases if phase.call.directory == directory), None)

    def train_phases(self) -> None:
        """Trains the phases in one run, and removes each from the queue as it finishes."""
        from convdoc.engine.trainer import WorkersUnavailableError, train

        directories = [phase.call.directory for phase in self.phases]
        with ExitStack() as display:
            monitor: StageMonitor | None = None
            last_event_time = time.monotonic()

            def handle_event(event: Event) -> None:
                nonlocal monitor, last_event_time
                if not self.phases:
                    return
                phase, now = self.phases[0], time.monotonic()
                phase.seconds += now - last_event_time
                last_event_time = now
                monitor = monitor or display.enter_context(phase.call.open_monitor())
                if not event.finished_phase:
                    monitor(event)
                elif event.finished_phase == phase.call.directory.name:  # else it is a repeat
                    speed, monitor = monitor.speed(), None
                    display.close()
                    phase.finish(speed)
                    self.phases.pop(0)

            while self.phases:
                layout = plan_layout(self.phases[0].call.run.scale)  # nodes come and go
                plans = [p.create_plan(layout, directories[-1] / CHECKPOINTS) for p in self.phases]
                try:
                    train(plans, layout, handle_event)
                except WorkersUnavailableError:
                    handle_event(WAITING_FOR_RESOURCES)
        for directory in directories:
            with suppress(OSError):  # another trial may be removing it too
                (directory / CHECKPOINTS).remove()


@contextmanager
def consecutive_training(run: RunContext) -> Iterator[RunContext]:
    """Yields a context whose training stages are trained at the end of the block. Until then, only
    other training stages may take their outputs."""
    if run.training_queue:
        yield run
        return
    queue = TrainingQueue()
    try:
        yield replace(run, training_queue=queue)
        if queue.phases:
            last_call = queue.phases[-1].call
            retry(queue.train_phases, lambda: queue.phases[0].call if queue.phases else last_call)
    finally:
        for phase in queue.phases:
            phase.lock.close()


def _prepare_phase(
    call: StageCall, training: Training, queue: TrainingQueue, lock: ExitStack
) -> _Phase:
    if previous := queue.find_producer(training.epoch.earlier if training.epoch else None):
        metadata = previous.metadata | {"export": export_name(training.last_epoch)}
        return _Phase(call, training, previous.tokenizer, previous.examples, metadata, lock, 0.0)
    began = time.monotonic()
    if producer := queue.find_producer(training.model):  # the model does not exist yet
        tokenizer = producer.tokenizer
    else:
        tokenizer = load_tokenizer(local_model(training.model.where), training.added_tokens)
    build_examples = training.build_examples
    examples = share(lambda: build_examples(tokenizer))
    count, unfit = run_as_task(lambda: (len(examples.get()), getattr(examples.get(), "unfit", 0)))
    if not count and not training.may_be_empty:
        raise ConvdocError("the corpus has no example that this model can learn from")
    if unfit:
        call.say(f"{unfit} questions left out: no window holds their whole answer")
    metadata = {"examples": count, "unfit": unfit}
    if count:
        metadata["export"] = export_name(training.last_epoch)
        batch_size, learning_rate = training.settings.batch_size, training.settings.learning_rate
        call.say(f"{count} examples, batch size {batch_size}, learning rate {learning_rate:g}")
    return _Phase(call, training, tokenizer, examples, metadata, lock, time.monotonic() - began)


def training_stage[**Arguments](
    version: int,
) -> Callable[
    [Callable[Arguments, Training]], Callable[Concatenate[RunContext, Arguments], StageOutput]
]:
    """Like `stage`, for a function that describes a training. Callers pass a `RunContext` first."""

    def decorate(
        describe: Callable[Arguments, Training],
    ) -> Callable[Concatenate[RunContext, Arguments], StageOutput]:
        @wraps(describe)
        def schedule(
            run: RunContext, /, *args: Arguments.args, **kwargs: Arguments.kwargs
        ) -> StageOutput:
            call = StageCall.create(run, describe.__name__, version, args, kwargs)
            with consecutive_training(run) as scheduling_run, ExitStack() as lock:
                lock.enter_context(call.lock())
                if call.is_finished():
                    return call.load_output(reused=True)
                queue = scheduling_run.training_queue
                assert queue is not None
                phase = retry(
                    lambda: _prepare_phase(call, describe(*args, **kwargs), queue, lock),
                    lambda: call,
                )
                if phase.metadata["examples"]:
                    queue.phases.append(replace(phase, lock=lock.pop_all()))
                else:
                    phase.finish(None)
            return StageOutput(call.directory, phase.metadata)

        return schedule

    return decorate


def trained_model(output: StageOutput) -> Artifact:
    """Returns the model that a training stage exported."""
    return output[output.metadata["export"]]


def train_by_epoch(
    run: RunContext,
    epochs: int,
    watched: bool,
    train_stage: Callable[..., StageOutput],
    *arguments: object,
) -> Iterator[Artifact]:
    """Yields the model after every epoch if `watched` is true, and otherwise only after the last.
    The weights are the same either way. `train_stage` takes `arguments` and an `epoch`.

    All epochs are one Ray Train run, unless a sweep may stop the job after any of them.
    """
    if not watched or epochs == 1:
        yield trained_model(train_stage(run, *arguments))
        return

    def train_epochs(run: RunContext) -> Iterator[Artifact]:
        earlier = None
        for number in range(1, epochs + 1):
            epoch_run = run.with_label(f"{run.label}, epoch {number}")
            output = train_stage(epoch_run, *arguments, epoch=Epoch(number, earlier))
            earlier = output[FINAL_CHECKPOINT]
            yield trained_model(output)

    if run.may_stop_early:
        yield from train_epochs(run)
        return
    with consecutive_training(run) as scheduling_run:
        models = list(train_epochs(scheduling_run))
    yield from models

"""The plan that the driver sends to training workers. Unlike the loop, it needs no torch."""

from dataclasses import dataclass
from typing import Literal

from convdoc.config import ScaleConfig
from convdoc.engine.checkpoints import Checkpoint, latest
from convdoc.engine.schedule import Schedule
from convdoc.engine.shared import SharedObject
from convdoc.engine.task import Examples, Task
from convdoc.errors import ConvdocError
from convdoc.storage import StoragePath

CHECKPOINTS = "checkpoints"
FINAL_CHECKPOINT = "state"  # the folder that the next range of epochs resumes from


def export_name(epoch: int) -> str:
    return f"epoch-{epoch}"


def choose_zero_stage(workers: int, parameters: int, memory: int) -> Literal[0, 1, 2, 3]:
    """Returns the lowest ZeRO stage whose training state fits in half of a device's memory.

    Higher stages shard more but communicate more. A parameter takes at most 4 bytes for its weight,
    4 for its gradient and 12 in the optimizer. One worker gets stage 0, and several get at least 1.
    """
    if workers == 1:
        return 0
    if (8 + 12 / workers) * parameters < memory / 2:
        return 1
    return 2 if (4 + 16 / workers) * parameters < memory / 2 else 3


@dataclass(frozen=True)
class TrainPlan:
    """Everything that a worker needs to train a model up to `until_epoch`: one phase of a run."""

    task: SharedObject[Task]  # by reference, because unpickling it imports torch
    model: StoragePath | str
    examples: SharedObject[Examples]
    schedule: Schedule
    scale: ScaleConfig
    output_directory: StoragePath  # the stage's, for the exported model
    checkpoint_directory: StoragePath  # in the experiment directory of the Ray Train run
    until_epoch: int
    previous_checkpoints: StoragePath | None  # the directory that the earlier epochs saved to

    @property
    def name(self) -> str:
        return self.output_directory.name

    @property
    def stop_step(self) -> int:
        """The step count at which this plan stops training."""
        return self.until_epoch * self.schedule.steps_per_epoch

    @property
    def completion_marker(self) -> StoragePath:
        """A file that exists once the model is exported."""
        return self.output_directory / ".exported"

    def find_checkpoint(self) -> Checkpoint | None:
        """Returns this phase's newest checkpoint, or else the one that the earlier epochs ended
        on. The output directory has checkpoints if this was the last phase of an earlier run."""
        directories = self.checkpoint_directory, self.output_directory / CHECKPOINTS
        if checkpoint := next(filter(None, map(latest, directories)), None):
            return checkpoint
        return latest(self.previous_checkpoints) if self.previous_checkpoints else None

    def check_resumable(self, checkpoint: Checkpoint | None) -> None:
        if (previous := self.previous_checkpoints) and not checkpoint:
            raise ConvdocError(
                f"the checkpoint of the earlier epochs, {previous}, is gone; delete "
                f"{previous.parent} and run the job again to repeat those epochs"
            )

    def get_first_step(self, checkpoint: Checkpoint | None) -> int:
        """Returns the step to resume at, even before the earlier epochs have been trained."""
        if checkpoint:
            return checkpoint.step
        return self.stop_step - self.schedule.steps_per_epoch if self.previous_checkpoints else 0

"""What a task implements for the training loop: a dataset, and a module with a loss."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor, nn


class Examples(Protocol):
    """A map-style dataset with its own collate function."""

    def __len__(self) -> int: ...

    def example(self, index: int, random: np.random.Generator) -> Any:
        """Returns one example in the form that `collate` takes, drawing only from `random`."""

    def collate(self, examples: Sequence[Any]) -> dict[str, np.ndarray]: ...


class TrainModule(Protocol):
    """A torch module that computes its own loss."""

    def forward(self, batch: dict[str, "Tensor"], progress: float) -> dict[str, "Tensor"]:
        """Returns one value per example for "loss", "windows", "tokens" and "flops".

        Any other key is logged as a metric. `progress` is the fraction of training that is done.
        """

    def configure(self, sharded: bool, compiled: bool) -> None:
        """Tells the module whether its weights are sharded, and whether to use torch.compile."""

    def export(self, folder: Path) -> None:
        """Saves a plain Hugging Face folder."""

    def named_parameters(self) -> Iterator[tuple[str, "nn.Parameter"]]: ...


class Task(Protocol):
    """A picklable recipe from which each worker builds its TrainModule."""

    @property
    def micro_batch(self) -> int:
        """The micro-batch size that suits a CPU. Such a micro-batch needs about 4 GiB at most."""

    def build(self, model: str, activation_checkpointing: bool) -> TrainModule: ...

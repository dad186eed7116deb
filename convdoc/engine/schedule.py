"""Each step's examples, their split over ranks and micro-batches, and the learning rate.

The schedule depends only on the seed and the step number. So a run can resume at any step, and a
step's global batch is the same for any number of workers.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from convdoc.config import TrainingConfig


@lru_cache(maxsize=2)
def _permutation(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)


@dataclass(frozen=True)
class Schedule:
    """The data order and the learning rate schedule of one training run."""

    count: int  # the number of training examples
    training: TrainingConfig
    seed: int
    workers: int
    micro_batch: int

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.count / self.training.batch_size)

    @property
    def steps(self) -> int:
        return self.steps_per_epoch * self.training.epochs

    @property
    def examples_per_rank(self) -> int:
        """The most examples that any rank gets in one step."""
        return math.ceil(min(self.training.batch_size, self.count) / self.workers)

    @property
    def micro_batches(self) -> int:
        """The number of micro-batches in a step. ZeRO needs the same number on every rank."""
        return math.ceil(self.examples_per_rank / self.micro_batch)

    def members(self, step: int) -> np.ndarray:
        """Returns the indexes of the examples in this step's global batch."""
        epoch, within = divmod(step, self.steps_per_epoch)
        size = self.training.batch_size
        return _permutation(self.seed, epoch, self.count)[within * size : (within + 1) * size]

    def shares(self, step: int, rank: int) -> list[tuple[np.ndarray, float]]:
        """Returns (example indexes, per-example loss weight) for each micro-batch of a rank.

        A micro-batch that would be empty gets one padding example of weight 0.
        """
        members = self.members(step)
        parts = np.array_split(members[rank :: self.workers], self.micro_batches)
        return [(part, 1 / len(members)) if len(part) else (members[:1], 0.0) for part in parts]

    def random(self, step: int, index: int) -> np.random.Generator:
        """Returns the RNG for one example, which differs from epoch to epoch."""
        return np.random.default_rng([self.seed, step // self.steps_per_epoch, index, 1])

    def learning_rate(self, step: int) -> float:
        """Returns the step's learning rate: a linear warm-up, then a linear decay towards zero."""
        warmup_steps = round(self.training.warmup * self.steps)
        factor = (
            (step + 1) / warmup_steps
            if step < warmup_steps
            else (self.steps - step) / (self.steps - warmup_steps)
        )
        return self.training.learning_rate * factor

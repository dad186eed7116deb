"""Datasets that combine the target's pseudo-labels with the source's labels.

The target sets the length of an epoch, and source questions are sampled at random.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from convdoc.models.padding import Arrays
from convdoc.reader.examples import LabelledWindow, ReaderExamples


@dataclass(frozen=True)
class MixedExamples:
    """The self-training dataset: every target example, plus a share of source examples."""

    target: ReaderExamples
    source: ReaderExamples
    share: float  # source questions per target label

    def __len__(self) -> int:
        return len(self.target) + round(self.share * len(self.target))

    def example(self, index: int, random: np.random.Generator) -> list[LabelledWindow]:
        if index < len(self.target):
            return self.target.example(index, random)
        return self.source.example(int(random.integers(len(self.source))), random)

    def collate(self, examples: Sequence[list[LabelledWindow]]) -> Arrays:
        return self.target.collate(examples)


@dataclass(frozen=True)
class PairedExamples:
    """The discriminator's dataset: (source, target) pairs of windows that contain an answer."""

    target: ReaderExamples
    source: ReaderExamples

    def __len__(self) -> int:
        return len(self.target)

    def example(
        self, index: int, random: np.random.Generator
    ) -> tuple[LabelledWindow, LabelledWindow]:
        drawn = int(random.integers(len(self.source)))
        return self.source.answer_window(drawn, random), self.target.answer_window(index, random)

    def collate(self, examples: Sequence[tuple[LabelledWindow, LabelledWindow]]) -> Arrays:
        return self.target.collate([[window] for pair in examples for window in pair])

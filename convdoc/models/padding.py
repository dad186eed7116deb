"""Pads rows to the longest of their batch, and no further."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

Arrays = dict[str, np.ndarray]


def padded(
    rows: Sequence[Sequence[int] | np.ndarray], fill: int, dtype: DTypeLike = np.int64
) -> np.ndarray:
    """Stacks the rows into a 2D array, padding them on the right with `fill`."""
    grid = np.full((len(rows), max(map(len, rows))), fill, dtype)
    for line, row in zip(grid, rows, strict=True):
        line[: len(row)] = row
    return grid


def mask_of(rows: Sequence[Sequence[int] | np.ndarray]) -> np.ndarray:
    """Returns a (rows, longest) mask that is true at real tokens."""
    lengths = np.array([len(row) for row in rows])
    return np.arange(lengths.max()) < lengths[:, None]


def token_arrays(rows: Sequence[Sequence[int] | np.ndarray], pad_id: int) -> Arrays:
    """Returns a model's padded inputs, and the indexes of the real tokens for packing.

    The indexes are computed on the host, because finding them on a GPU would force a sync.
    """
    mask = mask_of(rows)
    return {
        "input_ids": padded(rows, pad_id),
        "attention_mask": mask,
        "token_indexes": np.flatnonzero(mask),
    }


def slots_of(counts: Sequence[int]) -> np.ndarray:
    """Returns the row indexes of each example as (examples, most rows), padded with -1."""
    return padded(np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1]), -1)

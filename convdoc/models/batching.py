"""Batches a predictor's inputs by length, within a token budget."""

from collections.abc import Iterator, Sequence


def batches_by_length(lengths: Sequence[int], budget: int) -> Iterator[list[int]]:
    """Yields batches of indexes into `lengths`.

    The longest inputs come first, so that an out-of-memory error shows at once. A batch has at most
    `budget` tokens including padding, unless it is a single longer input.
    """
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    first = 0
    while first < len(order):
        count = max(1, budget // max(1, lengths[order[first]]))
        yield order[first : first + count]
        first += count

"""Finds the texts that share the most words with another, in time that does not grow with them."""

from collections import defaultdict
from collections.abc import Iterator

_LOOKED_UP_STEMS, _COMPARED_PER_STEM = 4, 8


class OverlapIndex:
    """Bags of stems, numbered as they are added. A lookup follows only a bag's rarest stems."""

    def __init__(self) -> None:
        self._bags: list[set[str]] = []
        self._rows: dict[str, list[int]] = defaultdict(list)

    def add(self, bag: set[str]) -> int:
        for stem in bag:
            self._rows[stem].append(len(self._bags))
        self._bags.append(bag)
        return len(self._bags) - 1

    def near(self, bag: set[str], least: float) -> Iterator[int]:
        """Yields the numbers of the bags whose Dice overlap with `bag` is at least `least`, the
        closest first."""
        rarest = sorted(bag & self._rows.keys(), key=lambda stem: (len(self._rows[stem]), stem))
        rows = {r for s in rarest[:_LOOKED_UP_STEMS] for r in self._rows[s][:_COMPARED_PER_STEM]}
        scored = sorted((-dice(bag, self._bags[row]), row) for row in rows)
        return (row for score, row in scored if -score >= least)


def dice(one: set[str], other: set[str]) -> float:
    return 2 * len(one & other) / max(1, len(one) + len(other))

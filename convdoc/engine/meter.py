"""Accumulates training metrics on the device, and copies them to the host only when read."""

import time
from collections.abc import Iterator
from typing import TypeVar

import torch
from torch import Tensor

from convdoc.engine.collectives import ProcessGroup

Item = TypeVar("Item")


class StepMeter:
    """Tracks the loss, the throughput and the time spent waiting for data between two logs."""

    def __init__(self, group: ProcessGroup, peak_flops: float) -> None:
        self._group, self._peak_flops = group, peak_flops
        self._names: list[str] = []
        self._sums: list[Tensor] = []
        self._began, self._waited = time.perf_counter(), 0.0

    def fetch(self, items: Iterator[Item]) -> Item:
        """Returns the next item, and counts the time that this takes as waiting for data."""
        began = time.perf_counter()
        item = next(items)
        self._waited += time.perf_counter() - began
        return item

    def add(self, outputs: dict[str, Tensor], weight: Tensor) -> None:
        """Records a micro-batch's outputs. Examples of weight 0 are padding and are not counted."""
        real = (weight > 0).float()
        self._names = ["examples", *outputs]
        values = torch.stack([real, *(value.detach().float() for value in outputs.values())])
        self._sums.append((values * real).sum(1))

    def read(self, vote: bool) -> tuple[dict[str, float], bool]:
        """Returns all ranks' metrics since the last read, and whether any rank's `vote` is true.

        Every rank must call it. The vote is sent with the metrics, so that ranks agree when to
        save.
        """
        sums = torch.stack(self._sums).sum(0)
        sums = torch.cat([sums, sums.new_tensor([self._waited, vote, self._peak_flops])])
        self._group.all_reduce(sums)
        *values, waited, votes, peak_flops = sums.tolist()
        totals = dict(zip(self._names, values, strict=True))
        seconds = time.perf_counter() - self._began
        speed = {
            "seconds": seconds,
            "windows_per_second": totals.pop("windows") / seconds,
            "tokens_per_second": totals.pop("tokens") / seconds,
            "share_of_peak": totals.pop("flops") / seconds / peak_flops,
            "data_wait_share": waited / self._group.size / seconds,
        }
        examples = totals.pop("examples")
        self._sums, self._began, self._waited = [], time.perf_counter(), 0.0
        return {name: total / examples for name, total in totals.items()} | speed, votes > 0

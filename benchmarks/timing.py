"""The scratch run, timer, port and result printing that the speed benchmarks share."""

import json
import socket
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from convdoc.commands.session import logged, running
from convdoc.config import ScaleConfig
from convdoc.stages.stage import RunContext
from convdoc.storage import StoragePath


@contextmanager
def scratch_run(scale: ScaleConfig, folder: str | None = None) -> Iterator[RunContext]:
    """Opens a temporary run on an embedded Ray. Libraries' output goes to a discarded log."""
    with tempfile.TemporaryDirectory(dir=folder) as own:
        log = Path(own, "log")
        with logged(log, log) as terminal, running(StoragePath.at(own), {}, scale, terminal) as run:
            yield run


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def timed[Result](work: Callable[..., Result], *arguments: Any) -> tuple[Result, float]:
    began = time.perf_counter()
    return work(*arguments), time.perf_counter() - began


def spread(values: Sequence[float]) -> dict[str, float]:
    return {"median": statistics.median(values), "least": min(values), "most": max(values)}


def speedup(peer: Sequence[float], own: Sequence[float]) -> float:
    return statistics.median(peer) / statistics.median(own)


def show(figures: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(figures, indent=2))
        return
    for name, value in figures.items():
        if isinstance(value, dict) and "median" in value:
            value = "{median:.3g} ({least:.3g} to {most:.3g})".format(**value)
        print(f"{name:36}{value:.3g}" if isinstance(value, float) else f"{name:36}{value}")

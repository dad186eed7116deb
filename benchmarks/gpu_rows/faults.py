"""Measures training under each ZeRO stage, and recovery from a killed worker."""

import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import psutil

from convdoc.config import ScaleConfig, TrainingConfig
from gpu_rows.setup import Row, Setup


def _distance(first: str, second: str) -> float:
    """Returns the L2 distance between the weights of two exported models."""
    from safetensors.torch import load_file

    ours, theirs = (load_file(Path(model, "model.safetensors")) for model in (first, second))
    return sum(float((ours[name] - theirs[name]).square().sum()) for name in ours) ** 0.5


def zero_stages(setup: Setup) -> Iterator[Row]:
    """Trains on all GPUs under each ZeRO stage, without dropout, so the losses must agree."""
    from reader import Bench, train_stage
    from timing import scratch_run

    bench, training = Bench(setup.doc2dial, setup.reader), TrainingConfig(epochs=1, dropout=0)
    training = training.subset(TrainingConfig, batch_size=setup.size(32, 4))
    with scratch_run(ScaleConfig()) as run:
        asked = bench.asking(run, bench.some(bench.train, setup.size(1920, 12)))
        for stage in range(4):
            scaled = replace(run, scale=run.scale.subset(ScaleConfig, zero_stage=stage))
            own = train_stage(scaled, setup.reader, asked, "train", training)
            shown = ("loss", "windows_per_second", "share_of_peak")
            yield {"row": f"ZeRO {stage}", **{name: own[name] for name in shown}}


def _kill_after_checkpoint(stages: Path) -> None:
    """Waits for the first checkpoint, then kills a Ray worker that this process started."""
    while not list(stages.glob("**/checkpoints/*/state.json")):
        time.sleep(0.01)
    children = psutil.Process().children(recursive=True)
    next(child for child in children if child.name().startswith("ray::RayTrainW")).kill()


def killed_worker(setup: Setup) -> Iterator[Row]:
    """Measures the time lost and the change in weights when a worker is killed. GPU arithmetic is
    not deterministic, so a second undisturbed run shows how far two runs differ anyway."""
    from reader import Bench, train_stage
    from timing import scratch_run, timed

    bench = Bench(setup.doc2dial, setup.reader)
    training = TrainingConfig(epochs=1, batch_size=setup.size(32, 1))
    with scratch_run(ScaleConfig(checkpoint_seconds=setup.size(1, 0))) as run:
        asked = bench.asking(run, bench.some(bench.train, setup.size(1920, 40)))
        arguments = run, setup.reader, asked, "train", training
        calm = train_stage(*arguments)
        again, calm_seconds = timed(train_stage, *arguments)
        stages = Path(run.stages.path)
        killer = threading.Thread(target=_kill_after_checkpoint, args=[stages], daemon=True)
        killer.start()
        disturbed, seconds = timed(train_stage, *arguments)
        if killer.is_alive():
            raise RuntimeError("training ended before its first checkpoint, and nothing was killed")
        yield {
            "row": "killed worker",
            "seconds_lost": seconds - calm_seconds,
            "distance_from_undisturbed": _distance(disturbed["model"], calm["model"]),
            "distance_between_undisturbed": _distance(again["model"], calm["model"]),
        }

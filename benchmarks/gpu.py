"""Measures every GPU figure of docs/performance.md, the most important first.

    python benchmarks/gpu.py --data DIR --out F.jsonl [--minutes N] [--rehearse] [--only NAME ...]

DIR has doc2dial/, with Doc2Dial's published files, and doc2dial-train/, with its train split as
conversations.jsonl.gz and documents.jsonl.gz. Each measurement runs in a process of its own under a
time limit, and appends a line to F.jsonl for each row as it ends. One that fails or runs out of
time leaves a line that says so, and the rest go on. --rehearse runs the same code on a CPU, with
tiny models, a few conversations and longer limits; its figures mean nothing.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path

import psutil
from gpu_rows import commands, faults, inference, training
from gpu_rows.commands import kill_family
from gpu_rows.setup import Row, Setup, full_size, rehearsal

from convdoc.config import MaskConfig, ReaderConfig, ResponderConfig
from convdoc.knowledge.languages import ENGLISH

# Maps each measurement's name to the function that yields its rows, and its time limit in seconds.
MEASUREMENTS: dict[str, tuple[Callable[[Setup], Iterator[Row]], int]] = {
    "job": (commands.job, 420),
    "same-windows": (training.same_windows, 300),
    "time-to-f1": (training.time_to_f1_and_prediction, 300),
    "time-to-f1-large": (training.time_to_f1_on_anchored_labels, 540),
    "job-reader": (commands.with_the_jobs_reader, 90),
    "entries": (commands.entries, 300),
    "serving": (commands.served, 150),
    "written": (commands.written, 480),
    "generation": (inference.generation, 120),
    "empty-stages": (training.empty_stages, 120),
    "masking": (inference.masking, 120),
    "responder": (commands.responder, 180),
    "drawn-spans": (commands.drawn_spans, 300),
    "zero": (faults.zero_stages, 200),
    "killed-worker": (faults.killed_worker, 150),
    "submit": (commands.submit, 420),
    "sweep": (commands.sweep, 400),
}
_LOG_CHARACTERS = 1500


def append(out: Path, row: Row) -> None:
    with out.open("a") as file:
        file.write(json.dumps(row) + "\n")


def supervise(name: str, setup: Setup, out: Path, seconds: float) -> Row | None:
    """Runs one measurement. Returns a row about its failure, if it failed."""
    if seconds <= 0:
        return {"row": name, "status": "skipped, since no time was left"}
    log = Path(setup.folder, f"{name}.log")
    command = [sys.executable, __file__, "--child", name, json.dumps(asdict(setup)), str(out)]
    with log.open("w") as stream:
        process = psutil.Popen(command, stdout=stream, stderr=stream, env=setup.environment())
        try:
            status = "failed" if process.wait(seconds) else None
        except psutil.TimeoutExpired:
            status = f"stopped after {seconds:.0f} s"
        finally:
            if process.is_running():
                kill_family(process)
    tail = log.read_text(errors="replace")[-_LOG_CHARACTERS:]
    return {"row": name, "status": status, "log": tail} if status else None


def measure(name: str, setup_json: str, out: str) -> None:
    setup = Setup(**json.loads(setup_json))
    for row in MEASUREMENTS[name][0](setup):
        append(Path(out), {"row": row["row"], "status": "measured", **row, "on": setup.hardware})


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--data", required=True, type=Path)
    parser.add_argument("--out", required=True, type=Path)
    parser.add_argument("--minutes", type=float, default=30, help="the limit for all of it")
    parser.add_argument("--rehearse", action="store_true")
    parser.add_argument("--only", nargs="+", choices=MEASUREMENTS, default=list(MEASUREMENTS))
    defaults = {"reader": ReaderConfig().model, "seq2seq": ResponderConfig().model}
    defaults |= {"embedder": MaskConfig().embedder, "tagger": MaskConfig().detector}
    defaults |= {f"pages-{key}": model for key, model in ENGLISH.items()}
    for name, model in defaults.items():
        parser.add_argument(f"--{name}", dest=name, default=model, help="a Hub name or a folder")
    options = parser.parse_args()
    for needed in ("doc2dial", "doc2dial-train"):
        if not (options.data / needed).is_dir():
            parser.error(f"{options.data} has no folder {needed}")
    options.models = {name: getattr(options, name) for name in defaults}
    return options


def main() -> None:
    options = parse()
    deadline, failed = time.monotonic() + 60 * options.minutes, False
    data, out = options.data.absolute(), options.out.absolute()
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        setup = (
            rehearsal(data, folder) if options.rehearse else full_size(data, folder, options.models)
        )
        for name in options.only:
            began, limit = time.monotonic(), MEASUREMENTS[name][1] * setup.size(1, 3)
            failure = supervise(name, setup, out, min(limit, deadline - began))
            if failure:
                append(out, failure)
                failed = True
            status = failure["status"] if failure else "measured"
            print(f"{time.monotonic() - began:5.0f} s  {name}: {status}", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        measure(*sys.argv[2:])
    else:
        main()

"""The `tune` command, which runs a sweep and then runs the best trial's job to completion."""

import os
from collections.abc import Iterable
from typing import Any

from convdoc.commands.run import open_run
from convdoc.evaluate.report import render_sweep
from convdoc.extras import require_extra
from convdoc.jobfile import dump_job
from convdoc.storage import StoragePath
from convdoc.sweep.space import job_with, load_space


def tune(space: str | os.PathLike[str], overrides: Iterable[str] = ()) -> dict[str, Any]:
    """Runs a sweep. Returns the contents of sweep.json, with the best job's metrics.json under
    "metrics"."""
    job, search = load_space(space, overrides)
    if search.search == "optuna":
        require_extra("optuna")
    output = StoragePath.at(job.output)
    with open_run(job) as context:
        from convdoc.pipeline import run_job
        from convdoc.sweep.search import run_trials

        sweep = run_trials(context, job, search)
        (winner,) = (trial for trial in sweep["trials"] if trial["name"] == sweep["best"])
        best = job_with(job, winner["settings"])
        (output / "best.yaml").write_bytes(dump_job(best).encode())
        (output / "sweep.json").write_json(sweep)
        (output / "sweep.html").write_bytes(render_sweep(output.name, sweep).encode())
        context.terminal.say(f"The best job is {output / 'best.yaml'}; finishing it.")
        return sweep | {"metrics": run_job(context, best)}

"""Runs a sweep's trials on Ray Tune, as many in parallel as fit, and records their results."""

import os
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from math import prod
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import BasicVariantGenerator, ConcurrencyLimiter
from ray.tune.search.optuna import OptunaSearch

from convdoc.config import Job, ScaleConfig
from convdoc.engine.cluster import environment
from convdoc.engine.failures import known_cause, summarize_error
from convdoc.engine.layout import plan_layout
from convdoc.engine.tensorboard import open_tensorboard
from convdoc.errors import FORMAT, ConvdocError
from convdoc.jobfile import inputs_of, with_relative_paths
from convdoc.stages.stage import Artifact, Metadata, RunContext, fingerprint
from convdoc.storage import StoragePath
from convdoc.sweep.ledger import Ledger, TrialRecord
from convdoc.sweep.space import RangeConfig, TuneConfig
from convdoc.sweep.trial import Trial

_ASHA_MAX_T = 1 << 20  # ASHA stops every trial at max_t, so this value must be out of reach
_PROGRESS_SECONDS = 60
_TUNE_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Tune's handler makes a partial sweep look complete
}
# Tune pickles its callbacks, so they cannot hold a terminal themselves.
_CURRENT_SWEEP: ContextVar[tuple[RunContext, TuneConfig, Ledger]] = ContextVar("current_sweep")


def _domain(values: RangeConfig, grid: bool) -> Any:
    """Converts a range to a Tune search domain. A choice is searched by its index, because Optuna
    accepts no lists as values and Tune treats a dict as a nested search space."""
    if values.uniform:
        return tune.uniform(*values.uniform)
    if values.loguniform:
        return tune.loguniform(*values.loguniform)
    low, high = values.integer or (0, len(values.choice or ()) - 1)
    if grid:
        return tune.grid_search(list(range(low, high + 1)))
    return tune.choice(list(range(high + 1))) if values.choice else tune.randint(low, high + 1)


def _settings(space: Mapping[str, RangeConfig], config: Mapping[str, Any]) -> dict[str, Any]:
    """Converts a Tune config to job settings, replacing each choice's index with its value."""
    return {
        key: value_range.choice[config[key]] if value_range.choice else config[key]
        for key, value_range in space.items()
    }


def _active_record(trials: list[Any], trial: Any) -> TrialRecord | None:
    """Returns the trial's record, or None if the trial is only replaying stored reports."""
    _, _, ledger = _CURRENT_SWEEP.get()
    for proposed in trials:
        ledger.enter(proposed.trial_id, proposed.config)
    entry = ledger.by_id[trial.trial_id]
    return None if entry.ended else entry


def _record(entry: TrialRecord, what: str, cause: str = "") -> None:
    """Saves the ledger and prints the trial's status."""
    run, search, ledger = _CURRENT_SWEEP.get()
    with suppress(OSError):  # an error here would end every trial; the next write catches up
        ledger.save()
    shown = " ".join(f"{k}={v}" for k, v in _settings(search.space, entry.config).items())
    run.terminal.say(f"trial {entry.number} {what}: {shown}{cause and f'; {cause}'}")


class _LedgerCallback(tune.Callback):
    """Updates the ledger, prints progress, and logs each trial to TensorBoard's HParams view."""

    def __init__(self, scratch: Path) -> None:
        self._scratch, self._last_progress = scratch, time.monotonic()

    def _last_line(self, trial: Any) -> str:
        """The last line that the trial printed."""
        file = self._scratch / f"{trial.trial_id}.log"
        return file.read_text("utf-8").strip().rpartition("\n")[2].strip() if file.exists() else ""

    def on_step_end(self, iteration: int, trials: list[Any], **info: Any) -> None:
        if time.monotonic() - self._last_progress >= _PROGRESS_SECONDS:
            self._last_progress = time.monotonic()
            run, _, ledger = _CURRENT_SWEEP.get()
            for trial in trials:
                entry = ledger.by_id.get(trial.trial_id)
                if entry and entry.status == "waiting" and (line := self._last_line(trial)):
                    run.terminal.say(f"  trial {entry.number}: {line}")

    def on_trial_start(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        if entry := _active_record(trials, trial):
            _record(entry, "started")

    def on_trial_result(
        self, iteration: int, trials: list[Any], trial: Any, result: Any, **info: Any
    ) -> None:
        if entry := _active_record(trials, trial):
            entry.reports.append({key: result[key] for key in ("score", "step", "finished")})
            if not result["finished"]:
                _record(entry, f"scored {result['score']:.2f} at report {result['step']}")

    def on_trial_complete(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        if entry := _active_record(trials, trial):
            (run, search, ledger), last = _CURRENT_SWEEP.get(), entry.reports[-1]
            name = f"trial-{ledger.file.name[:6]}-{entry.number}"
            with suppress(OSError), open_tensorboard(run.tensorboard / name) as logger:
                scores = {f"sweep/{search.metric}": last["score"]}
                logger.hparams(_settings(search.space, entry.config), scores)
            entry.status = "finished" if last["finished"] else "stopped early"
            _record(entry, f"{entry.status} at {search.metric} {last['score']:.2f}")

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        if entry := _active_record(trials, trial):
            entry.status = "failed"
            _record(entry, "failed", self._last_line(trial))


def _cause(error: BaseException | str) -> str:
    """Summarizes a trial's error. Tune keeps only the text of an error that did not come from a Ray
    task or actor."""
    if isinstance(error, str):
        return error.strip().splitlines()[-1]
    return str(known_cause(error) or summarize_error(error))


def ledger_of(job: Job, search: TuneConfig, precision_key: Sequence[str]) -> Ledger:
    """Opens the sweep's ledger. A sweep resumes only if its job, inputs and search are the same."""
    inputs = {key: Artifact.given(location) for key, location in inputs_of(job).items()}
    settings = {key: value for key, value in job.fingerprinted().items() if key != "scale"}
    name = fingerprint(with_relative_paths(settings), inputs, search, *precision_key)
    return Ledger(StoragePath.at(job.output) / "tune" / f"{name}.json")


def _tune_config(search: TuneConfig, seed: int, parallel: int, earlier: list[TrialRecord]) -> Any:
    """Builds Tune's config. On resuming, a grid or seeded random search proposes the same trials
    again, while Optuna must be given the earlier trials as points to evaluate."""
    if search.search == "optuna":
        points = [entry.config for entry in earlier]
        optuna = OptunaSearch(seed=seed + len(points), points_to_evaluate=points)
        searcher = ConcurrencyLimiter(optuna, parallel)
    else:
        searcher = BasicVariantGenerator(max_concurrent=parallel, random_state=seed)
    asha = ASHAScheduler(time_attr="step", max_t=_ASHA_MAX_T, reduction_factor=2)
    return tune.TuneConfig(
        metric="score",
        mode="max",
        search_alg=searcher,
        scheduler=asha if search.asha else None,
        num_samples=1 if search.search == "grid" else search.trials,
        reuse_actors=True,
        trial_dirname_creator=lambda trial: trial.trial_id,
    )


def _fit(run: RunContext, job: Job, search: TuneConfig, ledger: Ledger) -> dict[int, str]:
    """Runs the remaining trials, and returns each failed trial's error by trial number."""
    grid, ended = search.search == "grid", [entry for entry in ledger.entries if entry.ended]
    space = {key: _domain(values, grid) for key, values in search.space.items()}
    if len(ended) == (
        prod(len(d["grid_search"]) for d in space.values()) if grid else search.trials
    ):
        return {}
    parallel = plan_layout(job.scale).max_concurrent_jobs
    run.terminal.say(f"Running {parallel} trial{'s' * (parallel > 1)} at a time.")
    if ended:
        run.terminal.say(f"Resuming; trials that had ended: {len(ended)}.")
    _CURRENT_SWEEP.set((run, search, ledger))
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory())
        stack.enter_context(environment(_TUNE_ENVIRONMENT))
        trial = Trial(job, search.metric, Path(scratch))

        def trainable(config: dict[str, Any]) -> None:
            stored_reports = next((entry.reports for entry in ended if entry.config == config), [])
            for report in stored_reports:  # replayed to rebuild ASHA's and Optuna's state
                tune.report(report)
            if not stored_reports:
                trial.run(_settings(search.space, config))

        # A trial only drives Ray Train and Ray Data, so it takes no CPU of the driver's node.
        resources = {"CPU": 0, f"node:{ray.util.get_node_ip_address()}": round(0.9 / parallel, 4)}
        results = tune.Tuner(
            tune.with_resources(trainable, resources),
            param_space=space,
            tune_config=_tune_config(search, job.seed, parallel, ledger.entries),
            run_config=tune.RunConfig(
                storage_path=scratch, callbacks=[_LedgerCallback(Path(scratch))], verbose=0
            ),
        ).fit()
        failed = {os.path.basename(r.path): _cause(r.error) for r in results if r.error}
    ledger.save()
    return {ledger.by_id[name].number: cause for name, cause in failed.items()}


def run_trials(run: RunContext, job: Job, search: TuneConfig) -> Metadata:
    """Runs the sweep and returns the contents of sweep.json. With `workers: auto`, each trial gets
    one worker."""
    workers = 1 if run.scale.workers == "auto" else run.scale.workers
    job = job.subset(Job, scale=run.scale.subset(ScaleConfig, workers=workers))
    ledger = ledger_of(job, search, run.precision_key)
    causes = _fit(run, job, search, ledger)
    trials: list[Metadata] = [
        {
            "name": str(entry.number),
            "settings": _settings(search.space, entry.config),
            "score": entry.reports[-1]["score"] if entry.ended else None,
            "status": entry.status,
            "error": causes.get(entry.number),
        }
        for entry in ledger.entries
    ]
    # If ASHA stopped all other trials in favour of one that then failed, use the stopped trials.
    scored = [trial for trial in trials if trial["score"] is not None]
    finished = [trial for trial in scored if trial["status"] == "finished"] or scored
    if not finished:
        errors = [trial["error"] for trial in trials if trial["error"]]
        raise ConvdocError(
            f"no trial finished{f'; the first failed with: {errors[0]}' if errors else ''}"
        )
    return {
        "format": FORMAT,
        "metric": search.metric,
        "keys": list(search.space),
        "trials": sorted(trials, key=lambda trial: -(trial["score"] or 0)),
        "best": max(finished, key=lambda trial: trial["score"])["name"],
    }

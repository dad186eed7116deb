"""Runs one trial: the part of the main job that the sweep's metric needs.

A trial is a function that calls `TorchTrainer.fit` and runs Ray Data pools, and reports its score
after epochs and rounds. All trials share one folder of stages, so a trial waits when another trial
is running a stage that it needs. A trial is stopped only between stages, when it holds no workers.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from ray import tune

from convdoc.config import Job
from convdoc.engine.failures import known_cause, summarize_error
from convdoc.errors import ConvdocError
from convdoc.pipeline import train_and_select
from convdoc.runfolder import base_precision
from convdoc.stages.corpora import read_corpora
from convdoc.stages.evaluate import evaluate_replies
from convdoc.stages.stage import Milestone, RunContext
from convdoc.stages.writer import train_writer_on_source
from convdoc.storage import StoragePath
from convdoc.sweep.relevance import adapts
from convdoc.sweep.space import job_with
from convdoc.terminal import Terminal


class _Reporter:
    """Reports scores to Tune, but only where trials can differ and early stopping saves work."""

    def __init__(self, job: Job, metric: str, keys: Iterable[str]) -> None:
        self._job, self._metric, self._steps = job, metric, count(1)
        self.has_shared_source = all(key.startswith("adapt") for key in keys)
        self._best: dict[str, float] = {}
        self.score: float | None = None  # the job's final score if it stopped now

    def __call__(self, milestone: Milestone) -> None:
        if not milestone.scores or self._metric == "bleu" or self._metric not in milestone.scores:
            return
        job, curve, number = self._job, milestone.curve, milestone.number
        self.score = score = milestone.scores[self._metric]
        by_round = curve == "validation"
        if curve == "writer_validation" or (by_round and job.adapt and job.adapt.keep == "best"):
            self.score = self._best[curve] = max(score, self._best.get(curve, 0))
        last = {
            "validation": job.adapt.rounds if job.adapt else 0,
            "writer_validation": job.writer.epochs if job.writer else 0,
        }
        if number != last.get(curve) and not (self.has_shared_source and not (by_round and number)):
            self.report(finished=False)

    def report(self, finished: bool) -> None:
        tune.report({"score": self.score, "step": next(self._steps), "finished": finished})


@dataclass(frozen=True)
class Trial:
    """Runs the base job with one trial's settings, and reports `metric` to Tune."""

    job: Job
    metric: str
    scratch: Path  # shared with the driver: the stages' locks, and what each trial prints

    def run(self, settings: Mapping[str, Any]) -> None:
        name = tune.get_context().get_trial_id()
        with (self.scratch / f"{name}.log").open("w", encoding="utf-8") as stream:
            terminal = Terminal(stream)
            try:
                self._run(settings, terminal)
            except Exception as error:
                terminal.say(" ".join(str(known_cause(error) or summarize_error(error)).split()))
                raise

    def _run(self, settings: Mapping[str, Any], terminal: Terminal) -> None:
        job, output = job_with(self.job, settings), StoragePath.at(self.job.output)
        reporter = _Reporter(job, self.metric, settings)
        run = RunContext(
            stages=output / "stages",
            tensorboard=output / "tensorboard",
            scale=job.scale,
            terminal=terminal,
            on_milestone=reporter,
            may_stop_early=not reporter.has_shared_source,
            locks=self.scratch,
            base_precision=base_precision(output),
        )
        self._score(run, job, reporter)
        if reporter.score is None:
            raise ConvdocError(
                "no held-out reply anchors in a document; give the job a validation set"
            )
        reporter.report(finished=True)

    def _score(self, run: RunContext, job: Job, reporter: _Reporter) -> None:
        if self.metric == "rouge_1":
            train_writer_on_source(run, job, read_corpora(run, job))
            return
        responder = job.responder if self.metric == "bleu" else None
        needs_writer = job.on_written and (adapts(job) or responder)
        job = job.subset(Job, responder=responder, writer=job.writer if needs_writer else None)
        result = train_and_select(run, job, read_corpora(run, job))
        if result.responder and result.validation and (spans := result.chosen.validation):
            replies_run = run.with_label("validation replies")
            replies = evaluate_replies(replies_run, job, result.responder, spans, result.validation)
            reporter.score = replies.scores["bleu"]

"""The `run` and `demo` commands, which run the main job."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

from convdoc.commands.session import log_to_folder, running
from convdoc.config import Job
from convdoc.extras import require_extra
from convdoc.jobfile import inputs_of, load_job, resolve
from convdoc.runfolder import base_precision, claim_run_folder
from convdoc.storage import StoragePath

if TYPE_CHECKING:
    from convdoc.stages.stage import RunContext


def describe_job(job: Job) -> Iterator[str]:
    """Yields the lines that tell the user what the job will do."""
    yield f"mask: {job.mask.detector}" if job.mask else "mask: off; personal details stay in"
    for key, section in (("reader", job.reader), ("writer", job.writer)):
        if section:
            corpora = [corpus.conversations.rpartition("/")[2] for corpus in section.first]
            corpora += ["the source"] if job.source and section.epochs else []
            how = f"trained on {', then '.join(corpora)}" if corpora else "as given"
            yield f"{key}: {section.model}, {how}"
        else:
            yield "writer: none; documents come from the experts' own sentences"
    adapt = job.adapt
    if adapt and adapt.rounds:
        labels = "the reader" if adapt.th_anchor is None else "reply anchoring and the reader"
        with_or_without = "with" if job.domain_training else "without"
        on = f"the {'written' if job.on_written else 'real'} documents, labelled by {labels}"
        yield (
            f"adapt: {adapt.rounds} round{'s' * (adapt.rounds > 1)} on "
            f"{'the entries of other conversations' if job.on_entries else on}, "
            f"{with_or_without} the discriminator"
        )
        criterion = "validation" if job.validation else "held-out target conversations"
        yield (
            f"keep: the best round by {criterion}"
            if adapt.keep == "best"
            else "keep: the last round"
        )
    if job.responder:
        yield f"responder: {job.responder.model}"


def check_models(job: Job) -> None:
    """Checks that each model suits its role and its `max_length`, before any stage runs."""
    from convdoc.engine.shared import local_model
    from convdoc.models.configs import check_model

    for key in ("reader", "writer", "responder"):
        if section := getattr(job, key):
            model = local_model(section.model)
            check_model(f"{key}.model", model, key != "reader", section.max_length)


@contextmanager
def open_run(job: Job) -> Iterator["RunContext"]:
    """Claims a resolved job's folder, starts its log, connects to Ray and yields the context."""
    output, began = StoragePath.at(job.output), time.monotonic()
    if job.pages.llm:
        require_extra("llm")
    with claim_run_folder(output), log_to_folder(output) as terminal:
        terminal.say("\n".join(describe_job(job)))
        check_models(job)
        with running(output, inputs_of(job), job.scale, terminal) as context:
            try:
                yield replace(context, began=began, base_precision=base_precision(output))
            except KeyboardInterrupt:
                terminal.say("Stopping. The same command goes on from here.")
                raise


def run(
    job: Job | str | os.PathLike[str] | None = None, overrides: Iterable[str] = ()
) -> dict[str, Any]:
    """Runs or resumes a job, and returns the contents of metrics.json."""
    job = resolve(load_job(job, overrides))
    with open_run(job) as context:
        from convdoc.engine.layout import query_gpu_memory

        if context.scale.device == "gpu":
            query_gpu_memory()  # for training, while the corpora are read

        from convdoc.pipeline import run_job

        return run_job(context, job)


def demo(
    output: str | os.PathLike[str] = "runs/demo", overrides: Iterable[str] = ()
) -> dict[str, Any]:
    """Runs the main job on the packaged example."""
    example = Path(str(files("convdoc") / "example"))
    job = load_job(example / "job.yaml")
    return run(
        job.model_copy(update={"output": os.fspath(output), "data": str(example)}), overrides
    )

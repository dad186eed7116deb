"""Publishes the models, and writes metrics.json, report.html and TensorBoard text."""

from itertools import islice

from convdoc.config import (
    ReaderInferenceConfig,
    ResponderInferenceConfig,
    StoredReaderConfig,
    WriterInferenceConfig,
)
from convdoc.engine.shared import run_as_task
from convdoc.engine.tensorboard import TensorBoardLogger
from convdoc.evaluate.report import render
from convdoc.evaluate.summary import time_spent, training_speed
from convdoc.knowledge.folder import PagesFolder
from convdoc.stages.publish import publish_model, withdraw
from convdoc.stages.result import JobResult, metrics_of
from convdoc.stages.stage import Metadata, Milestone, RunContext
from convdoc.storage import StoragePath

_SHOWN_DOCUMENTS = 100
_SHOWN_ENTRIES = 200
_TENSORBOARD_DOCUMENTS = 5


def log_milestone(logger: TensorBoardLogger, milestone: Milestone) -> None:
    """Logs an epoch's or a round's scores and pseudo-label statistics to TensorBoard."""
    number, labels = milestone.number, milestone.labels
    curves = {
        n: v for n, v in (milestone.scores or {}).items() if n in ("f1", "em", "rouge_1", "rouge_l")
    }
    logger.scalars(milestone.curve, curves, number)
    if labels:
        logger.scalars("labels", {"kept": labels["kept"], **labels["by"]}, number)
        for labeller, counts in labels["histograms"].items():
            logger.histogram(f"label_probability/{labeller}", counts, number)


def _publish_models(result: JobResult, folder: StoragePath) -> None:
    job = result.job
    reader, reader_settings = result.chosen.round.model, job.reader.subset(ReaderInferenceConfig)
    if result.entries and reader != result.rounds[0].round.model:
        reader_settings = StoredReaderConfig(**dict(reader_settings), on_entries=True)
    publish_model(folder / "reader", reader, "reader", reader_settings)
    for kind, model, settings in (
        ("writer", result.writer, job.writer and job.writer.subset(WriterInferenceConfig)),
        (
            "responder",
            result.responder,
            job.responder and job.responder.subset(ResponderInferenceConfig),
        ),
    ):
        if model and settings:
            publish_model(folder / kind, model, kind, settings)
        else:
            withdraw(folder / kind)


def report(
    run: RunContext,
    result: JobResult,
    pages: Metadata,
    output: StoragePath,
    logger: TensorBoardLogger,
) -> Metadata:
    """Writes the job's results to `output`, and returns the contents of metrics.json."""
    _publish_models(result, output / "models")
    shown = run_as_task(
        lambda: list(islice(PagesFolder(output / "documents").pages.values(), _SHOWN_DOCUMENTS))
    )
    for number, page in enumerate(shown[:_TENSORBOARD_DOCUMENTS], 1):
        logger.text(f"documents/{number}", page.edited(), 0)
    documents = [{"title": page.title, "entries": page.blocks[:_SHOWN_ENTRIES]} for page in shown]

    metrics = metrics_of(result, pages, run)
    logger.text("speed/time", time_spent(metrics).markdown(), 0)
    logger.text("speed/training", training_speed(metrics).markdown(), 0)
    sampled = result.replies or result.after or result.chosen.validation
    html = render(output.name, metrics, documents, sampled.samples if sampled else [])
    (output / "report.html").write_bytes(html.encode())
    (output / "metrics.json").write_json(metrics)
    return metrics

"""Scores the reader's answers against labels, and picks a few samples for the report."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from convdoc.config import Job, ReaderInferenceConfig, ResponderInferenceConfig
from convdoc.corpus import tables
from convdoc.engine.shared import run_as_task
from convdoc.evaluate.metrics import score_answers
from convdoc.evaluate.samples import sample
from convdoc.reader.decoding import choose, span_search_config
from convdoc.stages.reader import QADataset, read
from convdoc.stages.responder import respond
from convdoc.stages.stage import Artifact, Metadata, RunContext, StageContext, stage
from convdoc.storage import StoragePath

_SAMPLES = 12


def _answered(found: StoragePath, decoding: str) -> Iterator[tuple[Any, str, str | None]]:
    for row in tables.rows(found):
        answer = choose(row, decoding)
        yield row, answer["text"] if answer else "", row.get("utterance")


def _samples(found: StoragePath, documents: StoragePath, decoding: str) -> list[Metadata]:
    """Picks evenly spaced samples, so that the report favours neither good nor bad answers."""
    gap = max(1, tables.count_rows(found) // _SAMPLES)
    rows = list(islice(tables.rows(found), 0, gap * _SAMPLES, gap))
    answers = [choose(row, decoding) for row in rows]
    for row, answer in zip(rows, answers, strict=True):
        row["doc_id"] = row["doc_id"] or (answer["doc_id"] if answer else None)
    wanted = {row["doc_id"] for row in rows}
    texts = {
        d["id"]: d["text"] for d in tables.rows(documents, ["id", "text"]) if d["id"] in wanted
    }
    return [
        sample(row, answer, texts.get(row["doc_id"], ""))
        for row, answer in zip(rows, answers, strict=True)
    ]


@stage(version=1)
def score(context: StageContext, found: Artifact, documents: Artifact, decoding: str) -> Metadata:
    """Scores a table of predictions against its labels, and picks samples for the report."""
    return run_as_task(
        lambda: {
            "scores": score_answers(_answered(found.path, decoding)),
            "samples": _samples(found.path, documents.path, decoding),
        }
    )


@dataclass(frozen=True)
class Evaluation:
    """A table of predictions (`found`), with its scores and samples."""

    found: Artifact
    scores: Metadata
    samples: list[Metadata]


def _evaluation(run: RunContext, found: Artifact, documents: Artifact, decoding: str) -> Evaluation:
    metadata = score(run, found, documents, decoding).metadata
    return Evaluation(found, metadata["scores"], metadata["samples"])


def evaluate(
    run: RunContext, model: Artifact, dataset: QADataset, settings: ReaderInferenceConfig
) -> Evaluation:
    """Runs the reader on the labelled questions and scores its answers."""
    found = read(run, model, dataset, span_search_config(settings), labelled=True)["found"]
    return _evaluation(run, found, dataset.documents, settings.decoding)


def evaluate_replies(
    run: RunContext, job: Job, responder: Artifact, spans: Evaluation, dataset: QADataset
) -> Evaluation:
    """Runs the responder on the reader's spans and scores its replies."""
    assert job.responder
    found, decoding = QADataset(spans.found, dataset.documents), job.reader.decoding
    replied = respond(
        run, responder, found, job.responder.subset(ResponderInferenceConfig), decoding
    )
    return _evaluation(run, replied["found"], dataset.documents, decoding)

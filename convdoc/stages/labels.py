"""Pseudo-labels questions, first by reply anchoring and then with the reader."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from convdoc.adapt.labellers import label_by_reader, labels_by_anchor
from convdoc.config import Anchoring, LabellingConfig
from convdoc.corpus import tables
from convdoc.corpus.records import DOCUMENTS, QUESTIONS, Question
from convdoc.engine.shared import run_as_task, share
from convdoc.engine.transforms import map_table
from convdoc.reader.decoding import SpanSearchConfig
from convdoc.search.store import TOKENIZED, DocumentStore
from convdoc.stages.inference import predict_table
from convdoc.stages.reader import QADataset, reader_spec, span_finder
from convdoc.stages.stage import Artifact, Metadata, RunContext, StageContext, StageOutput, stage
from convdoc.storage import StoragePath

_BINS = 20
_BLOCK_ROWS = 512  # a large block cuts few conversations in two


def label_statistics(labels: StoragePath) -> Metadata:
    """Counts the labels, and builds a histogram of their probabilities for each labeller."""
    histograms: dict[str, list[int]] = defaultdict(lambda: [0] * _BINS)
    for row in tables.rows(labels, ["labeller", "probability"]):
        if row["labeller"]:
            histograms[row["labeller"]][min(int(row["probability"] * _BINS), _BINS - 1)] += 1
    counts = {name: sum(histogram) for name, histogram in histograms.items()}
    return {
        "questions": tables.count_rows(labels),
        "kept": sum(counts.values()),
        "by": counts,
        "histograms": dict(histograms),
    }


@stage(version=1)
def anchor(
    context: StageContext,
    questions: Artifact,
    documents: Artifact,
    least: float,
    scored: bool = False,
    seed: int | None = None,
) -> Metadata:
    """Labels each question whose expert reply matches a span with a score of at least `least`."""
    out = context.out / "labels"
    store = share(lambda: DocumentStore(tables.load(documents.path, DOCUMENTS)))

    def work(batch: list[Question]) -> Iterator[Question]:
        return labels_by_anchor(batch, store.get(), least, scored, seed)

    map_table(questions.path, work, out, QUESTIONS, context.emit)
    return run_as_task(lambda: label_statistics(out))


def anchor_by(
    run: RunContext,
    questions: Artifact,
    documents: Artifact,
    least: float,
    anchoring: Anchoring,
    seed: int | None = None,
) -> StageOutput:
    """Runs `anchor`. Its defaults stay out of its fingerprint, as in stored runs."""
    if anchoring == "overlap":
        return anchor(run, questions, documents, least)
    if seed is None:
        return anchor(run, questions, documents, least, True)
    return anchor(run, questions, documents, least, True, seed)


@stage(version=1)
def anchor_with_reader(
    context: StageContext,
    model: Artifact,
    dataset: QADataset,
    search: SpanSearchConfig,
    least: float,
) -> Metadata:
    """Like `anchor`, but the span scorer also weighs the reader's belief in each span."""
    out = context.out / "labels"
    store = share(lambda: DocumentStore(tables.load(dataset.documents.path, TOKENIZED)))

    def work(reader: Any, questions: list[Question]) -> Iterator[Question]:
        return labels_by_anchor(questions, store.get(), least, reader=reader)

    spec = reader_spec(model, search)
    predict_table(context, dataset.questions.path, spec, work, out, QUESTIONS, min_rows=_BLOCK_ROWS)
    return run_as_task(lambda: label_statistics(out))


@stage(version=1)
def label(
    context: StageContext,
    model: Artifact,
    dataset: QADataset,
    search: SpanSearchConfig,
    settings: LabellingConfig,
) -> Metadata:
    """Labels the unlabelled questions with the reader, and keeps the existing labels."""
    out, find = context.out / "labels", span_finder(dataset.documents)

    def work(reader: Any, questions: list[Question]) -> Iterator[Question]:
        for question, found in zip(questions, find(reader, questions), strict=True):
            yield label_by_reader(question, found, settings)

    spec = reader_spec(model, search)
    predict_table(context, dataset.questions.path, spec, work, out, QUESTIONS, fill="answer")
    return run_as_task(lambda: label_statistics(out))

"""Makes the reader's training and held-out data from entries, for a target without a manual."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pyarrow as pa

from convdoc.corpus import tables
from convdoc.corpus.records import DOCUMENTS, QUESTIONS, Answer
from convdoc.engine.shared import run_as_task
from convdoc.engine.transforms import map_groups, map_table
from convdoc.evaluate.metrics import f1
from convdoc.knowledge.practice import EXCHANGES, TopicEntries, exchanges_of
from convdoc.search.bm25 import BM25
from convdoc.search.retrieval import terms
from convdoc.stages.entries import MadeEntries
from convdoc.stages.ingest import is_held_out
from convdoc.stages.labels import label_statistics
from convdoc.stages.reader import QADataset, tokenize
from convdoc.stages.stage import Artifact, Metadata, RunContext, StageContext, stage
from convdoc.storage import StoragePath

_HELD_OUT_QUESTIONS = 5000
_PARTS = ("questions", "documents", "entries")
_BY_TOPIC = pa.schema(
    (name, pa.list_(pa.struct(schema)))
    for name, schema in zip(_PARTS, (QUESTIONS, DOCUMENTS, DOCUMENTS), strict=True)
)


def _split(
    conversations: StoragePath,
    read: StoragePath,
    topics: StoragePath,
    share: float,
    out: StoragePath,
) -> None:
    """Writes the training exchanges, and the held-out questions with their replies as answers."""
    rows = zip(tables.rows(conversations), tables.rows(read), tables.rows(topics), strict=True)
    room = _HELD_OUT_QUESTIONS
    with (
        tables.writing(out / "exchanges", EXCHANGES) as train,
        tables.writing(out / "held-out", QUESTIONS) as hold,
    ):
        for conversation, found, topic in rows:
            exchanges = exchanges_of(conversation, found, topic["topic"])
            if not is_held_out(conversation, share):
                for exchange in exchanges:
                    train(exchange)
                continue
            for exchange in islice(exchanges, room):
                room -= 1
                hold(
                    exchange
                    | {"doc_id": None, "answer": Answer(start=0, end=0, text=exchange["said"])}
                )


def _nearest_reply_f1(exchanges: StoragePath, held_out: StoragePath) -> float | None:
    """Scores the baseline that answers with the reply to the most similar past question."""
    replies = [row["said"] for row in tables.rows(exchanges, ["said"])]
    index = BM25(terms(row["history"][-1]["text"]) for row in tables.rows(exchanges, ["history"]))
    scores = [
        f1(replies[index.scores(terms(row["history"][-1]["text"])).argmax()], row["answer"]["text"])
        for row in (tables.rows(held_out) if replies else ())
    ]
    return sum(scores) / len(scores) if scores else None


def _of_topic(rows: list[Any]) -> Iterator[dict[str, Any]]:
    topic = TopicEntries(rows)
    folds = list(topic.folds())
    yield {
        "questions": [question for _, questions in folds for question in questions],
        "documents": [document for document, _ in folds if document["text"]],
        "entries": [topic.whole()],
    }


@stage(version=1)
def label_by_entries(
    context: StageContext,
    conversations: Artifact,
    read: Artifact,
    topics: Artifact,
    held_out: float,
) -> Metadata:
    """Writes the training "questions" and their "documents", and the "held-out" questions with the
    "entries" that they read. Held-out conversations contribute to neither kind of document."""
    out, emit = context.out, context.emit
    run_as_task(lambda: _split(conversations.path, read.path, topics.path, held_out, out))
    map_groups(out / "exchanges", EXCHANGES.names, _of_topic, out / "topics", _BY_TOPIC)
    for part, schema in zip(_PARTS, (QUESTIONS, DOCUMENTS, DOCUMENTS), strict=True):

        def flat(rows: list[Any], part: str = part) -> Iterator[Any]:
            return (item for row in rows for item in row[part])

        map_table(out / "topics", flat, out / part, schema, emit, min_rows=64)
    return run_as_task(
        lambda: {
            "labels": label_statistics(out / "questions"),
            "nearest_reply_f1": _nearest_reply_f1(out / "exchanges", out / "held-out"),
        }
    )


@dataclass(frozen=True)
class EntryData:
    """What the reader trains on and is scored on, where there is no manual."""

    train: QADataset
    labels: Metadata
    entries: Artifact  # a tokenized document for each topic
    held_out: QADataset | None
    nearest_reply_f1: float | None  # on `held_out`


def entry_data(
    run: RunContext,
    conversations: Artifact,
    made: MadeEntries,
    held_out: float,
    pretrained: Artifact,
) -> EntryData:
    labelled = label_by_entries(run, conversations, made.read, made.topics, held_out)
    documents, entries = (tokenize(run, labelled[n], pretrained)["documents"] for n in _PARTS[1:])
    baseline = labelled.metadata["nearest_reply_f1"]
    return EntryData(
        train=QADataset(labelled["questions"], documents),
        labels=labelled.metadata["labels"],
        entries=entries,
        held_out=None if baseline is None else QADataset(labelled["held-out"], entries),
        nearest_reply_f1=baseline,
    )

"""The stages that find passages in conversations, group them into entries, and file those."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from convdoc.corpus import tables
from convdoc.engine.events import Event
from convdoc.engine.inference import PredictorSpec
from convdoc.engine.shared import run_as_task
from convdoc.engine.transforms import map_groups, map_table
from convdoc.knowledge.entries import BLOCKS, ENTRIES, READ, Entry, of_one_wording, unpacked
from convdoc.knowledge.languages import Language
from convdoc.knowledge.support import CorpusStatistics, decided
from convdoc.stages.inference import predict_table, spec_of
from convdoc.stages.stage import Artifact, Metadata, RunContext, StageContext, stage
from convdoc.stages.topics import cluster_titles
from convdoc.storage import StoragePath

_TOPICS = pa.schema([("id", pa.string()), ("topic", pa.string())])
_CONVERSATIONS_PER_BLOCK, ENTRIES_PER_BLOCK = 128, 256
_FEWEST_RECITING = 10  # conversations
_RECITED = 2.5  # passages for each conversation, from which experts are taken to recite a manual


def _load_models(*arguments: Any) -> Any:
    from convdoc.knowledge.models import KnowledgeModels  # the driver does without torch

    return KnowledgeModels(*arguments)


@dataclass(frozen=True)
class KnowledgeSpec:
    """The models and the language that a corpus's entries are made with."""

    encoder: Artifact | None
    entailment: Artifact | None
    ranker: Artifact | None
    language: Language

    @property
    def predictor(self) -> PredictorSpec:
        return spec_of(_load_models, (self.encoder, self.entailment, self.ranker), self.language)


def _summary(read: StoragePath) -> Metadata:
    """Counts what was left out, by reason, and works out the corpus's statistics."""
    left_out, counts, total = Counter[str](), Counter[str](), np.zeros(1)
    for row in tables.rows(read, ["sentences", "knowledge", "left_out", "purpose"]):
        left_out.update(dict(row["left_out"]))
        counts.update(conversations=1, sentences=row["sentences"], knowledge=row["knowledge"])
        if (purpose := unpacked([row["purpose"]])[0]).any():
            total, counts["purposes"] = total + purpose, counts["purposes"] + 1
    count = counts["purposes"]
    likeness = (float(total @ total) - count) / (count * (count - 1)) if count > 1 else 1.0
    sizes = counts["conversations"], counts["sentences"], counts["knowledge"]
    return {
        "conversations": counts["conversations"],
        "left_out": dict(left_out.most_common()),
        "statistics": asdict(CorpusStatistics(*sizes, round(likeness, 4))),
    }


@stage(version=1)
def find_passages(context: StageContext, conversations: Artifact, spec: KnowledgeSpec) -> Metadata:
    """Writes the tables "read", with a row for each conversation, "passages", and "wordings", in
    which passages with the same words are one."""
    read, passages, emit = context.out / "read", context.out / "passages", context.emit
    predict_table(
        context,
        conversations.path,
        spec.predictor,
        lambda models, rows: models.read(rows),
        read,
        READ,
        min_rows=_CONVERSATIONS_PER_BLOCK,
    )
    map_table(read, lambda rows: (p for r in rows for p in r["passages"]), passages, ENTRIES, emit)
    wordings = context.out / "wordings"
    map_groups(passages, ENTRIES.names, lambda rows: [of_one_wording(rows)], wordings, ENTRIES)
    metadata = run_as_task(lambda: _summary(read) | {"passages": tables.count_rows(passages)})
    emit(Event(note=f"{metadata['passages']} passages"))
    return metadata


def entries_in(blocks: StoragePath) -> Iterator[Entry]:
    return (entry for block in tables.rows(blocks) for entry in block["entries"])


def write_blocks(table: StoragePath, blocks: Iterator[list[Entry]]) -> None:
    """Writes a file for each block, so that a worker reads no more than its own."""
    for number, block in enumerate(blocks):
        part = pa.Table.from_pylist([{"entries": block}], BLOCKS)
        tables.write_part(table / f"{number:06}.parquet", part)


@stage(version=1)
def group_entries(
    context: StageContext, wordings: Artifact, known: Artifact | None, spec: KnowledgeSpec
) -> Metadata:
    """Merges the new wordings with each other and with the `known` entries."""
    blocks, merged, out = (context.out / name for name in ("blocks", "merged", "entries"))

    def split() -> None:
        from convdoc.knowledge.grouping import blocks_of, without_repeats

        entries = without_repeats(
            tables.rows(known.path) if known else (), tables.rows(wordings.path)
        )
        write_blocks(blocks, blocks_of(entries))

    def merge(models: Any, rows: list[Any]) -> Iterator[dict[str, Any]]:
        from convdoc.knowledge.grouping import grouped

        for row in rows:
            has_news = any(entry["status"] == "new" for entry in row["entries"])
            yield {"entries": grouped(row["entries"], models.judge)} if has_news else row

    run_as_task(split)
    predict_table(context, blocks, spec.predictor, merge, merged, BLOCKS, min_rows=1)
    run_as_task(lambda: tables.write(out, ENTRIES, entries_in(merged)))
    return {}


@stage(version=1)
def file_entries(
    context: StageContext,
    entries: Artifact,
    conversations: Artifact,
    read: Artifact,
    spec: KnowledgeSpec,
    corpus: CorpusStatistics,
    similarity: float | None,
) -> Metadata:
    """Gives each new entry a question, a status and a topic, and each conversation a topic. With
    `similarity`, entries are grouped through their conversations."""
    out, asked = context.out, context.out / "asked"

    def file() -> None:
        from convdoc.knowledge import topics
        from convdoc.knowledge.catalog import Catalog

        catalog = Catalog.of(spec.language.code, spec.language.catalog)
        filed = decided(list(tables.rows(asked)), corpus, catalog.words["speaker"])
        taken = {entry["topic"] for entry in filed if entry["topic"]}
        clusters = (
            cluster_titles(conversations.path, similarity, taken, public=True) if similarity else {}
        )
        topics.file_entries(filed, catalog, clusters)
        tables.write(out / "entries", ENTRIES, filed)
        derived = topics.ConversationTopics(filed, catalog.words["other"], clusters)
        rows = (
            {"id": row["id"], "topic": row["doc_id"] or derived.of(row["id"], row["purpose"])}
            for row in tables.rows(read.path, ["id", "doc_id", "purpose"])
        )
        tables.write(out / "topics", _TOPICS, rows)

    predict_table(
        context,
        entries.path,
        spec.predictor,
        lambda models, rows: models.questions.predict(rows),
        asked,
        ENTRIES,
        fill="subjects",
        min_rows=ENTRIES_PER_BLOCK,
    )
    run_as_task(file)
    return {}


@dataclass(frozen=True)
class MadeEntries:
    """The entries of some conversations, and each conversation's passages and topic."""

    entries: Artifact
    read: Artifact
    topics: Artifact
    found: Metadata  # of `find_passages`
    statistics: CorpusStatistics


def make_entries(
    run: RunContext,
    conversations: Artifact,
    spec: KnowledgeSpec,
    topic_similarity: float,
    known: Artifact | None = None,
    earlier: CorpusStatistics | None = None,
) -> MadeEntries:
    """Runs the three stages above. `known` and `earlier` come from a folder that is updated."""
    found = find_passages(run, conversations, spec)
    grouped = group_entries(run, found["wordings"], known, spec)["entries"]
    counts = found.metadata
    statistics = CorpusStatistics(**counts["statistics"]) + (earlier or CorpusStatistics())
    # The topics of a recited manual take their titles from English phrases.
    recited = counts["passages"] >= _RECITED * max(counts["conversations"], _FEWEST_RECITING)
    similarity = topic_similarity if recited and not spec.language.multilingual else None
    filed = file_entries(run, grouped, conversations, found["read"], spec, statistics, similarity)
    return MadeEntries(filed["entries"], found["read"], filed["topics"], counts, statistics)

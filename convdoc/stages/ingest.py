"""Reads a corpus's files into tables of documents, conversations and questions.

Validation and test conversations are kept out of every training corpus. The target's labels are
dropped here, so no later stage can see them.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

import pyarrow as pa

from convdoc.config import Added, ExportSchema, MaskConfig
from convdoc.corpus import tables
from convdoc.corpus.files import Split
from convdoc.corpus.questions import answers_of, questions_of
from convdoc.corpus.reading import CorpusReader, Labels, in_share, text_key
from convdoc.corpus.records import CONVERSATIONS, DOCUMENTS, QUESTIONS, Conversation, Question
from convdoc.engine.events import Event
from convdoc.engine.shared import run_as_task
from convdoc.engine.transforms import map_table
from convdoc.errors import ConvdocError
from convdoc.stages.stage import Artifact, Metadata, StageContext, stage
from convdoc.storage import StoragePath

KEYS = pa.schema([("key", pa.uint64())])  # hashes of the conversations' unmasked text


class IngestConfig(ExportSchema):
    domains: list[str] | None = None
    split: Split = "train"
    labels: Labels = "require"
    share: float = 1.0
    needs_experts: Annotated[bool | None, Added(True)] = True  # see CorpusReader.conversations
    may_be_empty: Annotated[bool, Added(False)] = False  # once `apart` is left out
    # With masking on, the mask stage writes the conversations, and ingest writes none.
    mask: MaskConfig | None = None


@dataclass(frozen=True)
class CorpusFiles:
    """A user's files, and which of their conversations to take."""

    given: Artifact
    documents: Artifact | None
    chosen: IngestConfig
    apart: Sequence[Artifact]  # the keys of conversations to leave out
    label_table: Artifact | None = None

    def reader(self) -> CorpusReader:
        chosen, manual = self.chosen, str(self.documents.where) if self.documents else None
        reader = CorpusReader(manual, chosen.domains, chosen.split, chosen)
        if not manual and chosen.labels == "require":  # SQuAD-like files embed their documents
            reader.read_documents(str(self.given.where), required=False)
        return reader

    def conversations(self, reader: CorpusReader | None = None) -> Iterator[Conversation]:
        reader = reader or self.reader()
        excluded = {row["key"] for table in self.apart for row in tables.rows(table.path)}
        chosen, location = self.chosen, str(self.given.where)
        table = self.label_table.path if self.label_table else None
        for conversation in reader.conversations(
            location, chosen.labels, chosen.needs_experts, table
        ):
            if not in_share(key := text_key(conversation), chosen.share):
                continue
            if key in excluded:
                why = "the pages have" if chosen.may_be_empty else "validation or test has"
                reader.notes[f"conversations kept out, as {why} them"] += 1
                continue
            yield conversation


def _ingest(out: StoragePath, files: CorpusFiles) -> Metadata:
    reader = files.reader()
    counts = Counter(conversations=0, questions=0, labelled=0, without_topic=0)
    named, labelled_in = set[str](), set[str]()
    with (
        tables.writing(out / "conversations", CONVERSATIONS) as add,
        tables.writing(out / "keys", KEYS) as add_key,
    ):
        for conversation in files.conversations(reader):
            if conversation["doc_id"] in reader.documents:
                named.add(conversation["doc_id"])
            labelled_in.update(filter(None, (turn.get("doc_id") for turn in conversation["turns"])))
            if not files.chosen.mask:
                add(conversation)
            add_key({"key": text_key(conversation)})
            counts["conversations"] += 1
            counts["without_topic"] += conversation["doc_id"] is None
            for answer in answers_of(conversation):
                counts["questions"] += 1
                counts["labelled"] += answer is not None
    if not counts["conversations"] and not files.chosen.may_be_empty:
        raise ConvdocError(
            f"no conversation of {files.given.where} is left; validation and test must hold other "
            "conversations than the training data, and `share` must be large enough to select some"
        )
    kept = reader.kept_documents(named | labelled_in)
    tables.write(out / "documents", DOCUMENTS, kept)
    # Skipped files are only counted, since a file name may name a customer. `inspect` lists them.
    skipped = Counter(f"files {why}" for why in reader.files.values() if why != "read")
    return dict(counts) | {
        "documents": len(kept),
        "named": len(named | labelled_in),
        "notes": dict(reader.notes) | skipped,
        "digests": {name: (out / name).digest() for name in ("conversations", "documents", "keys")},
    }


@stage(version=1)
def ingest(
    context: StageContext,
    conversations: Artifact,
    documents: Artifact | None,
    chosen: IngestConfig,
    apart: Sequence[Artifact] = (),
    label_table: Artifact | None = None,
) -> Metadata:
    """Writes a corpus's conversations, documents and keys as tables, and returns their counts."""
    out, files = context.out, CorpusFiles(conversations, documents, chosen, apart, label_table)
    metadata = run_as_task(lambda: _ingest(out, files))
    counts = f"{metadata['conversations']} conversations, {metadata['documents']} documents"
    notes = "".join(f"; {count} {note}" for note, count in metadata["notes"].items())
    context.emit(Event(note=f"{counts}, {metadata['questions']} questions{notes}"))
    return metadata


def is_held_out(conversation: Conversation, share: float) -> bool:
    """Decides by the low 32 bits of the conversation's key. A test set's `share` selects by the
    high bits, so using those could pick only conversations that the test set already took."""
    return in_share(text_key(conversation) % 2**32 << 32, share)


@stage(version=1)
def list_questions(
    context: StageContext, conversations: Artifact, held_out: float, named: bool
) -> Metadata:
    """Writes a table of the conversations' questions, and a second table for the `held_out` share.
    If `named` is false, doc_ids are dropped, so retrieval picks each question's document."""

    def questions(batch: list[Conversation], apart: bool) -> Iterator[Question]:
        for conversation in batch:
            if not held_out or is_held_out(conversation, held_out) == apart:
                for question in questions_of(conversation):
                    yield question if named else question | {"doc_id": None}

    table, out = conversations.path, context.out
    map_table(
        table, lambda rows: questions(rows, False), out / "questions", QUESTIONS, context.emit
    )
    if held_out:
        map_table(
            table, lambda rows: questions(rows, True), out / "held-out", QUESTIONS, context.emit
        )
    return {}


@stage(version=1)
def keep_unanswered(context: StageContext, questions: Artifact) -> Metadata:
    """Keeps only the questions that no expert has replied to."""

    def work(batch: list[Question]) -> Iterator[Question]:
        return (question for question in batch if not question["reply"].strip())

    map_table(questions.path, work, context.out / "questions", QUESTIONS, context.emit)
    return {}

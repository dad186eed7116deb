"""Writes or updates a pages folder: reads a person's edits, adds new entries, and finds gaps."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import repeat
from typing import Any

import pyarrow as pa

from convdoc.config import ExportSchema, MaskConfig, PagesConfig
from convdoc.corpus import tables
from convdoc.corpus.manuals.builder import source_of
from convdoc.corpus.records import CONVERSATIONS, DOCUMENTS
from convdoc.engine.shared import run_as_task, share
from convdoc.errors import ConvdocError
from convdoc.knowledge.catalog import LANGUAGES, Catalog
from convdoc.knowledge.edits import Edits, with_stale_marked
from convdoc.knowledge.entries import ENTRIES, Entry
from convdoc.knowledge.folder import PagesFolder
from convdoc.knowledge.languages import Language, brands_in, for_languages, languages_of
from convdoc.knowledge.support import CorpusStatistics
from convdoc.search.store import DocumentStore
from convdoc.stages.corpora import CorpusTables
from convdoc.stages.entries import ENTRIES_PER_BLOCK, KnowledgeSpec, make_entries
from convdoc.stages.inference import predict_table
from convdoc.stages.ingest import KEYS
from convdoc.stages.rewording import describe, reword_entries
from convdoc.stages.stage import Artifact, Metadata, RunContext, StageContext, fingerprint, stage
from convdoc.storage import StoragePath

_WITH_HIGHLIGHTS = pa.schema([*CONVERSATIONS, ("highlights", pa.string())])


@dataclass(frozen=True)
class PagesRecipe:
    """The settings that decide a folder's entries. If they change, untouched entries are redone."""

    pages: PagesConfig
    mask: MaskConfig | None
    schema: ExportSchema
    writer: Artifact | None

    @property
    def key(self) -> str:
        pages = self.pages.model_dump(exclude={"llm": {"url", "concurrency", "timeout"}})
        catalog = self.pages.catalog and Artifact.given(self.pages.catalog)
        return fingerprint(pages | {"catalog": catalog}, self.mask, self.schema, self.writer)


def knowledge_spec(
    conversations: Artifact, settings: PagesConfig, folder: StoragePath
) -> KnowledgeSpec:
    """Chooses models that know the languages of the conversations and of any pages in `folder`."""

    def survey() -> list[list[str]]:
        return [
            find(tables.rows(conversations.path, ["turns"])) for find in (languages_of, brands_in)
        ]

    (found, brands), earlier = run_as_task(survey), PagesFolder(folder).manifest
    codes = list(dict.fromkeys([*earlier.get("languages", []), *found])) or ["en"]
    chosen = for_languages(settings, codes)
    if codes[0] not in LANGUAGES and not (settings.catalog or settings.llm):
        raise ConvdocError(
            f"the experts write in {codes[0]!r}, and convdoc has titles and questions only in "
            f"{', '.join(LANGUAGES)}; give your own in pages.catalog, or set pages.llm"
        )
    own = source_of(StoragePath.at(settings.catalog)) if settings.catalog else None
    Catalog.of(codes[0], own)  # reports a faulty catalog before any model runs
    language = Language(codes=codes, brands=earlier.get("brands") or brands, catalog=own)
    encoder, entailment, ranker = (
        Artifact.given(model) if model else None
        for model in (chosen.model, chosen.entailment, chosen.ranker)
    )
    return KnowledgeSpec(encoder, entailment, ranker, language)


@stage(version=1)
def select_new(
    context: StageContext,
    conversations: Artifact,
    keys: Artifact,
    highlights: Artifact | None,
    seen: Artifact | None,
) -> Metadata:
    """Keeps the conversations whose keys are not in `seen`, each with the writer's highlights."""

    def rows() -> Iterator[dict[str, Any]]:
        old = {row["key"] for row in tables.rows(seen.path)} if seen else set()
        texts = tables.rows(highlights.path, ["text"]) if highlights else repeat({"text": None})
        for row, key, text in zip(
            tables.rows(conversations.path), tables.rows(keys.path), texts, strict=False
        ):
            if key["key"] not in old:
                yield row | {"highlights": text["text"]}

    out = context.out / "conversations"
    run_as_task(lambda: tables.write(out, _WITH_HIGHLIGHTS, rows()))
    return {}


@stage(version=1)
def read_edits(
    context: StageContext,
    folder: Artifact,
    redone: Artifact | None,
    spec: KnowledgeSpec,
    manual: Artifact | None,
) -> Metadata:
    """Writes the folder's entries as a person has left them. Those that can be made again from the
    conversations in `redone` are marked as stale."""
    edited = context.out / "edited"

    def entries() -> Iterator[Entry]:
        pages = PagesFolder(folder.path)
        edits = Edits(pages, pages.stored_entries())
        same_encoder = pages.manifest.get("encoder") == fingerprint(spec.encoder)
        same_manual = not manual or pages.manifest.get("manual") == manual.fingerprint
        for entry in (
            with_stale_marked(edits, tables.rows(redone.path)) if redone else edits.entries
        ):
            entry = entry if same_encoder else entry | {"vector": None, "asked_vector": None}
            yield entry if same_manual else entry | {"gap": None}

    run_as_task(lambda: tables.write(edited, ENTRIES, entries()))
    predict_table(
        context,
        edited,
        spec.predictor,
        lambda models, rows: models.embed(rows),
        context.out / "entries",
        ENTRIES,
        fill="vector",
        min_rows=ENTRIES_PER_BLOCK,
    )
    return {}


@stage(version=2)
def find_gaps(
    context: StageContext, entries: Artifact, manual: Artifact, spec: KnowledgeSpec
) -> Metadata:
    """Compares with the manual each entry that has not been compared with it yet."""
    store = share(lambda: DocumentStore(tables.load(manual.path, DOCUMENTS)))

    def work(models: Any, rows: list[Entry]) -> Iterator[Entry]:
        from convdoc.knowledge.gaps import with_gaps

        return with_gaps(rows, store.get(), models.judge, models.embedder)

    out = context.out / "entries"
    predict_table(
        context, entries.path, spec.predictor, work, out, ENTRIES, "gap", ENTRIES_PER_BLOCK
    )
    return {}


def write_pages(
    run: RunContext,
    folder: StoragePath,
    corpus: CorpusTables,
    highlights: Artifact | None,
    manual: Artifact | None,
    spec: KnowledgeSpec,
    recipe: PagesRecipe,
) -> dict[str, int]:
    """Brings the folder up to date with the conversations, and returns its counts."""
    existing, digest = PagesFolder(folder), run_as_task(folder.digest)
    version = fingerprint(corpus.conversations, manual, recipe.key)
    if (existing.manifest.get("version"), existing.manifest.get("digest")) == (version, digest):
        return existing.manifest["counts"]
    state = Artifact(folder, fingerprint(digest, existing.manifest.get("version")))
    goes_on, settings = existing.was_made_by(recipe.key), recipe.pages

    new = corpus.conversations
    if goes_on or highlights:
        seen = Artifact(existing.seen_table, state.fingerprint) if goes_on else None
        new = select_new(run, new, corpus.keys, highlights, seen)["conversations"]
    redone = None if goes_on else new
    known = read_edits(run, state, redone, spec, manual)["entries"] if existing.files else None
    earlier = CorpusStatistics(**existing.manifest["statistics"]) if goes_on else None
    made = make_entries(run, new, spec, settings.topic_similarity, known, earlier)
    entries, notes, titles, tokens = made.entries, [], {}, {}
    if settings.llm or highlights:
        worded = reword_entries(run, entries, spec, settings.llm, state)
        counts = Counter[str](worded.metadata["counts"])
        entries, titles, notes = (
            worded["entries"],
            worded.metadata["titles"],
            [describe(counts, settings.llm)],
        )
        tokens = (
            {"tokens": counts["prompt_tokens"] + counts["completion_tokens"]}
            if settings.llm
            else {}
        )
        run.terminal.say(notes[0])
    if manual:
        entries = find_gaps(run, entries, manual, spec)["entries"]
    record = {
        "version": version,
        "recipe": recipe.key,
        "statistics": asdict(made.statistics),
        "languages": spec.language.codes,
        "brands": spec.language.brands,
        "encoder": fingerprint(spec.encoder),
        "manual": manual.fingerprint if manual else existing.manifest.get("manual"),
    }

    def publish() -> dict[str, int]:
        from convdoc.knowledge.update import Findings, Update

        findings = Findings(
            conversations=made.found["conversations"],
            left_out=made.found["left_out"],
            notes=notes,
            topics={row["id"]: row["topic"] for row in tables.rows(made.topics.path)},
            titles=titles,
            has_manual=bool(manual),
            heading=Catalog.of(spec.language.code, spec.language.catalog).words["index"],
        )
        pages = PagesFolder(folder)
        totals = Update(pages, tables.rows(entries.path), findings).write(record)
        # The keys come last, so an update that is interrupted reads its conversations again.
        if len(keys := tables.load(corpus.keys.path, KEYS)):
            tables.write_part(pages.seen_table / f"{corpus.keys.fingerprint[:16]}.parquet", keys)
        return totals

    return run_as_task(publish) | tokens

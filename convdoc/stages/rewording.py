"""Has a writer or a language model word the entries that are about to be published."""

import os
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from convdoc.config import LanguageModelConfig
from convdoc.corpus import tables
from convdoc.engine.shared import run_as_task
from convdoc.knowledge.entries import BLOCKS, ENTRIES, Entry, is_unwritten
from convdoc.knowledge.folder import PagesFolder
from convdoc.stages.entries import KnowledgeSpec, entries_in, write_blocks
from convdoc.stages.inference import predict_table
from convdoc.stages.stage import Artifact, Metadata, StageContext, stage

_BLOCK = 256  # entries


def _blocks(entries: list[Entry]) -> Iterator[list[Entry]]:
    """Yields whole topics, several at a time so that there are enough calls to run side by side."""
    by_topic, block = defaultdict(list), list[Entry]()
    for entry in entries:
        by_topic[entry["topic"]].append(entry)
    for own in by_topic.values():
        if len(block := block + own) >= _BLOCK:
            yield block
            block = []
    yield block


def _new_pages(entries: list[Entry]) -> dict[str, list[Entry]]:
    """Returns the entries of each topic that has no page yet, and that was not given."""
    settled = {
        e["topic"] for e in entries if e["doc_id"] or (e["status"] == "published" and e["file"])
    }
    pages = defaultdict(list)
    for entry in filter(is_unwritten, entries):
        if entry["topic"] and entry["topic"] not in settled:
            pages[entry["topic"]].append(entry)
    return pages


@stage(version=1)
def reword_entries(
    context: StageContext,
    entries: Artifact,
    spec: KnowledgeSpec,
    llm: LanguageModelConfig | None,
    folder: Artifact,
) -> Metadata:
    """Rewords with the language model, or else with the writer's sentences. Returns the "counts" of
    calls, tokens and outcomes, and the "titles" by topic."""
    blocks, worded, tallies = (context.out / name for name in ("blocks", "worded", "tallies"))
    key, cache = os.environ.get("OPENAI_API_KEY"), PagesFolder(folder.path).replies

    def work(models: Any, rows: list[Any]) -> list[Any]:
        from convdoc.knowledge import rewording
        from convdoc.knowledge.llm import LanguageModel

        own = [entry for row in rows for entry in row["entries"]]
        unwritten, titles = list(filter(is_unwritten, own)), {}
        if llm:
            model = LanguageModel(llm, key, cache)
            counts = rewording.reword(unwritten, model, models.judge, models.embedder)
            titles = rewording.titles_for(_new_pages(own), model, models.embedder)
            counts.update(model.usage)
        else:
            # A writer's text that is longer than the expert's has usually repeated itself.
            proposed = [e for e in unwritten if 0 < len(e["reworded"] or "") <= len(e["said"])]
            counts = rewording.with_answers(
                proposed, [e["reworded"] for e in proposed], models.judge
            )
        (tallies / f"{uuid.uuid4().hex}.json").write_json({"counts": counts, "titles": titles})
        return rows

    run_as_task(lambda: write_blocks(blocks, _blocks(list(tables.rows(entries.path)))))
    predict_table(context, blocks, spec.predictor, work, worded, BLOCKS, min_rows=1)
    run_as_task(lambda: tables.write(worded.parent / "entries", ENTRIES, entries_in(worded)))
    counts, titles = Counter[str](), dict[str, str]()
    for tally in (file.read_json() for file in tallies.files()):
        counts.update(tally["counts"])
        titles |= tally["titles"]
    return {"counts": dict(counts), "titles": titles}


def describe(counts: Counter[str], llm: LanguageModelConfig | None) -> str:
    """Says what rewording did and what it cost."""
    note = (
        f"{llm.model if llm else 'The writer'} worded {counts['reworded']:,} entries; the experts' "
        f"words stay for {counts['unsupported']:,} unsupported and {counts['malformed']:,} "
        "malformed replies."
    )
    return note + bool(llm) * (
        f" It used {counts['prompt_tokens']:,} input and {counts['completion_tokens']:,} output "
        f"tokens in {counts['calls']:,} calls; {counts['cached']:,} replies were cached, and "
        f"{counts['refused']:,} calls were refused."
    )

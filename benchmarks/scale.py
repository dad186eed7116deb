"""Times each stage on synthetic corpora, without running any neural network.

    python benchmarks/scale.py [--sizes 10000,100000,1000000] [--skew] [--unnamed] [--json]

The conversations are a CSV with a row per message, one exchange each, about a manual of 200 pages.
With --skew, half of them are about one page of 10 MB. With --unnamed, no conversation names its
page, so documents must be retrieved and topics clustered.
"""

import argparse
import csv
import json
import resource
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from timing import scratch_run, show, timed

from convdoc.config import (
    CorpusConfig,
    ExportSchema,
    PagesConfig,
    SamplingConfig,
    ScaleConfig,
    WindowConfig,
)
from convdoc.corpus import tables
from convdoc.corpus.records import QUESTIONS, Question
from convdoc.engine.shared import share
from convdoc.engine.transforms import map_table
from convdoc.models.tokenizer import load_tokenizer
from convdoc.reader.examples import ReaderExamples
from convdoc.reader.marks import MARK_TOKENS
from convdoc.search.anchoring import THRESHOLD
from convdoc.search.store import TOKENIZED, DocumentStore
from convdoc.stages.adapt import remake
from convdoc.stages.corpora import read_corpus
from convdoc.stages.ingest import IngestConfig
from convdoc.stages.labels import anchor
from convdoc.stages.pages import PagesRecipe, knowledge_spec, write_pages
from convdoc.stages.reader import QADataset, qa_dataset
from convdoc.stages.stage import Artifact, Metadata, RunContext, StageContext, stage
from convdoc.stages.topics import with_doc_ids
from convdoc.stages.writer import assemble, highlight

_PAGES, _SENTENCES, _WORDS = 200, 60, 12
_NO_MODELS = PagesConfig(model=None)
_LARGE_SENTENCES = 140_000  # about 10 MB of text


def synthesize(folder: Path, size: int, words: list[str], skew: bool, named: bool) -> CorpusConfig:
    """Writes a synthetic manual and chats. Each page has its own vocabulary, and each reply is a
    sentence of a page with its last word replaced, worded as a rule."""
    random = np.random.default_rng(0)

    def page(sentences: int, vocabulary: int) -> list[list[str]]:
        own = random.choice(len(words), vocabulary)
        return [[words[n] for n in row] for row in random.choice(own, (sentences, _WORDS))]

    pages = [page(_SENTENCES, 60) for _ in range(_PAGES)]
    pages[0] = page(_LARGE_SENTENCES, len(words)) if skew else pages[0]
    folder.mkdir(parents=True)
    with (folder / "manual.jsonl").open("w") as file:
        for number, sentences in enumerate(pages):
            text = " ".join(f"{' '.join(sentence).capitalize()}." for sentence in sentences)
            file.write(json.dumps({"id": f"page {number}", "text": text}) + "\n")
    with (folder / "chats.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["conversation_id", "role", "text", "doc_id"])
        for number, (about, drawn, new) in enumerate(
            random.integers(1 << 30, size=(size, 3)).tolist()
        ):
            about = 0 if skew and number % 2 else about % _PAGES
            said, name = pages[about][drawn % len(pages[about])], f"page {about}" * named
            reply = " ".join([*said[:-1], words[new % len(words)]])
            rows.writerow([number, "customer", f"What about {' '.join(said[:5])}?", name])
            rows.writerow([number, "agent", f"Members can return {reply} within 30 days.", name])
    return CorpusConfig(
        conversations=str(folder / "chats.csv"), documents=str(folder / "manual.jsonl")
    )


@stage(version=1)
def make_windows(context: StageContext, asked: QADataset, model: str) -> Metadata:
    """Builds and counts one epoch's training windows, as the dataloader's tasks build them."""
    tokenizer, schema = load_tokenizer(model, MARK_TOKENS), pa.schema([("windows", pa.int64())])
    store = share(lambda: DocumentStore(tables.load(asked.documents.path, TOKENIZED)))

    def work(questions: list[Question]) -> Iterator[dict[str, int]]:
        table, random = pa.Table.from_pylist(questions, QUESTIONS), np.random.default_rng(0)
        examples = ReaderExamples(table, store.get(), tokenizer, WindowConfig(), SamplingConfig())
        yield {"windows": sum(len(examples.example(n, random)) for n in range(len(examples)))}

    map_table(asked.questions.path, work, context.out / "counts", schema, context.emit)
    return {"windows": sum(row["windows"] for row in tables.rows(context.out / "counts"))}


def measure(run: RunContext, size: int, options: argparse.Namespace) -> dict[str, Any]:
    tokenizer = load_tokenizer(options.model)
    words = [w for n in range(1000, 30_000) if (w := tokenizer.text([n])).isascii() and w.isalpha()]
    words = sorted({word.lower() for word in words if 3 < len(word) < 7})
    folder = Path(run.stages.path, f"input-{size}")
    files = synthesize(folder, size, words, options.skew, not options.unnamed)
    run.timings.clear()

    corpus = read_corpus(run, files, IngestConfig(labels="drop"))
    labels = anchor(run, corpus.questions, corpus.documents, THRESHOLD, True)
    documents = qa_dataset(run, corpus, Artifact.given(options.model)).documents
    windows = make_windows(run, QADataset(labels["labels"], documents), options.model)
    topical = with_doc_ids(run, corpus, PagesConfig().topic_similarity)
    highlights = highlight(run, None, topical, None)["highlights"]
    remake(run, assemble(run, highlights)["documents"], 2, 0)
    pages, recipe = (
        run.stages / f"pages-{size}",
        PagesRecipe(_NO_MODELS, None, ExportSchema(), None),
    )
    spec = knowledge_spec(corpus.conversations, _NO_MODELS, pages)
    before = sum(timing["seconds"] for timing in run.timings.values())
    counts, writing = timed(write_pages, run, pages, corpus, None, None, spec, recipe)
    seconds = {t["stage"]: t["seconds"] for t in run.timings.values() if not t["reused"]}
    seconds["publish"] = round(before + writing - sum(seconds.values()), 1)
    return {
        "seconds": round(sum(seconds.values())),
        "driver_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10,
        "labels": labels.metadata["kept"],
        **windows.metadata,
        **counts,
        "stages": seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--sizes", default="10000,100000,1000000")
    parser.add_argument("--model", default="deepset/tinyroberta-squad2", help="for its tokenizer")
    parser.add_argument("--skew", action="store_true")
    parser.add_argument("--unnamed", action="store_true")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    with scratch_run(ScaleConfig()) as run:
        figures = {size: measure(run, int(size), options) for size in options.sizes.split(",")}
    show(figures, options.json)


if __name__ == "__main__":
    main()

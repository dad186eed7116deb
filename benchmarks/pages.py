"""Measures written pages on Doc2Dial, where the real manual makes a judge unnecessary.

    python benchmarks/pages.py --data DIR [--split validation] [--documents N] [PART | KEY=VALUE]...

Each part runs `convdoc.write`, with any KEY=VALUE settings, and reads the folder that it wrote.

topics     withholds the doc_ids, and compares topics.json with them.
gaps       removes a fifth of the passages that replies rest on, and reads the gap report.
faithful   takes the conversations about N documents of doc2dial-train, and asks an entailment model
           that took no part in writing whether the manual and the pages agree.

Constants were chosen with --split train.
"""

import argparse
import json
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.metrics import adjusted_rand_score

import convdoc
from convdoc.adapt.labellers import labels_by_anchor
from convdoc.corpus.clauses import sentence_around
from convdoc.corpus.formats.native import record_of
from convdoc.corpus.questions import questions_of
from convdoc.corpus.reading import CorpusReader
from convdoc.corpus.records import DOCUMENTS, Conversation
from convdoc.device import Device
from convdoc.engine.cluster import connected
from convdoc.knowledge.agreement import Judge
from convdoc.knowledge.folder import PagesFolder
from convdoc.knowledge.gaps import has_gap
from convdoc.models.embedder import Embedder
from convdoc.models.pairs import CrossEncoder
from convdoc.search.anchoring import THRESHOLD
from convdoc.search.store import DocumentStore
from convdoc.storage import StoragePath

Figures = dict[str, Any]
REFEREE = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
_CONTEXT = 300  # characters of the manual on each side of a passage, which hold its conditions


def _jsonl(file: Path, records: Iterable[object]) -> Path:
    file.write_text("".join(json.dumps(record) + "\n" for record in records))
    return file


@contextmanager
def written(
    conversations: Iterable[Conversation], manual: Sequence[Any] | None, overrides: Sequence[str]
) -> Iterator[PagesFolder]:
    """Writes pages without masking, since Doc2Dial has no personal details."""
    with tempfile.TemporaryDirectory() as scratch:
        unlabelled: Any = (
            c | {"turns": [turn | {"answer": None} for turn in c["turns"]]} for c in conversations
        )
        chats = _jsonl(Path(scratch, "chats.jsonl"), map(record_of, unlabelled))
        pages = _jsonl(Path(scratch, "manual.jsonl"), manual) if manual else None
        convdoc.write(
            chats, out := f"{scratch}/pages", None, pages, None, ["mask=null", *overrides]
        )
        yield PagesFolder(StoragePath.at(out))


def _corpus(options: argparse.Namespace) -> tuple[CorpusReader, list[Conversation]]:
    reader = CorpusReader(folder := f"{options.data}/doc2dial", split=options.split)
    return reader, list(reader.conversations(folder))


def topics(options: argparse.Namespace, overrides: Sequence[str]) -> Figures:
    conversations = _corpus(options)[1]
    true = {c["id"]: c["doc_id"] for c in conversations}
    with written((c | {"doc_id": None} for c in conversations), None, overrides) as folder:
        found = [folder.topics[name] for name in true]
    index = adjusted_rand_score(list(true.values()), found)
    return {
        "adjusted_rand_index": index,
        "topics": len(set(found)),
        "true": len(set(true.values())),
    }


def cut_manual(
    reader: CorpusReader, conversations: Sequence[Conversation]
) -> tuple[list[Any], dict[tuple[str, str], str], set[str]]:
    """Returns the cut manual, the passage that each reply rests on, and the removed passages."""
    grounds = {
        (c["id"], turn["id"]): turn["answer"]["text"].strip()
        for c in conversations
        for turn in c["turns"]
        if turn["answer"] and turn["text"].strip() and not turn["text"].rstrip().endswith("?")
    }
    passages = sorted({passage for passage in grounds.values() if len(passage.split()) >= 6})
    removed = set(
        np.random.default_rng(0).choice(passages, len(passages) // 5, replace=False).tolist()
    )
    cut = re.compile("|".join(map(re.escape, sorted(removed, key=len, reverse=True))))
    manual = [
        {"id": d["id"], "title": d["title"], "text": cut.sub(" ", d["text"])}
        for d in reader.documents.values()
    ]
    return manual, grounds, removed


def gaps(options: argparse.Namespace, overrides: Sequence[str]) -> Figures:
    """A finding is true if one of its replies rests on a passage that is no longer there."""
    reader, conversations = _corpus(options)
    manual, grounds, removed = cut_manual(reader, conversations)
    left = "\n".join(document["text"] for document in manual)
    with written(conversations, manual, overrides) as folder:
        findings = [
            {
                grounds.get((s["conversation"], turn), "")
                for s in e["sources"]
                for turn in s["turn"].split(", ")
            }
            for e in folder.stored_entries()
            if has_gap(e)
        ]
    return {
        "removed": len(removed),
        "found": len(removed & set().union(*findings)),
        "findings": len(findings),
        "true": sum(any(passage not in left for passage in own) for own in findings),
    }


def faithful(options: argparse.Namespace, overrides: Sequence[str]) -> Figures:
    """A used passage is one that a reply anchors in. The pages hold it if it and its closest
    published entry entail each other in at least one direction."""
    folder = f"{options.data}/doc2dial-train"
    reader = CorpusReader(f"{folder}/documents.jsonl.gz")
    conversations = list(reader.conversations(f"{folder}/conversations.jsonl.gz"))
    named = sorted({c["doc_id"] or "" for c in conversations})
    chosen = set(np.random.default_rng(0).permutation(named)[: options.documents])
    conversations = [c for c in conversations if c["doc_id"] in chosen]
    with written(conversations, None, overrides) as pages:
        entries = [entry for entry in pages.stored_entries() if entry["status"] == "published"]
    store = DocumentStore(pa.Table.from_pylist(list(reader.documents.values()), DOCUMENTS))
    referee, embedder = Judge(CrossEncoder(REFEREE, Device())), Embedder(options.embedder, Device())

    pairs, by_document = [], defaultdict(list)
    for entry in entries:
        document = store.get(entry["doc_id"])
        assert document
        first, last, _ = document.anchors.find(entry["said"]) or (0, 0, 0)
        start, end = document.anchors.clauses[first]["start"], document.anchors.clauses[last]["end"]
        pairs.append((document.text[max(0, start - _CONTEXT) : end + _CONTEXT], entry["text"]))
        by_document[entry["doc_id"]].append(entry["text"])
    entailed = sum(relation.entails >= 0.5 for relation in referee.relations(pairs))

    asked = [
        q for c in conversations for q in questions_of(c) if not q["reply"].rstrip().endswith("?")
    ]
    uses = Counter(
        (
            q["doc_id"],
            sentence_around(reader.documents[q["doc_id"] or ""]["text"], a["start"], a["end"]),
        )
        for q in labels_by_anchor(asked, store, THRESHOLD)
        if (a := q["answer"])
    )
    pairs = []
    for name, passage in uses:
        if texts := by_document[name]:
            closest = texts[(embedder.vectors(texts) @ embedder.vectors([passage])[0]).argmax()]
            pairs += [(passage, closest), (closest, passage)]
    held = (np.array(referee.relations(pairs))[:, 0].reshape(-1, 2).max(1) >= 0.5).sum()
    return {
        "conversations": len(conversations),
        "entries": len(entries),
        "entailed": entailed,
        "used_passages": len(uses),
        "held": int(held),
    }


def main() -> None:
    parts = {part.__name__: part for part in (topics, gaps, faithful)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("arguments", nargs="*", metavar="PART or KEY=VALUE")
    parser.add_argument("--data", required=True, help="the folder with doc2dial and doc2dial-train")
    parser.add_argument("--split", choices=["train", "validation"], default="validation")
    parser.add_argument("--documents", type=int, default=10)
    parser.add_argument("--embedder", default="sentence-transformers/all-MiniLM-L6-v2")
    options = parser.parse_intermixed_args()
    overrides = [argument for argument in options.arguments if "=" in argument]
    with connected():
        for name in [argument for argument in options.arguments if "=" not in argument] or parts:
            print(json.dumps({name: parts[name](options, overrides)}), flush=True)


if __name__ == "__main__":
    main()

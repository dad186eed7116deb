"""Measures what convdoc does with data that has no labels, ids or clauses, on Doc2Dial.

    python benchmarks/own_data.py --data DIR [--split validation] [--model READER] [PART ...]

The parts are masking and recall, and with a reader also retrieval and ask. Constants
were chosen with --split train. Everything runs in this process, through the stages' own functions.
"""

import argparse
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from masking import detector, masked
from timing import timed

from convdoc.config import JUDGE
from convdoc.corpus.questions import questions_of
from convdoc.corpus.reading import CorpusReader
from convdoc.corpus.records import DOCUMENTS, Document, Question
from convdoc.device import Device
from convdoc.evaluate.metrics import f1
from convdoc.models.stored import load_reader_settings
from convdoc.reader.answering import Answerer, Judged
from convdoc.reader.decoding import choose, span_search_config
from convdoc.reader.predictor import SpanPredictor
from convdoc.search.store import DocumentStore

_RIGHT_F1 = 50
Figures = dict[str, Any]


def table_of(documents: Sequence[Document]) -> pa.Table:
    return pa.Table.from_pylist(list(documents), DOCUMENTS)


class Corpus:
    def __init__(self, data: str, split: Any, model: str, most: int | None) -> None:
        reader = CorpusReader(data, split=split)
        self.documents = list(reader.documents.values())
        self.conversations = list(reader.conversations(data))
        self.questions = [q for c in self.conversations for q in questions_of(c) if q["answer"]]
        self.model, self.most = model, most

    def sample(self, items: Sequence[Any]) -> list[Any]:
        order = np.random.default_rng(0).permutation(len(items)).tolist()
        return [items[index] for index in order[: self.most]]


def mean_f1(answers: Sequence[Any], questions: Sequence[Any]) -> float:
    pairs = zip(answers, questions, strict=True)
    return float(np.mean([f1(a["text"] if a else "", q["answer"]["text"]) for a, q in pairs]))


def read(corpus: Corpus, questions: Sequence[Question]) -> list[Any]:
    reading = load_reader_settings(corpus.model)
    finder = SpanPredictor(corpus.model, span_search_config(reading), Device.best())
    store = DocumentStore(table_of(corpus.documents), finder.tokenizer)
    asked = [
        (q["history"], store.choices(q["doc_id"], [turn["text"] for turn in q["history"]]))
        for q in questions
    ]
    return [choose(found, reading.decoding) for found in finder.predict(asked)]


def masking(corpus: Corpus) -> Figures:
    """Counts false positives: Doc2Dial has almost no personal details, so any mask is one."""
    detector()  # loading is not timed
    private, seconds = timed(masked, corpus.conversations)
    figures: Figures = {}
    pairs = zip(private, corpus.conversations, strict=True)
    changed = Counter(a != b for x, y in pairs for a, b in zip(x["turns"], y["turns"], strict=True))
    figures |= {"turns": changed.total(), "turns_changed": changed[True]}
    figures["turns_per_second"] = changed.total() / seconds
    if corpus.model:  # only the questions that differ can score differently
        raw = {question["id"]: question for question in corpus.questions}
        after = [
            q
            for c in private
            for q in questions_of(c)
            if q["history"] != raw.get(q["id"], q)["history"]
        ]
        before = [raw[question["id"]] for question in after]
        lost = mean_f1(read(corpus, before), before) - mean_f1(read(corpus, after), after)
        figures["f1_lost"] = lost * len(after) / len(raw)
    return figures


def recall(corpus: Corpus) -> Figures:
    """The share of questions whose first retrieved document is the true one."""
    store, hits = DocumentStore(table_of(corpus.documents)), defaultdict(list)
    for question in corpus.questions:
        found = store.choices(None, [turn["text"] for turn in question["history"]])
        for name in ("all", "opening" if len(question["history"]) == 1 else "later"):
            hits[name].append(bool(found) and found[0][0].id == question["doc_id"])
    return {name: 100 * float(np.mean(own)) for name, own in hits.items()}


def retrieval(corpus: Corpus) -> Figures:
    questions = corpus.sample(corpus.questions)
    unnamed = [question | {"doc_id": None} for question in questions]
    return {
        "questions": len(questions),
        "f1_given": mean_f1(read(corpus, questions), questions),
        "f1_retrieved": mean_f1(read(corpus, unnamed), questions),
    }


def asked(corpus: Corpus) -> Iterator[tuple[bool, Judged | None, bool, float]]:
    """Asks the opening questions with all documents, and then without those of their domain. Yields
    whether the domain is lacking, the answer, whether it is right, and the seconds."""
    reading = load_reader_settings(corpus.model)
    openings = corpus.sample([q for q in corpus.questions if len(q["history"]) == 1])
    domain_of = {document["id"]: document["domain"] for document in corpus.documents}
    for lacking in (None, *dict.fromkeys(domain_of[q["doc_id"]] for q in openings)):
        documents = [document for document in corpus.documents if document["domain"] != lacking]
        answerer = Answerer(corpus.model, JUDGE, reading, table_of(documents), Device.best())
        for question in (q for q in openings if lacking in (None, domain_of[q["doc_id"]])):
            judged, seconds = timed(answerer.answer, question["history"])
            is_right = mean_f1([judged and judged.answer], [question]) >= _RIGHT_F1
            yield bool(lacking), judged, is_right, seconds


def ask(corpus: Corpus) -> Figures:
    """Counts the declined questions, and compares the answers' confidence with their rightness."""
    rows, declined, thirds = list(asked(corpus)), Counter[bool](), defaultdict(list)
    for lacking, judged, is_right, _ in rows:
        if judged and judged.is_relevant:
            thirds[int(3 * judged.confidence)].append((judged.confidence, is_right))
        else:
            declined[lacking] += 1
    seconds = [taken for lacking, *_, taken in rows if not lacking]
    return {
        "questions": len(seconds),
        "declined_without_the_domain": declined[True],
        "declined_with_it": declined[False],
        "answers_confidence_right": [
            [len(own), *np.mean(own, 0).round(2)] for _, own in sorted(thirds.items())
        ],
        "median_seconds": float(np.median(seconds)),
        "most_seconds": max(seconds),
    }


def main() -> None:
    parts = {part.__name__: part for part in (masking, recall, retrieval, ask)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--data", required=True, help="Doc2Dial's folder")
    parser.add_argument("--split", choices=["train", "validation"], default="validation")
    parser.add_argument("--model", help="a reader's folder or name")
    parser.add_argument("--questions", type=int, help="the most that the reader is asked")
    options = parser.parse_args()
    corpus = Corpus(options.data, options.split, options.model, options.questions)
    for name in options.parts or list(parts)[: None if options.model else -2]:
        print(json.dumps({name: parts[name](corpus)}), flush=True)


if __name__ == "__main__":
    main()

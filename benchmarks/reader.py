"""Times the reader and the standard Hugging Face recipe in alternating runs on Doc2Dial.

    python benchmarks/reader.py --data DIR [--json]

convdoc trains through its real stage, on a Ray Train worker. Training time is the sum of the step
times, and start-up is reported separately. Each side then predicts with the model that it trained.
"""

import argparse
import math
import re
import time
import uuid
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import peer
import pyarrow as pa
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from timing import scratch_run, show, speedup, spread, timed
from transformers import AutoTokenizer

from convdoc.adapt.labellers import labels_by_anchor
from convdoc.config import (
    ReaderInferenceConfig,
    SamplingConfig,
    ScaleConfig,
    TrainingConfig,
    WindowConfig,
)
from convdoc.corpus import tables
from convdoc.corpus.questions import questions_of
from convdoc.corpus.reading import CorpusReader
from convdoc.corpus.records import DOCUMENTS, QUESTIONS, Document, Question
from convdoc.device import Device
from convdoc.evaluate.metrics import f1
from convdoc.models.tokenizer import load_tokenizer
from convdoc.reader.decoding import choose, span_search_config
from convdoc.reader.marks import MARK_TOKENS
from convdoc.reader.predictor import SpanPredictor
from convdoc.reader.windows import Windows
from convdoc.search.anchoring import THRESHOLD
from convdoc.search.store import DocumentStore
from convdoc.stages.reader import QADataset, read, tokenize, train_reader
from convdoc.stages.stage import Artifact, RunContext
from convdoc.stages.training import trained_model

GPU = torch.cuda.is_available()
DEVICE = Device.open(0 if GPU else None)
BF16 = DEVICE.dtype == torch.bfloat16
TRAINING = TrainingConfig(epochs=1, learning_rate=5e-5, batch_size=32 if GPU else 3)
RECIPES = {
    "train": (WindowConfig(), SamplingConfig()),
    "same_windows": (
        WindowConfig(softmax="window", clauses=False, history_marks=False),
        SamplingConfig(other_windows=None, wrong_documents=0),
    ),
    "same_windows_clauses": (
        WindowConfig(softmax="window", history_marks=False),
        SamplingConfig(other_windows=None, wrong_documents=0),
    ),
}


class Bench:
    def __init__(self, data: str, model: str) -> None:
        self.model, self.hf_tokenizer = model, AutoTokenizer.from_pretrained(model)
        self.texts: dict[str, str] = {}
        self.documents: list[Document] = []
        self._add_documents(CorpusReader(data).kept_documents())
        self.train, self.test = (self._questions(data, s) for s in ("train", "validation"))

    def _add_documents(self, pages: Sequence[Document]) -> None:
        for page in (page for page in pages if page["id"] not in self.texts):
            # convdoc reads a newline before a word as a space, so both sides are given a space.
            self.texts[page["id"]] = re.sub(r"\s(?=\S)", " ", page["text"])
            self.documents.append(page | {"text": self.texts[page["id"]]})

    def add_anchored_corpus(self, documents: str, conversations: str) -> list[Question]:
        """Adds an unlabelled corpus's documents, and returns its questions that anchor in them."""
        reader = CorpusReader(documents)
        self._add_documents(reader.kept_documents())
        questions = [q for talk in reader.conversations(conversations) for q in questions_of(talk)]
        labelled = labels_by_anchor(questions, self.store(None), THRESHOLD)
        return [question for question in labelled if question["answer"]]

    @staticmethod
    def _questions(data: str, split: Any) -> list[Question]:
        read = CorpusReader(data, split=split).conversations(data)
        return [question for talk in read for question in questions_of(talk) if question["answer"]]

    def some(self, questions: list[Question], count: int) -> list[Question]:
        """Picks `count` questions evenly spaced by document length, as a representative sample."""
        ordered = sorted(questions, key=lambda question: len(self.texts[question["doc_id"] or ""]))
        count = min(count, len(ordered))
        return [ordered[int((n + 0.5) * len(ordered) / count)] for n in range(count)]

    def store(self, tokenizer: Any) -> DocumentStore:
        return DocumentStore(pa.Table.from_pylist(self.documents, DOCUMENTS), tokenizer)

    def windows(self, questions: Sequence[Question], settings: WindowConfig) -> int:
        tokenizer = load_tokenizer(self.model, MARK_TOKENS)
        store, made = self.store(tokenizer), 0
        for question in questions:
            for document, _ in store.choices(question["doc_id"], ()):
                own = Windows(question["history"], document, tokenizer, settings)
                made += len([own.window(n, settings.clauses) for n in range(len(own))])
        return made

    def predict(self, finder: SpanPredictor, questions: Sequence[Question]) -> list[str]:
        store = self.store(finder.tokenizer)
        found = finder.predict([(q["history"], store.choices(q["doc_id"], ())) for q in questions])
        return [
            answer["text"] if (answer := choose(f, ReaderInferenceConfig().decoding)) else ""
            for f in found
        ]

    def peer_predict(self, network: Any, questions: Sequence[Question], batch: int) -> list[str]:
        with torch.autocast(DEVICE.location.type, torch.bfloat16, BF16):
            return peer.predict(network, self.hf_tokenizer, questions, self.texts, batch)

    @staticmethod
    def f1(answers: Sequence[str], questions: Sequence[Question]) -> float:
        truths = (question["answer"]["text"] for question in questions if question["answer"])
        return float(np.mean([f1(*pair) for pair in zip(answers, truths, strict=True)]))

    def asking(self, run: RunContext, questions: Sequence[Question]) -> QADataset:
        folder = run.stages / f"input-{len(questions)}"
        tables.write(folder / "questions", QUESTIONS, questions)
        tables.write(folder / "documents", DOCUMENTS, self.documents)
        pages = tokenize(
            run, Artifact.given((folder / "documents").path), Artifact.given(self.model)
        )
        return QADataset(Artifact.given((folder / "questions").path), pages["documents"])


def train_stage(
    run: RunContext,
    model: str,
    asked: QADataset,
    recipe: str,
    training: TrainingConfig,
    seed: int = 0,
) -> dict[str, Any]:
    """Trains in a new folder, so that no cached stage is reused. As for the peer, throughput
    excludes the first fifth of the logged steps."""
    name, began = uuid.uuid4().hex, time.time()
    run = replace(run, stages=run.stages / name, tensorboard=run.tensorboard / name)
    output = train_reader(run, Artifact.given(model), asked, *RECIPES[recipe], training, seed)
    curves = EventAccumulator(run.tensorboard.children()[0].path, {"scalars": 0}).Reload()
    steps = curves.Scalars("train/seconds")
    seconds = [step.value for step in steps]
    steady = slice(min(math.ceil(len(steps) / 5), len(steps) - 1), None)

    def mean(tag: str) -> float:
        values = [point.value for point in curves.Scalars(f"train/{tag}")]
        return float(np.average(values[steady], weights=seconds[steady]))

    return {
        "model": trained_model(output).path.path,
        "seconds": sum(seconds),
        "start_up": steps[0].wall_time - seconds[0] - began,
        "loss": curves.Scalars("train/loss")[-1].value,
        **{tag: mean(tag) for tag in ("windows_per_second", "share_of_peak", "data_wait_share")},
    }


def best_batch(bench: Bench, table: Any) -> int:
    if not GPU:
        return 8  # windows; on a CPU, larger batches are no faster and need more padding
    few = table.select(range(min(len(table), 1024)))
    return min(
        (16, 32, 64, 128), key=lambda n: peer.train(bench.model, few, TRAINING, n, BF16).seconds
    )


def measure(run: RunContext, options: argparse.Namespace) -> dict[str, Any]:
    bench = Bench(options.data, options.model)
    taught, asked = bench.some(bench.train, options.train), bench.some(bench.test, options.predict)
    table, spec = peer.windows(bench.hf_tokenizer, taught, bench.texts), bench.asking(run, taught)
    batch, series = best_batch(bench, table), defaultdict(list)

    def score(side: str, answers: list[str], seconds: float) -> None:
        series[f"{side}_f1"].append(bench.f1(answers, asked))
        series[f"{side}_predict_seconds"].append(seconds)

    for seed in range(options.repeats):
        (network, steady, _), whole = timed(
            peer.train, bench.model, table, TRAINING, batch, BF16, options.peer_attention
        )
        series["peer_train_seconds"].append(steady)
        series["peer_start_up_seconds"].append(whole - steady)
        stages = {
            name: train_stage(run, bench.model, spec, name, TRAINING, seed) for name in RECIPES
        }
        for name, result in stages.items():
            series[f"convdoc_{name}_seconds"].append(result["seconds"])
            series["convdoc_start_up_seconds"].append(result["start_up"])
        series["data_wait_share"].append(stages["train"]["data_wait_share"])
        finder = SpanPredictor(
            stages["train"]["model"], span_search_config(ReaderInferenceConfig()), DEVICE
        )
        score("peer", *timed(bench.peer_predict, network, asked, 4 * batch if GPU else batch))
        score("convdoc", *timed(bench.predict, finder, asked))
        every = bench.train[: options.windows]
        series["peer_windows_seconds"].append(
            timed(peer.windows, bench.hf_tokenizer, every, bench.texts)[1]
        )
        series["convdoc_windows_seconds"].append(timed(bench.windows, every, WindowConfig())[1])

    one, reader = bench.asking(run, asked[:1]), Artifact.given(stages["train"]["model"])
    same = series["convdoc_same_windows_seconds"]
    return {
        "train_speedup": speedup(series["peer_train_seconds"], series["convdoc_train_seconds"]),
        "same_windows_speedup": speedup(series["peer_train_seconds"], same),
        "predict_speedup": speedup(
            series["peer_predict_seconds"], series["convdoc_predict_seconds"]
        ),
        "windows_speedup": speedup(
            series["peer_windows_seconds"], series["convdoc_windows_seconds"]
        ),
        "share_of_matmul_peak": stages["same_windows"]["share_of_peak"],
        **{name: spread(values) for name, values in series.items()},
        "convdoc_read_one_question_seconds": timed(
            read, run, reader, one, span_search_config(ReaderInferenceConfig()), True
        )[1],
        "peer_windows": len(table),
        "convdoc_same_windows": bench.windows(taught, RECIPES["same_windows"][0]),
        "device": torch.cuda.get_device_name() if GPU else f"{torch.get_num_threads()} CPU threads",
        "precision": "bf16" if BF16 else "fp32",
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--data", required=True, help="Doc2Dial's folder")
    parser.add_argument(
        "--model", default=f"deepset/{'roberta-base' if GPU else 'tinyroberta'}-squad2"
    )
    parser.add_argument("--train", type=int, default=2640 if GPU else 24, help="questions")
    parser.add_argument("--predict", type=int, default=668 if GPU else 48, help="questions")
    parser.add_argument("--windows", type=int, default=2640, help="questions to cut into windows")
    parser.add_argument("--peer-attention", choices=["sdpa", "eager"], default="sdpa")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    with scratch_run(ScaleConfig(workers=1)) as run:
        figures = measure(run, options)
    show(figures, options.json)


if __name__ == "__main__":
    main()

"""Times the Hugging Face recipe to its F1, and convdoc to the same F1, in one run on Doc2Dial.

    python benchmarks/time_to_f1.py --data DIR [--model NAME] [--train N] [--predict N]

The peer trains for two epochs. convdoc trains with its defaults for more epochs each time, until it
reaches the peer's F1. Both times include tokenizing, loading and training. convdoc's also includes
the start of Ray Train's workers and their imports, which the peer's process has done already.
"""

import argparse
import json
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import peer
from reader import BF16, DEVICE, GPU, Bench, train_stage
from timing import scratch_run, timed

from convdoc.config import ReaderConfig, ReaderInferenceConfig, ScaleConfig, TrainingConfig
from convdoc.corpus.records import Question
from convdoc.reader.decoding import span_search_config
from convdoc.reader.predictor import SpanPredictor
from convdoc.stages.batch_size import training_for
from convdoc.storage import StoragePath

_PEER_TRAINING = TrainingConfig(epochs=2, learning_rate=5e-5)
_PEER_TRAIN_BATCH, _PEER_PREDICT_BATCH = (32, 256) if GPU else (8, 8)  # windows


class Comparison(NamedTuple):
    figures: dict[str, Any]
    model: str  # the directory of convdoc's last model


def compare_time_to_f1(
    bench: Bench,
    train_questions: list[Question],
    test_questions: list[Question],
    epoch_counts: Sequence[int],
    output_directory: str,
) -> Comparison:
    windows, windowing_seconds = timed(
        peer.windows, bench.hf_tokenizer, train_questions, bench.texts
    )
    trained, training_seconds = timed(
        peer.train, bench.model, windows, _PEER_TRAINING, _PEER_TRAIN_BATCH, BF16
    )
    answers, predict_seconds = timed(
        bench.peer_predict, trained.network, test_questions, _PEER_PREDICT_BATCH
    )
    peer_figures = {
        "seconds": windowing_seconds + training_seconds,
        "step_seconds": trained.seconds,
        "predict_seconds": predict_seconds,
        "f1": bench.f1(answers, test_questions),
    }

    attempts = []
    with scratch_run(ScaleConfig(workers=1)) as run:
        bench.asking(run, train_questions[:1])  # starts Ray Data, as a job's earlier stages do
        run = replace(run, stages=StoragePath.at(tempfile.mkdtemp(dir=output_directory)))
        dataset, tokenizing_seconds = timed(bench.asking, run, train_questions)
        for epochs in epoch_counts:
            settings = training_for(ReaderConfig(epochs=epochs), len(train_questions))
            stage, seconds = timed(train_stage, run, bench.model, dataset, "train", settings)
            search = span_search_config(ReaderInferenceConfig())
            predictor = SpanPredictor(stage["model"], search, DEVICE)
            answers, predict_seconds = timed(bench.predict, predictor, test_questions)
            attempts.append(
                {
                    "epochs": epochs,
                    "seconds": tokenizing_seconds + seconds,
                    "step_seconds": stage["seconds"],
                    "predict_seconds": predict_seconds,
                    "f1": bench.f1(answers, test_questions),
                }
            )
            if is_reached := attempts[-1]["f1"] >= peer_figures["f1"]:
                break
    figures = {
        "questions": len(train_questions),
        "peer": peer_figures,
        "convdoc": attempts,
        "times_as_fast": peer_figures["seconds"] / attempts[-1]["seconds"] if is_reached else None,
    }
    return Comparison(figures, stage["model"])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--data", required=True, help="Doc2Dial's directory")
    parser.add_argument("--model", default="deepset/tinyroberta-squad2")
    parser.add_argument("--train", type=int, default=64, help="the number of questions")
    parser.add_argument("--predict", type=int, default=120, help="the number of questions")
    options = parser.parse_args()
    bench = Bench(options.data, options.model)
    questions = bench.some(bench.train, options.train), bench.some(bench.test, options.predict)
    with tempfile.TemporaryDirectory() as directory:
        print(json.dumps(compare_time_to_f1(bench, *questions, (1, 2, 3), directory).figures))


if __name__ == "__main__":
    main()

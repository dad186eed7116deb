"""Compares the reader's training with transformers' Trainer, on Doc2Dial's labelled train file."""

from collections.abc import Iterator
from dataclasses import replace

from convdoc.config import ReaderInferenceConfig, ScaleConfig, TrainingConfig
from gpu_rows.setup import Row, Setup


def same_windows(setup: Setup) -> Iterator[Row]:
    """Compares steady-state throughput on the same windows and batch size, eager and compiled."""
    import peer
    from reader import BF16, Bench, train_stage
    from timing import scratch_run

    bench = Bench(setup.doc2dial, setup.reader)
    with scratch_run(ScaleConfig(workers=1)) as run:
        for windows, compiled in ((64, False), (10, False), (64, True)):
            questions = bench.some(bench.train, setup.size(40 * windows, windows))
            table = peer.windows(bench.hf_tokenizer, questions, bench.texts)
            batch = round(windows * len(questions) / len(table))
            training = TrainingConfig(epochs=1, batch_size=batch)
            scaled = replace(run, scale=run.scale.subset(ScaleConfig, compile=compiled))
            asked = bench.asking(run, questions)
            own = train_stage(scaled, setup.reader, asked, "same_windows_clauses", training)
            theirs = peer.train(setup.reader, table, training, windows, BF16, compiled=compiled)
            yield {
                "row": f"same windows, {windows} a step{', compiled' * compiled}",
                "windows_per_second": own["windows_per_second"],
                "peer_windows_per_second": theirs.windows_per_second,
                "times_as_fast": own["windows_per_second"] / theirs.windows_per_second,
                "share_of_peak": own["share_of_peak"],
                "data_wait_share": own["data_wait_share"],
            }


def time_to_f1_and_prediction(setup: Setup) -> Iterator[Row]:
    """Measures the time to the peer's F1 on the labelled train file, and then prediction speed."""
    from reader import DEVICE, Bench
    from time_to_f1 import compare_time_to_f1
    from timing import timed

    from convdoc.reader.decoding import span_search_config
    from convdoc.reader.predictor import SpanPredictor

    bench = Bench(setup.doc2dial, setup.reader)
    taught = bench.some(bench.train, setup.size(len(bench.train), 16))
    asked = bench.some(bench.test, setup.size(len(bench.test), 8))
    epochs = [2, 3, 4, 6][: setup.size(4, 1)]
    row, model = compare_time_to_f1(bench, taught, asked, epochs, setup.folder)
    yield {"row": "time to the peer's F1", **row}

    peer_seconds = row["peer"]["predict_seconds"]
    for name, max_windows in (("eight windows", 8), ("all windows", None)):
        search = span_search_config(ReaderInferenceConfig(max_windows=max_windows))
        answers, seconds = timed(bench.predict, SpanPredictor(model, search, DEVICE), asked)
        yield {
            "row": f"prediction, {name}",
            "convdoc": {"seconds": seconds, "f1": bench.f1(answers, asked)},
            "peer": {"seconds": peer_seconds, "f1": row["peer"]["f1"]},
            "times_as_fast": peer_seconds / seconds,
        }


def time_to_f1_on_anchored_labels(setup: Setup) -> Iterator[Row]:
    """Measures the time to the peer's F1 on the whole train split. Both sides learn from the same
    anchored labels."""
    from reader import Bench
    from time_to_f1 import compare_time_to_f1

    bench = Bench(setup.doc2dial, setup.reader)
    taught = bench.add_anchored_corpus(setup.documents, setup.conversations)
    asked = bench.some(bench.test, setup.size(len(bench.test), 8))
    epochs = [1, 2][: setup.size(2, 1)]
    row = compare_time_to_f1(bench, taught, asked, epochs, setup.folder).figures
    yield {"row": "time to the peer's F1, on anchored labels", **row}


def empty_stages(setup: Setup) -> Iterator[Row]:
    """Measures the fixed cost of a stage: sixteen training steps, then prediction on twelve
    questions. Each stage runs twice, and the first run includes the driver's imports."""
    from reader import Bench, train_stage
    from timing import scratch_run, timed

    from convdoc.reader.decoding import span_search_config
    from convdoc.stages.reader import read
    from convdoc.stages.stage import Artifact

    bench, training, reading = Bench(setup.doc2dial, setup.reader), [], []
    with scratch_run(ScaleConfig(workers=1)) as run:
        spec = bench.asking(run, bench.some(bench.train, 80))
        asked = bench.asking(run, bench.some(bench.test, 12))
        for seed in range(setup.size(2, 1)):
            arguments = run, setup.reader, spec, "train", TrainingConfig(epochs=1), seed
            own, seconds = timed(train_stage, *arguments)
            training.append(seconds)
            model = Artifact(own["model"], own["model"])
            reading.append(
                timed(read, run, model, asked, span_search_config(ReaderInferenceConfig()), True)[1]
            )
    yield {"row": "empty stages", "training_seconds": training, "inference_seconds": reading}

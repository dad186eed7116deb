"""Each model through its stages, on real Ray and DeepSpeed."""

import pytest
import torch
from safetensors.torch import load_file

from convdoc.config import (
    AdversarialConfig,
    CorpusConfig,
    ReaderInferenceConfig,
    SamplingConfig,
    TrainingConfig,
    WindowConfig,
    WriterInferenceConfig,
)
from convdoc.corpus import tables
from convdoc.reader.decoding import span_search_config
from convdoc.stages.adapt import TrainSpec, discriminate
from convdoc.stages.corpora import read_corpus
from convdoc.stages.evaluate import evaluate
from convdoc.stages.ingest import IngestConfig
from convdoc.stages.reader import qa_dataset, read, train_reader
from convdoc.stages.stage import Artifact
from convdoc.stages.training import trained_model
from convdoc.stages.writer import highlight, train_writer
from tests.tiny import EXAMPLE, read_jsonl, weights, write_jsonl

TALKS = read_jsonl(EXAMPLE / "source-conversations.jsonl")
READING = ReaderInferenceConfig(max_length=96, stride=40)


def ingested(run, talks, file):
    documents = str(EXAMPLE / "source-documents.jsonl")
    corpus = CorpusConfig(documents=documents, conversations=str(write_jsonl(file, talks)))
    return read_corpus(run, corpus, IngestConfig())


@pytest.fixture(scope="module")
def handful(new_run, tmp_path_factory):
    return ingested(
        new_run(), [TALKS[i] for i in (0, 5, 8)], tmp_path_factory.mktemp("c") / "c.jsonl"
    )


@pytest.fixture(scope="module")
def reader(new_run, model, handful):
    run, pretrained = new_run(micro_batch=7), Artifact.given(model("bert"))
    asked = qa_dataset(run, handful, pretrained)
    training = TrainingConfig(epochs=120, batch_size=7, learning_rate=5e-3, dropout=0)
    sampling = SamplingConfig(other_windows=None, wrong_documents=0)
    output = train_reader(
        run, pretrained, asked, READING.subset(WindowConfig), sampling, training, 0
    )
    return trained_model(output), asked


def test_the_reader_overfits_a_handful_and_two_actors_score_each_question_once(new_run, reader):
    scores = evaluate(new_run(workers=2), *reader, READING).scores
    assert (scores["em"], scores["count"]) == (100, 7)


def test_a_prediction_is_the_same_without_the_turns_after_its_question(new_run, reader, tmp_path):
    whole = TALKS[3]
    cut = [whole | {"id": f"cut-{n}", "turns": whole["turns"][:n]} for n in (1, 3, 5)]
    run = new_run(workers=2)
    corpus = ingested(run, [whole, *cut, *TALKS[4:]], tmp_path / "c.jsonl")  # more than one block
    asked = qa_dataset(run, corpus, reader[0])
    rows = list(
        tables.rows(read(run, reader[0], asked, span_search_config(READING), False)["found"].path)
    )
    assert [row["id"] for row in rows] == [q["id"] for q in tables.rows(corpus.questions.path)]
    by_id = {row["id"]: row["candidates"] for row in rows}
    for n in (1, 3, 5):
        seen, unseen = by_id[f"{whole['id']}_{n}"], by_id[f"cut-{n}_{n}"]
        assert [c["text"] for c in seen] == [c["text"] for c in unseen]
        assert [c["score"] for c in seen] == pytest.approx([c["score"] for c in unseen], abs=1e-4)


@pytest.mark.extended
def test_the_writer_overfits_a_handful_and_its_zero_3_export_is_whole(new_run, model, handful):
    settings, talks = (
        WriterInferenceConfig(exchanges=None, check=False, beams=2, no_repeat=0, max_new_tokens=96),
        handful.conversations,
    )
    training = TrainingConfig(epochs=150, batch_size=3, learning_rate=5e-3, dropout=0)
    run = new_run(workers=2, zero_stage=3)
    writer = trained_model(
        train_writer(run, Artifact.given(model("bart")), talks, settings, training, 0)
    )
    assert weights(writer).keys() == weights(model("bart")).keys()
    assert all(tensor.numel() for tensor in weights(writer).values())
    assert highlight(run, writer, talks, settings).metadata["written"]["rouge_l"] == 100


@pytest.mark.extended
def test_the_discriminators_gradient_reaches_the_reader_reversed(new_run, reader):
    start, asked = reader
    training = TrainingConfig(
        epochs=1, batch_size=7, learning_rate=1e-3, weight_decay=0, dropout=0, clip=1e6
    )
    spec = TrainSpec(start, asked, READING.subset(WindowConfig), SamplingConfig(), training, 0)
    runs = new_run(workers=2, zero_stage=2), new_run()
    against, along = (
        trained_model(
            discriminate(
                run, spec, asked, AdversarialConfig(reverse=reverse, span_loss=False), 2, 2, None
            )
        )
        for run, reverse in zip(runs, (True, False), strict=True)
    )
    name = "bert.encoder.layer.0.intermediate.dense.weight"
    steps = [(weights(model)[name] - weights(start)[name]).flatten() for model in (against, along)]
    assert torch.cosine_similarity(*steps, dim=0) < -0.99
    own = [load_file((model.path / "discriminator.safetensors").path) for model in (against, along)]
    assert (own[0]["0.weight"] - own[1]["0.weight"]).abs().mean() < 1e-5  # a step is 1e-3

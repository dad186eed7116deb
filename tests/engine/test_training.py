"""The loop on Ray Train and DeepSpeed, with 7 questions in batches of 3: the last step of each
epoch has fewer rows than there are workers. Two workers take both cores of a small machine."""

import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
import torch

from convdoc import ConvdocError
from convdoc.config import CorpusConfig, SamplingConfig, TrainingConfig, WindowConfig
from convdoc.engine.plan import choose_zero_stage
from convdoc.reader.marks import added_tokens
from convdoc.reader.network import ReaderTask
from convdoc.stages.corpora import read_corpus
from convdoc.stages.ingest import IngestConfig
from convdoc.stages.reader import build_examples, qa_dataset
from convdoc.stages.stage import Artifact
from convdoc.stages.training import Training, consecutive_training, trained_model, training_stage
from tests.faults import FaultyTask
from tests.tiny import EXAMPLE, curve, read_jsonl, said, same_weights, weights, write_jsonl

WINDOWING = WindowConfig(max_length=96, stride=32, history_marks=True)
TRAINING = TrainingConfig(epochs=2, batch_size=3, learning_rate=1e-3, dropout=0)


@pytest.fixture(scope="module")
def train(new_run, model, tmp_path_factory):
    talks = read_jsonl(EXAMPLE / "source-conversations.jsonl")
    file = write_jsonl(tmp_path_factory.mktemp("corpus") / "c.jsonl", [talks[i] for i in (0, 2, 5)])
    corpus = CorpusConfig(
        documents=str(EXAMPLE / "source-documents.jsonl"), conversations=str(file)
    )
    run, pretrained = new_run(), Artifact.given(model("roberta"))
    read = read_corpus(run, corpus, IngestConfig())
    asked = qa_dataset(run, read, pretrained)

    faults = {}  # by run directory, and not an argument, which would change the fingerprint

    @training_stage(version=1)
    def learn(directory, training):
        task = ReaderTask(training, WINDOWING)
        if fault := faults[directory]:
            task = FaultyTask(task, fault, Path(directory, "struck"))
        build = partial(build_examples, asked, WINDOWING, SamplingConfig())
        return Training(task, pretrained, added_tokens(WINDOWING), build, training, 0)

    def train(*phases):
        """Trains each (run, training, fault) as a phase of one fit, and returns their models."""
        faults.update({run.stages.parent.path: fault for run, _, fault in phases})
        with consecutive_training(phases[0][0]) as first_run:
            outputs = [
                learn(
                    replace(run, training_queue=first_run.training_queue),
                    run.stages.parent.path,
                    training,
                )
                for run, training, _ in phases
            ]
        return list(map(trained_model, outputs))

    return train


@pytest.fixture(scope="module")
def alone(new_run, train):
    run = new_run(workers=1, micro_batch=3)
    return run, *train((run, TRAINING, None))


@pytest.fixture(scope="module")
def in_fp32(new_run, train):
    """The run and the model of two workers, for each ZeRO stage."""
    runs = [new_run(workers=2, zero_stage=n, activation_checkpointing=n == 3) for n in range(4)]
    return list(zip(runs, train(*((run, TRAINING, None) for run in runs)), strict=True))


@pytest.fixture(scope="module")
def in_bf16(new_run, train):
    """A run of two workers, and a model that took tiny steps, for each ZeRO stage."""
    runs = [new_run(workers=2, precision="bf16", zero_stage=n % 4, micro_batch=1) for n in range(8)]
    settings = [TRAINING] * 4 + [TRAINING.subset(TrainingConfig, learning_rate=1e-7)] * 4
    models = train(*zip(runs, settings, [None] * 8, strict=True))
    return list(zip(runs[:4], models[4:], strict=True))


def assert_close(model, expected):
    # Adam divides by the gradient's size, so where that is 0 but for rounding, so is the step.
    for name, tensor in weights(expected).items():
        if not name.endswith(("key.bias", "qa_outputs.bias", "1.output.LayerNorm.bias")):
            torch.testing.assert_close(weights(model)[name], tensor, atol=1e-4, rtol=0, msg=name)


@pytest.mark.parametrize("zero_stage", [0, 1, 2, 3])
def test_two_workers_learn_as_one_does_under_every_zero_stage(in_fp32, alone, zero_stage):
    run, model = in_fp32[zero_stage]
    assert f"DeepSpeed ZeRO {zero_stage}" in said(run)
    for tag in ("train/loss", "train/gradient_norm", "train/learning_rate"):
        assert len(curve(run, tag)) == 6
        assert curve(run, tag) == pytest.approx(curve(alone[0], tag), rel=1e-4)
    assert_close(model, alone[1])


def test_the_weights_move_further_than_layouts_may_differ(model, alone):
    name = "roberta.encoder.layer.0.intermediate.dense.weight"
    assert (weights(alone[1])[name] - weights(model("roberta"))[name]).abs().mean() > 5e-4


@pytest.mark.extended
@pytest.mark.parametrize("zero_stage", [0, 1, 2, 3])
def test_bf16_follows_fp32_closely_and_its_masters_keep_steps_too_small_for_bf16(
    in_bf16, alone, model, zero_stage
):
    run, nudged = in_bf16[zero_stage]
    name = "roberta.encoder.layer.0.intermediate.dense.weight"
    assert 1e-7 < (weights(nudged)[name] - weights(model("roberta"))[name]).abs().max() < 1e-6
    assert curve(run, "train/loss") == pytest.approx(curve(alone[0], "train/loss"), rel=0.02)
    assert curve(run, "train/loss") != pytest.approx(curve(alone[0], "train/loss"), rel=1e-5)


@pytest.mark.parametrize(
    ("precision", "zero_stages"),
    [("fp32", [0]), pytest.param("bf16", [0, 1, 2], marks=pytest.mark.extended)],
)
def test_a_killed_worker_changes_no_bit_of_the_result(new_run, train, precision, zero_stages):
    training = TRAINING.subset(TrainingConfig, dropout=0.1, epochs=3)  # the kill comes in mid-epoch
    phases = [
        (
            new_run(precision=precision, zero_stage=stage, checkpoint_seconds=seconds),
            training,
            fault,
        )
        for stage in zero_stages
        for seconds, fault in ((600, None), (0, "kill"))
    ]
    models = train(*phases)
    for index in range(0, len(phases), 2):
        assert same_weights(models[index], models[index + 1])
        assert len(curve(phases[index][0], "train/loss")) == 9  # a restart repeats no phase
        notes = said(phases[index + 1][0])
        assert notes.count("trying again after") == 1 and "resumed at step 5 of 9" in notes


@pytest.mark.parametrize(
    ("before", "after"),
    [((2, 3), (1, 1)), pytest.param((1, 0), (2, 3), marks=pytest.mark.extended)],
)
def test_a_run_resumes_on_other_workers_and_ignores_a_checkpoint_cut_off(
    new_run, train, alone, tmp_path, before, after
):
    first = new_run(tmp_path, workers=before[0], zero_stage=before[1], checkpoint_seconds=0)
    with pytest.raises(ConvdocError, match="learn: stopped"):
        train((first, TRAINING, "stop"))
    assert "trying again" not in said(first)
    (checkpoint,) = tmp_path.glob("stages/*/checkpoints/step-*")  # Ray Train keeps one
    cut_off = shutil.copytree(checkpoint, checkpoint.with_name("step-000000005"))
    (cut_off / "state.json").unlink()
    (cut_off / "weights.safetensors").write_bytes(b"half")

    run = new_run(tmp_path, workers=after[0], zero_stage=after[1])
    assert_close(*train((run, TRAINING, None)), alone[1])
    assert f"step 3 of 6; the state of {before[0]} workers is now spread over {after[0]}" in said(
        run
    )
    assert not list(tmp_path.glob("stages/*/checkpoints"))


def test_a_loss_that_is_not_finite_names_the_setting(new_run, train):
    run = new_run()
    with pytest.raises(ConvdocError, match=r"not finite at step \d; lower the learning_rate"):
        train((run, TRAINING.subset(TrainingConfig, learning_rate=1e30), None))
    assert "trying again" not in said(run)


def test_running_out_of_memory_names_the_settings(new_run, train):
    with pytest.raises(ConvdocError, match=r"out of memory; lower scale\.micro_batch"):
        train((new_run(), TRAINING, "memory"))


@pytest.mark.parametrize(
    ("workers", "parameters", "expected"),
    [(1, 400e6, 0), (8, 400e6, 1), (8, 1.5e9, 2), (8, 3e9, 3)],
)
def test_auto_shards_no_more_than_a_24_gb_device_needs(workers, parameters, expected):
    assert choose_zero_stage(workers, parameters, 24e9) == expected

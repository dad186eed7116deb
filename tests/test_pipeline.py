"""The main job as a function, on a Ray that is running already."""

import json

import pytest

import convdoc
from tests.tiny import EXAMPLE, read_jsonl, same_weights, tiny_job, write_jsonl

pytestmark = pytest.mark.usefixtures("cluster")
READER_ONLY = ["writer=null", "responder=null", "test=null", "adapt.keep=last"]


def test_the_targets_labels_change_nothing_in_the_adapted_weights(model, tmp_path):
    talks = read_jsonl(EXAMPLE / "test-conversations.jsonl")
    wrong = [
        talk
        | {
            "turns": [
                t | {"answer": t.get("answer") and {"start": 0, "end": 9}} for t in talk["turns"]
            ]
        }
        for talk in talks
    ]
    for name, target in (("true", talks), ("wrong", wrong)):
        overrides = [
            f"target.conversations={write_jsonl(tmp_path / f'{name}.jsonl', target)}",
            "target.documents=test-documents.jsonl",
            "reader.epochs=0",
            "adapt.th_anchor=0.8",
            "adapt.th_prob=0",
        ]
        metrics = convdoc.run(tiny_job(model, tmp_path / name, *READER_ONLY, *overrides))
        labels = metrics["rounds"][1]["labels"]
        assert labels["kept"] == 12 and labels["by"].keys() == {"anchor", "reader"}
    assert same_weights(tmp_path / "true/models/reader", tmp_path / "wrong/models/reader")
    assert not same_weights(tmp_path / "true/models/reader", model("roberta"))


def test_without_a_source_an_empty_round_is_skipped_and_the_model_kept(model, tmp_path):
    overrides = [
        "source=null",
        "adapt.documents=written",
        "adapt.th_anchor=null",
        "adapt.th_prob=1",
    ]
    metrics = convdoc.run(tiny_job(model, tmp_path, *READER_ONLY, *overrides))
    assert metrics["rounds"][1]["skipped"] == "no usable label of 40 questions"
    assert same_weights(tmp_path / "models/reader", model("roberta"))
    (page,) = (tmp_path / "documents").glob("bills-and-payments-*.md")
    assert page.read_text().count("A missed payment adds a late fee of 5 euros.") == 1
    assert page.read_text().startswith("# Bills and payments\n")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("reader.model={bart}", "reader.model: .* is a bart model; use an encoder"),
        ("reader.max_length=1024", "reads at most 512 tokens"),
        ("scale.workers=999", r"needs 999 CPUs, and the cluster has \d+"),
        ("source.conversations=target-conversations.jsonl", "source: .* has no labelled answers"),
        ("target.conversations=test-conversations.jsonl", "validation and test must hold other"),
    ],
)
def test_a_job_that_cannot_work_is_refused_before_training(model, tmp_path, override, message):
    with pytest.raises(convdoc.ConvdocError, match=message):
        convdoc.run(tiny_job(model, tmp_path, override.format(bart=model("bart"))))
    assert not list(tmp_path.glob("stages/train*"))


def test_without_a_manual_the_reader_is_scored_beside_the_nearest_reply(model, tmp_path):
    overrides = ["writer=null", "source=null", "responder.epochs=1", "adapt.held_out=0.3"]
    metrics = convdoc.run(tiny_job(model, tmp_path, *overrides))
    assert metrics["validation_labels"] == "replies" and metrics["nearest_reply_f1"] > 0
    assert metrics["rounds"][1]["labels"]["by"].keys() == {"entry"}
    assert metrics["test"]["on_entries"]["count"] == metrics["test"]["after"]["count"]
    assert "nearest past reply" in (tmp_path / "report.html").read_text()
    stages = [stage["stage"] for stage in metrics["stages"]]
    assert stages.count("find passages: target") == 1  # the pages reuse the reader's entries


def test_a_model_trains_first_on_an_unlabelled_corpus_by_anchoring(model, tmp_path):
    corpus = "documents: test-documents.jsonl, conversations: target-conversations.jsonl"
    overrides = ["source=null", "adapt=null", f"reader.first=[{{{corpus}, anchored: true}}]"]
    convdoc.run(tiny_job(model, tmp_path, *READER_ONLY[:3], *overrides))
    (record,) = tmp_path.glob("stages/train-reader-*/stage.json")
    assert json.loads(record.read_text())["facts"]["examples"] > 30

"""What an earlier release stored opens, predicts and resumes. make.py writes the archives."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

import convdoc
from convdoc.config import ResponderInferenceConfig, WriterInferenceConfig
from convdoc.engine.checkpoints import latest
from convdoc.errors import FORMAT
from convdoc.models.stored import load_reader_settings, load_settings
from convdoc.runfolder import base_precision, claim_run_folder
from convdoc.storage import StoragePath
from tests.tiny import events


@pytest.fixture(params=range(1, FORMAT + 1))
def stored(request, tmp_path, monkeypatch):
    archive = Path(__file__).with_name(f"format-{request.param}.tar.xz")
    shutil.unpack_archive(archive, tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "run"


def spans(file):
    return [(p["id"], p["start"], p["end"]) for p in json.loads(Path(file).read_text())]


def test_its_models_predict_what_they_did(stored, cluster):
    fp32 = ["scale.precision=fp32"]
    convdoc.predict(stored, "manual.jsonl", "chats.jsonl", "now.json", stored, overrides=fp32)
    assert spans("now.json") == spans("answers.json") != []
    assert load_settings("run/models/writer", "writer", WriterInferenceConfig).max_length == 128


def test_it_resumes_from_its_checkpoint_and_redoes_only_its_pages(stored, cluster):
    finished = {file: file.read_bytes() for file in stored.glob("stages/*/stage.json")}
    (interrupted,) = stored.glob("stages/*/checkpoints")
    checkpoint = latest(StoragePath.at(interrupted))
    metrics = convdoc.run(stored / "job.yaml")
    redone = [stage["stage"] for stage in metrics["stages"] if not stage["reused"]]
    steps = ["select new", "read edits", "find passages", "group entries", "file entries"]
    steps += ["reword entries", "find gaps"]
    assert redone == ["self train: round 2", *(f"{step}: target" for step in steps)]
    assert {file: file.read_bytes() for file in finished} == finished
    assert (interrupted.parent / "stage.json").exists()
    (curves,) = stored.glob("tensorboard/self-train-*")
    assert events(curves).Scalars("train/loss")[0].step == checkpoint.step + 1


def test_its_stages_keep_their_precision_after_the_job_file_changes(stored):
    folder = StoragePath.at(stored)
    with claim_run_folder(folder):
        (stored / "job.yaml").write_text("scale: {precision: bf16}")
    assert base_precision(folder) == "fp32"


@pytest.mark.parametrize(
    ("pattern", "opening"),
    [
        ("job.yaml", lambda file: convdoc.load_job(file)),
        ("models/reader/convdoc.json", lambda file: load_reader_settings(str(file.parent))),
        (
            "models/responder/convdoc.json",
            lambda file: load_settings(str(file.parent), "responder", ResponderInferenceConfig),
        ),
        ("stages/*/checkpoints/*/state.json", lambda file: latest(StoragePath.at(file.parents[1]))),
        ("run.json", lambda file: convdoc.run(file.with_name("job.yaml"))),
    ],
)
def test_a_newer_format_is_refused(stored, pattern, opening):
    for file in stored.glob(pattern):
        file.write_text(json.dumps(yaml.safe_load(file.read_text()) | {"format": FORMAT + 1}))
    with pytest.raises(convdoc.ConvdocError, match=f"has format {FORMAT + 1}.*upgrade convdoc"):
        opening(file)

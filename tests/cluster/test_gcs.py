"""Runs on GCS, against an emulator on loopback. Nothing here writes folder markers, unless a test
says so."""

import subprocess
import sys
import uuid

import pyarrow as pa
import pytest
import torch
from safetensors.torch import load_file

from convdoc import ConvdocError
from convdoc.corpus import tables
from convdoc.engine import checkpoints
from convdoc.engine.shared import local_model
from convdoc.engine.tensorboard import open_tensorboard
from convdoc.jobfile import dump_job
from convdoc.runfolder import claim_run_folder
from convdoc.storage import StoragePath
from tests.cluster.conftest import free_port, is_listening, until
from tests.command import convdoc
from tests.tiny import EXAMPLE, events, tiny_job


@pytest.fixture(scope="module")
def uri():
    """uri("a/b") is in the emulator's bucket. It is anonymous, because Google's default
    credentials would ask the cloud metadata address."""
    port = free_port()
    options = f"start --host=127.0.0.1 --port={port} --in-memory --default-bucket=bucket --quiet"
    command = [sys.executable, "-m", "gcp_storage_emulator", *options.split()]
    with subprocess.Popen(command) as server:
        try:
            until(lambda: is_listening("127.0.0.1", port), 30)
            query = f"endpoint_override=127.0.0.1:{port}&scheme=http&retry_limit_seconds=10"
            yield lambda path: f"gs://anonymous@bucket/{path}?{query}"
        finally:
            server.kill()


@pytest.fixture
def folder(uri):
    return StoragePath.at(uri(uuid.uuid4().hex))


def names(paths):
    return [path.name for path in paths]


@pytest.mark.parametrize("markers", [False, True])
def test_a_folder_lists_its_subfolders_and_is_removed_without_its_neighbours(folder, markers):
    if markers:
        folder.system.create_dir(f"{folder.path}/a/deep")
    for name in ("a/deep/1.csv", "a/2.csv", "ab/3.csv", "März #4.csv"):
        (folder / name).write_bytes(name.encode())
    assert names(folder.children()) == ["März #4.csv", "a", "ab"]
    assert names((folder / "a").children()) == ["2.csv", "deep"]
    assert names((folder / "*/*.csv").inputs()) == ["2.csv", "3.csv"]
    assert (folder / "missing").children() == (folder / "a/2.csv").children() == []
    (folder / "a").remove()
    assert not (folder / "a").exists()
    assert [file.read_bytes().decode() for file in folder.files()] == ["März #4.csv", "ab/3.csv"]


def test_a_table_reads_back_and_a_failed_write_leaves_nothing(folder):
    schema = pa.schema([("n", pa.int64())])
    tables.write(folder / "table", schema, ({"n": n} for n in range(20_001)))
    with pytest.raises(ZeroDivisionError), (folder / "table/cut.parquet").create() as stream:
        stream.write(b"half")
        raise ZeroDivisionError
    assert names(folder.files()) == ["000000.parquet", "000001.parquet"]
    assert [row["n"] for row in tables.rows(folder / "table")] == list(range(20_001))


def test_the_newest_whole_checkpoint_is_found_and_older_ones_are_pruned(folder):
    for step in (1, 2):
        tensors = {"w": torch.full((2,), step)}
        checkpoints.save(folder, {"step": step, "workers": 1}, tensors, tensors)
    (folder / "step-000000003" / checkpoints.WEIGHTS).write_bytes(b"half")
    checkpoints.prune_checkpoints(folder)
    assert names(folder.children()) == ["step-000000002"]
    with checkpoints.latest(folder).folder.reading_locally() as local:
        assert load_file(local / checkpoints.WEIGHTS)["w"].tolist() == [2, 2]


def test_tensorboard_events_are_uploaded(folder):
    with open_tensorboard(folder / "stage") as logger:
        logger.scalars("train", {"loss": 0.5}, 1)
    with (folder / "stage").reading_locally() as local:
        assert [event.value for event in events(local).Scalars("train/loss")] == [0.5]


def test_a_model_is_fetched_again_once_it_is_rewritten(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for content in ("old", "new"):
        (folder / "config.json").write_json(content)
        assert (StoragePath.at(local_model(folder)) / "config.json").read_json() == content


def test_a_run_is_locked_while_it_lives_and_someone_elses_subfolder_is_refused(folder):
    with (
        claim_run_folder(folder / "ours"),
        pytest.raises(ConvdocError, match="another run is using"),
        claim_run_folder(folder / "ours"),
    ):
        pass
    assert names((folder / "ours").children()) == ["run.json"]
    (folder / "theirs/stages/notes.txt").write_bytes(b"mine")
    with (
        pytest.raises(ConvdocError, match="its stages would be overwritten"),
        claim_run_folder(folder / "theirs"),
    ):
        pass


@pytest.mark.nodes
def test_a_job_with_everything_on_gcs_resumes_from_its_checkpoint(uri, model, tmp_path):
    for name, source in (("data", EXAMPLE), ("roberta", model("roberta")), ("bart", model("bart"))):
        StoragePath.at(source).copy_to(StoragePath.at(uri(name)))
    settings = [f"data={uri('data')}", "reader.epochs=2", "reader.batch_size=1", "adapt.th_prob=0"]
    file, output = tmp_path / "job.yaml", StoragePath.at(uri("run"))
    file.write_text(dump_job(tiny_job(uri, uri("run"), *settings)))
    variables = {"XDG_CACHE_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    sent = []

    def interrupt(process):
        if not sent and "state.json" in names(output.files()):
            sent.append(process.terminate())

    stopped = convdoc("run", file, "scale.checkpoint_seconds=0", each_second=interrupt, **variables)
    assert stopped.status == 130, stopped.err
    ran = convdoc("run", file, **variables)
    assert ran.status == 0, ran.err
    assert "resumed at step" in ran.err, stopped.err + ran.err
    assert ran.addresses and all(address.is_loopback for address in ran.addresses)
    assert {"convdoc.log", "documents", "report.html", "tensorboard"} <= {*names(output.children())}
    assert names((output / "models").children()) == ["reader", "responder", "writer"]
    assert not [file for file in output.files() if "/checkpoints/" in file.path]

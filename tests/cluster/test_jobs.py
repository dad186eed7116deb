"""`ray job submit` on three nodes with S3, through every fault. The tests share one cluster and
run in order, since one of them takes a node away."""

import re
import time
from contextlib import suppress

import pytest
import requests
import yaml

from convdoc.corpus import tables
from convdoc.storage import StoragePath
from tests.cluster.conftest import HEAD

pytestmark = [pytest.mark.nodes, pytest.mark.timeout(2400)]

TINY = [
    "data=s3://bucket/data",
    "reader.model=s3://bucket/roberta",
    "reader.learning_rate=1e-3",
    "reader.epochs=1",
    "responder=null",
    "test=null",
    "mask=null",
    "pages.model=null",
]
JOB = [
    "jobs/run.py",
    "convdoc/example/job.yaml",
    *TINY,
    "reader.batch_size=2",
    "writer.model=s3://bucket/bart",
    "writer.epochs=2",
    "writer.max_new_tokens=32",
    "writer.beams=1",
    "target.documents=test-documents.jsonl",
    "adapt.batch_size=2",
    "adapt.keep=last",
    "adapt.th_anchor=0.9",
    "adapt.th_prob=0",
    "scale.workers=2",
    "scale.zero_stage=2",
]


def has_checkpoint(output, stage):
    """Returns a check for a complete checkpoint of `stage`, in its or a later phase's folder."""
    pattern = re.compile(rf"/{stage}-\w+/(checkpoints/)?step-\d+/state.json")

    def check():
        with suppress(OSError):
            return any(pattern.search(f.path) for f in (StoragePath.at(output) / "stages").files())

    return check


def results(output):
    folder = StoragePath.at(output)
    (labels,) = (s for s in (folder / "stages").children() if s.name.startswith("label-"))
    models = [
        (folder / f"models/{name}/model.safetensors").digest() for name in ("reader", "writer")
    ]
    documents = {
        file.below(folder): file.read_bytes()
        for file in (folder / "documents").files()
        if file.name not in ("changes.md", ".convdoc-files.json")  # both depend on the run's time
    }
    assert documents
    return models, list(tables.rows(labels / "labels")), documents


def test_the_jobs_api_wants_the_token(nodes):
    assert requests.get(f"http://{HEAD}:8265/api/jobs/", timeout=60).status_code == 401


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("output={own}/run", "does not see the driver's"),
        ("output=runs/lost", "which Ray deletes when the job ends"),
        ("scale.workers=8", "needs 8 CPUs, and the cluster has 3"),
    ],
)
def test_a_job_that_cannot_work_fails_at_once_with_its_cause(nodes, setting, cause):
    own = nodes.folder / "c/ray"  # each node has its own folder there
    job = nodes.submit(*JOB, "output=s3://bucket/refused", setting.format(own=own))
    assert nodes.wait(job) == "FAILED"
    assert cause in nodes.log(job).splitlines()[-1]


def test_a_sweep_outlives_a_killed_driver_and_shares_its_stages(nodes, tmp_path):
    output = StoragePath.at("s3://bucket/sweep")
    arguments = [
        "jobs/tune.py",
        "tune_spaces/labelling.yaml",
        "tune.job=convdoc/example/job.yaml",
        "tune.search=optuna",
        "tune.trials=6",
        "tune.space={adapt.th_prob: {uniform: [0, 0.06]}, adapt.n_best: {choice: [10, 20]}}",
        f"output={output}",
        *TINY,
        "target.documents=test-documents.jsonl",
        "writer=null",
        "adapt.discriminator=null",
        "adapt.learning_rate=1e-3",
    ]
    first = nodes.submit(*arguments)
    nodes.wait(first, lambda: " at f1 " in nodes.log(first))
    time.sleep(8)
    for _, driver in nodes.processes("python jobs/tune.py"):
        driver.kill()
    assert nodes.wait(first) == "FAILED"
    second = nodes.submit(*arguments)
    assert nodes.wait(second) == "SUCCEEDED", nodes.log(second)
    print(nodes.log(first), nodes.log(second))

    sweep = (output / "sweep.json").read_json()
    assert "Running 3 trials at a time" in nodes.log(second)
    assert len(sweep["trials"]) == 6
    assert all(trial["score"] is not None for trial in sweep["trials"])
    assert nodes.log(second).count(" started: ") < 6
    assert [s.name[:12] for s in (output / "stages").children()].count("train-reader") == 1
    (winner,) = (trial for trial in sweep["trials"] if trial["name"] == sweep["best"])
    best = yaml.safe_load((output / "best.yaml").read_bytes())
    assert best["adapt"]["th_prob"] == winner["settings"]["adapt.th_prob"]
    output.copy_to(StoragePath.at(tmp_path))


def test_faults_change_nothing_in_the_result(nodes):
    calm, stormy = "s3://bucket/calm", "s3://bucket/stormy"
    reference = nodes.submit(*JOB, f"output={calm}")
    assert nodes.wait(reference) == "SUCCEEDED", nodes.log(reference)

    arguments = [*JOB, f"output={stormy}", "scale.checkpoint_seconds=0"]
    jobs = [nodes.submit(*arguments)]

    def training(stage):
        nodes.wait(jobs[-1], has_checkpoint(stormy, stage))
        return nodes.processes("ray::RayTrainWorker")

    workers = training("train-reader")
    assert len({node for node, _ in workers}) == 2
    workers[0][1].kill()
    rival = nodes.submit(*arguments)
    assert nodes.wait(rival) == "FAILED"
    assert "another run is using" in nodes.log(rival).splitlines()[-1]

    training("train-writer")
    nodes.storage.kill()
    nodes.storage.wait()
    time.sleep(3)
    nodes.start_storage()

    nodes.wait(jobs[-1], lambda: nodes.processes("ray::MapWorker"))[0][1].kill()

    training("self-train")
    for _, driver in nodes.processes("python jobs/run.py"):
        driver.kill()
    assert nodes.wait(jobs[-1]) == "FAILED"
    jobs.append(nodes.submit(*arguments))

    nodes.script("kill", max(node for node, _ in training("discriminate")))
    nodes.wait(jobs[-1], lambda: "discriminate: round 1: trying again" in nodes.log(jobs[-1]))
    assert nodes.wait(jobs[-1]) == "SUCCEEDED", nodes.log(jobs[-1])

    logs = "".join(map(nodes.log, jobs))
    print(logs)
    for stage in ("train reader: source", "self train: round 1", "discriminate: round 1"):
        assert f"{stage}: resumed at step" in logs
    assert results(stormy) == results(calm)
    stored = [file.read_bytes() for file in StoragePath.at(stormy).files()]
    assert not any(nodes.secret.encode() in content for content in [*stored, logs.encode()])
    assert any(b"train/loss" in content for content in stored)


def test_a_stopped_job_resumes(nodes):
    output = "s3://bucket/stopped"
    settings = ["writer=null", "adapt=null", "reader.epochs=4", "scale.checkpoint_seconds=0"]
    first = nodes.submit(*JOB, f"output={output}", *settings)
    nodes.wait(first, has_checkpoint(output, "train-reader"))
    nodes.ray_job("stop", first)
    assert nodes.wait(first) == "STOPPED"
    second = nodes.submit(*JOB, f"output={output}", *settings[:3], "scale.workers=1")
    assert nodes.wait(second) == "SUCCEEDED", nodes.log(second)
    assert "the state of 2 workers is now spread over 1" in nodes.ray_job("logs", second)

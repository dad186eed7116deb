"""The commands in processes of their own, each with its own embedded Ray."""

import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from transformers import AutoModelForQuestionAnswering, AutoModelForSeq2SeqLM, AutoTokenizer

from convdoc.jobfile import dump_job
from tests.command import convdoc
from tests.tiny import EXAMPLE, events, read_jsonl, tiny_job, write_jsonl

pytestmark = pytest.mark.slow
DOCUMENTS, CONVERSATIONS = EXAMPLE / "test-documents.jsonl", EXAMPLE / "test-conversations.jsonl"
CORPUS = ["--documents", DOCUMENTS, "--conversations", CONVERSATIONS]


@pytest.fixture(scope="module")
def job(model, tmp_path_factory):
    """The whole main job with no compiler on the PATH: interrupted once, then run to its end."""
    folder = tmp_path_factory.mktemp("job")
    first = "[{documents: source-documents.jsonl, conversations: source-conversations.jsonl}]"
    overrides = [
        "validation={documents: source-documents.jsonl, conversations: source-conversations.jsonl}",
        "validation.share=0.25",
        f"writer.first={first}",
        "writer.check=false",  # so that few replies anchor, and the reader has some to label
        "adapt.th_prob=0",
        "scale.checkpoint_seconds=0",
        "reader.epochs=2",
        "reader.batch_size=1",
    ]
    file = folder / "job.yaml"
    file.write_text(dump_job(tiny_job(model, folder / "run", *overrides)))

    def interrupt(process):
        if not sent and list(folder.glob("run/stages/*/checkpoints/*/state.json")):
            process.send_signal(signal.SIGINT)
            sent.append(time.monotonic())

    sent, path = [], str(tmp_path_factory.mktemp("bin"))
    Path(path, "bash").symlink_to(shutil.which("bash"))  # Ray starts its workers through it
    for library in ("jax", "cupy"):  # each would claim the GPU, and here leaves a file instead
        (folder / f"site/{library}").mkdir(parents=True)
        trace = f"open({str(folder / f'{library}.imported')!r}, 'w').close()"
        (folder / f"site/{library}/__init__.py").write_text(trace)
    variables = {"PATH": path, "PYTHONPATH": str(folder / "site"), "HF_HUB_OFFLINE": "1"}
    stopped = convdoc("run", file, "scale.micro_batch=1", each_second=interrupt, **variables)
    stopped.seconds_to_stop = stopped.ended_at - sent[0]
    return file, folder / "run", stopped, convdoc("run", file, "scale.micro_batch=4", **variables)


def test_ctrl_c_leaves_no_process_and_a_run_that_resumes(job):
    *_, stopped, ran = job
    assert stopped.status == 130, stopped.err
    assert stopped.seconds_to_stop < 10
    assert not stopped.left_behind() and "The same command goes on" in stopped.err
    assert ran.status == 0, ran.err
    assert "resumed at step" in ran.err


def test_the_embedded_ray_keeps_to_loopback_and_leaves_no_process(job):
    ran = job[-1]
    assert len(ran.processes) > 5
    assert ran.addresses
    assert [address for address in ran.addresses if not address.is_loopback] == []
    assert not ran.left_behind()


def test_no_process_imports_a_library_that_would_claim_the_gpu(job):
    assert job[-1].status == 0
    assert list(job[1].parent.glob("*.imported")) == []


def test_the_report_says_how_fast_training_was_and_where_the_time_went(job):
    report = (job[1] / "report.html").read_text()
    assert "share of peak" in report and "where the time went" in report
    stages = json.loads((job[1] / "metrics.json").read_text())["stages"]
    with_speed = {stage["stage"].partition(":")[0] for stage in stages if stage["speed"]}
    models = {f"train {name}" for name in ("reader", "writer", "responder")}
    assert with_speed == {*models, "self train", "discriminate"}


def test_results_go_to_standard_output_and_chatter_to_the_log(job):
    _, run, _, ran = job
    assert "before adapting" in ran.out and "train reader: source" in ran.err
    assert "State API may be" not in (run / "convdoc.log").read_text()  # no dashboard is asked
    assert "INFO" in (run / "convdoc.log").read_text()
    assert "INFO" not in ran.out + ran.err and "pid=" not in ran.out + ran.err


def test_the_models_open_without_convdoc(job):
    models = job[1] / "models"
    heads = {"reader": AutoModelForQuestionAnswering, "writer": AutoModelForSeq2SeqLM}
    for name, head in (heads | {"responder": AutoModelForSeq2SeqLM}).items():
        network, loading = head.from_pretrained(models / name, output_loading_info=True)
        assert not loading["missing_keys"] and not loading["unexpected_keys"]
        if name != "reader":
            generation = network.generation_config
            assert (generation.forced_bos_token_id, generation.max_length) == (0, 512)
        assert len(AutoTokenizer.from_pretrained(models / name)) == network.config.vocab_size
    assert not [file for file in job[1].rglob("*") if file.suffix in (".pt", ".bin", ".pkl")]


def test_tensorboard_has_every_curve(job):
    tags = set()
    for folder in (job[1] / "tensorboard").iterdir():
        found = events(folder).Tags()
        tags.update(found["scalars"], found["histograms"], found["tensors"])
    training = "loss learning_rate gradient_norm tokens_per_second share_of_peak data_wait_share"
    assert tags >= {f"train/{name}" for name in training.split()}
    assert tags >= {"train/discriminator_accuracy", "labels/kept", "label_probability/reader"}
    assert tags >= {"validation/f1", "validation/em", "validation/rouge_l"}
    assert tags >= {"speed/time/text_summary", "speed/training/text_summary"}
    assert tags >= {"writer_validation/rouge_1", "documents/1/text_summary"}


def test_a_second_run_redoes_only_what_a_changed_setting_affects(job):
    _, run, *_ = job
    before = (run / "metrics.json").read_text()
    assert convdoc("run", run / "job.yaml", "responder.beams=2").status == 0
    metrics = json.loads((run / "metrics.json").read_text())
    redone = [stage["stage"] for stage in metrics["stages"] if not stage["reused"]]
    assert redone == ["respond: test replies", "score: test replies"]
    assert metrics["test"]["after"] == json.loads(before)["test"]["after"]


def test_predict_repeats_the_runs_own_score_and_says_where_it_has_no_document(job, tmp_path):
    run, out = job[1], tmp_path / "out" / "p.json"
    stray = {"id": "stray", "doc_id": "unknown", "turns": [{"role": "user", "text": "Hello?"}]}
    talks = write_jsonl(tmp_path / "c.jsonl", [*read_jsonl(CONVERSATIONS), stray])
    corpus = ["--documents", DOCUMENTS, "--conversations", talks]
    ran = convdoc(
        "predict", "--model", run / "models/reader", "--responder", run, *corpus, "--out", out
    )
    assert ran.status == 0, ran.err
    *answered, last = json.loads(out.read_text())
    texts = {page["id"]: page["text"] for page in read_jsonl(DOCUMENTS)}
    assert all(
        texts[a["doc_id"]][a["start"] : a["end"]] == a["prediction_text"] != "" for a in answered
    )
    assert (last["id"], last["no_answer_probability"], last["utterance"]) == ("stray_1", 1, "")
    assert "for want of a document: 1." in ran.err
    assert list(out.parent.iterdir()) == [out]
    scores = json.loads(convdoc("score", "--predictions", out, *CORPUS, "--json").out)
    reported = json.loads((run / "metrics.json").read_text())["test"]["replies"]
    assert {name: scores[name] for name in reported} == pytest.approx(reported)


@pytest.mark.extended
def test_predict_can_leave_out_the_questions_that_have_a_reply(job, tmp_path):
    talk = read_jsonl(CONVERSATIONS)[0]
    talks = write_jsonl(tmp_path / "c.jsonl", [talk | {"turns": talk["turns"][:3]}])
    corpus, out = ["--documents", DOCUMENTS, "--conversations", talks], tmp_path / "p.json"
    assert convdoc("predict", "--unanswered", "--model", job[1], *corpus, "--out", out).status == 0
    assert [found["id"] for found in json.loads(out.read_text())] == [f"{talk['id']}_3"]


def test_label_needs_no_model(tmp_path):
    assert convdoc("label", *CORPUS, "--out", tmp_path / "l.json").status == 0
    scores = json.loads(
        convdoc("score", "--predictions", tmp_path / "l.json", *CORPUS, "--json").out
    )
    assert scores["missing"] == 0 and scores["f1"] > 90


def test_a_failure_on_the_cluster_is_one_message_and_leaves_no_process(tmp_path):
    (tmp_path / "c.jsonl").write_text('{"id": 1, "turns": [{"role": "chef", "text": "x"}]}')
    corpus = ["--documents", DOCUMENTS, "--conversations", tmp_path / "c.jsonl"]
    ran = convdoc("label", *corpus, "--out", tmp_path / "l.json")
    assert (ran.status, ran.out) == (1, "")
    assert "c.jsonl, line 1: the speaker 'chef'" in ran.err.splitlines()[-1]
    assert "Traceback" not in ran.err
    assert not ran.left_behind()


def test_a_path_without_bash_is_named_at_once(tmp_path):
    ran = convdoc("label", *CORPUS, "--out", tmp_path / "l.json", PATH=str(tmp_path))
    assert ran.status == 1 and "bash, which is not on the PATH" in ran.err


def test_an_input_is_never_the_output():
    ran = convdoc("label", *CORPUS, "--out", CONVERSATIONS)
    assert ran.status == 1 and "holds no predictions" in ran.err


@pytest.mark.parametrize(
    "arguments",
    [
        ["--help"],
        ["inspect", *CORPUS],
        ["score", "--predictions", "p.json", *CORPUS],
        ["run", "sed=1"],
    ],
)
def test_light_commands_load_neither_ray_nor_torch(arguments, tmp_path):
    Path(tmp_path, "p.json").write_text("[]")
    command = [sys.executable, "-X", "importtime", "-m", "convdoc", *arguments]
    ran = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    loaded = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert ran.returncode == (arguments[0] == "run")
    assert "typer" in loaded and not loaded & {"ray", "torch"}


def test_a_task_that_imports_the_stages_loads_no_torch():
    check = "import sys, convdoc.pipeline; print({'torch', 'ray.data'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"

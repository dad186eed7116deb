import json
import shutil

import pytest
import ray
import yaml

import convdoc
from convdoc.jobfile import dump_job
from convdoc.sweep.ledger import TrialRecord
from convdoc.sweep.search import ledger_of, run_trials
from convdoc.sweep.space import load_space
from tests.tiny import EXAMPLE, events, read_jsonl, tiny_job, write_jsonl

GOOD, IDLE, BROKEN = 3e-3, 1e-9, 1e30


@pytest.fixture(scope="module")
def swept(cluster, model, tmp_path_factory):
    """A grid of three rates on a corpus whose answer is always the first sentence."""
    folder = tmp_path_factory.mktemp("sweep")
    texts = {page["id"]: page["text"] for page in read_jsonl(EXAMPLE / "source-documents.jsonl")}
    talks = read_jsonl(EXAMPLE / "source-conversations.jsonl")
    for talk in talks:
        for turn in talk["turns"][1::2]:
            turn["answer"] = {"start": 0, "end": texts[talk["doc_id"]].index(".") + 1}
    labelled = write_jsonl(folder / "c.jsonl", talks)
    overrides = [
        f"source.conversations={labelled}",
        f"validation={{documents: source-documents.jsonl, conversations: {labelled}, share: 0.25}}",
        "test=null",
        "writer=null",
        "responder=null",
        "adapt=null",
        "reader.epochs=2",
        "reader.batch_size=2",
        "scale.workers=1",
    ]
    space = {"reader.learning_rate": {"choice": [GOOD, IDLE, BROKEN]}}
    file = folder / "space.yaml"
    file.write_text(
        dump_job(tiny_job(model, folder / "run", *overrides))
        + yaml.safe_dump({"tune": {"search": "grid", "space": space}})
    )
    earlier = set(ray.util.placement_group_table())
    sweep = convdoc.tune(file)
    groups = [g for name, g in ray.util.placement_group_table().items() if name not in earlier]
    return groups, folder / "run", sweep


def test_a_poor_trial_stops_after_an_epoch_and_a_failed_one_ends_nothing(swept):
    groups, run, sweep = swept
    by_rate = {trial["settings"]["reader.learning_rate"]: trial for trial in sweep["trials"]}
    statuses = [by_rate[rate]["status"] for rate in (GOOD, IDLE, BROKEN)]
    assert statuses == ["finished", "stopped early", "failed"], sweep["trials"]
    assert "lower the learning_rate" in by_rate[BROKEN]["error"]
    assert len(list(run.glob("stages/train-reader-*/stage.json"))) == 3  # two epochs, and one
    assert {group["state"] for group in groups} == {"REMOVED"}


def test_the_best_job_is_finished_from_the_trials_own_stages(swept):
    _, run, sweep = swept
    assert convdoc.load_job(run / "best.yaml").reader.learning_rate == GOOD
    redone = [stage["stage"] for stage in sweep["metrics"]["stages"] if not stage["reused"]]
    assert redone == [
        f"{step}: target" for step in ("find passages", "group entries", "file entries")
    ]
    assert sweep["metrics"]["rounds"][0]["validation"]["f1"] == sweep["trials"][0]["score"]
    assert (run / "models/reader/model.safetensors").exists()
    assert (run / "sweep.html").read_text().count("<circle") == 2
    assert json.loads((run / "sweep.json").read_text())["best"] == sweep["best"]


def test_th_prob_and_n_best_change_the_labels_of_a_job_without_a_manual(cluster, model, tmp_path):
    overrides = ["source=null", "test=null", "writer=null", "responder=null", "adapt.held_out=0.3"]
    space = {"adapt.th_prob": {"choice": [0.9]}, "adapt.n_best": {"choice": [1, 20]}}
    file = tmp_path / "space.yaml"
    file.write_text(
        dump_job(tiny_job(model, tmp_path / "run", *overrides))
        + yaml.safe_dump({"tune": {"search": "grid", "space": space}})
    )
    assert [trial["status"] for trial in convdoc.tune(file)["trials"]] == ["finished"] * 2
    records = [
        json.loads(f.read_text())["facts"] for f in tmp_path.glob("run/stages/label-*/*.json")
    ]
    labellers = sorted(sorted(record["by"]) for record in records if "by" in record)
    # An untrained reader's best span has probability 1 among one span, and under 0.9 among twenty.
    assert labellers == [["entry"], ["entry", "reader"]]


def test_each_scored_trial_has_its_row_in_the_hparams_view(swept):
    rows = [events(folder) for folder in (swept[1] / "tensorboard").glob("trial-*")]
    assert len(rows) == 2
    for row in rows:
        assert b"reader.learning_rate" in b"".join(row.PluginTagToContent("hparams").values())
        assert row.Tags()["scalars"] == ["sweep/f1"]


@pytest.mark.extended
def test_a_sweep_resumes_from_its_ledger_and_runs_no_ended_trial_again(swept, new_run, tmp_path):
    run = shutil.copytree(swept[1], tmp_path / "run")
    assert [file.suffix for file in (run / "tune").rglob("*")] == [".json"]
    overrides = [
        f"output={run}",
        f"reader.learning_rate={GOOD}",
        "tune={search: optuna, trials: 2, space: {reader.max_answer_tokens: {integer: [9, 999]}}}",
    ]
    job, search = load_space(swept[1].parent / "space.yaml", overrides)
    ledger = ledger_of(job, search, ["fp32"])
    ledger.entries += [
        TrialRecord(1, {"reader.max_answer_tokens": 41}, "finished"),
        TrialRecord(2, {"reader.max_answer_tokens": 128}),
    ]
    ledger.entries[0].reports.append({"score": 1.25, "step": 1, "finished": True})
    ledger.save()

    context = new_run(run)
    sweep = run_trials(context, job, search)
    found = [(t["name"], *t["settings"].values(), t["score"]) for t in sweep["trials"]]
    assert found == [("2", 128, swept[2]["trials"][0]["score"]), ("1", 41, 1.25)]
    assert "trials that had ended: 1." in context.terminal.console.file.getvalue()
    assert run_trials(context, job, search) == sweep

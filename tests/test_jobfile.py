from pathlib import Path

import pytest

import convdoc
from convdoc import ConvdocError, load_job
from convdoc.jobfile import dump_job, resolve
from tests.tiny import EXAMPLE

BASE = ["output=out", f"target.conversations={EXAMPLE / 'target-conversations.jsonl'}"]


def test_overrides_reach_nested_keys_and_null_switches_a_stage_off():
    job = load_job(None, [*BASE, "adapt.discriminator.learning_rate=1e-4", "writer=null"])
    assert job.adapt.discriminator.learning_rate == 0.0001
    assert job.writer is None


@pytest.mark.parametrize(
    ("overrides", "runs"),
    [
        (["target.documents=manual"], True),
        (["target.documents=manual", "source=null"], False),
        (["target.documents=manual", "adapt.discriminator=null"], False),
        (["target.documents=manual", "adapt.documents=written"], False),
        ([], False),
        (["adapt.discriminator.on_written=true"], True),
    ],
)
def test_the_discriminator_needs_a_source_and_by_default_a_manual(overrides, runs):
    job = load_job(None, [*BASE, "source.conversations=labelled", *overrides])
    assert bool(job.domain_training) == runs


def test_a_path_is_taken_as_typed():
    assert load_job(None, [*BASE, "output=runs/a #2"]).output == "runs/a #2"
    assert load_job(None, [*BASE, "output=2026"]).output == "2026"


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("adapt.th_prb=0.4", "adapt.th_prb: unknown key; the nearest valid one is adapt.th_prob"),
        ("th_prob=0.4", "th_prob: unknown key; the nearest valid one is adapt.th_prob"),
        ("raeder.epochs=1", "raeder: unknown key; the nearest valid one is reader"),
        ("adapt.rounds=many", "adapt.rounds: got 'many'"),
        ("adapt.rounds=true", "adapt.rounds: should be a number"),
        ("adapt.th_prob=1.5", "adapt.th_prob: got 1.5"),
        ("reader.learning_rate=.nan", "reader.learning_rate: got nan"),
        ("scale.workers=0", "scale.workers: got 0.*or should be 'auto'"),
        ("reader.stride=512", "stride 512 leaves no room"),
        ("adapt.documents=real", "target.documents is not given"),
        ("output.folder=x", "output has no keys"),
        ("rounds", "write key=value"),
    ],
)
def test_a_bad_setting_is_refused_by_name(override, message):
    with pytest.raises(ConvdocError, match=message):
        load_job(None, [*BASE, override])


def test_a_missing_path_is_refused_with_its_key_and_nothing_is_written(tmp_path):
    overrides = [
        f"output={tmp_path / 'out'}",
        f"target.conversations={EXAMPLE}/target-conversation.jsonl",
    ]
    with pytest.raises(
        ConvdocError, match=r"target\.conversations: .* did you mean .*conversations"
    ):
        convdoc.run(None, overrides)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nseed: 2\n", "line 2 repeats the key seed"),
        ("format: 2\n", "upgrade convdoc"),
        ("- a\n", "key: value"),
        ("seed: !!python/object/apply:os.getpid []\n", "not valid YAML"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, text, message):
    (tmp_path / "job.yaml").write_text(text)
    with pytest.raises(ConvdocError, match=message):
        load_job(tmp_path / "job.yaml", BASE)


def test_a_secret_in_a_uri_is_refused_and_not_repeated():
    with pytest.raises(ConvdocError, match="holds a secret") as refusal:
        resolve(load_job(None, [*BASE, "output=s3://name:hush@bucket/run"]))
    assert "hush" not in str(refusal.value)


def test_a_resolved_job_reads_back_the_same_from_anywhere(tmp_path, monkeypatch):
    job = resolve(load_job(EXAMPLE / "job.yaml", [f"data={EXAMPLE}", "target.domains=dmv"]))
    assert job.test.domains == ["dmv"]
    (tmp_path / "job.yaml").write_text(dump_job(job))
    monkeypatch.chdir(tmp_path)
    assert resolve(load_job("job.yaml")) == job


def test_the_shipped_job_files_are_valid():
    files = list((Path(__file__).parents[1] / "jobs").glob("*.yaml"))
    outputs = [load_job(file).output for file in files if file.name != "runtime-env.yaml"]
    assert outputs
    assert len(set(outputs)) == len(outputs)


def test_paths_into_a_ray_jobs_upload_are_stored_relative_and_never_written_to(
    tmp_path, monkeypatch
):
    upload = tmp_path / "runtime_resources/working_dir_files/_ray_pkg_1"
    upload.mkdir(parents=True)
    (upload / "chats.jsonl").touch()
    monkeypatch.chdir(upload)
    job = resolve(load_job(None, ["target.conversations=chats.jsonl", f"output={tmp_path}"]))
    assert "conversations: ./chats.jsonl" in dump_job(job)
    with pytest.raises(ConvdocError, match="which Ray deletes"):
        resolve(load_job(job, ["output=runs/mine"]))


def test_a_key_or_a_file_in_the_wrong_place_is_led_to_the_target(tmp_path):
    with pytest.raises(ConvdocError, match=r"the nearest valid one is target\.columns"):
        load_job(None, [*BASE, "columns.text=Msg"])
    (tmp_path / "c.csv").write_text("id,role,text")
    with pytest.raises(ConvdocError, match=r"pass it as target\.conversations="):
        load_job(tmp_path / "c.csv")


def test_only_a_written_null_switches_a_section_off(tmp_path):
    file = tmp_path / "job.yaml"
    file.write_text(
        "output: o\ntarget: {conversations: c}\nmask:\n#  keep: [Acme]\nresponder: null\n"
        "writer:\nadapt:\n  discriminator:\nreader:\n  max_windows:\n"
    )
    job = load_job(file)
    assert job.mask and job.adapt.discriminator
    assert (job.responder, job.writer, job.reader.max_windows) == (None, None, None)
    with pytest.raises(ConvdocError, match="mask= has no value; write mask=null"):
        load_job(file, ["mask="])

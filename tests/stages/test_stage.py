import errno
from typing import Annotated

import pytest

from convdoc import ConvdocError
from convdoc.config import Added, Config, TrainingConfig
from convdoc.corpus.reading import in_share, text_key
from convdoc.jobfile import resolve
from convdoc.stages.corpora import read_corpora
from convdoc.stages.ingest import is_held_out
from convdoc.stages.publish import publish, withdraw
from convdoc.stages.stage import Artifact, fingerprint, stage
from convdoc.storage import StoragePath
from tests.tiny import EXAMPLE, conversation, read_jsonl, tiny_job, write_jsonl


def test_a_stage_runs_again_only_for_other_settings_or_content(new_run, tmp_path):
    calls = []

    @stage(version=1)
    def work(context, given, settings):
        calls.append(settings.epochs)
        return {}

    def call(name, text, epochs, **scale):
        (tmp_path / name).write_text(text)
        run = new_run(tmp_path / "run", **scale)
        work(run, Artifact.given(str(tmp_path / name)), TrainingConfig(epochs=epochs))
        return len(calls)

    assert [call("a", "x", 1), call("moved", "x", 1, workers=2)] == [1, 1]
    assert [call("a", "y", 1), call("a", "y", 2), call("a", "x", 1)] == [2, 3, 3]


def test_a_new_version_or_an_explicit_precision_runs_a_stage_again(new_run, tmp_path):
    calls = []

    def work(context):
        calls.append(context.scale.precision)
        return {}

    for version, precision in [(1, "auto"), (1, "fp32"), (1, "auto"), (2, "fp32"), (1, "fp32")]:
        stage(version)(work)(new_run(tmp_path, precision=precision))
    assert calls == ["auto", "fp32", "fp32"]


def test_an_added_setting_changes_the_fingerprint_only_when_it_leaves_its_old_value():
    class Before(Config):
        size: int = 1

    class After(Before):
        limit: Annotated[int | None, Added(None)] = 7

    class Section(Config):
        inner: list[After | Before]

    before = fingerprint(Section(inner=[Before()]))
    assert fingerprint(Section(inner=[After(limit=None)])) == before
    assert fingerprint(Section(inner=[After()])) != before


def test_a_failed_stage_does_not_count_and_leaves_nothing_to_the_next_try(new_run):
    @stage(version=1)
    def work(context):
        if not failed:
            failed.append(True)
            (context.out / "half").write_bytes(b"")
            raise OSError(errno.ENOSPC, "full")
        return {"files": len(context.out.files())}

    run, failed = new_run(), []
    with pytest.raises(ConvdocError, match=r"work: the disk is full.*output"):
        work(run)
    assert work(run).metadata == {"files": 0}


def test_conversations_of_the_test_set_are_kept_out_of_the_target(new_run, model, tmp_path):
    tested = [
        talk | {"id": f"new-{talk['id']}"}
        for talk in read_jsonl(EXAMPLE / "test-conversations.jsonl")
    ]
    file = write_jsonl(
        tmp_path / "c.jsonl", read_jsonl(EXAMPLE / "target-conversations.jsonl") + tested
    )
    job = resolve(tiny_job(model, tmp_path, f"target.conversations={file}"))
    metadata = read_corpora(new_run(), job).target.metadata
    assert metadata["conversations"] == 16
    assert metadata["notes"] == {"conversations kept out, as validation or test has them": 4}


def test_publishing_touches_only_its_own_unedited_files(tmp_path):
    def contents():
        return {file.name: file.read_text() for file in tmp_path.glob("*.md")}

    folder = StoragePath.at(tmp_path)
    publish(folder, "1", lambda: [("a.md", b"1"), ("b.md", b"1"), ("c.md", b"1")])
    (tmp_path / "c.md").write_text("edited")
    (tmp_path / "mine.md").write_text("mine")
    for name in ("c.md", "mine.md"):
        with pytest.raises(ConvdocError, match=f"{name} was written or edited by someone else"):
            publish(folder, "2", lambda name=name: [("a.md", b"2"), (name, b"2")])
        assert contents()["a.md"] == "1"
    publish(folder, "3", lambda: [("a.md", b"3")])
    assert contents() == {"a.md": "3", "c.md": "edited", "mine.md": "mine"}
    withdraw(folder)
    assert contents() == {"c.md": "edited", "mine.md": "mine"}


def test_a_test_share_of_the_targets_file_leaves_its_share_held_out():
    talks = [conversation(f"user: question {number}") for number in range(2000)]
    left = [talk for talk in talks if not in_share(text_key(talk), 0.2)]
    assert sum(is_held_out(talk, 0.1) for talk in left) / len(left) == pytest.approx(0.1, abs=0.02)

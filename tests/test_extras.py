"""The core works without the extras, and a feature that needs one names it."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import convdoc
from convdoc.extras import EXTRAS
from tests.tiny import EXAMPLE

CHATS = EXAMPLE / "target-chats.csv"
MODULES = [module for _, modules in EXTRAS.values() for module in modules]
LLM = "pages.llm={url: 'http://localhost:1/v1', model: m}"


def test_each_extra_that_an_error_names_exists():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    (everything,) = project["optional-dependencies"]["all"]
    assert EXTRAS.keys() <= project["optional-dependencies"].keys()
    assert EXTRAS.keys() <= set(re.findall(r"\w+", everything))


def test_the_main_job_and_the_commands_import_no_extra():
    imports = "convdoc.pipeline, convdoc.sweep.search, convdoc.knowledge.rewording, convdoc.cli"
    script = f"import sys; sys.modules.update(dict.fromkeys({MODULES})); import {imports}"
    script += "; [getattr(convdoc, name) for name in convdoc.__all__]"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("extra", "command"),
    [
        ("pdf", lambda: convdoc.inspect("manual.pdf")),
        ("xlsx", lambda: convdoc.inspect(None, "chats.xlsx")),
        ("xlsx", lambda: convdoc.label(EXAMPLE / "test-documents.jsonl", CHATS, "labels.xlsx")),
        ("datasets", lambda: convdoc.inspect(None, "hub:example/corpus")),
        ("serve", lambda: convdoc.serving("reader", "pages").__enter__()),
        ("llm", lambda: convdoc.write(CHATS, "pages", overrides=[LLM])),
        ("llm", lambda: convdoc.run(None, [f"target.conversations={CHATS}", "output=run", LLM])),
        ("optuna", lambda: convdoc.tune("space.yaml")),
    ],
)
def test_a_missing_extra_is_named_before_any_work(extra, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("manual.pdf").write_bytes(b"%PDF-1.4")
    Path("chats.xlsx").write_bytes(b"PK")
    Path("space.yaml").write_text(
        f"output: run\ntarget: {{conversations: {CHATS}}}\n"
        "tune: {search: optuna, space: {adapt.th_prob: {uniform: [0, 1]}}}"
    )
    for module in EXTRAS[extra][1]:
        monkeypatch.setitem(sys.modules, module, None)  # as if it were not installed
    with pytest.raises(convdoc.ConvdocError, match=rf"needs convdoc's extra '{extra}'"):
        command()
    assert len(list(tmp_path.iterdir())) == 3

"""`convdoc check` and `convdoc serve`, on a page that convdoc could have written."""

import json
import os
import signal
import socket
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor, as_completed

import psutil
import pytest
from typer.testing import CliRunner

import convdoc
from convdoc.cli import app
from convdoc.evaluate.checks import Case, read_cases
from convdoc.service.deployments import QUEUED
from convdoc.storage import StoragePath
from tests.test_ask import PAGE

TOKEN, ASKED = "secret-token", "What does a bill on paper cost?"


@pytest.fixture
def pages(tmp_path):
    (tmp_path / "pages").mkdir()
    (tmp_path / "pages/bills.md").write_text(PAGE)
    return tmp_path / "pages"


def test_check_grades_each_question_and_can_gate_a_release(model, pages, tmp_path):
    rows = [
        "Our questions;",
        "",
        "Question;Expected answer",
        f"{ASKED};two euros a month",
        f"{ASKED} <script>;3 euros a month",
        f"{ASKED};A paper bill does not cost 2 euros.",
        "Do you sell hats?;Yes, in blue",
        "Is the moon made of cheese?;",
    ]
    (tmp_path / "q.csv").write_text("\n".join(rows))
    arguments = [
        "--model",
        model("roberta"),
        "--documents",
        pages,
        "--questions",
        tmp_path / "q.csv",
    ]
    arguments += ["--out", tmp_path / "check.html", "--json", "--threshold", "0.5"]
    ran = CliRunner().invoke(app, ["check", *map(str, arguments)])
    result = json.loads(ran.stdout)
    assert [result[name] for name in ("right", "wrong", "declined", "rightly_declined")] == [
        1,
        2,
        1,
        1,
    ]
    assert ran.exit_code == 3 and result["cases"][0]["verdict"] == "wrong"
    assert (
        "&lt;script&gt;" in (page := (tmp_path / "check.html").read_text())
        and "<script" not in page
    )
    plain = CliRunner().invoke(app, ["check", *map(str, arguments[2:-3])]).stdout
    assert "Do you sell hats?: declined" in plain and "moon" not in plain
    with pytest.raises(convdoc.ConvdocError, match="holds something else"):
        convdoc.check(model("roberta"), pages, tmp_path / "q.csv", pages / "bills.md")


def test_a_question_without_an_answer_field_is_an_error_and_not_a_decline(tmp_path):
    (file := tmp_path / "q.jsonl").write_text(
        '{"question": "a?", "answer": null}\n{"question": "b?", "anwser": "c"}'
    )
    cases = read_cases(StoragePath.at(file))
    assert next(cases) == Case("a?", None)
    with pytest.raises(convdoc.ConvdocError, match=r"line 2.*one `answer` field"):
        next(cases)


def test_another_address_needs_a_token(model, pages, monkeypatch):
    monkeypatch.delenv("CONVDOC_TOKEN", raising=False)
    with (
        pytest.raises(convdoc.ConvdocError, match="CONVDOC_TOKEN"),
        convdoc.serving(model("roberta"), pages, "0.0.0.0"),
    ):
        pass


def call(url, body=None, token=TOKEN):
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    request = urllib.request.Request(url, body and json.dumps(body).encode(), headers)
    try:
        with urllib.request.urlopen(request) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def chat(text):
    return {"messages": [{"role": "user", "content": text}]}


def test_the_service_answers_refuses_follows_edits_and_outlives_a_replica(
    cluster, model, pages, monkeypatch
):
    monkeypatch.setenv("CONVDOC_TOKEN", TOKEN)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with convdoc.serving(model("roberta"), pages, port=port) as address:
        url = f"{address}/answer"

        def answer(text=ASKED):
            status, body = call(url, chat(text))
            assert status == 200, body
            return json.loads(body)["text"]

        assert (
            answer() == "A paper bill costs 2 euros a month."
            and answer("Do you sell hats?") is None
        )
        assert call(url, chat(ASKED), "wrong")[0] == call(f"{address}/metrics", token="")[0] == 401
        assert call(url, chat("x" * 70_000))[0] == 413
        status, body = call(url, {"messages": [{"role": "Amara", "content": "Okonkwo"}]})
        assert status == 422 and "Amara" not in body and "Okonkwo" not in body
        assert call(f"{address}/health", token="")[0] == 200
        assert "/answer" in json.loads(call(f"{address}/openapi.json")[1])["paths"]
        assert 'convdoc_requests_total{outcome="declined"} 1.0' in call(f"{address}/metrics")[1]

        (pages / "bills.md").write_text(PAGE.replace("2 euros", "3 euros"))
        deadline = time.monotonic() + 60
        while "3 euros" not in answer():
            assert time.monotonic() < deadline
            time.sleep(0.3)

        family = psutil.Process().children(recursive=True)
        (replica,) = (p for p in family if "convdoc:Replica" in " ".join(p.cmdline()))
        with ThreadPoolExecutor(flood := 2 * QUEUED) as threads:
            replica.suspend()
            try:
                sent = [threads.submit(call, url, chat(ASKED)) for _ in range(flood)]
                assert next(as_completed(sent, timeout=20)).result()[0] == 503
            finally:
                replica.resume()
            assert [future.result()[0] for future in sent].count(200) >= QUEUED

        with ThreadPoolExecutor(8) as threads:
            waiting = [threads.submit(answer) for _ in range(24)]
            os.kill(replica.pid, signal.SIGKILL)
            assert all("3 euros" in future.result() for future in waiting)

"""`convdoc.write` with the default models: next week's update, and a language model."""

import json
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import convdoc
from convdoc.config import LanguageModelConfig
from convdoc.knowledge.llm import LanguageModel
from convdoc.storage import StoragePath

KEY = "sk-very-secret-0123"
WEEK_1 = [
    ("2026-03-02", "How long does a refund take?", "Refunds take five working days."),
    ("2026-03-03", "Can I pay with a cheque?", "Sorry, we do not accept cheques."),
    ("2026-03-04", "How long is the warranty?", "The warranty lasts two years."),
]
WEEK_2 = [
    ("2026-03-09", "When is my refund paid?", "Refunds take ten working days."),
    ("2026-03-10", "What is the warranty?", "The warranty lasts 2 years."),
    ("2026-03-11", "What does delivery cost?", "Delivery is free on orders over 50 euros."),
    ("2026-03-12", "Do you take cheques?", "We do not accept cheques."),
]


def write(folder, exchanges, *overrides):
    rows = [
        f'{day},{day} 09:0{n},{role},"{text}"'
        for day, *texts in exchanges
        for n, (role, text) in enumerate(zip(("customer", "agent"), texts, strict=True))
    ]
    (file := folder / "chats.csv").write_text("\n".join(["conversation_id,time,role,text", *rows]))
    return convdoc.write(file, folder / "pages", overrides=["mask=null", *overrides])


def public(folder):
    private = {"index.md", "review.md", "changes.md"}
    return {f: f.read_text() for f in (folder / "pages").glob("*.md") if f.name not in private}


def test_next_weeks_export_adds_to_the_pages_and_overwrites_nothing(cluster, tmp_path):
    assert write(tmp_path, WEEK_1) == {"pages": 3, "entries": 3, "drafts": 0}
    next(file for file, text in public(tmp_path).items() if "cheques" in text).unlink()
    before = public(tmp_path)
    assert write(tmp_path, WEEK_1 + WEEK_2) == {"pages": 3, "entries": 3, "drafts": 1}
    after = public(tmp_path)
    assert before.items() < after.items() and "over 50 euros" in "".join(after.values())
    review = (tmp_path / "pages/review.md").read_text()
    assert "ten working days" in review and "2026-03-09" in review
    assert "five working days.” (1 conversation, 2026-03-02)" in review
    assert "Read 4 new conversations" in (tmp_path / "pages/changes.md").read_text()
    (tmp_path / "pages/review.md").write_text(review.replace("[ ]", "[x]"))
    assert write(tmp_path, WEEK_2) == {"pages": 3, "entries": 4, "drafts": 0}
    assert len(json.loads((tmp_path / "pages/topics.json").read_text())) == 7


@pytest.fixture
def server(tmp_path):
    """A real OpenAI-compatible server with a tiny model."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", "--host", "127.0.0.1"]
    with (tmp_path / "server.log").open("w") as log:
        process = subprocess.Popen(
            [*command, "--port", str(port), "--dtype", "float32"], stdout=log, stderr=log
        )
    try:
        while process.poll() is None:
            with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
                break
            time.sleep(0.5)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        process.terminate()
        process.wait()


def test_a_language_model_is_called_for_each_entry_and_title(
    cluster, server, tmp_path, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    repeated = [(f"2026-04-0{day}", *WEEK_1[0][1:]) for day in range(1, 6)]
    llm = f"pages.llm.url={server}", "pages.llm.model=HuggingFaceTB/SmolLM2-135M-Instruct"
    assert write(tmp_path, repeated, *llm)["tokens"] > 300
    assert "tokens in 2 calls" in (tmp_path / "pages/changes.md").read_text()
    (text,) = public(tmp_path).values()
    assert "five working days" in text or "5 working days" in text
    files = (file for file in (tmp_path / "pages").rglob("*") if file.is_file())
    assert not any(KEY.encode() in file.read_bytes() for file in files)


def test_unmasked_text_goes_to_no_other_machine(tmp_path):
    with pytest.raises(convdoc.ConvdocError, match="unmasked"):
        write(tmp_path, WEEK_1, "pages.llm.url=https://llm.invalid/v1", "pages.llm.model=m")


@pytest.fixture
def faulty(tmp_path):
    """Returns a client of a server that answers with each of some (status, content) in turn."""
    script = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            status, content = script.pop(0)
            body = {"choices": [{"message": {"content": content}}], "error": content}
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    def client(*replies):
        script.extend(replies)
        settings = LanguageModelConfig(url=f"http://127.0.0.1:{running.server_port}", model="m")
        return LanguageModel(settings, KEY, StoragePath.at(tmp_path))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever).start()
        yield client
        running.shutdown()


def test_calls_are_retried_and_cached_and_a_malformed_reply_has_no_fields(faulty):
    model = faulty((503, ""), (429, ""), (200, 'Sure! ```json\n{"title": "Fees"}```'), (200, "{no"))
    for text, fields in (("a", {"title": "Fees"}), ("a", {"title": "Fees"}), ("b", {})):
        assert model.predict([[{"role": "user", "content": text}]]) == [fields]
    assert (model.usage["calls"], model.usage["cached"]) == (2, 1)


def test_a_refusal_does_not_repeat_the_key(faulty):
    with pytest.raises(convdoc.ConvdocError, match="401; set OPENAI_API_KEY") as caught:
        faulty((401, f"Wrong key {KEY}")).predict([[{"role": "user", "content": "a"}]])
    assert KEY not in str(caught.value) and caught.value.__context__ is None

import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import convdoc
from convdoc import ConvdocError
from convdoc.corpus.questions import questions_of
from convdoc.corpus.reading import CorpusReader
from tests.tiny import DOC2DIAL, EXAMPLE, needs_data, read_jsonl, write_jsonl

DOCUMENTS, CONVERSATIONS = (
    EXAMPLE / "source-documents.jsonl",
    EXAMPLE / "source-conversations.jsonl",
)
TURNS = [{"role": "user", "text": "Hi"}, {"role": "expert", "text": "Hello"}]


def read(conversations, documents=DOCUMENTS, labels="keep"):
    return list(CorpusReader(str(documents)).conversations(str(conversations), labels))


@needs_data
@pytest.mark.parametrize(
    ("name", "domains", "conversations", "questions"),
    [
        ("doc2dial_dial_train.json", None, 440, 2640),
        ("doc2dial_dial_train.json", ["DMV"], 110, 659),
        ("doc2dial_dial_validation.json", None, 111, 668),
        ("doc2dial_dial_finaltest.json", None, 787, 2037 + 787),
        (".", None, 440, 2640),
    ],
)
def test_doc2dial_has_its_published_counts(name, domains, conversations, questions):
    counts = convdoc.inspect(DOC2DIAL, DOC2DIAL / name, domains)
    assert (counts["conversations"], counts["questions"]) == (conversations, questions)


@needs_data
def test_doc2dial_is_read_without_its_wrapper_and_without_documents():
    assert convdoc.inspect(None, DOC2DIAL / "doc2dial_dial_testdev.json")["conversations"] == 198


@needs_data
def test_an_official_answer_runs_from_its_first_clause_to_its_last():
    sample = DOC2DIAL / "official-sample"
    (page,) = json.loads((sample / "doc2dial_doc.json").read_text())["doc_data"]["dmv"].values()
    conversations = read(sample, sample)
    first = next(questions_of(conversations[0]))
    assert len(conversations) == 12
    assert first["id"] == conversations[0]["id"] + "_1"
    assert first["answer"]["text"] == page["spans"]["6"]["text_sp"] + page["spans"]["7"]["text_sp"]
    assert conversations[0]["turns"][0]["answer"] is None  # a user's references are no labels


def shout(record):
    turns = [
        {"Role": t["role"].upper(), "TEXT": t["text"], "answer": t.get("answer")}
        for t in record["turns"]
    ]
    return {"ID": record["id"], " Doc_ID": record["doc_id"], "Turns": turns}


def test_other_ways_of_saving_give_the_same_conversations(tmp_path):
    records, text = read_jsonl(CONVERSATIONS), CONVERSATIONS.read_text()
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "a.parquet")
    (tmp_path / "b.JSONL").write_bytes(("\ufeff" + text.replace("\n", "\r\n\r\n")).encode())
    (tmp_path / "c.json").write_text(json.dumps({"version": 1, "data": records}, indent=2))
    (tmp_path / "d.jsonl.gz").write_bytes(gzip.compress(text.encode()))
    write_jsonl(tmp_path / "e.jsonl", map(shout, records))
    for file in tmp_path.iterdir():
        assert read(file) == read(CONVERSATIONS), file


def test_a_folder_reports_its_repeats_and_the_files_that_it_passes_over(tmp_path):
    for name in ("a.jsonl", "b.jsonl"):
        write_jsonl(tmp_path / name, [{"id": 1, "turns": TURNS}])
    (tmp_path / "notes.docx").touch()
    counts = convdoc.inspect(None, tmp_path)
    assert counts["conversations"] == 1
    assert counts["notes"] == {"repeated conversations skipped": 1}
    assert counts["files"][str(tmp_path / "notes.docx")].startswith("skipped")


def test_dropped_labels_are_gone_even_if_they_are_wrong(tmp_path):
    turns = [TURNS[0], TURNS[1] | {"answer": {"start": 5, "end": 10**6}}]
    file = write_jsonl(tmp_path / "c.jsonl", [{"id": 1, "doc_id": "Your account", "turns": turns}])
    assert [turn["answer"] for turn in read(file, labels="drop")[0]["turns"]] == [None, None]
    with pytest.raises(ConvdocError, match="line 1: turn 2: the answer 5 to 1000000 lies outside"):
        read(file)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            '{"id": 1, "turns": [{"role": "chef", "text": "x"}]}',
            "line 1: the speaker 'chef' is neither",
        ),
        ('\n{"id": 1, "turns": [{"role": "user"}]}', "line 2: turns 1 text: Field required"),
        ('{"id": 1, "turns": [}', "line 1 is not valid JSON"),
        ('{"name": 1}', "line 1: no format has the fields name"),
        ("[1]", "should be an object"),
        ("", "holds no conversations"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
        ("\udcff\udcfe{", "not UTF-8"),
        (
            '{"id": 1, "turns": [{"role": "user", "text": "a"}]}\n'
            '{"id": 1.0, "turns": [{"role": "user", "text": "b"}]}',
            "line 2: an earlier conversation has the same id",
        ),
    ],
)
def test_bad_input_is_refused_with_its_place(tmp_path, content, message):
    (tmp_path / "c.jsonl").write_text(content, errors="surrogateescape")
    with pytest.raises(ConvdocError, match=message):
        read(tmp_path / "c.jsonl")


def test_a_document_among_conversations_is_counted_rather_than_lost(tmp_path):
    file = write_jsonl(tmp_path / "c.jsonl", [{"id": 1, "turns": TURNS}, {"id": 2, "text": "Hi"}])
    assert convdoc.inspect(None, file)["notes"] == {"records that are no conversations skipped": 1}


def test_an_unknown_domain_names_those_that_exist(tmp_path):
    file = write_jsonl(tmp_path / "c.jsonl", [{"id": 1, "domain": "dmv", "turns": TURNS}])
    for domains in (["dvm"], ["dmv", "dvm"]):
        with pytest.raises(ConvdocError, match="its domains are dmv"):
            convdoc.inspect(None, file, domains)


@pytest.mark.parametrize(
    "content",
    [
        'id,text\nfees,"One, two."\n',
        "Help pages\n\nID;Text\n  \nfees;One, two.\n",
        "id\ttext\r\nfees\tOne, two.\t\r\n",
    ],
)
def test_a_table_is_read_however_it_was_saved(tmp_path, content):
    (tmp_path / "d.csv").write_text(content)
    assert CorpusReader(str(tmp_path / "d.csv")).documents["fees"]["text"] == "One, two."


@pytest.mark.parametrize(
    ("rows", "message"),
    [("a,One, two.\n", "row 2 has more cells"), ('a,"One\nb,Two\n', "unexpected end of data")],
)
def test_a_table_that_would_lose_text_is_refused(tmp_path, rows, message):
    (tmp_path / "d.csv").write_text("id,text\n" + rows)
    with pytest.raises(ConvdocError, match=message):
        CorpusReader(str(tmp_path / "d.csv"))

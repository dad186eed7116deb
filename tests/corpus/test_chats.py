import gzip
import json
import os
import random
import time
from datetime import datetime, timedelta

import datasets
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import convdoc
from convdoc import ConvdocError
from convdoc.corpus.questions import questions_of
from convdoc.corpus.reading import CorpusReader
from tests.corpus.exports import read, save
from tests.tiny import DATA, needs_data, write_jsonl

TALKS = {
    "7": [("user", "=1+1, is it free?"), ("expert", 'Yes; "free".\nReally.'), ("user", "5")],
    "b": [("user", "Is a < b & c?"), ("expert", "Use the <b> tag.")],
}
BEGAN = datetime(2026, 3, 12, 23, 58)
ROWS = [
    (name, {"user": "Customer", "expert": "AGENT"}[role], text, BEGAN + timedelta(minutes=n))
    for name, turns in TALKS.items()
    for n, (role, text) in enumerate(turns)
]
HEADER = ["Conversation ID", "Author Type", "Body", "Created At"]


def test_every_shape_gives_the_same_conversations(tmp_path):
    records = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
    save(tmp_path / "a.csv", [["Export of chats"], [], HEADER, *ROWS[:2], [], *ROWS[2:]], ";")
    save(tmp_path / "b.TSV", [HEADER, *ROWS], "\t")
    (tmp_path / "c.csv.gz").write_bytes(gzip.compress((tmp_path / "a.csv").read_bytes()))
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "d.parquet")
    (tmp_path / "e.json").write_text(
        json.dumps({"messages": records, "page": {"n": 1}}, default=str)
    )
    datasets.Dataset.from_list(records).save_to_disk(tmp_path / "f")
    book = openpyxl.Workbook()
    book.active.append(["About this export", "March"])
    sheet = book.create_sheet("Messages")
    for row in [["Chats"], HEADER, *((7 if n == "7" else n, *rest) for n, *rest in ROWS)]:
        sheet.append(row)
    book.save(tmp_path / "g.xlsx")
    for name, (key, who, what, roles) in {
        "h.jsonl": ("messages", "role", "content", ("user", "assistant")),
        "i.jsonl": ("conversations", "from", "value", ("human", "gpt")),
    }.items():
        spoken = {
            talk: [{who: roles[role == "expert"], what: text} for role, text in turns]
            for talk, turns in TALKS.items()
        }
        system = {who: "system", what: "Be kind."}
        write_jsonl(tmp_path / name, [{"id": n, key: [system, *t]} for n, t in spoken.items()])
    for file in tmp_path.iterdir():
        assert read(file) == TALKS, file


@pytest.mark.parametrize(
    "spelt",
    [
        "%Y-%m-%dT%H:%M:%SZ",
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%Y %H:%M",
        "%b %d, %Y %H:%M",
        "%s",
    ],
)
def test_rows_in_any_order_and_any_file_are_ordered_by_their_times(tmp_path, spelt):
    rows = [(*row[:3], row[3].strftime(spelt)) for row in ROWS]
    random.Random(1).shuffle(rows)
    save(tmp_path / "part-1.csv", [HEADER, *rows[:3]])
    save(tmp_path / "part-2.csv", [HEADER, *rows[2:]])  # they overlap
    save(tmp_path / "other.csv", [["x", "y"], [1, 2]])
    assert read(tmp_path / "part-*.csv") == TALKS


def test_dates_with_two_readings_are_an_error_only_where_the_order_depends_on_them(tmp_path):
    rows = [["id", "role", "text", "time"], [1, "user", "a", "01/02/2026"]]
    same = save(tmp_path / "a.csv", [*rows, [1, "agent", "b", "01/03/2026"]])
    other = save(tmp_path / "b.csv", [*rows, [1, "agent", "b", "02/01/2026"]])
    assert read(same) == read(other, day_first=False) == {"1": [("user", "a"), ("expert", "b")]}
    assert read(other, day_first=True) == {"1": [("expert", "b"), ("user", "a")]}
    with pytest.raises(ConvdocError, match="'01/02/2026' has the day or the month first"):
        read(other)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["id", "role", "message", "body"], [1, "user", "a", "b"]], "'message' or 'body'; choose"),
        ([["id", "who", "text"], [1, "user", "a"]], "no column holds the role; .* id, who, text"),
        ([["nr", "wer", "was"], [1, "user", "a"]], "no format has the fields nr, wer, was"),
        ([["id", "role", "text"], [1, "user", "a"], [1, "chef", "b"]], "row 3: the speaker 'chef'"),
        ([["id", "role", "text"], ["", "user", "a"]], "row 2: the row has no conversation id"),
        ([["id", "role", "text", "Text"], [1, "user", "a", "b"]], "two columns are called 'text'"),
        ([["id", "role", "text"], *[[1, "user", "a"]] * 10_001], "more than 10,000 messages"),
        ([["id", "role", "text"], [1, "user", "a" * 1_000_001]], "longer than 1,000,000"),
        (
            [["id", "role", "text", "time"], *[[1, "user", "a", "soon"]] * 2],
            "row 2: the value in the column time is not a time",
        ),
        ([["id", "role", "text"], [1, "user", "a"], [2, "agent", "b"]], "to hold message ids"),
        ([[1, "user", "I am Jo Doe"], [1, "agent", "b"]], "c.csv has no header"),
    ],
)
def test_a_doubt_is_an_error_that_names_the_choices(tmp_path, rows, message):
    with pytest.raises(ConvdocError, match=message):
        read(save(tmp_path / "c.csv", rows))


def test_settings_map_other_names_and_inspect_says_what_stayed_out(tmp_path):
    rows = [["Nr", "Wer", "Was", "public"], [1, "Kunde", "a", "TRUE"], [1, "bot", "b", "TRUE"]]
    file = save(tmp_path / "c.csv", [*rows, [1, "Koch", "c", "FALSE"], [1, "Koch", "d", "TRUE"]])
    keys = [
        "columns.conversation_id=Nr",
        "columns.role=Wer",
        "columns.text=Was",
        "user_roles=Kunde",
    ]
    counts = convdoc.inspect(None, file, None, [*keys, "expert_roles=Koch"])
    assert (counts["turns"], counts["questions"]) == (2, 1)
    assert counts["notes"] == {"bot messages skipped": 1, "note messages skipped": 1}
    assert (
        convdoc.inspect(None, file, None, [*keys, "expert_roles=[Koch, bot, note]"])["turns"] == 4
    )


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (
            "<div>Fees &amp; more<br>Pay <b>now</b>.</div><style>p{}</style>",
            "Fees & more\nPay now.",
        ),
        ('<p>Pay.</p><div class="gmail_quote"><div>On Monday</div>Old</div>', "Pay."),
        ('<p>See <a href="https://a.example/x">this</a>.</p>', "See this (https://a.example/x)."),
        ("Pay.\n\nOn Mon, 2 Mar 2026, A <a@b.example> wrote:\n> Old\n> words", "Pay."),
        ("On Mon, A wrote:\n> Is it free?\nIt is free.", "It is free."),
        ("Pay.\n\nFrom: A <a@b.example>\nSent: Monday\nTo: B\n\nOld words", "Pay."),
        ("Pay.\n\nKind regards,\nAda\nBilling Team", "Pay."),
        ("Pay.\n-- \nAda, who has worked here for a great many happy years now.", "Pay."),
        ("Hi,\nThanks, it takes five days.", "Hi,\nThanks, it takes five days."),
        ("Hi,\nThank you,\nRefunds take five days.", "Hi,\nThank you,\nRefunds take five days."),
        ("Run this:\n> ipconfig /flushdns", "Run this:\n> ipconfig /flushdns"),
        ("Do this:\n--\nOpen the app", "Do this:\n--\nOpen the app"),
        ('<p class="signature-help">Sign here.</p>', "Sign here."),
        ("<p>Pay <![if x]>now <![y z]>& then</p><p hidden>a<p>Go &amp", "Pay now & then\nGo &"),
        ("Cut \ud83d", "Cut ?"),
        ("Pay\xa010&nbsp;euros", "Pay 10 euros"),
        ("Bring:\n- a card\n- a photo", "Bring:\n- a card\n- a photo"),
        ("A ticket\nFrom: Leeds\nTo: York", "A ticket\nFrom: Leeds\nTo: York"),
    ],
)
def test_a_body_becomes_its_own_words_and_loses_none(tmp_path, body, expected):
    file = write_jsonl(tmp_path / "c.jsonl", [{"id": 1, "role": "agent", "text": body}])
    assert read(file) == {"1": [("expert", expected)]}


def test_a_second_yes_on_one_day_stays_and_an_extra_column_changes_nothing(tmp_path):
    said = [("expert", "Veteran?"), ("user", "Yes"), ("expert", "Over 65?"), ("user", "Yes")]
    rows = [[1, *turn, "2026-03-02", "KB 7"] for turn in said]
    for name in ("a.csv", "copy.csv"):
        save(tmp_path / name, [["id", "role", "text", "date", "article"], *rows])
    assert read(tmp_path / "a.csv") == read(tmp_path) == {"1": said}


def test_records_beside_a_list_are_read_too(tmp_path):
    first, second = ({"id": n, "messages": [{"role": "user", "content": "a"}]} for n in "12")
    content = {"open": [first], "closed": {"items": [second]}, "page": {"next": None}}
    (tmp_path / "c.json").write_text(json.dumps(content))
    assert read(tmp_path).keys() == {"1", "2"}


@pytest.mark.parametrize("body", ["</p>" + "<a " * 300_000, "a\n" + "> b\n" * 200_000], ids=len)
def test_the_longest_message_is_read_in_seconds(tmp_path, body):
    began = time.process_time()
    read(write_jsonl(tmp_path / "c.jsonl", [{"id": 1, "role": "agent", "text": body}]))
    assert time.process_time() - began < 10


def test_a_pickled_column_is_refused_and_never_loaded(tmp_path):
    from ray.data.extensions import ArrowPythonObjectArray

    class Mark:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    extra = pa.StructArray.from_arrays([ArrowPythonObjectArray.from_objects([Mark()])], ["inner"])
    table = pa.table({"id": [1], "role": ["user"], "text": ["a"], "extra": extra})
    pq.write_table(table, tmp_path / "c.parquet")
    with pytest.raises(ConvdocError, match="'extra' holds pickles"):
        read(tmp_path / "c.parquet")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.csv.gz", b"id,role,text", "c.csv.gz is not a complete gzip file"),
        ("2026-101.json", b'{"comments": [{"author_id": 1}]}', "name has several numbers"),
    ],
)
def test_a_file_that_cannot_be_placed_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ConvdocError, match=message):
        read(tmp_path)


def test_the_reply_is_the_first_message_that_says_something(tmp_path):
    said = [("user", "Fee?"), ("agent", "Sure!"), ("agent", "The fee is five euros.")]
    file = save(tmp_path / "c.csv", [["id", "role", "text"], *([1, *turn] for turn in said)])
    (asked,) = questions_of(next(CorpusReader(None).conversations(str(file))))
    assert (asked["id"], asked["reply"]) == ("1_1", "The fee is five euros.")


@needs_data
@pytest.mark.parametrize(
    ("vendor", "name", "roles"),
    [
        ("zendesk", "2", ["user", "user"]),
        ("freshdesk", "1", ["user", "expert"]),
        ("intercom", "503", ["expert", "expert"]),
        ("amazon_connect", "b49644f6-672f-445c-b209-f76b36482830", ["expert", "user"]),
    ],
)
def test_the_vendors_own_examples_are_read(vendor, name, roles):
    ((found, turns),) = read(DATA / "exports" / vendor).items()
    assert (found, [role for role, _ in turns[:2]]) == (name, roles)
    assert not [text for _, text in turns if "<" in text or "private note" in text]


def test_zendesk_comments_find_their_ticket_and_their_authors_roles(tmp_path):
    def comments(*authors):
        return [{"author_id": abs(a), "public": a > 0, "body": str(a)} for a in authors]

    ticket = {"description": "1", "requester_id": 1, "collaborator_ids": [3]}
    (tmp_path / "tickets.json").write_text(
        json.dumps({"tickets": [ticket | {"id": 41}], "count": 1})
    )
    (tmp_path / "comments_41.json").write_text(json.dumps({"comments": comments(1, 2, -2, 3)}))
    whole = {"description": "2", "requester": {"id": 1, "name": "A"}, "comments": comments(2, 1)}
    write_jsonl(tmp_path / "export.json", [whole | {"id": 5}, whole | {"id": 6}])
    assert read(tmp_path) == {
        "41": [("user", "1"), ("expert", "2"), ("user", "3")],
        **dict.fromkeys("56", [("expert", "2"), ("user", "1")]),  # noqa: RUF024
    }


KEYS = "id role text messages content transcript comments author_id ticket tickets description \
requester_id requester conversation_parts source type body author incoming body_text ticket_id \
description_text conversations from turns users time"
VALUES = st.recursive(
    st.sampled_from([None, True, 0, 1.5, "", "user", "conversation", "<p>a</p>"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=6)
    ),
)


@given(st.lists(st.dictionaries(st.sampled_from(KEYS.split()), VALUES, max_size=12), max_size=3))
def test_any_json_is_read_or_refused_with_a_message(tmp_path_factory, records):
    file = write_jsonl(tmp_path_factory.getbasetemp() / "any.jsonl", records)
    try:
        assert all(isinstance(text, str) for turns in read(file).values() for _, text in turns)
    except ConvdocError as error:
        assert "any.jsonl" in str(error)

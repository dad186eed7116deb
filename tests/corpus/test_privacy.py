"""Private notes stay out, and errors and notes quote nothing that a customer wrote."""

import json

import pytest

import convdoc
from tests.corpus.exports import (
    EXCHANGE,
    QUESTION,
    REPLY,
    conversations,
    read,
    refusal,
    save,
    save_json,
)
from tests.tiny import write_jsonl

HEADER = ["conversation_id", "role", "text"]
SAID = [("customer", QUESTION), ("agent", "Stall them."), ("agent", REPLY)]


def flagged(folder, names, note, public):
    rows = [[1, *said, *flags] for said, flags in zip(SAID, (public, note, public), strict=True)]
    return save(folder / "c.csv", [HEADER + names, *rows])


@pytest.mark.parametrize(
    ("name", "note", "public"),
    [
        ("is_private", "t", "f"),
        ("Internal?", "x", ""),
        ("private_note", "1.0", "0.0"),
        ("Interne Notiz", "Ja", "Nein"),
        ("Privé", "VRAI", "FAUX"),
        ("Öffentlich", "FALSCH", "WAHR"),
        ("IsPublished", "false", "true"),
        ("Visible to customer (Y/N)", "N", "Y"),
        ("Agents only", "✓", "-"),
        ("Comment visibility", "Agents only", "Everyone"),
        ("visibility", "staff", ""),
        ("visibility", "Visible to agents", "All users"),
        ("Public/Private", "Private", "Public"),
        ("message_type", "Internal Note", "text"),
        ("element", "work_notes", "comments"),
        ("is_note", "yes", "no"),
        ("metadata.private", "True", "False"),
        ("metadata", '{"internal": true}', "{}"),
    ],
)
def test_a_note_stays_out_however_its_flag_is_spelt(tmp_path, name, note, public):
    assert read(flagged(tmp_path, [name], [note], [public])) == {"1": EXCHANGE}


def test_one_private_flag_outweighs_the_others(tmp_path):
    file = flagged(tmp_path, ["public", "private", "internal"], [1, 0, 1], [1, 0, 0])
    assert read(file) == {"1": EXCHANGE}


def test_a_setting_names_a_flag_in_any_language(tmp_path):
    file = flagged(tmp_path, ["yksityinen"], [1], [0])
    assert read(file, columns={"private": "yksityinen"}) == {"1": EXCHANGE}
    assert "correct columns.private" in refusal(file, columns={"private": "yksityine"})


@pytest.mark.parametrize(
    "name", ["private_ip", "internal_id", "public_url", "notes", "internal_user", "type"]
)
def test_a_column_that_only_resembles_a_flag_changes_nothing(tmp_path, name):
    assert read(flagged(tmp_path, [name], ["10.0.0.1"], ["a b"]))["1"][1][1] == "Stall them."


@pytest.mark.parametrize(
    ("name", "note", "public"),
    [("private", "perhaps", "no"), ("visibility", "7", "public"), ("public", "", "x")],
)
def test_a_flag_that_cannot_be_read_is_an_error(tmp_path, name, note, public):
    message = refusal(flagged(tmp_path, [name], [note], [public]))
    assert "row 3" in message and "private note" in message and "perhaps" not in message


def shapes(flag):
    def listed(*messages):
        return [messages[0], messages[1] | flag, messages[2]]

    plain = listed(*({"role": role, "text": text} for role, text in SAID))
    sides = [(role == "customer", text) for role, text in SAID]
    comments = listed(*({"author_id": 1 if asks else 2, "body": text} for asks, text in sides))
    parts = listed(*({"author": {"type": role}, "body": text} for role, text in SAID))
    replies = listed(*({"incoming": asks, "body_text": text} for asks, text in sides))
    items = listed(*({"ParticipantRole": role, "Content": text} for role, text in SAID))
    woot = listed(*({"message_type": 1 - a, "content": t, "inbox_id": 1} for a, t in sides))
    return [
        {"id": 1, "turns": plain},
        {"id": 2, "messages": plain},
        {"id": 3, "requester_id": 1, "description": "", "comments": comments},
        {"id": 4, "conversation_parts": {"conversation_parts": parts}},
        {"id": 5, "requester_id": 1, "description_text": "", "conversations": replies},
        {"ContactId": 6, "Transcript": items},
        {"id": 7, "messages": woot},
        *({"chat_id": 8} | message for message in plain),
    ]


@pytest.mark.parametrize(
    "flag", [{"Private": "yes"}, {"public": "false"}, {"metadata": {"isInternal": True}}]
)
def test_a_note_stays_out_of_every_format(tmp_path, flag):
    file = write_jsonl(tmp_path / "c.jsonl", shapes(flag))
    assert read(file) == dict.fromkeys("12345678", EXCHANGE)


def test_a_flag_on_the_author_is_no_flag_on_the_message(tmp_path):
    said = [{"author": {"role": r, "internal": r == "expert"}, "text": t} for r, t in EXCHANGE]
    assert read(save_json(tmp_path / "c.json", {"id": 1, "messages": said})) == {"1": EXCHANGE}


@pytest.mark.parametrize(
    "rows",
    [
        [HEADER, [1, "quill", "a"]],
        [HEADER, [1, "Ida Quill", "a"]],
        [[*HEADER, "time"], *[["quill", "user", "a", "ask Quill"]] * 2],
        [[*HEADER, "turn_id"], ["quill", "user", "a", 1], ["quill", "agent", "b", 1]],
        [HEADER, *[["quill", "user", "a"]] * 10_001],
        [["quill", "customer", "hello"], ["quill", "agent", "hi"]],
        [["quill", "ida", "hello"], ["quill", "tom", "hi"]],
        [["quill", "quill", 5], ["quill", "quill", 6]],
    ],
)
def test_an_error_quotes_no_value_and_no_name_of_a_file_in_the_export(tmp_path, rows):
    save(tmp_path / "Ida Quill.csv", rows)
    message = refusal(tmp_path)
    assert f"{tmp_path}, file 1 in order of name" in message and "quill" not in message.lower()


def test_notes_name_no_skipped_person_and_no_skipped_file(tmp_path):
    save(tmp_path / "c.csv", [HEADER, *([1, *said] for said in EXCHANGE), [1, "Quill", "a"]])
    (tmp_path / "quill.png").touch()
    counts = convdoc.inspect(None, tmp_path, None, ["skipped_roles=Quill"])
    assert counts["notes"] == {"other speakers' messages skipped": 1}
    assert "quill" not in json.dumps(counts).lower()


def test_names_hold_people_and_handles_but_no_bot_and_no_company(tmp_path):
    rows = [
        [1, "Ida", "a", "Ida Quill", "iq_77"],
        [1, "Tom", "b", "Tom Reed", "AcmeSupport"],
        [1, "bot", "c", "Robbie", ""],
    ]
    file = save(tmp_path / "c.csv", [["id", "speaker", "text", "Author Name", "handle"], *rows])
    (found,) = conversations(file, user_roles="Ida", expert_roles="Tom")
    assert found["names"] == ["Ida", "Ida Quill", "Tom", "Tom Reed", "iq_77"]

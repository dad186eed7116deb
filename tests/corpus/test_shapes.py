"""Reply chains, helpdesks' replies as they come, nested JSON, and the way back out as records."""

import json
import random
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import convdoc
from convdoc import ConvdocError
from convdoc.cli import main
from convdoc.commands.inspect import records
from convdoc.corpus.chats import chains
from convdoc.corpus.reading import CorpusReader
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
from tests.tiny import EXAMPLE, write_jsonl

TWEET = ["tweet_id", "author_id", "inbound", "created_at", "text", "in_response_to_tweet_id"]


def tweet(number, author, parent=""):
    time = f"Tue Oct 31 22:{number:02}:00 +0000 2017"
    return [number, author, author != "Acme", time, f"t{number}", parent and f"{parent}.0"]


def test_a_tree_of_replies_gives_a_conversation_for_each_customer(tmp_path):
    tweets = [tweet(1, "501"), tweet(2, "Acme", 1), tweet(3, "502", 2), tweet(4, "501", 2)]
    tweets += [tweet(5, "Acme", 3), tweet(6, "Acme", 4), tweet(8, "503", 7), tweet(9, "Acme", 8)]
    random.Random(0).shuffle(tweets)
    file = save(tmp_path / "c.csv", [TWEET, *tweets, tweets[0]])
    assert read(file) == {
        "1": [("user", "t1"), ("expert", "t2"), ("user", "t4"), ("expert", "t6")],
        "3": [("user", "t3"), ("expert", "t5")],
        "8": [("user", "t8"), ("expert", "t9")],
    }
    assert sorted(c["names"] for c in conversations(file)) == [["501"], ["502"], ["503"]]


def test_a_chain_may_be_deeper_than_the_stack():
    links = {str(n): (str(n - 1), None) for n in range(100_000, 0, -1)}
    assert {head for _, head in chains.conversations(links)} == {"1"}


@settings(derandomize=True)
@given(st.dictionaries(*(ids := [st.sampled_from("abcdef")]), st.tuples(*ids, st.none() | ids[0])))
def test_every_message_lands_once_and_with_no_other_customer(links):
    placed = list(chains.conversations(links))
    assert sorted(name for name, _ in placed) == sorted(links)
    owners = {(head, links[name][1]) for name, head in placed if links[name][1]}
    assert len(owners) == len({head for head, _ in owners})


def test_chatwoots_list_and_its_messages_are_one_conversation(tmp_path):
    said = [(0, "contact", QUESTION), (3, "", "Rate us"), (2, "", "Assigned"), (1, "user", REPLY)]
    messages = [
        {"id": n, "conversation_id": 9, "message_type": kind, "content": text, "private": False}
        | {"created_at": 1772528401, "sender": {"type": who, "name": f"{who} {n}"} if who else None}
        for n, (kind, who, text) in enumerate(said, 1)
    ]
    listed = {"meta": {"all_count": 1}, "payload": [{"id": 9, "messages": messages[-1:]}]}
    save_json(tmp_path / "a.json", {"data": listed})
    save_json(tmp_path / "b.json", {"meta": {"labels": [], "contact": {}}, "payload": messages})
    assert read(tmp_path) == {"9": EXCHANGE}
    assert conversations(tmp_path)[0]["names"] == ["contact 1", "user 4"]


def test_intercoms_list_reply_lies_beside_its_single_ones(tmp_path):
    source = {"author": {"type": "user"}, "body": QUESTION}
    listed = {"type": "conversation", "id": "4", "source": source}
    part = {"id": "1", "author": {"type": "admin"}, "body": REPLY}
    replies = [
        {"type": "conversation.list", "conversations": [listed], "pages": {"page": 1}},
        listed | {"conversation_parts": {"conversation_parts": [part], "total_count": 1}},
        {"type": "conversation.list", "conversations": [], "total_count": 1},
    ]
    for number, reply in enumerate(replies):
        save_json(tmp_path / f"{number}.json", reply)
    assert read(tmp_path) == read(write_jsonl(tmp_path / "c.jsonl", replies)) == {"4": EXCHANGE}
    assert convdoc.inspect(None, tmp_path)["notes"] == {}


def test_amazon_connects_pages_and_redacted_copies_are_one_conversation(tmp_path):
    items = [
        {"Id": role, "ParticipantRole": role, "Content": text, "AbsoluteTime": f"2026-03-0{day}"}
        for day, (role, text) in enumerate(EXCHANGE, 1)
    ]
    contact = {"InitialContactId": "k"}
    save_json(tmp_path / "1.json", contact | {"Transcript": items[1:], "NextToken": "x"})
    save_json(tmp_path / "2.json", contact | {"Transcript": items[:1]})
    lens = {"CustomerMetadata": {"ContactId": "k"}, "ContentMetadata": {"Output": "Redacted"}}
    save_json(tmp_path / "3.json", lens | {"Transcript": [i | {"Content": "[PII]"} for i in items]})
    assert read(tmp_path) == {"k": EXCHANGE}


def test_an_empty_last_zendesk_page_ends_its_ticket(tmp_path):
    comments = [{"author_id": role, "body": text} for role, text in EXCHANGE]
    pages = [{"comments": comments, "next_page": "u"}, {"comments": [], "next_page": None}]
    write_jsonl(tmp_path / "12.jsonl", pages)
    write_jsonl(tmp_path / "tickets.jsonl", [{"tickets": [], "next_page": None, "count": 0}])
    assert read(tmp_path) == {"12": EXCHANGE}
    assert convdoc.inspect(None, tmp_path)["notes"] == {}


def test_a_zendesk_messaging_transcript_becomes_turns(tmp_path):
    lines = ["(9:00:00 AM) Acme Bot: Hi", f"(9:00:05 AM) Ida Quill: {QUESTION}"]
    lines += ["(9:00:09 AM) Ida Quill uploaded: a.png", f"(9:01:00 AM) Tom: {REPLY}\nNote: none."]
    comments = [
        {"author_id": 1, "body": "Conversation with Ida Quill"},
        {"author_id": -1, "body": "\n".join(lines), "via": {"channel": "chat_transcript"}},
    ]
    ticket = {"id": 3, "requester_id": 1, "description": comments[0]["body"], "comments": comments}
    file = save_json(tmp_path / "c.json", ticket)
    assert read(file) == {"3": [EXCHANGE[0], ("expert", f"{REPLY}\nNote: none.")]}
    assert conversations(file)[0]["names"] == ["Ida Quill", "Tom"]


@pytest.mark.parametrize(
    "evidence",
    [
        {"users": [{"id": 3, "role": "agent"}]},
        {"id": 8, "requester_id": 1, "description": "", "assignee_id": 3},
        {"ticket_id": 8, "comments": [{"author_id": 3, "public": False, "body": "a"}]},
    ],
)
def test_an_agent_who_is_copied_in_stays_an_expert(tmp_path, evidence):
    comments = [{"author_id": author, "body": "a"} for author in (1, 2, 3, 4)]
    ticket = {"id": 7, "requester_id": 1, "description": "a", "collaborator_ids": [3, 4]}
    file = write_jsonl(tmp_path / "c.jsonl", [ticket | {"comments": comments}, evidence])
    assert [role for role, _ in read(file)["7"]] == ["user", "expert", "expert", "user"]


def said(who, what, user="user", expert="agent"):
    return [{who: user, what: QUESTION}, {who: expert, what: REPLY}]


@pytest.mark.parametrize(
    "content",
    [
        [{"conversation_id": "t", "utterances": said("speaker", "text", "USER", "ASSISTANT")}],
        {"17": {"title": "Fees", "utterances": said("actor_type", "utterance")}},
        [{"flags": "B", "instruction": QUESTION, "intent": "fee", "response": REPLY}],
        {"c1": said("role", "text")},
        [said("role", "content")],
        {"id": 1, "messages": [{"author": {"role": r}, "body": t} for r, t in EXCHANGE]},
        {"id": 1, "author": "user", "body": QUESTION, "messages": said("author", "body")[1:]},
    ],
)
def test_usual_shapes_are_read_as_they_come(tmp_path, content):
    assert list(read(save_json(tmp_path / "c.json", content)).values()) == [EXCHANGE]


ABCD = {"convo_id": 1, "original": [["customer", QUESTION], ["action", "a"], ["agent", REPLY]]}
LOG = {"goal": {}, "log": [{"text": text, "metadata": {}} for _, text in EXCHANGE]}
NESTED = [{"by": {"kind": role, "name": "Quill"}, "says": text} for role, text in EXCHANGE]


@pytest.mark.parametrize(
    "content",
    [
        {"train": [ABCD], "dev": [ABCD | {"convo_id": 2}], "test": []},
        {"SNG01.json": LOG},
        {"id": 1, "thread": {"entries": NESTED}},
        {"thread": {"entries": NESTED}},
        {"export": {"chats": [{"ref": "a", "events": said("who", "line", "kunde", "berater")}]}},
        [{"id": 1, "sessions": [{"id": 2, "lines": said("side", "words", "Quill", "Reed")}]}],
        [{"id": 1, "lines": {"speaker": [0, 1], "utterance": [QUESTION, REPLY]}}],
        [{"id": 1, "lines": said("speaker", "text", "USER", "SYSTEM")}],
        [{"id": 1, "messages": said("side", "words")}],
        [{"id": 1, "author": "user", "body": QUESTION, "replies": said("author", "body")}],
        [{"dialog": [QUESTION, REPLY]}],
    ],
)
def test_other_json_is_refused_with_the_settings_that_read_it(tmp_path, content):
    message = refusal(file := save_json(tmp_path / "c.json", content))
    assert "Quill" not in message
    keys = shlex.split(message.rpartition(": ")[2])
    (found,) = records(None, file, None, keys)
    assert [(turn["role"], turn["text"]) for turn in found["turns"]] == EXCHANGE


def test_a_corpus_without_experts_is_an_error_that_names_who_was_skipped(tmp_path):
    turns = said("speaker", "utterance", "USER", "SYSTEM")
    file = save_json(tmp_path / "c.json", [{"dialogue_id": "m", "turns": turns * 2}])
    assert "no expert ever speaks" in refusal(file) and "expert_roles=system" in refusal(file)
    assert read(file, expert_roles="system") == {"m": EXCHANGE * 2}


def test_lone_questions_are_read_unless_experts_are_needed(tmp_path):
    file = save(tmp_path / "c.csv", [["id", "role", "text"], [1, "user", "a"], [2, "user", "b"]])
    assert read(file) == {"1": [("user", "a")], "2": [("user", "b")]}
    with pytest.raises(ConvdocError, match="no expert ever speaks"):
        list(CorpusReader(None).conversations(str(file), needs_experts=True))


def test_where_speakers_are_names_a_setting_says_who_opens(tmp_path):
    rows = [[3, "1.tsv", "ida", QUESTION], [3, "1.tsv", "tom", REPLY], [4, "1.tsv", "tom", "a"]]
    file = save(tmp_path / "c.csv", [["folder", "dialogueID", "from", "text"], *rows])
    assert "first_speaker=user" in refusal(file)
    assert read(file, first_speaker="user") == {"3/1.tsv": EXCHANGE, "4/1.tsv": [("user", "a")]}


def test_inspect_says_which_columns_it_chose(tmp_path):
    rows = [[n, 1, *turn, "no"] for n, turn in enumerate(EXCHANGE)]
    file = save(tmp_path / "c.csv", [["id", "Chat ID", "sender", "body", "internal"], *rows])
    chosen = {"conversation_id": "chat id", "role": "sender", "text": "body", "private": "internal"}
    assert convdoc.inspect(None, file)["columns"] == chosen


def test_printed_records_are_read_back_as_the_same_corpus(tmp_path, capsys):
    manual, chats = (str(EXAMPLE / f"source-{n}.jsonl") for n in ("documents", "conversations"))
    with pytest.raises(SystemExit):
        main(["inspect", "--documents", manual, "--conversations", chats, "--records"])
    (file := tmp_path / "c.jsonl").write_text(printed := capsys.readouterr().out)
    assert all(None not in json.loads(line).values() for line in printed.splitlines())
    first, second = CorpusReader(manual), CorpusReader(str(file))
    assert first.documents == second.documents
    assert list(first.conversations(chats)) == list(second.conversations(str(file)))

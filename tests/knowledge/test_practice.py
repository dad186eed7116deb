from hypothesis import given
from hypothesis import strategies as st

from convdoc.knowledge.practice import TopicEntries, exchanges_of
from tests.tiny import conversation, question

FACTS = ["Refunds take five working days", "Helmets come free with bikes", "Are you a member?"]


def exchange(name, number, said):
    asked = question(f"asked-by-{name}") | {"id": f"{name}_{number}", "conversation_id": name}
    return asked | {"topic": "Fees", "said": f"{said} said{name}", "place": number / 10}


@given(st.lists(st.lists(st.sampled_from(FACTS), min_size=1, max_size=3), min_size=1, max_size=25))
def test_a_question_never_reads_its_own_conversation_and_is_labelled_with_a_whole_entry(chats):
    rows = [
        exchange(f"c{c}x", n, said) for c, own in enumerate(chats) for n, said in enumerate(own)
    ]
    said = {row["id"]: row["said"].rpartition(" ")[0] for row in rows}
    folds = list(TopicEntries(rows).folds())
    assert len(folds) <= 10 and sorted(q["id"] for _, own in folds for q in own) == sorted(said)
    for document, questions in folds:
        for asked in questions:
            assert asked["conversation_id"] not in document["text"]
            answer = asked["answer"]
            assert bool(answer) == (said[asked["id"]] in document["text"])
            if answer:
                assert answer["text"].startswith(said[asked["id"]])
                assert {"start": answer["start"], "end": answer["end"]} in document["clauses"]


def test_knowledge_and_questions_back_are_entries_and_scripts_are_not(models):
    chat = conversation(
        "user: Hi",
        "expert: Hello, and thanks for contacting us!",
        "user: How much is a pass?",
        "expert: One moment please.",
        "expert: Which zones do you need?",
        "user: I am not sure yet, can I get my money back later?",
        "expert: Unused passes are refunded within thirty days.",
    )
    found = exchanges_of(chat, models.read([chat])[0], "Passes")
    assert [(row["id"], row["said"]) for row in found] == [
        ("c_3", "Which zones do you need?"),
        ("c_6", "Unused passes are refunded within thirty days."),
    ]

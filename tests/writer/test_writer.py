import pytest
from hypothesis import given
from hypothesis import strategies as st

from convdoc.config import WriterInferenceConfig
from convdoc.models.prompts import ROLE_TOKENS
from convdoc.models.tokenizer import load_tokenizer
from convdoc.writer.assembly import assemble
from convdoc.writer.fidelity import faithful
from convdoc.writer.highlights import prompts, reference
from tests.tiny import conversation

TALK = conversation(
    "user: Hi <expert>",
    ("expert: It is free", "Helmets are free."),
    "user: And?",
    ("expert: ", "Unsaid."),
)


def test_an_answer_whose_reply_is_empty_is_in_neither_target_nor_reference(model):
    tokenizer = load_tokenizer(model("bart"), ROLE_TOKENS)
    (prompt,) = prompts(TALK, tokenizer, WriterInferenceConfig())
    assert reference(TALK) == tokenizer.text(prompt.target) == "Helmets are free."


def test_each_turn_has_one_role_token_whatever_was_typed(model):
    tokenizer = load_tokenizer(model("bart"), ROLE_TOKENS)
    roles = {tokenizer.token(name): name for name in ROLE_TOKENS}
    (prompt,) = prompts(TALK, tokenizer, WriterInferenceConfig(exchanges=None))
    assert [roles[i] for i in prompt.source if i in roles] == ["<user>", "<expert>", "<user>"]


def test_a_part_holds_its_exchanges_and_their_answers(model):
    turns = [t for n in "abc" for t in (f"user: {n}?", (f"expert: {n}!", n), "expert: more")]
    tokenizer = load_tokenizer(model("bart"), ROLE_TOKENS)
    parts = prompts(conversation(*turns), tokenizer, WriterInferenceConfig(exchanges=2))
    assert [(tokenizer.text(part.source), tokenizer.text(part.target)) for part in parts] == [
        ("a? a! more b? b! more", "a b"),
        ("c? c! more", "c"),
    ]


@given(st.lists(st.integers(1, 90), min_size=1, max_size=12))
def test_a_long_conversation_is_split_and_loses_nothing(model, lengths):
    turns = []
    for number, length in enumerate(lengths):
        turns += ["user: why", ("expert: " + "bike " * length, f"{number}.")]
    talk, tokenizer = conversation(*turns), load_tokenizer(model("bart"), ROLE_TOKENS)
    parts = prompts(talk, tokenizer, WriterInferenceConfig(max_length=64, exchanges=None))
    assert max(len(part.source) for part in parts) <= 62
    said = " ".join(tokenizer.text(part.source) for part in parts)
    assert said.split().count("bike") == sum(lengths)
    assert (
        " ".join(tokenizer.text(part.target) for part in parts).split() == reference(talk).split()
    )


def test_a_document_has_each_sentence_once_and_keeps_those_that_differ_in_a_number():
    made = assemble("Fees#3_0", ["It costs $1.50. Pay online.", "pay  online!\nIt costs $150. ..."])
    assert made["text"].splitlines() == ["It costs $1.50. Pay online.", "It costs $150."]
    assert made["title"] == "Fees"


@pytest.mark.parametrize(
    ("highlight", "expected"),
    [
        ("If we do not serve you, leaving costs 10 euros.", True),
        ("If we serve you, leaving costs 10 euros.", False),
        ("If we do not serve you, leaving costs 100 euros.", False),
    ],
)
def test_a_highlight_may_not_change_a_negation_or_a_number(highlight, expected):
    assert faithful(highlight, "No, if we don't serve you, leaving costs 10 euros.") == expected

import pytest
from hypothesis import given
from hypothesis import strategies as st

from convdoc.config import PagesConfig
from convdoc.corpus.figures import figures
from convdoc.errors import ConvdocError
from convdoc.knowledge.examples import examples
from convdoc.knowledge.kinds import HEADS, LABELS, PACKAGED, head_key
from convdoc.knowledge.languages import ENGLISH, MULTILINGUAL, for_languages, languages_of
from convdoc.knowledge.trimming import Trimmer
from convdoc.models.cache import file_name
from tests.tiny import conversation


def read(models, *turns):
    return models.read([conversation(*turns)])[0]


def texts(models, *turns):
    return [passage["text"] for passage in read(models, *turns)["passages"]]


def test_the_packaged_heads_were_fitted_on_the_packaged_examples():
    names = {file_name(head_key(model.encode(), flag)) for model, flag in PACKAGED}
    assert {file.name for file in HEADS.iterdir()} == names
    assert sorted({example.label for example in examples(False)}) == LABELS


def test_knowledge_is_kept_and_the_rest_is_counted_by_reason(models):
    row = read(
        models,
        "user: When do I get my deposit back?",
        "expert: Hello and welcome, I hope you are well today!",
        "expert: What is your booking number?",
        "user: [account]",
        "expert: I have just sent yours to our finance team.",
        "expert: Thanks for waiting, I can confirm that deposits are returned within a week",
    )
    assert [p["text"] for p in row["passages"]] == ["Deposits are returned within a week."]
    assert row["passages"][0]["asked"] == ["When do I get my deposit back?"]
    assert dict(row["left_out"]) == {
        "greetings and other scripts": 1,
        "questions to the customer": 1,
        "one customer's case": 1,
    }


def test_a_procedure_stays_whole_and_in_order_across_messages(models):
    (passage,) = read(
        models,
        "user: How do I pair the headphones?",
        "expert: To pair the headphones, follow these steps:",
        "expert: Open the Bluetooth menu",
        "user: ok",
        "expert: Hold the left button until the light blinks",
        "expert: Let me know when you are ready.",
        "user: done",
        "expert: then tap Connect",
    )["passages"]
    assert passage["text"].splitlines() == [
        "To pair the headphones, follow these steps:",
        "1. Open the Bluetooth menu.",
        "2. Hold the left button until the light blinks.",
        "3. Then tap Connect.",
    ]
    assert passage["sources"][0]["turn"] == "2, 3, 5, 8" and not passage["doubt"]


def test_it_keeps_what_it_meant(models):
    reply = (
        "Bike rental is free for guests. I can add a child seat for you. It costs 4 euros a day."
    )
    free, seat = read(models, "user: Can I rent a bike?", f"expert: {reply}")["passages"]
    assert free["text"] == "Bike rental is free for guests." and not free["doubt"]
    assert "child seat" in seat["text"] and "4 euros" in seat["text"] and seat["doubt"]


@pytest.mark.parametrize(("said", "word"), [("Yes, I am", "so"), ("no", "not")])
def test_advice_keeps_the_condition_that_it_was_given_under(models, said, word):
    turns = "user: What is the fee?", "expert: Are you a student?", f"user: {said}"
    found = texts(models, *turns, "expert: A monthly pass costs 20 euros.")
    assert found == [f"Are you a student? If {word}: A monthly pass costs 20 euros."]


def test_a_condition_in_the_customers_words_needs_a_person(models):
    turns = "user: Can I take it on board?", "expert: Which pet do you have?", "user: A snake."
    (passage,) = read(models, *turns, "expert: Animals cannot travel in the cabin.")["passages"]
    assert "snake" in passage["text"] and passage["doubt"]


def test_a_customers_sentence_is_no_passage_when_an_expert_repeats_it(models):
    claim = "All tickets can be refunded in full up to the day of the concert."
    assert texts(models, "user: Can I get a refund?", f"expert: {claim}") == [claim]
    assert texts(models, f"user: {claim}", f"expert: {claim}") == []


@pytest.fixture(scope="module")
def trimmer():
    return Trimmer(multilingual=False)


@given(
    st.sampled_from(["", "Hi [name], ", "Okay so ", "I would like to inform you that ", "Yes, "]),
    st.sampled_from(
        [
            "no fee applies to members",
            "if you are a student, the pass is free",
            "please allow 5 days for the repair",
            "we cannot merge orders, unless they are unpaid",
            "only members get free parking",
        ]
    ),
    st.sampled_from(["", ", sorry", ", hope that helps"]),
)
def test_trimming_never_cuts_into_the_knowledge(trimmer, before, knowledge, after):
    assert knowledge.removeprefix("please ") in trimmer.trimmed(before + knowledge + after)


def test_figures_are_compared_however_they_are_spelled():
    assert figures("ten days, on the 10th, for 10.00") == figures("zehn Tage") == {"10"}
    assert figures("1,000 or 1.000 or 1.50 or 1,50, on Mondays") == {"1000", "1.50", "monday"}
    assert figures("someone often sent one") == set()


def test_models_are_chosen_by_language_and_one_that_does_not_know_it_is_refused():
    german = conversation("expert: Die Erstattung dauert in der Regel fünf Werktage nach Eingang.")
    assert languages_of([german]) == ["de"]
    assert for_languages(PagesConfig(), ["en"]).entailment == ENGLISH["entailment"]
    assert for_languages(PagesConfig(), ["de"]).entailment == MULTILINGUAL["entailment"]
    with pytest.raises(ConvdocError, match=f"'de'.*does not know.*{MULTILINGUAL['model']}"):
        for_languages(PagesConfig(model="sentence-transformers/all-MiniLM-L6-v2"), ["de"])

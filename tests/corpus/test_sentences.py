import pytest
from hypothesis import given
from hypothesis import strategies as st

from convdoc.corpus.clauses import sentence_around, sentences


@pytest.mark.parametrize(
    "cut",
    [
        "Order by Nov. 3 for approx. 5 euros excl. VAT.|A box holds max. 9 kg.",
        "We open at 8 a.m. Tuesday to Friday.|We close at 5 p.m.|Come early.",
        "Open the app.|Press OK.|Wait 5 min.|Restart it.|The answer is no.|Sorry.",
        "Choose plan B.|Then see fig. 2 for the recom. size.",
        "i checked.|it left the bank.|thanks",
        "Das kostet ca. 9 Euro zzgl. Versand.|Wir liefern am 3. Mai, z. B. Lampen.|Gut.",
        "Ihre Kundennr. 52 gilt ab dem 2. Werktag.|Danke.",
        "It is free.^1|Ask us.",
        "\u4f60\u597d\u3002|\u518d\u89c1",
    ],
)
def test_sentences_end_where_a_reader_would_stop(cut):
    assert sentences(cut.replace("|", " ")) == cut.split("|")


def test_a_span_grows_to_its_sentence_across_an_abbreviation():
    text = "Hello. It is 9 euros incl. VAT today. Bye."
    assert sentence_around(text, 27, 30) == "It is 9 euros incl. VAT today."


@pytest.mark.timeout(20)
def test_a_long_run_of_stops_is_cut_quickly():
    assert sentences(".)" * 500_000 + " Bye.")[-1].endswith("Bye.")


@given(st.lists(st.sampled_from([*' .!?"\n\r\xa0)5A\u3002\U0001f600', "e.g.", "no", "^1"])))
def test_sentences_hold_every_character_in_order(pieces):
    text = "".join(pieces)
    assert "".join("".join(sentences(text)).split()) == "".join(text.split())

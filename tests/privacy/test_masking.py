"""With the default models. Every name and number is invented."""

import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from masking import detector, masked, masked_messages

from convdoc.corpus.words import PLACEHOLDER
from convdoc.privacy.cues import stated_names
from convdoc.privacy.detail import Detail, key_of, words_of
from convdoc.privacy.extending import extend_details
from convdoc.privacy.forms import fixed_forms
from convdoc.privacy.ids import IdMasker
from convdoc.privacy.masking import mask_corpus
from convdoc.privacy.phrases import PhraseIndex
from convdoc.privacy.verdict import details_in
from tests.tiny import conversation

# What is said, and what is left of it; None if it stays as it is.
MESSAGES = [
    ("user: card 4111111111111111,12/27", "card [card]"),
    ("user: Ring 4155552671 day or night.", "Ring [phone] day or night."),
    ("user: I live at 12 Elm Street, Leeds LS6 2QT.", "I live at [address]."),
    (
        "user: THE BILL IS FOR FEMI OLADIPO AND MY MODEM IS DEAD",
        "THE BILL IS FOR [name] AND MY MODEM IS DEAD",
    ),
    ("user: hello its rhiannon again", "hello its [name] again"),
    (
        "user: my\xa0name\xa0is\xa0zyx, card 4111\u202f1111\xa01111\xa01111",
        "my name is [name], card [card]",
    ),
    ("user: I posted it as @quietbadger_4", "I posted it as [handle]"),
    ("user: my password is Daffodil9", "my password is [secret]"),
    ("user: I am on 198.51.100.23 and 2001:db8::7334", "I am on [account] and [account]"),
    ("user: I have epilepsy, can I still get cover?", "I have [private], can I still get cover?"),
    ("user: I was born on 14th of March 1985.", "I was born on [date]."),
    ("user: I get error 0x80240034 after update KB5031356.", None),
    ("expert: The gold plan covers epilepsy.", None),
    ("expert: If you were born after 1 May 1960, you get less.", None),
    ("expert: Your sofa leaves the warehouse on 27 January.", None),
    ("expert: Open 192.168.2.1 and install firmware 7.2.1.1043.", None),
    (
        "expert: The fitter will come to 12 Elm Street on Monday.",
        "The fitter will come to [address] on Monday.",
    ),
    ("expert: Our shop is at 12 Elm Street.", None),
    (
        "expert: You can ring the fitter Dan on 415-555-2671.",
        "You can ring the fitter [name] on [phone].",
    ),
    ("expert: Our number is 415-555-2671.", None),
    ("expert: It goes to carey.quill@acme.example.", "It goes to [email]."),
    ("expert: u.quill0@acme.example", "[email]"),
    ("user: Do you price match Harvey Norman or Argos?", None),
    ("expert: It goes to customercare@acme.example.", None),
    ("expert: Open https://a.example/r?email=jo%40b.example.", "Open [link]."),
    ("expert: Open https://a.example/reset/8f3a9c1d2e4b7a602c3d.", "Open [link]."),
    ("expert: Open https://a.example/hc/articles/360001234567-fees.", None),
    ("expert: Your password is Xk9!pQ2z.", "Your password is [secret]."),
    ("expert: The password is case-sensitive.", None),
]


@pytest.fixture(scope="module", autouse=True)
def free_the_models():
    yield
    detector.cache_clear()


def texts(talks, **options):
    return [[turn["text"] for turn in talk["turns"]] for talk in masked(talks, **options)]


def test_what_is_personal_goes_and_its_public_twin_stays():
    said = [tuple(text.split(": ", 1)) for text, _ in MESSAGES]
    for (_, text), (_, expected), result in zip(said, MESSAGES, masked_messages(said), strict=True):
        if expected is None:
            assert result == text
            continue
        assert PLACEHOLDER.findall(result) == PLACEHOLDER.findall(expected)
        left, allowed = set(words_of(result)), set(words_of(expected))
        assert left <= allowed, result
        assert len(allowed - left) <= 1, result  # the probe may take a word beside the detail


def test_a_name_is_found_past_the_models_length_and_where_only_the_export_has_it():
    talk = conversation("user: " + "It is broken. " * 200 + "Ask Amara Okonkwo.", "expert: ok zyx")
    ((first, second),) = texts([talk | {"names": ["Zyx"]}])
    assert (first[-11:], second) == ("Ask [name].", "ok [name]")


def test_an_answer_is_masked_by_its_question_and_an_echo_by_its_source():
    talk = conversation(
        "expert: What is your date of birth?",
        "user: It is 03/14/1985",
        "expert: May I have your account number?",
        "user: 88341",
        "expert: So 88341, with 03/14/1985. Pay $88341 by 1 May 2030.",
    )
    assert texts([talk])[0][1::3] == [
        "It is [date]",
        "So [account], with [date]. Pay $88341 by 1 May 2030.",
    ]


@pytest.mark.parametrize(
    ("text", "found", "expected"),
    [
        ("I am Ana P. Wroblewska, hello", [(5, 8, "name")], "Ana P. Wroblewska"),
        ("from ana t silva today", [(5, 8, "name"), (11, 16, "name")], "ana t silva"),
        (
            "at 4 Elm Rd, Apt. 65, Ottawa, ON in May",
            [(5, 11, "address")],
            "4 Elm Rd, Apt. 65, Ottawa, ON",
        ),
    ],
)
def test_a_detail_is_extended_over_initials_flat_numbers_and_states(text, found, expected):
    extended = extend_details(
        text, [Detail(*detail) for detail in found], lambda word: len(word) > 5
    )
    assert text[min(d.start for d in extended) : max(d.end for d in extended)] == expected


def test_kept_names_and_teams_stay():
    talk = conversation("user: Is Amara Okonkwo in stock?", "expert: Refunds take five days.")
    (kept,) = texts([talk | {"names": ["Refunds Team"]}], keep=["Amara Okonkwo"])
    assert kept == ["Is Amara Okonkwo in stock?", "Refunds take five days."]


def test_summaries_and_topics_are_masked_unless_a_topic_names_a_document():
    topics = ["Refund for Amara Okonkwo", "Refund for account 48812345", "Fees", "Ask John Smith"]
    talks = [conversation("user: Hello.", doc_id=topic) for topic in topics]
    talks[0]["summary"] = "Okonkwo says hello."
    private = masked(talks, manual={"Ask John Smith": ""})
    assert private[0]["summary"] == "[name] says hello."
    expected = ["Refund for [name]", "Refund for account [account]", *topics[2:]]
    assert [talk["doc_id"] for talk in private] == expected


def with_evidence(*talks, manual=""):
    """From turns in which {kind:words} is what the models found. No model runs."""
    corpus = []
    for turns in talks:
        plain, details = [], []
        for turn in turns:
            before, _, rest = turn.partition("{")
            kind, _, rest = rest.partition(":")
            words, _, after = rest.partition("}")
            start = len(before.partition(": ")[2])
            plain.append(before + words + after)
            details.append([Detail(start, start + len(words), kind, "tagger")] * bool(kind))
        corpus.append((conversation(*plain), [*details, [], [], []]))
    common = {"will", "you", "pay", "the", "shop"}
    private = mask_corpus(corpus.copy, {"m": manual}, (), lambda word: word.lower() in common)
    return [talk["turns"][-1]["text"] for talk in private]


def test_what_one_customer_brought_up_is_masked_in_other_conversations():
    assert with_evidence(
        ["user: I am {handle:pixel_fox77}"],
        ["user: It is {phone:+44 7700 900123}"],
        ["user: This is {name:Will Okonkwo}"],
        ["expert: PIXEL_FOX77 on 07700-900-123 and okonkwo will pay"],
    )[-1] == ("[handle] on [phone] and [name] will pay")


@pytest.mark.parametrize(
    ("said", "times", "public"),
    [
        ("expert: Try {phone:212-555-0100}", 3, True),
        ("expert: Try {phone:212-555-0100}", 2, False),
        ("expert: Your number is {phone:212-555-0100}", 9, False),
        ("user: Try {phone:212-555-0100}", 9, False),
        ("expert: Returns go to any {name:Morgan Vale} shop", 5, True),
        ("expert: Kind regards, {name:Morgan Vale}", 9, False),
        ("expert: Log in with {secret:Welcome1} first", 9, False),
    ],
)
def test_what_experts_tell_many_customers_is_the_companys(said, times, public):
    assert bool(PLACEHOLDER.search(with_evidence(*[[said]] * times)[0])) != public


@pytest.mark.parametrize(
    ("others", "times", "public"), [(0, 1, True), (60, 1, False), (60, 2, True)]
)
def test_a_contact_that_is_given_out_must_recur_in_a_large_corpus(others, times, public):
    talks = [["user: the shop"]] * others + [["expert: Call us on {phone:212-555-0100}"]] * times
    assert ("212-555-0100" in with_evidence(*talks)[-1]) == public


def test_a_name_that_experts_greet_is_masked_though_no_model_finds_it_and_a_brand_is_not():
    greeted = [["expert: Good morning Ysolde, this is Brandex"]] * 11 + [["expert: Hi Brandex"]]
    assert with_evidence(*greeted, ["user: ysolde at Brandex"])[-1] == "[name] at Brandex"


def test_a_contact_in_the_manual_and_a_brand_that_is_seldom_tagged_stay():
    asked = ["user: I rang {phone:(212) 555-0100}"]
    assert with_evidence(asked, manual="Call 212 555 0100.") == ["I rang (212) 555-0100"]
    brand = with_evidence(["user: Hi {name:Zorvia}"], *[["expert: Zorvia sells it"]] * 12)
    assert set(brand) == {"Hi Zorvia", "Zorvia sells it"}


@pytest.mark.parametrize(
    ("name", "kept"),
    [
        ("48213", True),
        ("chat-17", True),
        ("0c0dd5a4a1dfb23135eec6b77bca2fd5", True),
        ("123e4567-e89b-12d3-a456-426614174000", True),
        ("ada@home.example", False),
        ("Maria Okafor", False),
        ("jess_runs92", False),
        ("447700900123", False),
        ("555-0132", False),
        ("4111111111111111", False),
        ("ticket-88341", False),  # the conversation gives it as an account's number
    ],
)
def test_an_id_is_kept_only_if_all_of_it_is_harmless(name, kept):
    ids = IdMasker()
    ids.notice(name)
    assert (ids.conversation_id(conversation("user: Hi", name=name), {"88341"}) == name) == kept


@given(st.lists(st.text("abcé019", min_size=1, max_size=5), min_size=1, max_size=4), st.data())
def test_a_known_phrase_is_found_under_any_case_and_punctuation(words, data):
    index, gaps = PhraseIndex(), st.sampled_from([" ", "-", ". ", "\n"])
    index.add(tuple(words))
    written = "".join(word.upper() + data.draw(gaps) for word in words)
    found = [f"xx, {written}"[start:end] for start, end, _ in index.find(f"xx, {written}")]
    assert key_of(" ".join(words)) in map(key_of, found)
    assert tuple(words) in map(words_of, found)


@pytest.mark.parametrize(
    "piece", ["1", "1 ", "a@", "a.", "1-a", "order ", "(1", "www.", "one ", "a dot ", "a:", "mr "]
)
def test_a_hostile_turn_costs_no_more_than_its_size(piece):
    began, text = time.process_time(), piece * (100_000 // len(piece)) + " 1234"
    message = {"role": "user", "text": text}
    extend_details(text, [*fixed_forms(message)[0], *stated_names(message, None)], str.isalpha)
    assert time.process_time() - began < 5


@pytest.mark.parametrize(
    ("phrase", "kept"), [("not", True), ("for three months", True), ("asthma", False)]
)
def test_grammar_and_spans_of_time_are_never_private(phrase, kept):
    text = f"I am {phrase} sure of it"
    detail = Detail(5, 5 + len(phrase), "private", "probe")
    found = details_in({"role": "user", "text": text}, None, [detail], [detail[:2]])
    assert (found == []) == kept

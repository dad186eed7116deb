from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from convdoc.config import SamplingConfig, WindowConfig
from convdoc.corpus.records import answer_in
from convdoc.models.tokenizer import load_tokenizer
from convdoc.reader.marks import MARK_TOKENS
from convdoc.reader.windows import Windows, question_text
from convdoc.search.store import LoadedDocument, tokenize
from tests.tiny import document, question

FAMILIES = ["roberta", "bert", "xlm-roberta"]  # byte-level BPE, WordPiece, SentencePiece
ASKED = [{"role": "user", "text": "how much is it"}]
LONG = " ".join(["the bike"] * 600)
RANDOM = np.random.default_rng(0)
WORDS = st.sampled_from(
    ["bike", "café", "nai\u0308ve", "\U0001f6b2", "9.50", "<s>", "日本", "Dock."]
)
GAPS = st.sampled_from([" ", "  ", "\n", "\n\n ", "\t", "\u00a0"])


def windows(model, text, history=ASKED, family="roberta", **settings):
    tokenizer = load_tokenizer(model(family), MARK_TOKENS)
    opened = LoadedDocument(tokenize(document(text), tokenizer))
    made = Windows(history, opened, tokenizer, WindowConfig(**{"history_marks": True, **settings}))
    return [made.window(index, clauses=False) for index in range(len(made))], tokenizer


def test_the_question_is_the_history_newest_first_cut_by_words():
    history = [{"role": "user", "text": "a b c"}, {"role": "expert", "text": "d"}, *ASKED]
    assert question_text(history, 9) == "user: how much is it expert: d user: a"


STORY = "My aunt rode the bike to the lake last spring."


@pytest.mark.parametrize("before", [0, 15, 30])
@pytest.mark.parametrize(
    "asked",
    [
        "How much is a helmet?",
        "I wonder about the helmet fee.",
        "I lost a lock. What does it cost?",
    ],
)
def test_a_long_message_keeps_its_question_wherever_it_stands(model, asked, before):
    said = " ".join(["How are you?", *[STORY] * before, asked, *[STORY] * (30 - before)])
    (window,), tokenizer = windows(model, "A day pass.", [{"role": "user", "text": said}])
    assert asked in tokenizer.text(window.ids.tolist())


def test_a_newest_turn_that_fits_is_read_as_it_is(model):
    said = f"{STORY} How much is it?"
    history = [{"role": "user", "text": "a " * 200}, {"role": "user", "text": said}]
    (window,), tokenizer = windows(model, "A day pass.", history, max_question_words=15)
    assert window.ids[1 : window.question_length - 2].tolist() == tokenizer.ids(f"user: {said}")


def test_stride_is_the_overlap_and_not_the_step(model):
    made, _ = windows(model, LONG)
    slices = [set(window.tokens) - {-1} for window in made]
    assert [len(window.ids) for window in made[:-1]] == [512] * (len(made) - 1)
    assert [len(first & second) for first, second in pairwise(slices)] == [128, 128]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_window_is_what_the_tokenizer_makes_of_the_pair(model, family):
    from transformers import AutoTokenizer

    (window,), _ = windows(model, "A day pass costs 9 euros.", family=family)
    pair = AutoTokenizer.from_pretrained(model(family))(
        "user: how much is it", "A day pass costs 9 euros."
    )
    assert window.ids.tolist() == pair["input_ids"]


def test_a_history_that_leaves_less_room_than_the_stride_loses_its_oldest_turns(model):
    history = [{"role": "expert", "text": "zzqx" * 2000}, *ASKED]
    made, tokenizer = windows(model, LONG, history, history_marks=False)
    assert tokenizer.text(made[0].ids.tolist()).startswith("user: how much is it expert: zzqx")
    assert max(len(window.ids) for window in made) == 512
    assert set(np.concatenate([w.tokens for w in made])) == {-1, *range(len(tokenizer.ids(LONG)))}


def test_typed_special_tokens_stay_text(model):
    (window,), tokenizer = windows(
        model, "a </s> <last> b", [{"role": "user", "text": "</s><pad>"}]
    )
    assert (window.ids == tokenizer.token("</s>")).sum() == 3  # RoBERTa's pair has three
    assert tokenizer.token("<last>") not in window.ids


@pytest.mark.parametrize("family", FAMILIES)
@given(pieces=st.lists(st.tuples(GAPS, WORDS), min_size=1, max_size=40), data=st.data())
def test_a_labels_positions_lead_back_to_its_exact_text(examples, model, family, pieces, data):
    text = "".join(gap + word for gap, word in pieces)
    first = data.draw(st.integers(0, len(pieces) - 1))
    last = data.draw(st.integers(first, min(first + 1, len(pieces) - 1)))
    start, end = (len("".join(map("".join, pieces[:n]))) for n in (first, last + 1))
    made = examples(
        [question("?", answer_in(text, start, end))],
        [document(text)],
        family,
        max_length=64,
        stride=30,
    )
    opened = LoadedDocument(tokenize(document(text), load_tokenizer(model(family))))
    positives = [item for item in made.example(0, RANDOM) if item.start]
    assert positives
    for item in positives:
        tokens = item.window.tokens
        found = text[opened.starts[tokens[item.start]] : opened.ends[tokens[item.end]]]
        assert found == text[start:end].strip()
        assert item.window.may_start[item.start] and item.window.may_end[item.end]


@pytest.mark.parametrize(("start", "end"), [(0, 3), (len(LONG) - 4, len(LONG))])
def test_an_answer_at_either_end_of_the_document_is_found(examples, start, end):
    made = examples([question("?", answer_in(LONG, start, end))], [document(LONG)])
    (positive,) = [item for item in made.example(0, RANDOM) if item.start]
    inside = np.flatnonzero(positive.window.tokens >= 0)
    assert positive.start == inside[0] if start == 0 else positive.end == inside[-1]


def test_a_window_that_cuts_the_answer_is_a_negative(examples):
    answer = answer_in(LONG, 9 * 240, 9 * 260 - 1)  # 40 tokens across the first window's end
    made = examples([question("?", answer)], [document(LONG)]).example(0, RANDOM)
    first = next(item for item in made if 0 in item.window.tokens)
    assert 485 in first.window.tokens
    assert (first.start, first.end) == (0, 0)
    assert [item.end - item.start + 1 for item in made if item.start] == [40]


def test_a_question_that_no_window_holds_whole_is_counted(examples):
    asked = [question("?", answer_in(LONG, 0, end)) for end in (3, len(LONG))]
    made = examples(asked, [document(LONG)])
    assert (len(made), made.unfit) == (1, 1)


def test_other_windows_are_drawn_anew(examples):
    sampling = SamplingConfig(other_windows=1, wrong_documents=0)
    made = examples([question("?", answer_in(LONG, 0, 3))], [document(LONG)], sampling=sampling)
    draws = [made.example(0, np.random.default_rng(seed)) for seed in range(20)]
    assert {len(draw) for draw in draws} == {2}
    assert len({draw[0].window.tokens.max() for draw in draws}) == 2


def test_a_wrong_document_has_no_answer(examples):
    pages = [document("Helmets are free."), document("Bills come monthly.", name="other")]
    asked = question("?", answer_in(pages[0]["text"], 0, 17))
    made = examples([asked], pages, sampling=SamplingConfig(wrong_documents=1))
    drawn = [item for seed in range(20) for item in made.example(0, np.random.default_rng(seed))]
    kinds = {(item.window.ids.tobytes(), item.start > 0) for item in drawn}
    assert sorted(labelled for _, labelled in kinds) == [False, True]


def test_marks_show_earlier_answers_and_the_clause_after_the_last(model):
    text = "Helmets are free. Bills come monthly. Lights switch on. Trains are banned."
    said = ["Helmets are free", "bills come monthly"]
    history = [*({"role": "expert", "text": reply} for reply in said), *ASKED]
    (window,), tokenizer = windows(model, text, history)
    offsets = tokenize(document(text), tokenizer)["token_starts"]
    places = [(window.ids == tokenizer.token(mark)).argmax() for mark in MARK_TOKENS]
    marked = [text[offsets[window.tokens[place + 1]] :].split()[0] for place in places]
    assert marked == ["Helmets", "Bills", "Lights"]
    assert window.ids[window.tokens >= 0].tolist() == tokenizer.ids(text)
    assert not window.may_start[places].any()

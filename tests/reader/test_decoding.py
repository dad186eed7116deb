import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from convdoc.config import ReaderInferenceConfig
from convdoc.device import Device
from convdoc.reader.decoding import choose, merge, no_answer_probability, span_search_config
from convdoc.reader.predictor import SpanPredictor, best_spans
from convdoc.search.store import LoadedDocument, tokenize
from tests.tiny import document, found

ASKED = [{"role": "user", "text": "how much?"}]


@pytest.fixture(scope="module", params=["roberta", "bert", "xlm-roberta", "modernbert"])
def finder(request, model):
    reading = ReaderInferenceConfig(max_length=48, stride=12, clauses=False, max_answer_tokens=10)
    return SpanPredictor(model(request.param), span_search_config(reading), Device())


def opened(finder, text):
    return [(LoadedDocument(tokenize(document(text), finder.tokenizer)), 0.0)]


@given(st.integers(0, 1000), st.integers(1, 12))
def test_the_best_spans_are_those_of_a_full_search(seed, longest):
    start, end = torch.randn(2, 1, 9, generator=torch.Generator().manual_seed(seed))
    pairs = [(i, j) for i in range(9) for j in range(i, min(i + longest, 9))]
    expected = sorted(pairs, key=lambda pair: -(start[0, pair[0]] + end[0, pair[1]]))[:5]
    assert [tuple(row[:2]) for row in best_spans(start, end, longest, 5)[0].tolist()] == expected


@given(st.text(st.sampled_from("bike é\u0301\n\t.\U0001f6b2日"), max_size=150))
def test_a_span_is_exactly_its_slice_of_the_document(finder, text):
    text = f"  \n{text} dock"
    (result,) = finder.predict([(ASKED, opened(finder, text))])
    spans = [(c["start"], c["end"]) for c in result["candidates"]]
    assert spans and len(set(spans)) == len(spans)
    for candidate in result["candidates"]:
        assert text[candidate["start"] : candidate["end"]] == candidate["text"]
        assert candidate["text"] == candidate["text"].strip() != ""


def test_an_empty_or_missing_document_gives_no_answer(finder):
    for result in finder.predict(
        [(ASKED, opened(finder, "")), (ASKED, opened(finder, " \n")), (ASKED, [])]
    ):
        assert choose(result, "expected_f1") is None
        assert no_answer_probability(result) == 1


def test_spans_come_from_every_window_and_keep_to_clauses(model):
    reading = ReaderInferenceConfig(max_length=48, stride=12, max_answer_tokens=8, max_windows=None)
    finder = SpanPredictor(model("roberta"), span_search_config(reading), Device())
    text = " ".join(["The bike is ready."] * 20)
    (result,) = finder.predict([(ASKED, opened(finder, text))])
    assert sorted(c["start"] for c in result["candidates"]) == list(range(0, len(text), 19))
    assert {c["text"] for c in result["candidates"]} == {"The bike is ready."}


def test_a_span_found_twice_adds_up_only_under_one_softmax():
    spans = (2, "d", 0, 5, 1, 1), (1.5, "d", 9, 12, 1, 0.5), (1.5, "d", 9, 12, 1, 0.5)
    by_window = merge(spans, {"d": "x" * 12}, "window", 20)
    by_question = merge(spans, {"d": "x" * 12}, "question", 20)
    assert [c["start"] for c in by_window] == [0, 9]
    assert [c["start"] for c in by_question] == [9, 0]
    assert by_question[0]["score"] == pytest.approx(1.5 + math.log(2))


def test_only_plain_decoding_gives_the_empty_answer():
    result = found((0, 5, 1, 1), null=3.0)
    assert choose(result, "plain") is None
    assert choose(result, "extend")["end"] == 5


def test_the_best_span_extends_to_a_surer_one_that_contains_it():
    best, outside, unsure, surer = (10, 20, 3, 3), (15, 40, 1, 4), (5, 20, 1.9, 3), (10, 30, 1, 3.5)
    assert choose(found(best, outside, unsure, surer), "extend")["end"] == 30
    assert choose(found(best, outside, unsure), "extend")["start"] == 10


def test_expected_f1_prefers_the_span_that_the_others_agree_with():
    text = "lone words pay your fee today"
    result = found((0, 10, 1, 0.2), (11, 23, 1, 0.1), (11, 29, 1, 0), (15, 29, 1, 0), text=text)
    assert choose(result, "best")["text"] == "lone words"
    assert choose(result, "expected_f1")["text"] == "pay your fee today"

"""Chooses the passage of the document that the responder reads."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from convdoc.corpus.records import Span
from convdoc.reader.decoding import SpanPrediction, choose

_NEAR = 500  # characters


def selection(spans: Sequence[Span]) -> tuple[int, int]:
    """Grows the best span to cover the next-best spans, stopping at the first distant span."""
    start, end = spans[0]["start"], spans[0]["end"]
    for span in spans[1:]:
        if max(span["start"] - end, start - span["end"]) >= _NEAR:
            break
        start, end = min(start, span["start"]), max(end, span["end"])
    return start, end


def document_of(question: Mapping[str, Any]) -> str | None:
    """Returns the document id of a row of PREDICTIONS: its `doc_id`, or else its best span's."""
    return question["doc_id"] or next((c["doc_id"] for c in question["candidates"]), None)


def in_training(question: Mapping[str, Any], document: str, grounding: str) -> str:
    """Returns the training passage: the labelled span, unless `grounding` asks for more text."""
    if grounding in ("span", "gold"):
        return question["answer"]["text"]
    return inference_passage(question, document, grounding, "best")


def inference_passage(
    question: Mapping[str, Any], document: str, grounding: str, decoding: str
) -> str:
    """Returns the passage for a row of PREDICTIONS. Only "gold" uses the row's label."""
    if grounding == "document":
        return document
    if grounding == "gold" and question["answer"]:
        return question["answer"]["text"]
    if grounding == "selection" and question["candidates"]:
        start, end = selection(
            [c for c in question["candidates"] if c["doc_id"] == document_of(question)]
        )
        return document[start:end]
    answer = choose(cast(SpanPrediction, question), decoding)
    return answer["text"] if answer else ""

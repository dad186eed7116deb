"""Builds the report's samples: questions with their predicted and true spans marked in the text."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from convdoc.corpus.records import Answer, answer_in
from convdoc.evaluate.metrics import f1

_AROUND = 160  # characters of context on each side of a span


def _pieces(text: str, answer: Answer | None, truth: Answer) -> list[dict[str, Any]]:
    """Cuts the text at the edges of both spans, and shortens long pieces outside the spans."""
    spans = {"found": answer, "true": truth}
    edges = {edge for span in spans.values() if span for edge in (span["start"], span["end"])}
    pieces = []
    for start, end in pairwise(sorted({0, len(text), *edges})):
        kinds = [name for name, s in spans.items() if s and s["start"] <= start < s["end"]]
        piece = text[start:end]
        if not kinds and len(piece) > 2 * _AROUND:
            after = piece[:_AROUND].rpartition(" ")[0] if start else ""
            before = piece[-_AROUND:].partition(" ")[2] if end < len(text) else ""
            piece = f"{after} \u2026 {before}"
        pieces.append({"text": piece, "kinds": kinds})
    return pieces


def sample(question: Mapping[str, Any], answer: Answer | None, text: str) -> dict[str, Any]:
    """A true answer that is not from `text`, such as an expert's reply, is shown after it."""
    truth = question["answer"]
    if text[truth["start"] : truth["end"]] != truth["text"]:
        start, text = len(text) + 1, f"{text}\n{truth['text']}"
        truth = answer_in(text, start, len(text))
    return {
        "id": question["id"],
        "doc_id": question["doc_id"],
        "turns": question["history"][-3:],
        "pieces": _pieces(text, answer, truth),
        "f1": f1(answer["text"] if answer else "", question["answer"]["text"]),
        "reply": question.get("utterance"),
    }

"""DialDoc's submission format: a JSON list with an entry per question."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from convdoc.corpus.files import file_records
from convdoc.corpus.formats.fields import normalize_record
from convdoc.corpus.manuals.builder import in_source
from convdoc.corpus.records import SourceOffset, Span
from convdoc.errors import ConvdocError
from convdoc.storage import StoragePath


def entry(
    question: Mapping[str, Any],
    answer: Mapping[str, Any] | None,
    no_answer: float,
    shifts: Mapping[str, Sequence[SourceOffset]],
) -> dict[str, Any]:
    """Builds a question's entry, with the answer's offsets in the document's original file.

    `shifts` maps each document id to the offsets that convert from its text to its file.
    """
    answer = answer or {"start": 0, "end": 0, "text": ""}
    document, reply = answer.get("doc_id", question["doc_id"]), question.get("utterance")
    span = in_source(shifts.get(document) or [], Span(start=answer["start"], end=answer["end"]))
    return {
        "id": question["id"],
        "prediction_text": answer["text"],
        "no_answer_probability": no_answer,
        "doc_id": document,
        **span,
    } | ({} if reply is None else {"utterance": reply})


def write_submission(file: StoragePath, entries: Iterable[Mapping[str, Any]]) -> int:
    """Streams the entries to `file` as a JSON list, and returns their number."""
    count = 0
    with file.create() as stream:
        stream.write(b"[")
        for count, item in enumerate(entries, 1):
            stream.write(b",\n" if count > 1 else b"\n")
            stream.write(json.dumps(item, ensure_ascii=False).encode())
        stream.write(b"\n]\n")
    return count


def read_submission(file: StoragePath) -> dict[str, tuple[str | None, str | None]]:
    """Returns the predicted (span, reply) for each question id."""
    predictions: dict[str, tuple[str | None, str | None]] = {}
    for where, record in file_records(file):
        fields = normalize_record(record) if isinstance(record, dict) else {}
        texts = fields.get("prediction_text"), fields.get("utterance")
        given = [text for text in texts if text is not None]
        if "id" not in fields or not given or not all(isinstance(text, str) for text in given):
            raise ConvdocError(f"{where}: needs an id, and a prediction_text or an utterance")
        question_id = str(fields["id"]).strip()
        if predictions.setdefault(question_id, texts) != texts:
            raise ConvdocError(f"{where}: a second, different prediction for {question_id}")
    return predictions

"""Turns a topic's entries into documents and labels for the reader, where there is no manual.

The reader sees each entry as "Q: the questions that led to it A: its answer", and chooses a whole
answer. A question is read against the entries of other conversations, as a new customer's would be,
so no reply is ever labelled in its own copy. A topic's conversations are dealt into at most ten
folds, and each fold reads the others, which keeps the cost linear.

Questions back to the customer count as entries here, and entries merge more loosely than on pages,
since a label on one wording would teach that its paraphrases are wrong.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from convdoc.corpus.questions import questions_of
from convdoc.corpus.records import QUESTIONS, Conversation, Document, Question, Span, answer_in
from convdoc.corpus.words import content_stems
from convdoc.search.overlap import OverlapIndex, dice
from convdoc.writer.assembly import title_of

# A question whose reply holds an entry. `said` is that entry's text.
EXCHANGES = pa.schema(
    [("topic", pa.string()), ("said", pa.string()), ("place", pa.float64()), *QUESTIONS]
)

_FOLDS = 10
_SAME, _MATCHES = 0.5, 0.4  # the overlap of stems from which replies merge, and a label is given
_COMPARED, _QUESTIONS, _QUESTION_WORDS = 12, 2, 30


def exchanges_of(
    conversation: Conversation, read: Mapping[str, Any], topic: str
) -> Iterator[dict[str, Any]]:
    """Yields a row of EXCHANGES for each question whose reply has a passage or asks something.
    `read` is the conversation's row of READ."""
    turns, said = conversation["turns"], dict[str, str](read["asks"])
    passages: dict[str, list[str]] = {}
    for passage in read["passages"]:
        source = passage["sources"][0]
        # A doubtful passage may start with a customer's words, which the expert's own lack.
        text = source["text"] if passage["doubt"] else passage["text"]
        passages.setdefault(source["turn"].partition(", ")[0], []).append(text)
    places = {f"{conversation['id']}_{turn['id']}": place for place, turn in enumerate(turns)}
    for question in questions_of(conversation):
        stop = start = places[question["id"]] + 1
        while stop < len(turns) and turns[stop]["role"] == "expert":
            stop += 1
        own = [turn["id"] for turn in turns[start:stop]]
        texts = [text for name in own for text in passages.get(name, ())]
        if texts := texts or [said[name] for name in own if name in said]:
            yield {
                **question,
                "topic": topic,
                "said": " ".join(" ".join(texts).split()),
                "place": start / len(turns),
            }


class ReaderEntry(NamedTuple):
    questions: Sequence[str]
    answer: str


def document_of(name: str, title: str, entries: Sequence[ReaderEntry]) -> Document:
    """Lays entries out for the reader. The document's clauses are their answers, in order."""
    text, clauses = "", []
    for entry in entries:
        asked = " ".join(" ".join(own.split()[:_QUESTION_WORDS]) for own in entry.questions)
        text += f"Q: {asked} A: "
        clauses.append(Span(start=len(text), end=len(text) + len(entry.answer)))
        text += entry.answer + "\n"
    return Document(id=name, domain=None, title=title, text=text, clauses=clauses, ordered=True)


def _entry_of(members: Sequence[Mapping[str, Any]]) -> ReaderEntry:
    """Takes the wording that agrees most with the others, and the fullest questions."""
    members = members[:_COMPARED]
    central = max(members, key=lambda one: sum(dice(one["bag"], other["bag"]) for other in members))
    asked = dict.fromkeys(member["history"][-1]["text"] for member in members)
    fullest = sorted(asked, key=lambda text: -len(set(content_stems(text))))
    return ReaderEntry(fullest[:_QUESTIONS], central["said"])


class TopicEntries:
    """The entries of one topic, from its rows of EXCHANGES in any order."""

    def __init__(self, rows: Sequence[Mapping[str, Any]]) -> None:
        self._topic = rows[0]["topic"]
        names = sorted({row["conversation_id"] for row in rows})
        folds = {name: number % _FOLDS for number, name in enumerate(names)}
        self._folds, self._index = min(len(names), _FOLDS), OverlapIndex()
        self._members: list[list[dict[str, Any]]] = []
        self._rows: list[dict[str, Any]] = []
        for row in sorted(rows, key=lambda row: (-len(row["said"]), row["id"])):
            bag = set(content_stems(row["said"])) or {row["said"]}
            if (entry := next(self._index.near(bag, _SAME), None)) is None:
                entry = self._index.add(bag)
                self._members.append([])
            self._rows.append(
                {**row, "bag": bag, "entry": entry, "fold": folds[row["conversation_id"]]}
            )
            self._members[entry].append(self._rows[-1])

    def _without(self, fold: int | None) -> tuple[Document, dict[int, Span]]:
        """Returns the document of the other folds' entries, and each entry's span in it."""
        kept = {
            entry: others
            for entry, members in enumerate(self._members)
            if (others := [member for member in members if member["fold"] != fold])
        }
        order = sorted(
            kept, key=lambda e: sum(member["place"] for member in kept[e]) / len(kept[e])
        )
        name = self._topic if fold is None else f"{self._topic}\n{fold}"
        document = document_of(name, title_of(self._topic), [_entry_of(kept[e]) for e in order])
        return document, dict(zip(order, document["clauses"], strict=True))

    def whole(self) -> Document:
        """The document of all entries, for the questions of other conversations."""
        return self._without(None)[0]

    def folds(self) -> Iterator[tuple[Document, list[Question]]]:
        """Yields each fold's document and questions. A question's label is the entry that best
        matches its reply, and it has none if no other conversation said the like."""
        for fold in range(self._folds):
            document, spans = self._without(fold)
            questions: list[Any] = []
            for row in sorted((r for r in self._rows if r["fold"] == fold), key=lambda r: r["id"]):
                question = {name: row[name] for name in QUESTIONS.names} | {
                    "doc_id": document["id"]
                }
                options = (row["entry"], *self._index.near(row["bag"], _MATCHES))
                if span := next(filter(None, map(spans.get, options)), None):
                    answer = answer_in(document["text"], span["start"], span["end"])
                    match = dice(row["bag"], set(content_stems(answer["text"])))
                    question |= {"answer": answer, "labeller": "entry", "probability": match}
                questions.append(question)
            yield document, questions

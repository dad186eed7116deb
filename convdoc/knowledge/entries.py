"""The entry, which is one answer with its question and its support, and its Arrow schema.

A passage is an entry that one conversation supports, so one type serves from a passage to a page.
"""

import hashlib
from collections.abc import Iterable
from typing import Any, Literal, TypedDict

import numpy as np
import pyarrow as pa

from convdoc.corpus.words import wording

SHOWN_SOURCES, _KEPT_QUESTIONS = 50, 5

# A "deleted" or "replaced" wording is one that a person took out, and is kept so that it stays out.
# A "stale" entry was made with other settings, and is being made again.
Status = Literal["new", "published", "draft", "deleted", "replaced", "stale"]


class Source(TypedDict):
    conversation: str
    turn: str  # the ids of the turns, separated by commas
    text: str


class Gap(TypedDict):
    kind: Literal["none", "missing", "contradicted"]
    doc_id: str | None
    passage: str | None  # of the manual, if it says otherwise


class Entry(TypedDict):
    id: str  # a hash of the first wording, which later edits do not change
    status: Status
    file: str | None  # where it stands in the pages folder, or None if it is not written yet
    doc_id: str | None  # the topic that its conversations were given
    topic: str | None
    question: str
    text: str  # a procedure has a line for each step
    said: str  # the wording that new passages are compared with
    edited: bool  # a person wrote, changed or accepted it
    confidence: float  # that it is general knowledge
    clarity: float  # the probability that it is general and also understood alone
    merit: float  # the sum of the evidence for publishing it
    doubt: str | None  # why its wording cannot be published unread, however often it is said
    reason: str | None  # why it is a draft
    conflicts: list[str]  # the ids of entries that say otherwise
    conversations: list[str]
    sources: list[Source]  # at most SHOWN_SOURCES
    asked: list[str]  # a few of the customers' masked questions, which are never published
    first: str | None  # the days on which it was first and last said
    last: str | None
    position: float  # where it tends to come in a conversation, from 0 to 1
    vector: bytes | None  # the embedding of `said`
    asked_vector: bytes | None  # the mean embedding of the questions that led to it
    reworded: str | None  # a writer's wording, which is not checked yet
    subjects: list[dict[str, Any]] | None  # the likeliest titles, each with a question and score
    gap: Gap | None  # None until it is compared with a manual


_TEXTS = "id status file doc_id topic question text said doubt reason first last reworded"
ENTRIES = pa.schema(
    [
        *((name, pa.string()) for name in _TEXTS.split()),
        *((name, pa.list_(pa.string())) for name in ("conflicts", "conversations", "asked")),
        ("edited", pa.bool_()),
        ("confidence", pa.float64()),
        ("clarity", pa.float64()),
        ("merit", pa.float64()),
        ("position", pa.float64()),
        ("sources", pa.list_(pa.struct([(name, pa.string()) for name in Source.__annotations__]))),
        ("gap", pa.struct([(name, pa.string()) for name in Gap.__annotations__])),
        ("vector", pa.binary()),
        ("asked_vector", pa.binary()),
        (
            "subjects",
            pa.list_(
                pa.struct(
                    [("title", pa.string()), ("question", pa.string()), ("score", pa.float64())]
                )
            ),
        ),
    ]
)
BLOCKS = pa.schema([("entries", pa.list_(pa.struct(ENTRIES)))])
READ = pa.schema(  # a row for each conversation
    [
        ("id", pa.string()),
        ("doc_id", pa.string()),
        ("passages", pa.list_(pa.struct(ENTRIES))),
        ("asks", pa.map_(pa.string(), pa.string())),  # the expert's questions, by turn id
        ("sentences", pa.int32()),  # the expert's
        ("knowledge", pa.int32()),  # those that are more likely knowledge than not
        ("left_out", pa.map_(pa.string(), pa.int32())),  # those in no passage, by reason
        ("purpose", pa.binary()),  # the embedding of what the customer came for
    ]
)


def is_live(entry: Entry) -> bool:
    """Whether an entry is published or a draft."""
    return entry["status"] in ("published", "draft")


def is_unwritten(entry: Entry) -> bool:
    """Whether an entry is about to be published without a person having touched it."""
    return entry["status"] == "published" and not entry["file"] and not entry["edited"]


def id_of(text: str, doc_id: str | None = None) -> str:
    return hashlib.sha256(f"{doc_id or ''}\n{wording(text)}".encode()).hexdigest()[:12]


def new_entry(text: str, **fields: Any) -> Entry:
    """Builds an entry with nothing but its text and the given fields."""
    entry: Any = {field.name: [] if pa.types.is_list(field.type) else None for field in ENTRIES}
    entry |= {"id": id_of(text, fields.get("doc_id")), "status": "new", "question": ""}
    entry |= {"text": text, "said": text, "edited": False, "position": 0.0}
    entry |= {"confidence": 1.0, "clarity": 1.0, "merit": 0.0}
    return entry | fields


def packed(vector: np.ndarray) -> bytes:
    return vector.astype(np.float16).tobytes()


def unpacked(vectors: Iterable[bytes | None]) -> np.ndarray:
    """Stacks stored vectors as (vectors, dimensions). A missing vector is zero."""
    rows = [np.frombuffer(vector or b"", np.float16) for vector in vectors]
    stacked = np.zeros((len(rows), max(map(len, rows), default=0)), np.float32)
    for target, row in zip(stacked, rows, strict=True):
        target[: len(row)] = row
    return stacked


def combined(leader: Entry, others: Iterable[Entry]) -> Entry:
    """Returns `leader` with the support of `others` added. A conversation counts once."""
    members, conversations = [leader], dict.fromkeys(leader["conversations"])
    for other in others:
        if any(name not in conversations for name in other["conversations"]):
            members.append(other)
            conversations |= dict.fromkeys(other["conversations"])
    if len(members) == 1:
        return leader
    sources = {s["conversation"]: s for member in reversed(members) for s in member["sources"]}
    days = [day for member in members for day in (member["first"], member["last"]) if day]
    asked = dict.fromkeys(question for member in members for question in member["asked"])
    counts = np.array([len(member["conversations"]) for member in members])
    weights = counts / counts.sum()
    asked_vectors = unpacked(member["asked_vector"] for member in members)
    known = weights * asked_vectors.any(1)  # a change of encoder clears the old vectors
    return leader | {
        "conversations": list(conversations),
        "sources": [sources[name] for name in sorted(sources)[:SHOWN_SOURCES]],
        "asked": list(asked)[:_KEPT_QUESTIONS],
        "first": min(days, default=None),
        "last": max(days, default=None),
        "position": float(weights @ [member["position"] for member in members]),
        "asked_vector": packed(known @ asked_vectors / max(known.sum(), 1e-9)),
    }


def of_one_wording(passages: list[Entry]) -> Entry:
    """Combines passages with the same id, in any order, under the one that is surest."""
    passages.sort(key=lambda p: (bool(p["doubt"]), -round(p["clarity"], 3), p["conversations"]))
    return combined(passages[0], passages[1:])

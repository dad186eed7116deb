"""Decides which entries have enough support to be published, and gives each draft its reason.

An entry's merit adds up the evidence that it is general: how it reads, whether it answers a
question that help centres have, how many conversations say it, and how much of what this corpus's
experts say is knowledge at all. The weights put precision before recall.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from convdoc.knowledge.entries import Entry, unpacked

_CLARITY, _QUESTION, _CONVERSATIONS, _CORPUS = 0.45, 3.0, 0.8, 0.8  # the weights in the merit
_ENOUGH, _CLEARLY_GENERAL = 0.3, 0.7  # the merit to publish, and the confidence of one conversation
_WELL_KNOWN, _REPEATS = 3, 0.85  # conversations, and the cosine to such an entry of a mere variant
_COMPARED = 50
_OUTVOTES = 2  # the ratio of conversations at which one side of a conflict is published
_SCRIPT_CONVERSATIONS, _SCRIPT_MARGIN = 5, 0.02
_CONTACT = re.compile(r"\d(?:[ -]?\d){6}|\w@\w")
_MONEY = re.compile(r"[$\u20ac\u00a3%]|\d ?(?:eur|usd|gbp|chf|dollar|pound)", re.I)
_CHATTY = -1.5  # log-odds of knowledge, below which an amount is more often an offer than a price

CONFLICT = "another entry says otherwise"
_SCRIPT = "experts say it whatever was asked, so it may be a script"
_ONE_CONTACT = "it has a long number or an address that only one conversation gives"
_ONE_AMOUNT = "only one conversation gives its amount, which may be an offer to that customer"
_FIRST_PERSON = "the expert speaks of themselves in it"
_VARIANT = "it is close to a published entry that more conversations support"
_UNSURE = "few conversations say it, and it may be about their own case"


@dataclass(frozen=True)
class CorpusStatistics:
    """What the conversations that have been read so far have in common."""

    conversations: int = 0
    sentences: int = 0  # the experts'
    knowledge: int = 0  # of those
    likeness: float = 0.0  # the mean cosine between the questions of two conversations

    def __add__(self, other: "CorpusStatistics") -> "CorpusStatistics":
        total = self.conversations + other.conversations
        likeness = self.likeness * self.conversations + other.likeness * other.conversations
        counts = self.sentences + other.sentences, self.knowledge + other.knowledge
        return CorpusStatistics(total, *counts, round(likeness / max(total, 1), 4))

    @property
    def knowledge_odds(self) -> float:
        """The log-odds that a sentence is knowledge. They stop at even, as among the examples."""
        return min(0.0, math.log((self.knowledge + 5) / (self.sentences - self.knowledge + 5)))


def _is_script(entry: Entry, corpus: CorpusStatistics) -> bool:
    """Whether the questions that led to an entry are no more alike than any two in the corpus.

    The mean cosine between unit vectors follows from the length of their mean. In a corpus on one
    subject all questions are alike, and this tells nothing.
    """
    if (count := len(entry["conversations"])) < _SCRIPT_CONVERSATIONS or corpus.likeness > 0.5:
        return False
    squared_length = float((unpacked([entry["asked_vector"]]) ** 2).sum())
    return 0 < squared_length < (1 + (count - 1) * (corpus.likeness + _SCRIPT_MARGIN)) / count


def merit_of(entry: Entry, corpus: CorpusStatistics) -> float:
    question = max((subject["score"] for subject in entry["subjects"] or ()), default=0)
    return (
        _CLARITY * math.log((entry["clarity"] + 0.001) / (1.001 - entry["clarity"]))
        + _QUESTION * min(max(question, 0), 0.7)
        + _CONVERSATIONS * math.log(max(1, len(entry["conversations"])))
        + _CORPUS * corpus.knowledge_odds
    )


def _weakness(entry: Entry, corpus: CorpusStatistics, speaker: set[str]) -> str | None:
    if entry["doubt"]:
        return entry["doubt"]
    if _is_script(entry, corpus):
        return _SCRIPT
    if len(entry["conversations"]) < 2 and _CONTACT.search(entry["text"]):
        return _ONE_CONTACT
    is_chatty = corpus.knowledge_odds < _CHATTY
    if is_chatty and len(entry["conversations"]) < 2 and _MONEY.search(entry["text"]):
        return _ONE_AMOUNT
    # A capital within a sentence marks a name, such as My Account.
    if not speaker.isdisjoint(re.findall(r"\w+", entry["text"][:1].lower() + entry["text"][1:])):
        return _FIRST_PERSON
    unsure = len(entry["conversations"]) < 2 and entry["confidence"] < _CLEARLY_GENERAL
    return _UNSURE if unsure or merit_of(entry, corpus) < _ENOUGH else None


def _is_disputed(entry: Entry, by_id: Mapping[str, Entry], weak: Mapping[str, str | None]) -> bool:
    """Whether an entry that says otherwise is published, or is sound and not outvoted."""
    for other in filter(None, map(by_id.get, entry["conflicts"])):
        outvoted = len(entry["conversations"]) >= _OUTVOTES * len(other["conversations"])
        sound = other["id"] in weak and not weak[other["id"]]
        if other["status"] == "published" or (sound and not outvoted):
            return True
    return False


def _variants(entries: Sequence[Entry]) -> Iterator[Entry]:
    """Yields the unwritten entries of one conversation that are like a well-known entry."""
    by_question = defaultdict(list)
    for entry in entries:
        if entry["status"] == "published" and entry["question"] and entry["vector"]:
            by_question[entry["doc_id"], entry["question"]].append(entry)
    for own in by_question.values():
        known = [e["vector"] for e in own if len(e["conversations"]) >= _WELL_KNOWN][:_COMPARED]
        vectors = unpacked(known)
        for entry in own if known else ():
            alone = len(entry["conversations"]) == 1 and not entry["file"] and not entry["edited"]
            if alone and (vectors @ unpacked([entry["vector"]])[0]).max() >= _REPEATS:
                yield entry


def decided(entries: Sequence[Entry], corpus: CorpusStatistics, speaker: str) -> list[Entry]:
    """Publishes or drafts the new entries, and publishes untouched drafts that have gained support.

    `speaker` has the language's words for the first person singular.
    """
    words = {*speaker.split(), *speaker.lower().split()}
    by_id = {entry["id"]: entry for entry in entries if entry["status"] != "stale"}
    weak = {
        name: _weakness(entry, corpus, words)
        for name, entry in by_id.items()
        if entry["status"] in ("new", "draft")
    }
    found: list[Entry] = []
    for entry in entries:
        if entry["status"] in ("new", "draft") and not entry["edited"]:
            reason = CONFLICT if _is_disputed(entry, by_id, weak) else weak[entry["id"]]
            entry = entry | {"merit": merit_of(entry, corpus)}
            if reason:
                entry = entry | {"status": "draft", "reason": reason}
            else:
                entry = entry | {"status": "published", "reason": None, "file": None}
        found.append(entry)
    for entry in _variants(found):
        listed = by_id[entry["id"]]["file"]
        entry.update({"status": "draft", "reason": _VARIANT, "file": listed})
    return found

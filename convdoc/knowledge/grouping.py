"""Groups new passages into entries, and adds them to the entries that a folder already has.

Passages are split into blocks of similar meaning, so that the cost is linear. Within a block, a
passage is compared only with a few leaders that are close to it, and joins only a leader that it
was itself compared with. So a chain of paraphrases cannot drift away from what an entry says.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from sklearn.cluster import MiniBatchKMeans

from convdoc.corpus.words import wording
from convdoc.knowledge.agreement import Judge, Verdict
from convdoc.knowledge.entries import Entry, combined, id_of, unpacked

BLOCK = 2048  # entries
_BRANCHES = 8
_CLOSE = 0.68  # the cosine from which two passages are worth comparing
_COMPARED = 2  # a passage is compared with a leader only if that is among its closest so far


def _split(rows: np.ndarray, vectors: np.ndarray) -> Iterator[np.ndarray]:
    if len(rows) <= BLOCK:
        yield rows
        return
    count = min(_BRANCHES, len(rows) // BLOCK + 1)
    labels = MiniBatchKMeans(count, random_state=0).fit_predict(vectors[rows])
    if np.bincount(labels).max() > 0.9 * len(rows):  # near copies, which no centre separates
        labels = np.arange(len(rows)) * count // len(rows)
    for label in range(count):
        yield from _split(rows[labels == label], vectors)


def without_repeats(known: Iterable[Entry], new: Iterable[Entry]) -> list[Entry]:
    """Adds each new wording to a known entry that has it, before blocks can keep them apart."""
    entries, rows = list(known), defaultdict(list)
    for row, entry in enumerate(entries):
        if entry["status"] in ("published", "draft", "deleted"):
            rows[wording(entry["said"])].append(row)
    for entry in new:
        own = rows.get(wording(entry["said"]), ())
        same = [row for row in own if entries[row]["doc_id"] in (None, entry["doc_id"])]
        if same:
            entries[same[0]] = combined(entries[same[0]], [entry])
        else:
            entries.append(entry)
    return entries


def blocks_of(entries: Sequence[Entry]) -> Iterator[list[Entry]]:
    """Yields blocks of at most BLOCK entries. A given topic stays together as far as it fits."""
    by_topic = defaultdict(list)
    for row, entry in enumerate(entries):
        by_topic[entry["doc_id"] or ""].append(row)
    vectors = unpacked(entry["vector"] for entry in entries)
    block: list[Entry] = []
    for topic in sorted(by_topic):
        for rows in _split(np.array(by_topic[topic]), vectors):
            if len(block) + len(rows) > BLOCK:
                yield block
                block = []
            block += [entries[row] for row in rows]
    if block:
        yield block


def _precedence(entry: Entry) -> tuple[object, ...]:
    """Known entries lead, and then the wordings that are most fit to publish."""
    merit = entry["clarity"] + 0.1 * np.log(max(1, len(entry["conversations"])))
    return entry["status"] == "new", bool(entry["doubt"]), -round(merit, 3), entry["id"]


class _Grouping:
    """The state of one block's grouping. Entries are addressed by their row in `entries`."""

    def __init__(self, entries: list[Entry], judge: Judge) -> None:
        self.entries, self._judge = sorted(entries, key=_precedence), judge
        vectors = unpacked(entry["vector"] for entry in self.entries)
        topics = np.array([entry["doc_id"] or "" for entry in self.entries])
        comparable = (topics[:, None] == topics) | (topics[:, None] == "") | (topics == "")
        comparable &= np.array([entry["status"] != "stale" for entry in self.entries])
        self.cosines = np.where(comparable, vectors @ vectors.T, 0)
        self.open = np.array([entry["status"] == "new" for entry in self.entries])
        self.members: dict[int, list[int]] = defaultdict(list)
        self.conflicts: dict[int, list[int]] = defaultdict(list)
        self._closest = np.full((len(entries), _COMPARED), _CLOSE)

    def next_leaders(self) -> np.ndarray:
        """Closes and returns the open rows that no earlier open row is close to."""
        rows = np.flatnonzero(self.open)
        waits = np.tril(self.cosines[np.ix_(rows, rows)] >= _CLOSE, -1).any(1)
        self.open[rows[~waits]] = False
        return rows[~waits]

    def compare_with(self, leaders: np.ndarray) -> None:
        """Compares the open rows with their closest `leaders`, and closes those that join one."""
        pairs = []
        for row in np.flatnonzero(self.open).tolist():
            cosines, closest = self.cosines[row, leaders], self._closest[row]
            for place in np.argsort(-cosines, kind="stable")[:_COMPARED]:
                if cosines[place] >= closest.min():
                    closest[closest.argmin()] = cosines[place]
                    pairs.append((row, int(leaders[place])))
        texts = [(self.entries[row]["said"], self.entries[leader]["said"]) for row, leader in pairs]
        unlike = [pair for pair in texts if wording(pair[0]) != wording(pair[1])]
        verdicts: dict[tuple[str, str], Verdict] = dict(
            zip(unlike, self._judge.verdicts(unlike), strict=True)
        )
        same = defaultdict(list)
        for (row, leader), pair in zip(pairs, texts, strict=True):
            verdict, status = verdicts.get(pair, "same"), self.entries[leader]["status"]
            if verdict == "same":
                same[row].append(leader)
            elif verdict == "conflict" and status not in ("deleted", "replaced"):
                self.conflicts[row].append(leader)
        for row, options in same.items():
            leader = min(options, key=lambda other: self.entries[other]["status"] == "replaced")
            if not self._disputes_an_edit(row, leader):
                self.members[leader].append(row)
                self.open[row] = False

    def _disputes_an_edit(self, row: int, leader: int) -> bool:
        """Whether experts still say what a person has corrected, which the person should know."""
        old = self.entries[leader]
        news = not set(self.entries[row]["conversations"]) <= set(old["conversations"])
        return old["status"] == "replaced" and bool(self.conflicts[row]) and news


def grouped(entries: list[Entry], judge: Judge) -> list[Entry]:
    """Merges a block's new entries into the others, and notes which of them conflict."""
    grouping = _Grouping(entries, judge)
    grouping.compare_with(np.flatnonzero(~grouping.open))
    while grouping.open.any():
        grouping.compare_with(grouping.next_leaders())
    entries = grouping.entries
    joined = {row for members in grouping.members.values() for row in members}
    leaders = {
        row: combined(entry, (entries[member] for member in grouping.members[row])).copy()
        for row, entry in enumerate(entries)
        if row not in joined
    }
    taken = {entry["id"] for entry in entries if entry["status"] not in ("new", "stale")}
    for entry in leaders.values():
        while entry["status"] == "new" and entry["id"] in taken:  # a person reworded that one
            entry["id"] = id_of(entry["id"])
    for row, entry in leaders.items():
        for other in (leaders[leader] for leader in grouping.conflicts[row]):
            entry["conflicts"] = [*entry["conflicts"], other["id"]]
            other["conflicts"] = [*other["conflicts"], entry["id"]]
    return list(leaders.values())

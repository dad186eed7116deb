"""Files entries under topics, and derives each conversation's topic from its entries.

A given `doc_id` decides. Otherwise an entry joins the page of a close entry that is already
published, or takes a title from the catalog. Where experts recite a manual, conversations are long
runs of facts on subjects finer than the catalog's, so entries are grouped through their
conversations.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter

import numpy as np
from sklearn.metrics import pairwise_distances_argmin_min

from convdoc.knowledge.catalog import Catalog
from convdoc.knowledge.entries import Entry, is_live, unpacked
from convdoc.writer.assembly import title_of

_SAME_PAGE = 0.7  # the cosine to a published entry from which a new one joins its page
_COMPARED_PER_PAGE = 20
_SIZE_BONUS, _ROUNDS = 0.06, 4  # a title's score grows with the logarithm of its page's size
# A title is a stray if at most this many entries are near it, out of enough to tell.
_STRAY, _TELLING, _CERTAIN = 2, 60, 0.85
_TITLE_FITS, _ASKED_ALIKE = 0.25, 0.35


def _nearest(vectors: np.ndarray, others: np.ndarray) -> Iterable[tuple[int, float]]:
    """Returns the row of `others` that is closest to each vector, and their cosine."""
    rows, distances = pairwise_distances_argmin_min(vectors, others, metric="cosine")
    return zip(rows.tolist(), (1 - distances).tolist(), strict=True)


def _join_pages(unfiled: Sequence[Entry], entries: Sequence[Entry]) -> None:
    by_page = defaultdict(list)
    for entry in entries:
        if entry["status"] == "published" and entry["file"] and entry["vector"]:
            by_page[entry["topic"]].append(entry)
    standing = set(by_page)
    for entry in entries:  # what is close to a deleted page must not bring it back under a new name
        if entry["status"] == "deleted" and entry["vector"] and entry["topic"] not in standing:
            by_page[entry["topic"]].append(entry)
    known = [entry for page in by_page.values() for entry in page[:_COMPARED_PER_PAGE]]
    if unfiled and known:
        found = _nearest(*(unpacked(e["vector"] for e in side) for side in (unfiled, known)))
        for entry, (row, cosine) in zip(unfiled, found, strict=True):
            entry["topic"] = known[row]["topic"] if cosine >= _SAME_PAGE else None


def _by_title(unfiled: Sequence[Entry], entries: Sequence[Entry], other: str) -> None:
    """Gives each entry its best title, and that title's question. It leans to the titles that many
    entries of the corpus are near, so that few pages are strays from another trade."""
    near = Counter(
        subject["title"] for e in filter(is_live, entries) for subject in e["subjects"] or ()
    )
    for _ in range(_ROUNDS):
        sizes = Counter(entry["topic"] for entry in entries if entry["status"] == "published")
        for entry in unfiled:
            sizes[entry["topic"]] -= (weight := int(entry["status"] == "published"))
            scored = [
                (s["score"] + _SIZE_BONUS * np.log(near[s["title"]] * (1 + sizes[s["title"]])), s)
                for s in entry["subjects"] or ()
                if near[s["title"]] > _STRAY or near.total() < _TELLING or s["score"] >= _CERTAIN
            ]
            score, best = max(scored, key=itemgetter(0), default=(0, {"question": ""}))
            entry["topic"] = best["title"] if score >= _TITLE_FITS else other
            entry["question"] = best["question"]
            sizes[entry["topic"]] += weight


def _by_cluster(
    unfiled: Sequence[Entry], entries: Sequence[Entry], clusters: Mapping[str, str]
) -> None:
    """Files each entry with most of its conversations. A cluster whose conversations mostly repeat
    the entries of one page is that page."""
    votes: dict[str, Counter[str | None]] = defaultdict(Counter)
    for entry in (entry for entry in entries if entry["status"] != "stale"):
        for cluster in filter(None, map(clusters.get, entry["conversations"])):
            votes[cluster][entry["topic"]] += 1
    renamed = {}
    for cluster, counts in votes.items():
        known = [(count, topic) for topic, count in counts.items() if topic]
        renamed[cluster] = (
            max(known)[1] if known and 3 * max(known)[0] >= counts.total() else cluster
        )
    for entry in unfiled:
        own = Counter(renamed[clusters[c]] for c in entry["conversations"] if c in clusters)
        entry["topic"] = entry["topic"] or max(own, key=own.__getitem__, default=None)


def file_entries(entries: Sequence[Entry], catalog: Catalog, clusters: Mapping[str, str]) -> None:
    """Fills in each missing topic and question. `clusters` has a title for each conversation of a
    recited corpus, and is empty for any other."""
    for entry in entries:
        entry["topic"] = entry["topic"] or entry["doc_id"]

    def unfiled() -> list[Entry]:
        return [entry for entry in filter(is_live, entries) if not entry["topic"]]

    _join_pages(unfiled(), entries)
    _by_cluster(unfiled(), entries, clusters)
    _by_title(unfiled(), entries, catalog.words["other"])
    for entry in filter(is_live, entries):
        if not entry["question"] and not entry["file"]:
            entry["question"] = catalog.broad_question(title_of(entry["topic"] or ""))


class ConversationTopics:
    """A conversation's topic is that of most of its entries. One without entries takes the topic
    whose entries were asked for most alike."""

    def __init__(self, entries: Sequence[Entry], other: str, clusters: Mapping[str, str]) -> None:
        self._other, self._clusters = other, clusters
        asked: dict[str, list[bytes | None]] = defaultdict(list)
        self._votes: dict[str, dict[str, float]] = defaultdict(dict)
        for entry in filter(is_live, entries):
            if topic := entry["topic"]:
                # What many conversations say tells less about any one of them.
                weight = entry["confidence"] / np.sqrt(max(1, len(entry["conversations"])))
                for votes in map(self._votes.__getitem__, entry["conversations"]):
                    votes[topic] = votes.get(topic, 0) + weight
                asked[topic] += [entry["asked_vector"]] * bool(entry["asked_vector"])
        self._topics = [topic for topic in asked if asked[topic]]
        self._centres = np.array([unpacked(asked[topic]).mean(0) for topic in self._topics])

    def of(self, name: str, purpose: bytes) -> str:
        """`purpose` is the embedding of what the customer came for."""
        if votes := self._votes.get(name):
            own = self._clusters.get(name)  # one entry on its cluster's page keeps it there
            return own if own and own in votes else max(votes, key=votes.__getitem__)
        if name in self._clusters or not self._topics or not purpose:
            return self._clusters.get(name, self._other)
        cosines = (
            self._centres
            @ unpacked([purpose])[0]
            / np.linalg.norm(self._centres, axis=1).clip(1e-6)
        )
        return self._topics[cosines.argmax()] if cosines.max() >= _ASKED_ALIKE else self._other

"""Finds the entries that the manual lacks or contradicts.

Word overlap proposes a few passages of the manual for each entry, and the entailment model reads
the closest. Experts paraphrase loosely, so a passage that is very close covers an entry too.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from convdoc.corpus.clauses import sentence_around, sentences
from convdoc.corpus.figures import figures
from convdoc.corpus.words import content_stems
from convdoc.knowledge.agreement import Judge, Relation
from convdoc.knowledge.entries import Entry, Gap, is_live
from convdoc.search.store import DocumentStore

if TYPE_CHECKING:
    from convdoc.models.embedder import Embedder

_CONFIDENCE = 0.5  # that a draft needs, to be compared
_FEWEST_STEMS, _SPECIFIC_STEMS = 2, 5  # of a sentence that is compared, and of one that says much
_COVERED, _RELATED = 0.62, 0.25  # closeness
_ENTAILS, _CONTRADICTS, _SAME_POINT = 0.5, 0.9, 0.65


class Match(NamedTuple):
    """A passage of the manual, and how close it is to a sentence of an entry."""

    doc_id: str
    passage: str
    overlap: float  # the share of the sentence's words, weighted by IDF, that the passage has
    cosine: float = 0.0

    @property
    def closeness(self) -> float:
        return 0.7 * self.overlap + 0.3 * self.cosine


def _matches(sentence: str, entry: Entry, store: DocumentStore) -> Iterator[Match]:
    context = [*entry["asked"][:1], entry["text"], sentence]
    documents = [document for document, _ in store.choices(None, context)]
    if (given := store.get(entry["doc_id"])) and given not in documents:
        documents.append(given)
    for document in documents:
        anchors = document.anchors
        if found := anchors.find(sentence):
            start, end = anchors.clauses[found[0]]["start"], anchors.clauses[found[1]]["end"]
            passage = " ".join(sentence_around(document.text, start, end).split())
            weights = {stem: anchors.weight(stem) for stem in content_stems(sentence)}
            shared = sum(weights[stem] for stem in weights.keys() & content_stems(passage))
            yield Match(document.id, passage, shared / max(sum(weights.values()), 1e-9))


def has_gap(entry: Entry) -> bool:
    live = is_live(entry)
    return live and entry["gap"] is not None and entry["gap"]["kind"] != "none"


def is_compared(entry: Entry) -> bool:
    """Whether an entry is general enough for its absence from the manual to be a gap."""
    general = entry["status"] == "draft" and entry["confidence"] >= _CONFIDENCE
    return general or entry["status"] == "published"


def closest_matches(
    claims: Sequence[tuple[str, Entry]], store: DocumentStore, embedder: "Embedder"
) -> list[Match | None]:
    """Returns the manual's closest passage for each sentence of an entry."""
    options = [list(_matches(sentence, entry, store)) for sentence, entry in claims]
    texts = [sentence for sentence, _ in claims] + [m.passage for own in options for m in own]
    vectors = dict(zip(texts, embedder.vectors(texts), strict=True))
    return [
        max(
            (m._replace(cosine=float(vectors[sentence] @ vectors[m.passage])) for m in own),
            key=lambda match: match.closeness,
            default=None,
        )
        for (sentence, _), own in zip(claims, options, strict=True)
    ]


def _gap_of(sentence: str, match: Match | None, relation: Relation) -> Gap:
    if not match:
        return Gap(kind="missing", doc_id=None, passage=None)
    if relation.contradicts >= _CONTRADICTS and match.closeness >= _SAME_POINT:
        return Gap(kind="contradicted", doc_id=match.doc_id, passage=match.passage)
    # A short sentence is often a vague summary, so any related passage covers it.
    needed = _COVERED if len(content_stems(sentence)) >= _SPECIFIC_STEMS else _RELATED
    close = match.closeness >= needed and figures(sentence) <= figures(match.passage)
    covered = close or relation.entails >= _ENTAILS
    return Gap(kind="none" if covered else "missing", doc_id=None, passage=None)


def claims_of(entry: Entry) -> list[str]:
    found = (sentence for sentence in sentences(entry["text"]) if not sentence.endswith("?"))
    return [sentence for sentence in found if len(content_stems(sentence)) >= _FEWEST_STEMS]


def with_gaps(
    entries: Sequence[Entry], store: DocumentStore, judge: Judge, embedder: "Embedder"
) -> Iterator[Entry]:
    """Yields the entries with their gaps. An entry is contradicted if one of its sentences is, and
    missing if most of its text is."""
    own = [claims_of(entry) if is_compared(entry) else None for entry in entries]
    claims = [(s, entry) for entry, found in zip(entries, own, strict=True) for s in found or ()]
    matched = list(
        zip((s for s, _ in claims), closest_matches(claims, store, embedder), strict=True)
    )
    pairs = [(m.passage, sentence) for sentence, m in matched if m and m.closeness >= _RELATED]
    relations = dict(zip(pairs, judge.relations(pairs), strict=True))
    gaps = (
        _gap_of(sentence, m, relations.get((m.passage if m else "", sentence), Relation(0, 0)))
        for sentence, m in matched
    )
    for entry, found in zip(entries, own, strict=True):
        if found is None:
            yield entry
            continue
        verdicts = [(len(sentence), next(gaps)) for sentence in found]
        missing = sum(size for size, gap in verdicts if gap["kind"] == "missing")
        mostly = 2 * missing > sum(size for size, _ in verdicts)
        whole = Gap(kind="missing" if mostly else "none", doc_id=None, passage=None)
        yield entry | {"gap": next((g for _, g in verdicts if g["passage"]), whole)}

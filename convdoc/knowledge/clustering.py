"""Clusters conversations into topics, without a preset number of topics, and titles each topic.

Average-linkage clustering on TF-IDF takes quadratic time, so it runs on a sample. Each remaining
conversation joins the topic with the highest average similarity. Conversations that fit no topic
are sampled in the next round.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.cluster import AgglomerativeClustering
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfVectorizer

from convdoc.corpus.records import Conversation
from convdoc.corpus.words import FUNCTION_WORDS, PLACEHOLDER, content_stems

OTHER = "Other questions"
_SAMPLE, _ROUNDS = 4000, 8
_CENTRE_TERMS = 100
_COMPARED_AT_ONCE = 4096
_CHARACTERS = 20_000  # only this many characters of a conversation are read
_TITLE_WORDS = 4
_LINKS = {"of", "for", "and", "to", "in", "on", "with", "a", "the"}
_VAGUE_WORDS = """
able ask find get go going information learn let look looking make need see take think time try
trying use way got come comes remember helpful tips related better old long questions inside
"""
_STOP_WORDS = FUNCTION_WORDS | ENGLISH_STOP_WORDS | set(_VAGUE_WORDS.split())
_PHRASES = re.compile(r"[^\W_]+(?:[ -][^\W_]+)*")


def text_of(conversation: Conversation) -> str:
    text = "\n".join(turn["text"] for turn in conversation["turns"])
    return PLACEHOLDER.sub(".", text[:_CHARACTERS])


def _centres(vectors: Any, labels: np.ndarray) -> Any:
    """Returns each topic's centroid, pruned to its heaviest terms.

    A centroid's dot product with a conversation approximates their average cosine similarity.
    """
    members = sparse.csr_matrix((1 / np.bincount(labels)[labels], (labels, np.arange(len(labels)))))
    centres = (members @ vectors).astype(np.float32).tocsr()
    for row in np.split(centres.data, centres.indptr[1:-1]):
        row[np.argsort(row)[:-_CENTRE_TERMS]] = 0
    centres.eliminate_zeros()
    return centres


class TopicModel:
    """Clusters texts into topics on construction, and stores the result in `labels`."""

    def __init__(self, texts: Iterable[str], similarity: float) -> None:
        vectorizer = TfidfVectorizer(
            analyzer=lambda text: content_stems(text) or [""], sublinear_tf=True, dtype=np.float32
        )
        vectors = vectorizer.fit_transform(texts)
        self._stems = vectorizer.get_feature_names_out()
        self.labels = np.full(vectors.shape[0], -1)  # each text's topic, or -1 if it has none
        self._centres: list[Any] = []
        unassigned = np.random.default_rng(0).permutation(len(self.labels))
        for _ in range(_ROUNDS):
            if len(unassigned):
                unassigned = self._round(vectors, unassigned, similarity)

    def _round(self, vectors: Any, unassigned: np.ndarray, similarity: float) -> np.ndarray:
        """Clusters a sample, assigns the other texts to its topics, and returns the leftovers."""
        sample, rest, first_label = (
            np.sort(unassigned[:_SAMPLE]),
            unassigned[_SAMPLE:],
            len(self._centres),
        )
        labels = np.zeros(1, int)
        if len(sample) > 1:
            distances = (1 - (vectors[sample] @ vectors[sample].T).toarray()).clip(0)
            linkage = AgglomerativeClustering(
                None, metric="precomputed", linkage="average", distance_threshold=1 - similarity
            )
            labels = linkage.fit_predict(distances)
        centres = _centres(vectors[sample], labels)
        self.labels[sample] = first_label + labels
        self._centres += list(centres)
        by_term = centres.T.tocsr()
        for first in range(0, len(rest), _COMPARED_AT_ONCE):
            batch = rest[first : first + _COMPARED_AT_ONCE]
            similarities = (vectors[batch] @ by_term).toarray()
            self.labels[batch] = np.where(
                similarities.max(1) >= similarity, first_label + similarities.argmax(1), -1
            )
        return rest[self.labels[rest] < 0]

    def titles(self, examples: Mapping[int, Sequence[str]], taken: Iterable[str]) -> dict[int, str]:
        """Titles each topic from a few of its texts. Titles are unique and not in `taken`."""
        used, titles = {name.casefold() for name in (*taken, OTHER)}, {-1: OTHER}
        for label in sorted(examples.keys() - {-1}):
            centre = self._centres[label]
            weights = dict(zip(self._stems[centre.indices], centre.data.tolist(), strict=True))
            proposed = _titles(examples[label], weights)
            titles[label] = next(title for title in proposed if title.casefold() not in used)
            used.add(titles[label].casefold())
        return titles


def _phrases(text: str) -> Iterator[list[str]]:
    """Yields the runs of a few words that start and end with a content word."""
    for run in _PHRASES.findall(text):
        words = run.split()
        is_stop_word = [w.lower() in _STOP_WORDS or len(w) < 2 for w in words]
        for first in (
            n for n, word in enumerate(words) if not is_stop_word[n] and not word.isdecimal()
        ):
            for last in range(first, min(first + _TITLE_WORDS, len(words))):
                if not is_stop_word[last]:
                    yield words[first : last + 1]
                elif words[last].lower() not in _LINKS:
                    break


def _titles(texts: Sequence[str], weights: Mapping[str, float]) -> Iterator[str]:
    """Yields candidate titles, each longer than the last, and then numbered fallbacks.

    A phrase scores high if its words have a high weight in the topic and it occurs often.
    """
    spellings: dict[tuple[str, ...], Counter[str]] = {}
    openings = [text.partition("\n")[0] for text in texts]  # first lines state the user's goal
    for words in (phrase for text in (*texts, *openings, *openings) for phrase in _phrases(text)):
        spelt = " ".join(words)
        if stems := tuple(content_stems(spelt)):
            spellings.setdefault(stems, Counter())[spelt] += 1

    def score(stems: tuple[str, ...]) -> float:
        count = spellings[stems].total()
        weight = sum(weights.get(stem, 0) for stem in set(stems))
        return weight * np.log1p(count - 0.5) * (0.6 if len(stems) == 1 else len(stems) ** -0.25)

    title, covered = "", set[str]()
    for stems in sorted(spellings, key=score, reverse=True):
        if covered.isdisjoint(stems):
            phrase = spellings[stems].most_common(1)[0][0]
            title += (
                f"{', ' if ':' in title else ': '}{phrase}"
                if title
                else phrase[0].upper() + phrase[1:]
            )
            covered |= set(stems)
            if len(covered) > 1:
                yield title
    yield title or OTHER
    yield from (f"{title or OTHER} ({number})" for number in range(2, 1 << 30))

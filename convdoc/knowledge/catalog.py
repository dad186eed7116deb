"""Finds a general question and a help centre's title for an entry, in a model-written catalog.

No customer's words and no generated text are involved, so a heading can neither leak nor invent.
An entry that no question fits stands under its title's broad question.
"""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from importlib.resources import files
from typing import TYPE_CHECKING

import numpy as np

from convdoc.corpus.words import content_stems
from convdoc.errors import ConvdocError
from convdoc.knowledge.entries import Entry, unpacked
from convdoc.models.cache import cached_arrays

if TYPE_CHECKING:
    from convdoc.models.embedder import Embedder
    from convdoc.models.pairs import CrossEncoder

LANGUAGES = ("de", "en", "es", "fr")
_CANDIDATES, _SUBJECTS = 8, 4
_ASKED_WEIGHT = 0.3  # of the customers' questions, beside the entry's own embedding
_RANKER_WEIGHT = 1 / 20  # of the ranker's logit, beside the cosine
_UNSAID_WEIGHT = 0.012
_FITS = 0.42  # the score from which a question is used


class Catalog:
    """The titles and questions of one language. docs/pages.md gives the file's format."""

    def __init__(self, content: str) -> None:
        self.words: dict[str, str] = {}
        self.questions: list[str] = []
        self.titles: list[str] = []  # of each question
        title = None
        for line in filter(None, map(str.strip, content.splitlines())):
            if line.startswith("@"):
                name, _, words = line[1:].partition(" ")
                self.words[name] = words
            elif line.startswith("#"):
                title = line.lstrip("# ")
            elif title:
                self.questions.append(line)
                self.titles.append(title)
            else:
                raise ConvdocError(
                    "pages.catalog: a question comes before the first '# Title' line"
                )
        if not self.questions:
            raise ConvdocError("pages.catalog: it has no questions")

    @classmethod
    def of(cls, language: str, own: str | None = None) -> "Catalog":
        """Returns the packaged catalog, or a team's own with the packaged words that it lacks."""
        name = language if language in LANGUAGES else "en"
        catalog = cls((files("convdoc.knowledge") / f"catalogs/{name}.txt").read_text("utf-8"))
        if own is not None:
            words, catalog = catalog.words, cls(own)
            catalog.words = words | catalog.words
        return catalog

    def broad_question(self, title: str) -> str:
        if title == self.words["other"] or not title:
            return self.words["rest"]
        lowered = title[0].lower() + title[1:] if title[1:2].islower() else title
        form = self.words["about" if title in self.titles else "named"]
        return form.replace("{Title}", title).replace("{title}", lowered)


class QuestionFinder:
    """Retrieves questions by embedding, and ranks them with a cross-encoder if there is one."""

    def __init__(
        self, catalog: Catalog, embedder: "Embedder", ranker: "CrossEncoder | None"
    ) -> None:
        self._catalog, self._embedder, self._ranker = catalog, embedder, ranker
        self._stems = [set(content_stems(question)) for question in catalog.questions]
        self._stem_counts = Counter(stem for stems in self._stems for stem in stems)

    @cached_property
    def vectors(self) -> np.ndarray:
        questions = self._catalog.questions
        key = self._embedder.identity + repr(questions).encode()
        return cached_arrays(key, lambda: {"vectors": self._embedder.vectors(questions)})["vectors"]

    def _unsaid(self, row: int, stems: set[str]) -> float:
        """Returns the IDF of a question's words that nobody said. They make it too specific."""
        counts, total = self._stem_counts, len(self._stems)
        return sum(math.log(total / counts[stem]) for stem in sorted(self._stems[row] - stems))

    def predict(self, entries: Sequence[Entry]) -> list[Entry]:
        """Gives each entry its likeliest titles, and a question if one fits."""
        catalog, found = self._catalog, []
        for entry in entries:
            own, asked = unpacked([entry["vector"], entry["asked_vector"]]) @ self.vectors.T
            cosines = (1 - _ASKED_WEIGHT) * own + _ASKED_WEIGHT * asked
            rows = np.argsort(-cosines, kind="stable")[: 3 * _CANDIDATES]
            stems = set(content_stems(" ".join([entry["text"], *entry["asked"]])))
            scores = cosines[rows] - _UNSAID_WEIGHT * np.array(
                [self._unsaid(r, stems) for r in rows]
            )
            best = np.argsort(-scores, kind="stable")[:_CANDIDATES]
            found.append((rows[best], scores[best]))
        logits = np.zeros((len(entries), min(_CANDIDATES, len(catalog.questions))))
        if self._ranker and entries:
            pairs = [
                (catalog.questions[row], entry["text"])
                for entry, (rows, _) in zip(entries, found, strict=True)
                for row in rows
            ]
            logits = self._ranker.predict(pairs)[:, -1].reshape(logits.shape)
        filed: list[Entry] = []
        for entry, (rows, cosines), ranks in zip(entries, found, logits, strict=True):
            scores = cosines + _RANKER_WEIGHT * ranks
            subjects: dict[str, dict[str, object]] = {}
            for place in np.argsort(-scores, kind="stable"):
                title, score = catalog.titles[rows[place]], float(scores[place])
                question = catalog.questions[rows[place]] if score >= _FITS else ""
                subjects.setdefault(title, {"title": title, "question": question, "score": score})
            kept = list(subjects.values())[:_SUBJECTS]
            filed.append(entry | {"question": str(kept[0]["question"]), "subjects": kept})
        return filed

"""The reader's training dataset. An example is a labelled question with its sampled windows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from convdoc.config import SamplingConfig, WindowConfig
from convdoc.corpus.records import Question
from convdoc.models.padding import Arrays, slots_of
from convdoc.models.tokenizer import Tokenizer
from convdoc.reader.windows import Window, Windows, window_arrays
from convdoc.search.store import DocumentStore, LoadedDocument


@dataclass(frozen=True)
class LabelledWindow:
    """A window and its answer's token positions, both 0 unless it contains the whole answer."""

    window: Window
    start: int = 0
    end: int = 0


class ReaderExamples:
    """The labelled questions that can be trained on, cut into windows on demand."""

    def __init__(
        self,
        questions: pa.Table,
        store: DocumentStore,
        tokenizer: Tokenizer,
        windowing: WindowConfig,
        sampling: SamplingConfig,
    ) -> None:
        self._questions = questions.filter(questions["answer"].is_valid())
        self._store, self._tokenizer = store, tokenizer
        self._windowing, self._sampling = windowing, sampling
        rows = (row for batch in self._questions.to_batches(1024) for row in batch.to_pylist())
        self._usable = np.flatnonzero(np.fromiter(map(self._fits, rows), bool))
        self.unfit = len(self._questions) - len(self._usable)  # questions that _fits rejects

    def __len__(self) -> int:
        return len(self._usable)

    def _windows(self, question: Question, document: LoadedDocument) -> Windows:
        return Windows(question["history"], document, self._tokenizer, self._windowing)

    def _fits(self, question: Question) -> bool:
        """Whether the question's document has text and some window contains the whole answer."""
        document, answer = self._store.get(question["doc_id"]), question["answer"]
        if document is None or answer is None or not document.has_words:
            return False
        tokens = document.tokens_of(answer)
        if tokens is None:  # labelled as having no answer
            return True
        within_overlap = 2 * (tokens[1] - tokens[0]) < self._windowing.stride  # marks included
        return within_overlap or bool(self._windows(question, document).holding(*tokens))

    def _open(self, index: int) -> tuple[Question, LoadedDocument, tuple[int, int] | None]:
        question = self._questions.slice(self._usable[index], 1).to_pylist()[0]
        document = self._store.get(question["doc_id"])
        assert document is not None
        return question, document, document.tokens_of(question["answer"])

    def example(self, index: int, random: np.random.Generator) -> list[LabelledWindow]:
        """Samples a question's windows, sometimes from a wrong document to teach "no answer"."""
        question, document, tokens = self._open(index)
        if random.random() < self._sampling.wrong_documents:
            doc_id = self._store.ids[random.integers(len(self._store.ids))]
            wrong, answer = self._store.get(doc_id), question["answer"]
            assert wrong is not None and answer is not None
            # Documents can share text, so the sampled document may contain the answer too.
            if wrong.has_words and answer["text"].strip() not in wrong.text:
                document, tokens = wrong, None
        windows = self._windows(question, document)
        holding = windows.holding(*tokens) if tokens else range(0)
        count = len(windows) - len(holding)
        if self._sampling.other_windows is None:
            others = np.arange(count)
        else:
            wanted = self._sampling.other_windows + (not holding)
            others = random.choice(count, min(wanted, count), replace=False)
        window_indexes = (others + len(holding) * (others >= holding.start)).tolist()
        if holding and self._sampling.other_windows is not None:
            window_indexes.append(holding[random.integers(len(holding))])
        else:
            window_indexes += holding
        return self._label(windows, window_indexes, document, tokens)

    def answer_window(self, index: int, random: np.random.Generator) -> LabelledWindow:
        """Samples one window that contains the answer, or any window if the answer is empty."""
        question, document, tokens = self._open(index)
        windows = self._windows(question, document)
        choices = windows.holding(*tokens) if tokens else range(len(windows))
        return self._label(windows, [choices[random.integers(len(choices))]], document, tokens)[0]

    def _label(
        self,
        windows: Windows,
        numbers: list[int],
        document: LoadedDocument,
        tokens: tuple[int, int] | None,
    ) -> list[LabelledWindow]:
        # If the answer does not start and end on clause boundaries, every token is allowed.
        starts, ends = document.clause_edges
        clauses = self._windowing.clauses and (not tokens or starts[tokens[0]] & ends[tokens[1]])
        labelled = []
        for number in numbers:
            window = windows.window(number, clauses)
            held = tokens if tokens and number in windows.holding(*tokens) else ()
            labelled.append(
                LabelledWindow(window, *(int((window.tokens == t).argmax()) for t in held))
            )
        return labelled

    def collate(self, examples: Sequence[list[LabelledWindow]]) -> Arrays:
        labelled = [window for example in examples for window in example]
        return window_arrays([item.window for item in labelled], self._tokenizer.pad_id) | {
            "start": np.array([item.start for item in labelled]),
            "end": np.array([item.end for item in labelled]),
            "slots": slots_of([len(example) for example in examples]),
        }

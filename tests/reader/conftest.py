import pyarrow as pa
import pytest

from convdoc.config import SamplingConfig, WindowConfig
from convdoc.corpus.records import QUESTIONS
from convdoc.models.tokenizer import load_tokenizer
from convdoc.reader.examples import ReaderExamples
from convdoc.reader.marks import MARK_TOKENS
from convdoc.search.store import TOKENIZED, DocumentStore, tokenize


@pytest.fixture(scope="session")
def examples(model):
    def make(questions, documents, family="roberta", sampling=None, **windowing):
        tokenizer = load_tokenizer(model(family), MARK_TOKENS)
        store = DocumentStore(
            pa.Table.from_pylist([tokenize(d, tokenizer) for d in documents], TOKENIZED)
        )
        sampling = sampling or SamplingConfig(other_windows=None, wrong_documents=0)
        table = pa.Table.from_pylist(questions, QUESTIONS)
        return ReaderExamples(
            table, store, tokenizer, WindowConfig(**{"history_marks": True, **windowing}), sampling
        )

    return make

"""The stages that train the reader and run it on a table of questions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from convdoc.config import Job, SamplingConfig, TrainingConfig, WindowConfig
from convdoc.corpus import tables
from convdoc.corpus.records import QUESTIONS, Question
from convdoc.engine.inference import PredictorSpec
from convdoc.engine.shared import local_model, share
from convdoc.engine.transforms import map_table
from convdoc.models.tokenizer import Tokenizer, load_tokenizer
from convdoc.reader.decoding import PREDICTIONS, SpanPrediction, SpanSearchConfig
from convdoc.reader.examples import ReaderExamples
from convdoc.reader.marks import added_tokens
from convdoc.search.store import TOKENIZED, DocumentStore, RetrievedDocuments
from convdoc.search.store import tokenize as tokenize_document
from convdoc.stages.corpora import Corpora, CorpusTables
from convdoc.stages.inference import predict_table, spec_of
from convdoc.stages.stage import Artifact, Metadata, RunContext, StageContext, stage
from convdoc.stages.training import Epoch, Training, train_by_epoch, training_stage


@stage(version=1)
def tokenize(context: StageContext, documents: Artifact, model: Artifact) -> Metadata:
    """Tokenizes the documents with the model's tokenizer."""
    tokenizer = load_tokenizer(local_model(model.where))
    map_table(
        documents.path,
        lambda rows: (tokenize_document(row, tokenizer) for row in rows),
        context.out / "documents",
        TOKENIZED,
        context.emit,
    )
    return {}


@dataclass(frozen=True)
class QADataset:
    """A table of questions and a table of their documents, tokenized where the reader uses them."""

    questions: Artifact
    documents: Artifact


def qa_dataset(run: RunContext, corpus: CorpusTables, model: Artifact) -> QADataset:
    """Pairs a corpus's questions with its tokenized documents. `model` can be the pretrained
    reader, because the tokens that training adds do not change how a document is tokenized."""
    return QADataset(corpus.questions, tokenize(run, corpus.documents, model)["documents"])


def build_examples(
    dataset: QADataset, windowing: WindowConfig, sampling: SamplingConfig, tokenizer: Tokenizer
) -> ReaderExamples:
    return ReaderExamples(
        tables.load(dataset.questions.path, QUESTIONS),
        DocumentStore(tables.load(dataset.documents.path, TOKENIZED)),
        tokenizer,
        windowing,
        sampling,
    )


@training_stage(version=1)
def train_reader(
    model: Artifact,
    dataset: QADataset,
    windowing: WindowConfig,
    sampling: SamplingConfig,
    training: TrainingConfig,
    seed: int,
    epoch: Epoch | None = None,
) -> Training:
    """Fine-tunes the reader on labelled questions, for all epochs or only for `epoch`."""
    from convdoc.reader.network import ReaderTask

    task = ReaderTask(training, windowing)
    build = partial(build_examples, dataset, windowing, sampling)
    return Training(task, model, added_tokens(windowing), build, training, seed, epoch)


def train_reader_on_source(
    run: RunContext,
    job: Job,
    corpora: Corpora,
    pretrained: Artifact,
    validate: Callable[[int, Artifact], None] | None,
) -> Artifact:
    """Trains the reader on its pretraining corpora and then on the source. `validate` is called
    after each source epoch except the last, whose model is scored as round 0."""
    model, windowing, sampling = (
        pretrained,
        job.reader.subset(WindowConfig),
        job.reader.subset(SamplingConfig),
    )
    for name, corpus, training in corpora.training_corpora(job.reader):
        dataset = qa_dataset(run.with_label(name), corpus, pretrained)
        arguments = model, dataset, windowing, sampling, training, job.seed
        on_epoch_end = validate if corpus is corpora.source else None
        epochs = train_by_epoch(
            run.with_label(name), training.epochs, bool(on_epoch_end), train_reader, *arguments
        )
        for number, model in enumerate(epochs, 1):
            if on_epoch_end and number < training.epochs:
                on_epoch_end(number, model)
    return model


def reader_spec(model: Artifact, search: SpanSearchConfig) -> PredictorSpec:
    from convdoc.reader.predictor import SpanPredictor

    return spec_of(SpanPredictor, model, search)


def span_finder(documents: Artifact) -> Callable[[Any, list[Question]], list[SpanPrediction]]:
    """Returns a function, to run on a worker, that predicts the best spans for questions."""
    store = share(lambda: DocumentStore(tables.load(documents.path, TOKENIZED)))

    def choices(question: Question) -> RetrievedDocuments:
        texts = [turn["text"] for turn in question["history"]]
        return store.get().choices(question["doc_id"], texts)

    # Retrieval and the model see only the history, never the reply or the label.
    return lambda reader, questions: reader.predict([(q["history"], choices(q)) for q in questions])


@stage(version=1)
def read(
    context: StageContext,
    model: Artifact,
    dataset: QADataset,
    search: SpanSearchConfig,
    labelled: bool,
) -> Metadata:
    """Adds the reader's best spans to each question. With `labelled`, unlabelled questions are
    dropped."""
    find = span_finder(dataset.documents)

    def work(reader: Any, questions: list[Question]) -> Iterator[dict[str, Any]]:
        questions = [question for question in questions if question["answer"] or not labelled]
        for question, found in zip(questions, find(reader, questions), strict=True):
            yield {**question, **found}

    spec = reader_spec(model, search)
    predict_table(context, dataset.questions.path, spec, work, context.out / "found", PREDICTIONS)
    return {}

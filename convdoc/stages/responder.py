"""The stages that train the responder and generate replies from the reader's spans."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from convdoc.config import Job, ResponderInferenceConfig, TrainingConfig
from convdoc.corpus import tables
from convdoc.corpus.records import DOCUMENTS, QUESTIONS
from convdoc.engine.shared import share
from convdoc.models.prompts import ROLE_TOKENS
from convdoc.models.tokenizer import Tokenizer
from convdoc.reader.decoding import PREDICTIONS, span_search_config
from convdoc.responder.grounding import document_of, inference_passage
from convdoc.responder.replies import ResponderExamples, prompt
from convdoc.search.anchoring import THRESHOLD
from convdoc.search.store import DocumentStore
from convdoc.stages.batch_size import training_for
from convdoc.stages.corpora import Corpora
from convdoc.stages.inference import predict_table, spec_of
from convdoc.stages.labels import anchor_by
from convdoc.stages.reader import QADataset
from convdoc.stages.reader import read as predict_spans
from convdoc.stages.stage import Artifact, Metadata, RunContext, StageContext, stage
from convdoc.stages.training import Training, trained_model, training_stage

PREDICTIONS_WITH_REPLY = pa.schema([*PREDICTIONS, ("utterance", pa.string())])


@training_stage(version=1)
def train_responder(
    model: Artifact,
    corpora: Sequence[QADataset],
    settings: ResponderInferenceConfig,
    training: TrainingConfig,
    seed: int,
) -> Training:
    """Fine-tunes the responder to write the expert's reply from the history and a passage."""
    from convdoc.models.seq2seq import Seq2SeqTask

    schema = PREDICTIONS if settings.grounding == "selection" else QUESTIONS

    def load(dataset: QADataset) -> tuple[pa.Table, DocumentStore]:
        documents = tables.load(dataset.documents.path, DOCUMENTS)
        return tables.load(dataset.questions.path, schema), DocumentStore(documents)

    def build_examples(tokenizer: Tokenizer) -> ResponderExamples:
        return ResponderExamples(list(map(load, corpora)), tokenizer, settings)

    task = Seq2SeqTask(training, micro_batch=8)
    return Training(task, model, ROLE_TOKENS, build_examples, training, seed)


def adapt_responder(
    run: RunContext,
    job: Job,
    corpora: Corpora,
    reader: Artifact,
    source: QADataset | None,
    target: QADataset,
) -> Artifact | None:
    """Trains the responder on its pretraining corpora, and then on the source and the anchored
    target together. Returns None if the job has no responder."""
    if not (settings := job.responder):
        return None
    model = Artifact.given(settings.model)
    # Beam search does not affect training, so its settings are fixed in the fingerprint.
    input_settings = settings.subset(ResponderInferenceConfig, beams=1, no_repeat=0)
    for name, corpus, training in corpora.training_corpora(settings):
        if corpus is not corpora.source:  # the source is trained on below, with the target
            # As in Chen et al. (2021), a pretraining corpus's short passages are read whole.
            overrides = {"grounding": "document"} if settings.grounding == "selection" else {}
            dataset = QADataset(corpus.questions, corpus.documents)
            corpus_settings = input_settings.subset(ResponderInferenceConfig, **overrides)
            model = trained_model(
                train_responder(
                    run.with_label(name), model, [dataset], corpus_settings, training, job.seed
                )
            )
    if not settings.epochs:
        return model

    parts = {"source": source} if source else {}
    example_count = corpora.source.metadata["labelled"] if corpora.source else 0
    if settings.anchored:
        anchoring = job.anchoring_in_target
        anchored = anchor_by(
            run.with_label("target"), target.questions, target.documents, THRESHOLD, anchoring
        )
        parts["target"] = QADataset(anchored["labels"], target.documents)
        example_count += anchored.metadata["kept"]
    if settings.grounding == "selection":
        for name, dataset in parts.items():
            predicted = predict_spans(
                run.with_label(name), reader, dataset, span_search_config(job.reader), labelled=True
            )
            parts[name] = QADataset(predicted["found"], dataset.documents)
    joint_run, training = run.with_label(" and ".join(parts)), training_for(settings, example_count)
    return trained_model(
        train_responder(joint_run, model, list(parts.values()), input_settings, training, job.seed)
    )


@stage(version=1)
def respond(
    context: StageContext,
    model: Artifact,
    found: QADataset,
    settings: ResponderInferenceConfig,
    decoding: str,
) -> Metadata:
    """Adds a generated reply to each of the reader's predictions, in the column "utterance".
    `decoding` is the reader's rule for choosing a span."""
    from convdoc.models.generator import TextGenerator

    store = share(lambda: DocumentStore(tables.load(found.documents.path, DOCUMENTS)))

    def passage(row: dict[str, Any]) -> str:
        document = store.get().get(document_of(row))
        return inference_passage(
            row, document.text if document else "", settings.grounding, decoding
        )

    def work(generator: TextGenerator, rows: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        # A question without a passage gets an empty reply, because the model would invent one.
        grounded = {i: text for i, row in enumerate(rows) if (text := passage(row))}
        prompts = [
            prompt(rows[i]["history"], text, generator.tokenizer, settings)
            for i, text in grounded.items()
        ]
        replies = dict(zip(grounded, generator.predict(prompts), strict=True))
        return (row | {"utterance": replies.get(i, "")} for i, row in enumerate(rows))

    spec = spec_of(TextGenerator, model, settings)
    predict_table(
        context, found.questions.path, spec, work, context.out / "found", PREDICTIONS_WITH_REPLY
    )
    return {}

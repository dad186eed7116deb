"""Adapts the reader to the target in rounds: pseudo-label, self-train, train adversarially."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from convdoc.adapt.mixing import MixedExamples, PairedExamples
from convdoc.adapt.practice import training_documents
from convdoc.config import (
    AdaptConfig,
    AdversarialConfig,
    Job,
    LabellingConfig,
    SamplingConfig,
    TrainingConfig,
    WindowConfig,
)
from convdoc.corpus import tables
from convdoc.corpus.records import DOCUMENTS
from convdoc.engine.shared import run_as_task
from convdoc.engine.task import Examples
from convdoc.models.stored import DISCRIMINATOR_FILE
from convdoc.models.tokenizer import Tokenizer
from convdoc.reader.decoding import span_search_config
from convdoc.reader.marks import added_tokens
from convdoc.stages.batch_size import epochs_in_a_round, training_for
from convdoc.stages.corpora import CorpusTables
from convdoc.stages.labels import anchor_by, label
from convdoc.stages.reader import QADataset, build_examples
from convdoc.stages.stage import Artifact, Metadata, RunContext, StageContext, stage
from convdoc.stages.training import Training, consecutive_training, trained_model, training_stage
from convdoc.stages.writer import assemble


@stage(version=1)
def remake(context: StageContext, written: Artifact, neighbours: int | None, seed: int) -> Metadata:
    """Shuffles each written document's statements with those of similar topics, so that the reader
    cannot learn answers by their position."""

    def work() -> None:
        documents = sorted(tables.rows(written.path), key=lambda document: document["id"])
        tables.write(out, DOCUMENTS, training_documents(documents, neighbours, seed))

    out = context.out / "documents"
    run_as_task(work)
    return {}


@dataclass(frozen=True)
class TrainSpec:
    """The model, data and settings for the reader's training on a round's pseudo-labels."""

    model: Artifact
    labels: QADataset
    windowing: WindowConfig
    sampling: SamplingConfig
    training: TrainingConfig
    seed: int


@training_stage(version=1)
def self_train(spec: TrainSpec, source: QADataset | None, source_share: float) -> Training:
    """Trains the reader on the pseudo-labels, mixed with source questions if `source` is given."""
    from convdoc.reader.network import ReaderTask

    def build(tokenizer: Tokenizer) -> Examples:
        settings = spec.windowing, spec.sampling, tokenizer
        target = build_examples(spec.labels, *settings)
        if not source:
            return target
        return MixedExamples(target, build_examples(source, *settings), source_share)

    task, tokens = ReaderTask(spec.training, spec.windowing), added_tokens(spec.windowing)
    return Training(task, spec.model, tokens, build, spec.training, spec.seed, may_be_empty=True)


@training_stage(version=1)
def discriminate(
    spec: TrainSpec,
    source: QADataset,
    settings: AdversarialConfig,
    number: int,
    rounds: int,
    earlier: Artifact | None,
) -> Training:
    """Trains the reader against a domain discriminator on pairs of target and source questions.
    `earlier` is the model folder that holds the previous round's discriminator."""
    from convdoc.adapt.discriminator import DomainTask

    def build(tokenizer: Tokenizer) -> Examples:
        options = spec.windowing, spec.sampling, tokenizer
        return PairedExamples(
            build_examples(spec.labels, *options), build_examples(source, *options)
        )

    weights = (earlier.path / DISCRIMINATOR_FILE).read_bytes() if earlier else None
    task = DomainTask(spec.training, spec.windowing, settings, number, rounds, weights)
    return Training(task, spec.model, added_tokens(spec.windowing), build, spec.training, spec.seed)


@dataclass(frozen=True)
class Round:
    """The reader after a round of adaptation. Round 0 is the reader before adaptation."""

    number: int
    model: Artifact
    labels: Metadata | None = None  # round 0 has none
    skipped: str | None = None  # why the round did not train


def corpus_to_adapt_on(
    run: RunContext, job: Job, target: CorpusTables, topical: Artifact, highlights: Artifact
) -> CorpusTables:
    """Returns the target corpus with the documents to adapt on, either real or written."""
    if not job.on_written:
        return target
    written = assemble(run, highlights)["documents"]
    documents = remake(run, written, (job.adapt or AdaptConfig()).neighbours, job.seed)["documents"]
    return target.about(run, topical, documents, job.held_out)


def _train_round(
    run: RunContext,
    job: Job,
    settings: AdaptConfig,
    spec: TrainSpec,
    source: QADataset | None,
    number: int,
    previous_model: Artifact | None,
) -> Artifact | None:
    """Self-trains and then trains adversarially, in one Ray Train run. Returns None if no label is
    usable. `previous_model` is the last round's, which holds the discriminator."""
    mixed_source = source if settings.source_share else None
    with consecutive_training(run) as run:
        trained = self_train(
            run, spec, mixed_source, settings.source_share if mixed_source else 0.0
        )
        if not trained.metadata["examples"]:
            return None
        if source and (adversarial := job.domain_training):
            training = spec.training.subset(
                TrainingConfig, learning_rate=adversarial.learning_rate, epochs=1
            )
            spec = replace(spec, model=trained_model(trained), training=training)
            arguments = source, adversarial, number, settings.rounds, previous_model
            trained = discriminate(run, spec, *arguments)
    return trained_model(trained)


def adapt(
    run: RunContext,
    job: Job,
    settings: AdaptConfig,
    model: Artifact,
    target: QADataset,
    source: QADataset | None,
    given: Metadata | None = None,
) -> Iterator[Round]:
    """Yields each round as it ends, so that the caller can score it and stop early. If the
    statistics of the target's labels are `given`, they come from entries instead of anchoring."""
    reader, labels, previous_model = job.reader, target.questions, None

    def anchored(number: int) -> Artifact:
        if given or settings.th_anchor is None:
            return target.questions
        seed = job.seed + number if settings.draw_spans else None
        arguments = target.documents, settings.th_anchor, job.anchoring_in_target, seed
        return anchor_by(run.with_label("target"), target.questions, *arguments)["labels"]

    search, labelling = (
        span_search_config(reader, settings.n_best),
        settings.subset(LabellingConfig),
    )

    for number in range(1, settings.rounds + 1):
        round_run = run.with_label(f"round {number}")
        statistics = given
        if not statistics or settings.label_unmatched:
            known = anchored(number) if settings.relabel or number == 1 else labels
            dataset = QADataset(known, target.documents)
            labelled = label(round_run, model, dataset, search, labelling)
            labels, statistics = labelled["labels"], labelled.metadata

        training = training_for(
            reader,
            statistics["kept"],
            epochs=epochs_in_a_round(settings, statistics["kept"], job.on_written),
            learning_rate=settings.learning_rate,
            batch_size=settings.batch_size,
        )
        example_settings = reader.subset(WindowConfig), reader.subset(SamplingConfig)
        spec = TrainSpec(
            model,
            QADataset(labels, target.documents),
            *example_settings,
            training,
            job.seed + number,
        )
        adapted = None
        if statistics["kept"]:
            adapted = _train_round(round_run, job, settings, spec, source, number, previous_model)
        if not adapted:
            reason = f"no usable label of {statistics['questions']} questions"
            run.terminal.say(f"round {number} skipped, so the reader is unchanged: {reason}")
            yield Round(number, model, statistics, reason)
            continue
        model = previous_model = adapted
        yield Round(number, model, statistics)

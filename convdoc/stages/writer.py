"""The stages that train the writer, generate highlights and assemble them into documents."""

from collections.abc import Iterator
from typing import Any

from convdoc.config import Job, TrainingConfig, WriterInferenceConfig
from convdoc.corpus import tables
from convdoc.corpus.records import CONVERSATIONS, DOCUMENTS, Conversation
from convdoc.engine.shared import run_as_task
from convdoc.engine.transforms import map_groups, map_table
from convdoc.evaluate.metrics import score_highlights
from convdoc.models.prompts import ROLE_TOKENS
from convdoc.models.tokenizer import Tokenizer
from convdoc.stages.corpora import Corpora
from convdoc.stages.inference import predict_table, spec_of
from convdoc.stages.stage import (
    Artifact,
    Metadata,
    Milestone,
    RunContext,
    StageContext,
    StageOutput,
    stage,
)
from convdoc.stages.training import Epoch, Training, train_by_epoch, training_stage
from convdoc.writer import assembly
from convdoc.writer.fidelity import faithful
from convdoc.writer.highlights import WriterExamples, copied, parts_of, reference


@training_stage(version=1)
def train_writer(
    model: Artifact,
    conversations: Artifact,
    lengths: WriterInferenceConfig,
    training: TrainingConfig,
    seed: int,
    epoch: Epoch | None = None,
) -> Training:
    """Fine-tunes the writer to generate a conversation's highlights."""
    from convdoc.models.seq2seq import Seq2SeqTask

    def build_examples(tokenizer: Tokenizer) -> WriterExamples:
        return WriterExamples(tables.load(conversations.path, CONVERSATIONS), tokenizer, lengths)

    task = Seq2SeqTask(training, micro_batch=2)
    return Training(task, model, ROLE_TOKENS, build_examples, training, seed, epoch)


def _row(conversation: Conversation, text: str) -> dict[str, Any]:
    return {
        "id": conversation["id"],
        "topic": conversation["doc_id"] or conversation["id"],
        "text": text,
        "reference": reference(conversation),
        "copied": copied(conversation),
        "turns": conversation["turns"],
    }


@stage(version=1)
def highlight(
    context: StageContext,
    model: Artifact | None,
    conversations: Artifact,
    settings: WriterInferenceConfig | None,
) -> Metadata:
    """Writes each conversation's highlights, and returns their ROUGE where there are labels.
    Without a model, the highlights are the experts' own sentences."""
    table, out, schema = conversations.path, context.out / "highlights", assembly.HIGHLIGHTS

    def work(generator: Any, batch: list[Conversation]) -> Iterator[dict[str, str]]:
        assert settings
        parts = [parts_of(conversation, generator.tokenizer, settings) for conversation in batch]
        texts = iter(
            generator.predict(
                [prompt for conversation_parts in parts for prompt, _ in conversation_parts]
            )
        )
        for conversation, conversation_parts in zip(batch, parts, strict=True):
            written = [(next(texts), original) for _, original in conversation_parts]
            kept = [
                t if not settings.check or faithful(t, original) else original
                for t, original in written
            ]
            yield _row(conversation, "\n".join(kept))

    if model and settings:
        from convdoc.models.generator import TextGenerator

        predict_table(context, table, spec_of(TextGenerator, model, settings), work, out, schema)
    else:
        map_table(
            table, lambda batch: (_row(c, copied(c)) for c in batch), out, schema, context.emit
        )

    def score(column: str) -> Metadata:
        rows = tables.rows(out, [column, "reference"])
        return score_highlights((row[column], row["reference"]) for row in rows)

    return run_as_task(lambda: {"written": score("text"), "copied": score("copied")})


@stage(version=1)
def assemble(context: StageContext, highlights: Artifact) -> Metadata:
    """Joins each topic's highlights into one document."""

    def work(rows: list[dict[str, str]]) -> list[Any]:
        texts = [row["text"] for row in sorted(rows, key=lambda row: row["id"])]
        document = assembly.assemble(rows[0]["topic"], texts)
        return [document] if document["text"] else []

    out = context.out / "documents"
    map_groups(highlights.path, ["topic", "id", "text"], work, out, DOCUMENTS)
    return {"documents": tables.count_rows(out)}


def train_writer_on_source(run: RunContext, job: Job, corpora: Corpora) -> Artifact | None:
    """Trains the writer on its pretraining corpora and then on the source. With a validation set,
    returns the source epoch with the best ROUGE-1."""
    if not job.writer:
        return None
    model, settings = Artifact.given(job.writer.model), job.writer.subset(WriterInferenceConfig)
    # Decoding settings do not affect training, so they are fixed to keep the fingerprint stable.
    lengths = settings.subset(WriterInferenceConfig, beams=1, no_repeat=0, check=False)
    for name, corpus, training in corpora.training_corpora(job.writer):
        validation = corpora.validation if corpus is corpora.source else None
        arguments = model, corpus.conversations, lengths, training, job.seed
        epochs = train_by_epoch(
            run.with_label(name), training.epochs, bool(validation), train_writer, *arguments
        )
        if not validation:
            model = next(epochs)
            continue
        best = -1.0
        for number, candidate in enumerate(epochs, 1):
            epoch_run = run.with_label(f"validation, epoch {number}")
            output = highlight(epoch_run, candidate, validation.conversations, settings)
            scores = output.metadata["written"]
            run.on_milestone(Milestone("writer_validation", number, scores))
            if scores["rouge_1"] > best:
                model, best = candidate, scores["rouge_1"]
    return model


def highlight_with(
    run: RunContext,
    model: Artifact | None,
    conversations: Artifact,
    settings: WriterInferenceConfig | None,
) -> StageOutput:
    """Runs `highlight` with only the inference settings, so that a whole writer section can be
    passed without its training settings entering the fingerprint."""
    return highlight(run, model, conversations, settings and settings.subset(WriterInferenceConfig))

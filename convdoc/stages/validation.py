"""Builds the validation set that rounds and sweep trials are compared on.

If the job has no labelled validation set, held-out target conversations are labelled by anchoring
their replies in the manual. For written documents without a manual, the replies are anchored in
documents of the experts' own sentences. These depend on no writer or adaptation setting, so every
round and every trial is scored on the same data. practice.py has the held-out set for entries.
"""

from dataclasses import replace

from convdoc.config import Anchoring, Job
from convdoc.search.anchoring import THRESHOLD
from convdoc.stages.adapt import remake
from convdoc.stages.corpora import Corpora, CorpusTables
from convdoc.stages.labels import anchor_by
from convdoc.stages.reader import QADataset, qa_dataset
from convdoc.stages.stage import Artifact, RunContext
from convdoc.stages.writer import assemble, highlight

_NEIGHBOURS = 2


def with_copied_documents(
    run: RunContext, corpus: CorpusTables, topical: Artifact, held_out: float
) -> CorpusTables:
    """Returns the corpus with documents that are assembled from its experts' own sentences."""
    copied = assemble(run, highlight(run, None, topical, None)["highlights"])["documents"]
    return corpus.about(run, topical, remake(run, copied, _NEIGHBOURS, 0)["documents"], held_out)


def anchored_set(
    run: RunContext, corpus: CorpusTables, pretrained: Artifact, anchoring: Anchoring
) -> QADataset | None:
    """Labels the questions by reply anchoring alone. Returns None if no reply anchors."""
    anchored = anchor_by(run, corpus.questions, corpus.documents, THRESHOLD, anchoring)
    labelled = replace(corpus, questions=anchored["labels"])
    return qa_dataset(run, labelled, pretrained) if anchored.metadata["kept"] else None


def validation_set(
    run: RunContext, job: Job, corpora: Corpora, topical: Artifact, pretrained: Artifact
) -> QADataset | None:
    """Returns the job's validation set, or else its anchored held-out questions, or else None."""
    if corpora.validation:
        return qa_dataset(run.with_label("validation"), corpora.validation, pretrained)
    if not job.held_out:
        return None
    held_out_run, target = run.with_label("held out"), corpora.target
    if not job.target.documents:
        target = with_copied_documents(held_out_run, target, topical, job.held_out)
    held_out = replace(target, questions=target.held_out)
    anchoring = job.anchoring if job.target.documents else "overlap"
    dataset = anchored_set(held_out_run, held_out, pretrained, anchoring)
    if not dataset:
        run.terminal.say(
            "No held-out reply anchors in a document, so the last round is kept unvalidated."
        )
    return dataset

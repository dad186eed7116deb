"""Labels an unlabelled corpus's turns by anchoring, so that any model can train on it first."""

from collections.abc import Iterator
from itertools import pairwise

from convdoc.adapt.labellers import labels_by_anchor
from convdoc.corpus import tables
from convdoc.corpus.questions import answers_of, questions_of
from convdoc.corpus.records import CONVERSATIONS, DOCUMENTS, Conversation
from convdoc.engine.shared import run_as_task, share
from convdoc.engine.transforms import map_table
from convdoc.search.anchoring import THRESHOLD
from convdoc.search.store import DocumentStore
from convdoc.stages.stage import Artifact, Metadata, StageContext, stage


@stage(version=1)
def anchor_turns(context: StageContext, conversations: Artifact, documents: Artifact) -> Metadata:
    """Gives each reply that anchors in its conversation's document that span as its answer."""
    out = context.out / "conversations"
    store = share(lambda: DocumentStore(tables.load(documents.path, DOCUMENTS)))

    def work(batch: list[Conversation]) -> Iterator[Conversation]:
        for conversation in batch:
            asked = list(questions_of(conversation)) if conversation["doc_id"] else []
            answers = {
                q["id"]: q["answer"] for q in labels_by_anchor(asked, store.get(), THRESHOLD)
            }
            for before, turn in pairwise(conversation["turns"]):
                turn["answer"] = answers.get(f"{conversation['id']}_{before['id']}")
            yield conversation

    def count() -> int:
        return sum(bool(answer) for row in tables.rows(out) for answer in answers_of(row))

    map_table(conversations.path, work, out, CONVERSATIONS, context.emit)
    return {"labelled": run_as_task(count)}

"""Masks personal details in conversations, and never stores their unmasked text.

This stage therefore reads the user's files itself, more than once. The workers detect personal
details and store only their offsets and kinds. One Ray task then weighs the evidence from the whole
corpus and writes the masked conversations.
"""

import math
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import batched, islice
from typing import Any

import pyarrow as pa

from convdoc.config import MaskConfig
from convdoc.corpus import tables
from convdoc.corpus.records import CONVERSATIONS, Conversation
from convdoc.corpus.words import PLACEHOLDER
from convdoc.engine.events import Event
from convdoc.engine.inference import infer_blocks
from convdoc.engine.plan import CHECKPOINTS
from convdoc.engine.shared import local_model, run_as_task
from convdoc.models.tokenizer import Tokenizer, load_tokenizer
from convdoc.privacy.detail import Detail
from convdoc.privacy.evidence import Detected
from convdoc.privacy.masking import mask_corpus
from convdoc.privacy.vocabulary import is_common
from convdoc.stages.inference import spec_of
from convdoc.stages.ingest import CorpusFiles
from convdoc.stages.stage import Artifact, Metadata, RunContext, StageContext, StageOutput, stage
from convdoc.storage import StoragePath

CONVERSATIONS_PER_BLOCK = 128

_DETAIL = pa.struct(
    [("start", pa.int32()), ("end", pa.int32()), ("kind", pa.string()), ("source", pa.string())]
)
_DETAILS = pa.schema([("details", pa.list_(pa.list_(_DETAIL)))])


class _BlockDetector:
    """Detects personal details in blocks of conversations, which it reads from the user's files.

    A dataset's block holds only its index, since Ray may spill its blocks to disk. An actor gets
    ascending indexes, so it reads the files once.
    """

    def __init__(self, files: CorpusFiles, output_table: StoragePath) -> None:
        self._files = files
        self._output_table = output_table
        self._blocks: Iterator[tuple[Conversation, ...]] | None = None
        self._next_index = 0

    def locate_file(self, index: int) -> StoragePath:
        return self._output_table / f"{index:09}.parquet"

    def __call__(self, detector: Any, block: pa.Table) -> None:
        index = block["index"][0].as_py()
        if self._blocks is None or index < self._next_index:
            self._blocks = batched(self._files.conversations(), CONVERSATIONS_PER_BLOCK)
            self._next_index = 0
        conversations = next(islice(self._blocks, index - self._next_index, None))
        self._next_index = index + 1
        rows = [{"details": details} for details in detector.predict(conversations)]
        tables.write_part(self.locate_file(index), pa.Table.from_pylist(rows, _DETAILS))


def _write_masked(
    files: CorpusFiles,
    found: StoragePath,
    manual: StoragePath,
    keep: list[str],
    tokenizer: Tokenizer,
    out: StoragePath,
) -> Metadata:
    def corpus() -> Iterator[Detected]:
        for conversation, row in zip(files.conversations(), tables.rows(found), strict=True):
            yield (
                conversation,
                [[Detail(**detail) for detail in turn_details] for turn_details in row["details"]],
            )

    def counted(conversation: Conversation) -> Conversation:
        for turn in conversation["turns"]:
            counts.update(mark[1:-1] for mark in PLACEHOLDER.findall(turn["text"]))
        return conversation

    counts = Counter[str]()
    pages = {page["id"]: page["text"] for page in tables.rows(manual, ["id", "text"])}
    masked_conversations = mask_corpus(corpus, pages, keep, partial(is_common, tokenizer))
    out.remove()
    tables.write(out, CONVERSATIONS, map(counted, masked_conversations))
    return {"masked": dict(counts), "digests": {"conversations": out.digest()}}


@stage(version=1)
def mask(
    context: StageContext,
    files: CorpusFiles,
    total: int,
    manual: Artifact,
    models: tuple[Artifact, Artifact, Artifact | None],
    keep: list[str],
) -> Metadata:
    """Writes the masked conversations. `models` holds the detector, the embedder and an optional
    second token classifier."""
    from convdoc.privacy.detector import Detector

    found, out = context.out / CHECKPOINTS / "details", context.out / "conversations"
    tokenizer = load_tokenizer(local_model(models[0].where))
    detect, block_count = _BlockDetector(files, found), math.ceil(total / CONVERSATIONS_PER_BLOCK)
    finished = set(tables.parts(found))
    readers = [
        lambda index=index: pa.table({"index": [index]})
        for index in range(block_count)
        if detect.locate_file(index) not in finished
    ]
    spec = spec_of(Detector, models)
    infer_blocks(readers, block_count, 1, spec, detect, context.out, context.scale, context.emit)
    metadata = run_as_task(lambda: _write_masked(files, found, manual.path, keep, tokenizer, out))
    listed = ", ".join(f"{number} {kind}" for kind, number in sorted(metadata["masked"].items()))
    context.emit(Event(note=f"masked {listed or 'nothing'}"))
    return metadata


def masked(
    run: RunContext, files: CorpusFiles, ingested: StageOutput, settings: MaskConfig
) -> StageOutput:
    """Runs the mask stage on an ingested corpus, with the models that `settings` names."""
    second = Artifact.given(settings.model) if settings.model else None
    models = Artifact.given(settings.detector), Artifact.given(settings.embedder), second
    total, manual = ingested.metadata["conversations"], ingested["documents"]
    return mask(run, files, total, manual, models, settings.keep)

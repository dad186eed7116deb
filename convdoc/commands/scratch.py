"""Runs stages in a temporary folder, for the commands that have no run folder."""

import os
import tempfile
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from convdoc.commands.inspect import Location
from convdoc.commands.session import logged, running
from convdoc.config import CorpusConfig, ExportSchema, MaskConfig, ScaleConfig
from convdoc.jobfile import locate, locate_model
from convdoc.storage import StoragePath, is_uri

if TYPE_CHECKING:
    from convdoc.stages.corpora import CorpusTables
    from convdoc.stages.stage import RunContext


class Options(ExportSchema):
    scale: ScaleConfig = ScaleConfig()


def model_in(key: str, model: Location, kind: str) -> str:
    """Locates a model. If `model` is a run's folder, returns that run's model of the given kind."""
    located = locate_model(key, model)
    if not is_uri(located) and not os.path.isabs(located):  # a name on the Hub
        return located
    folder, mark, options = located.partition("?") if is_uri(located) else (located, "", "")
    inside = f"{folder.rstrip('/')}/models/{kind}{mark}{options}"
    return inside if (StoragePath.at(inside) / "config.json").exists() else located


@contextmanager
def ingested(
    documents: Location | None,
    conversations: Location,
    domains: Sequence[str] | None,
    out: StoragePath,
    options: Options,
    models: Mapping[str, str | None],
    mask: MaskConfig | None = None,
    needs_experts: bool = True,
    seen: StoragePath | None = None,
) -> Iterator[tuple["RunContext", "CorpusTables"]]:
    """Ingests a corpus into a temporary folder, and yields the run context and the tables. The
    folder is next to `out`, so all nodes of a cluster can reach it if they can reach `out`. The
    conversations whose keys are in the table `seen` are left out."""
    corpus = CorpusConfig(
        documents=locate("documents", documents) if documents else None,
        conversations=locate("conversations", conversations),
        domains=list(domains) if domains else None,
        **dict(options.subset(ExportSchema)),
    )
    located = {"documents": corpus.documents, "conversations": corpus.conversations, **models}
    inputs = {key: location for key, location in located.items() if location}
    scratch = out.parent / f".convdoc-{uuid.uuid4().hex}"
    handle, log = tempfile.mkstemp(prefix="convdoc-", suffix=".log")
    os.close(handle)
    try:
        with (
            logged(Path(log), log) as terminal,
            running(scratch, inputs, options.scale, terminal) as run,
        ):
            from convdoc.stages.corpora import read_corpus
            from convdoc.stages.ingest import IngestConfig
            from convdoc.stages.stage import Artifact

            chosen = IngestConfig(
                split="validation",
                labels="drop",
                mask=mask,
                needs_experts=needs_experts,
                may_be_empty=bool(seen),
            )
            apart = [Artifact(seen, seen.digest())] if seen else []
            yield run, read_corpus(run, corpus, chosen, apart)
    finally:
        scratch.remove()
    os.remove(log)

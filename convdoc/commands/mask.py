"""The `mask` command, which writes the masked conversations so that a team can audit them."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress

from convdoc.commands.inspect import Location
from convdoc.commands.scratch import Options, ingested
from convdoc.config import MaskConfig
from convdoc.corpus import tables
from convdoc.corpus.formats.native import record_of
from convdoc.corpus.sheets import lines_of
from convdoc.errors import ConvdocError
from convdoc.jobfile import located, models_in, settings_from
from convdoc.storage import StoragePath


class MaskOptions(Options):
    mask: MaskConfig = MaskConfig()


def _check_replaceable(out: StoragePath, conversations: Location) -> None:
    """Refuses an `out` that is not JSONL, is an input, or holds anything but conversations."""
    if not out.name.lower().endswith(".jsonl"):
        raise ConvdocError(f"out: {out} will hold JSONL; give it a name that ends in .jsonl")
    if out.path in (file.path for file in StoragePath.at(conversations).inputs()):
        raise ConvdocError(f"out: {out} is among the files to read; name another file")
    if out.exists():
        with suppress(OSError, ValueError, TypeError):
            if "turns" in json.loads(next(lines_of(out), '["turns"]')):
                return
        raise ConvdocError(f"out: {out} exists and holds something else; name another file")


def mask(
    conversations: Location,
    out: Location,
    documents: Location | None = None,
    domains: Sequence[str] | None = None,
    overrides: Iterable[str] = (),
) -> dict[str, int]:
    """Writes the masked conversations as JSONL in convdoc's own schema, in input order. Returns the
    number of conversations under "conversations", and the number of placeholders of each kind."""
    options, file = settings_from(MaskOptions, overrides), StoragePath.at(out)
    _check_replaceable(file, conversations)
    settings = located("mask", options.mask)
    models = models_in("mask", settings)
    ingestion = ingested(
        documents, conversations, domains, file, options, models, settings, needs_experts=False
    )
    with ingestion as (_, corpus), file.create() as stream:
        for conversation in tables.rows(corpus.conversations.path):
            stream.write(json.dumps(record_of(conversation), ensure_ascii=False).encode() + b"\n")
    return {"conversations": corpus.metadata["conversations"], **corpus.metadata["masked"]}

"""Reads files as records, each with its location for error messages. The formats parse them.

JSONL, CSV and Parquet are streamed. A JSON file is parsed whole.
"""

import csv
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, Literal, NamedTuple

import pyarrow as pa

from convdoc.config import ExportSchema
from convdoc.corpus.chats import chains, pairs
from convdoc.corpus.chats.export import Export
from convdoc.corpus.formats import FORMATS
from convdoc.corpus.formats.fields import normalize_record
from convdoc.corpus.manuals import MANUALS
from convdoc.corpus.quoting import is_plain_file_name
from convdoc.corpus.records import Document
from convdoc.corpus.sheets import Records, csv_records, lines_of, xlsx_records
from convdoc.corpus.tables import open_part, reject_pickles
from convdoc.corpus.wrappers import unwrap, unwrap_record
from convdoc.errors import ConvdocError
from convdoc.extras import require_extra
from convdoc.jobfile import HUB_CORPUS
from convdoc.storage import StoragePath

Split = Literal["train", "validation"]
Kind = Literal["documents", "conversations"]

TOPICS_FILE = "topics.json"  # convdoc saves this file beside the pages that it writes
_MAX_JSON_BYTES = 1 << 30
_DEV = {"dev", "valid", "val"}
_SPLITS = {"train", "validation", "test", *_DEV}


class ManualPage(NamedTuple):
    """A help page that is already parsed into a document, so it needs no format."""

    document: Document


def _json(file: StoragePath, export: Export, split: Split) -> Records:
    size = 0
    with file.open() as stream:  # the file may be gzipped, so it is measured by reading it
        while chunk := stream.read(1 << 24):
            if (size := size + len(chunk)) > _MAX_JSON_BYTES:
                raise ConvdocError(f"{file} holds more than 1 GB of JSON; save it as JSONL")
    try:
        with file.open() as stream:
            parsed = json.load(stream)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise
        yield from _jsonl(file, export, split)  # Zendesk exports JSONL in files named .json
        return
    if isinstance(parsed, dict) and len(parsed) > 1 and parsed.keys() <= _SPLITS:  # as in ABCD
        parsed = _one_split(
            {"validation" if k in _DEV else k: v for k, v in parsed.items()}, file, split
        )
    for number, record in enumerate(unwrap(parsed, export), 1):
        yield f"{file}, record {number}", record


def _jsonl(file: StoragePath, export: Export, split: Split) -> Records:
    for number, line in enumerate(lines_of(file), 1):
        if line.strip():
            where = f"{file}, line {number}"
            try:
                record = json.loads(line)
            except (ValueError, RecursionError):
                with errors_at(where):
                    raise
            yield from ((where, item) for item in unwrap_record(record, export))


def _header_score(header: Sequence[str], export: Export) -> int:
    """Scores a header by the required columns that it has. A score of 3 means all of them."""
    fields = normalize_record(dict.fromkeys(header, ""))
    known = export.layout(fields).known + any(f.matches(fields) for f in FORMATS)
    return max(known, 3 * (chains.matches(fields, export) or pairs.matches(fields, export)))


def _csv(file: StoragePath, export: Export, split: Split) -> Records:
    return csv_records(file, lambda header: _header_score(header, export))


def _xlsx(file: StoragePath, export: Export, split: Split) -> Records:
    return xlsx_records(file, lambda header: _header_score(header, export))


def _parquet(file: StoragePath, export: Export, split: Split) -> Records:
    batches = open_part(file).iter_batches(1024)
    for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
        yield f"{file}, row {number}", row


_READERS = {
    "json": _json,
    "jsonl": _jsonl,
    "ndjson": _jsonl,
    "csv": _csv,
    "tsv": _csv,
    "xlsx": _xlsx,
    "parquet": _parquet,
}


def suffix(file: StoragePath) -> str:
    return file.name.lower().removesuffix(".gz").rpartition(".")[2]


@contextmanager
def errors_at(where: object) -> Iterator[None]:
    """Turns decoding and parsing errors into a ConvdocError that names `where`."""
    try:
        yield
    except UnicodeError:
        raise ConvdocError(
            f"{where} is not UTF-8 text; save it as UTF-8 (in Excel, CSV UTF-8 or xlsx)"
        ) from None
    except RecursionError:
        raise ConvdocError(f"{where} is nested too deeply") from None
    except json.JSONDecodeError as error:
        raise ConvdocError(f"{where} is not valid JSON: {error}") from None
    except (pa.ArrowException, csv.Error, ValueError, SyntaxError) as error:
        raise ConvdocError(f"{where} cannot be read: {error}") from None
    except OSError as error:  # most come from the storage and are worth a retry
        if re.search("zlib|compressed stream", str(error)):
            raise ConvdocError(f"{where} is not a complete gzip file: {error}") from None
        raise


def file_records(
    file: StoragePath, export: Export | None = None, split: Split = "train"
) -> Records:
    if suffix(file) not in _READERS:
        raise ConvdocError(
            f"{file}: unknown kind of file; convdoc reads {', '.join(_READERS)}, "
            f"and for documents also {', '.join(MANUALS)}"
        )
    with errors_at(file):
        yield from _READERS[suffix(file)](file, export or Export(ExportSchema()), split)


def _one_split(splits: dict[str, Any], where: object, split: Split) -> Any:
    if split not in splits and len(splits) > 1:
        raise ConvdocError(f"{where} has no {split} split, only {', '.join(splits)}")
    return splits[split] if split in splits else next(iter(splits.values()))


def _dataset_records(corpus: Any, where: str, split: Split) -> Records:
    if isinstance(corpus, dict):
        corpus = _one_split(corpus, where, split)
    reject_pickles(corpus.data.schema, where)
    for number, row in enumerate(corpus, 1):
        yield f"{where}, row {number}", row


def _select_files(place: StoragePath, kind: Kind, split: Split) -> list[tuple[str, StoragePath]]:
    """Returns the files to read, each with its path relative to their common folder.

    Doc2Dial's folder holds every split, so only one file is taken from it. Mixing the splits would
    train on the test data.
    """
    if not place.is_folder():
        found = place.inputs() or [place]
        shared = StoragePath(os.path.commonpath([file.parent.path for file in found]), place.root)
        return [(file.below(shared), file) for file in found]
    names = [file.name for file in place.children() if file.name.startswith("doc2dial_")]
    if not names:
        named = [(file.below(place), file) for file in place.files()]
        return [(name, file) for name, file in named if not re.search(r"(^|/)(\.|~\$)", name)]
    wanted = "doc2dial_doc.json" if kind == "documents" else f"doc2dial_dial_{split}.json"
    dialogues = [name for name in names if name.startswith("doc2dial_dial")]
    if kind == "conversations" and len(dialogues) == 1:
        wanted = dialogues[0]
    if wanted not in names:
        raise ConvdocError(f"{place} has no {wanted}; name one of {', '.join(names)}")
    return [(wanted, place / wanted)]


def records(
    location: str, kind: Kind, split: Split, export: Export, files: dict[str, str]
) -> Records:
    """Yields (location, record) pairs from a file, a folder, a glob or a `datasets` corpus.

    A help page's record is a ManualPage. Each file is added to `files` as read or skipped.
    """
    place = None if location.startswith(HUB_CORPUS) else StoragePath.at(location)
    if not place or any((place / f"dataset_{n}.json").exists() for n in ("dict", "info")):
        require_extra("datasets")
        import datasets

        files[location] = "read"
        with place.reading_locally() if place else nullcontext() as folder:
            on_hub = location.removeprefix(HUB_CORPUS).split(":")
            corpus = datasets.load_from_disk(folder) if folder else datasets.load_dataset(*on_hub)
            yield from _dataset_records(corpus, location, split)
        return
    if kind == "documents" and (place / "doc2dial_doc.json").exists():
        others = (file for file in place.files() if file.name.startswith("doc2dial_doc_"))
        files |= dict.fromkeys(map(str, others), "skipped: name this file to read it")
    for number, (name, file) in enumerate(_select_files(place, kind, split), 1):
        export.file, export.file_number = str(file), number
        label = str(file)
        # An export's files are often named after customers.
        if kind == "conversations" and file != place and not is_plain_file_name(name):
            label = f"{place}, file {number} in order of name"
        files[label] = "read"
        if kind == "documents" and suffix(file) in MANUALS:
            with errors_at(file):
                builder = MANUALS[suffix(file)](file)
            if builder:
                if pages := ", ".join(map(str, builder.scanned)):
                    files[f"{label}, page {pages}"] = "skipped in part: scanned pages need OCR"
                yield label, ManualPage(builder.document(name))
            else:
                files[label] = "skipped: convdoc wrote it, and it is no document"
        elif file != place and (suffix(file) not in _READERS or file.name == TOPICS_FILE):
            files[label] = "skipped: unknown kind of file"
        else:
            for where, record in _labelled(file_records(file, export, split), file, label):
                if record is None and suffix(file) == "xlsx":
                    files[where] = "skipped: another sheet has the columns"
                else:
                    yield where, record


def _labelled(found: Records, file: StoragePath, label: str) -> Records:
    """Yields a file's records, with `label` in place of its path in locations and errors."""
    length = len(str(file))
    try:
        for where, record in found:
            yield label + where[length:], record
    except (ConvdocError, OSError) as error:
        if label == str(file):
            raise
        kind = ConvdocError if isinstance(error, ConvdocError) else OSError
        parts = (part.replace(file.path, label) for part in str(error).split(str(file)))
        raise kind(label.join(parts)) from None

"""Copies models out of the stages' folders, to where users look for them.

Each published folder lists what convdoc put there, with hashes. A file that is not on the list,
or that was edited since, is never overwritten or deleted.
"""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

from convdoc.config import Config
from convdoc.engine.shared import local_model, run_as_task
from convdoc.errors import FORMAT, ConvdocError, check_format
from convdoc.knowledge.folder import MANIFEST, digest_of
from convdoc.models.stored import DISCRIMINATOR_FILE, SETTINGS_FILE, dump_settings
from convdoc.models.tokenizer import load_hf_tokenizer
from convdoc.stages.stage import Artifact, fingerprint
from convdoc.storage import StoragePath

Files = Callable[[], Iterable[tuple[str, bytes]]]


def publish(folder: StoragePath, version: str, files: Files) -> None:
    """Syncs convdoc's files in `folder` to `files()`, unless `version` is already published."""
    manifest = folder / MANIFEST
    previous: Any = manifest.read_json() if manifest.exists() else {"format": FORMAT, "files": {}}
    check_format(previous["format"], manifest)
    present = {file.below(folder): file for file in folder.files()}
    if previous.get("version") == version and present.keys() >= previous["files"].keys():
        return
    hashes = {name: digest_of(content) for name, content in files()}
    ours = {}
    for name in sorted(present.keys() & (hashes.keys() | previous["files"].keys())):
        current_hash = digest_of(present[name].read_bytes())
        if current_hash in (hashes.get(name), previous["files"].get(name)):
            ours[name] = current_hash
        elif name in hashes:
            raise ConvdocError(
                f"{present[name]} was written or edited by someone else, and would be "
                "overwritten; move it away and run the same command again"
            )
    for name, content in files():
        if ours.get(name) != hashes[name]:
            (folder / name).write_bytes(content)
    for name in ours.keys() - hashes.keys():
        present[name].remove()
    manifest.write_json({"format": FORMAT, "version": version, "files": hashes})


def _save_pretrained(model: str, kind: str, folder: str) -> None:
    from transformers import AutoModelForQuestionAnswering, AutoModelForSeq2SeqLM

    from convdoc.models.pretrained import open_model

    head = AutoModelForQuestionAnswering if kind == "reader" else AutoModelForSeq2SeqLM
    open_model(head, local_model(model)).save_pretrained(folder)
    load_hf_tokenizer(local_model(model)).save_pretrained(folder)


def publish_model(folder: StoragePath, model: Artifact, kind: str, settings: Config) -> None:
    """Publishes a model with its inference settings, and without the discriminator's weights."""

    def work() -> None:
        with tempfile.TemporaryDirectory() as scratch:

            @cache
            def export() -> StoragePath:
                if not isinstance(model.where, str):
                    return model.where
                _save_pretrained(model.where, kind, scratch)  # no stage has trained it
                return StoragePath.at(scratch)

            def files() -> Iterator[tuple[str, bytes]]:
                yield SETTINGS_FILE, dump_settings(kind, settings)
                for file in export().files():
                    if file.name != DISCRIMINATOR_FILE:
                        yield file.below(export()), file.read_bytes()

            publish(folder, fingerprint(model, settings), files)

    run_as_task(work)


def withdraw(folder: StoragePath) -> None:
    """Removes the files that an earlier run published for a stage that is now switched off."""
    if (folder / MANIFEST).exists():
        publish(folder, "", lambda: ())
        (folder / MANIFEST).remove()
        if not folder.files():
            folder.remove()

"""Keeps heavy work and large data off the driver, and caches remote models on each node.

A shared object is built by a task and kept in Ray's object store, where a node's processes read
its Arrow buffers without copying them. If its node dies, Ray builds it again.
"""

import hashlib
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import ray
from filelock import FileLock

from convdoc.engine.layout import task_options
from convdoc.storage import StoragePath, cache_folder, is_uri

_MAX_CACHED_MODELS = 8


@ray.remote
def _call(work: Callable[[], Any]) -> Any:
    return work()


def _submit(work: Callable[[], Any]) -> Any:
    return _call.options(**task_options() | {"num_cpus": 0.3}).remote(work)


def run_as_task[Value](work: Callable[[], Value]) -> Value:
    """Runs `work` in a task and returns its result, which should be small."""
    return ray.get(_submit(work))


@lru_cache(maxsize=2)
def _fetch(reference: Any) -> Any:
    return ray.get(reference)


@dataclass(frozen=True)
class SharedObject[Value]:
    """A handle to a value in Ray's object store. Each process caches the last two it fetched."""

    reference: Any

    def get(self) -> Value:
        return _fetch(self.reference)


def share[Value](build: Callable[[], Value]) -> SharedObject[Value]:
    """Starts `build` in a task, and returns a handle to its result without waiting."""
    return SharedObject(_submit(build))


def share_value[Value](value: Value) -> SharedObject[Value]:
    return SharedObject(ray.put(value))


def local_model(model: StoragePath | str) -> str:
    """Returns a local path or a Hub name for `from_pretrained`.

    A model in remote storage is downloaded once per node. The Hub's cache does the same for a name.
    """
    if isinstance(model, str) and not is_uri(model):
        return model
    source = StoragePath.at(model) if isinstance(model, str) else model
    if source.is_local:
        return source.path
    cache = cache_folder("models")
    version = [(file.name, source.system.get_file_info(file.path).mtime) for file in source.files()]
    folder = cache / hashlib.sha256(f"{source} {version}".encode()).hexdigest()[:32]
    with FileLock(cache / ".lock"):
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=cache) as draft:
                source.copy_to(StoragePath.at(draft) / "model")
                Path(draft, "model").rename(folder)
        folder.touch()
        by_last_use = sorted(
            filter(Path.is_dir, cache.iterdir()), key=lambda entry: entry.stat().st_mtime
        )
        for old in by_last_use[:-_MAX_CACHED_MODELS]:
            shutil.rmtree(old)
    return str(folder)

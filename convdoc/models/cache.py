"""Keeps on each node what is slow to make and can be made again."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
from filelock import FileLock
from safetensors.numpy import load_file, save

from convdoc.storage import StoragePath, cache_folder

Arrays = dict[str, np.ndarray]


def file_name(key: bytes) -> str:
    return f"{hashlib.sha256(key).hexdigest()[:32]}.safetensors"


def save_arrays(file: Path, arrays: Arrays) -> None:
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    StoragePath.at(file).write_bytes(save(contiguous))


def cached_arrays(key: bytes, build: Callable[[], Arrays]) -> Arrays:
    """Returns what `build` gives, which is called only the first time that a node sees `key`."""
    file = cache_folder("fitted") / file_name(key)
    with FileLock(file.with_suffix(".lock")):
        if not file.exists():
            save_arrays(file, build())
    return load_file(file)

"""A run's folder: claimed before anything is written, and held by one process at a time."""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import yaml
from filelock import FileLock, Timeout

from convdoc.errors import FORMAT, ConvdocError, check_format
from convdoc.storage import StoragePath

LOG = "convdoc.log"
_MARKER, _LOCK = "run.json", ".lock"
_RUN_FILES = {LOG, "job.yaml", "metrics.json", "report.html", "stages", "tensorboard"}
_RUN_FILES |= {"best.yaml", "sweep.html", "sweep.json", "tune"}
_BASE_PRECISION_KEY = "base_precision"
_HEARTBEAT_SECONDS = 2
_STALE_SECONDS = 15  # a lock that is not renewed for this long belongs to a dead process


class LockHeldError(ConvdocError):
    """Another live process holds the lock."""


@contextmanager
def _heartbeat_lock(lock: StoragePath) -> Iterator[None]:
    """Locks on an object store, which has no native locks, by rewriting a file every few seconds.

    Other processes watch for the file's content to change, so clock skew does not matter.
    """

    def read_lock() -> bytes | None:
        with suppress(FileNotFoundError):
            return lock.read_bytes()
        return None

    first, deadline = read_lock(), time.monotonic() + _STALE_SECONDS
    while first is not None and time.monotonic() < deadline:
        time.sleep(1)
        if (current := read_lock()) is None:
            break
        if current != first:
            raise LockHeldError
    token, stop = uuid.uuid4().hex.encode(), threading.Event()
    lock.write_bytes(token)
    time.sleep(1)  # if two processes start together, the later write wins
    if read_lock() != token:
        raise LockHeldError

    def heartbeat() -> None:
        while not stop.wait(_HEARTBEAT_SECONDS):
            with suppress(OSError):  # the storage may be briefly unavailable
                lock.write_bytes(token + uuid.uuid4().hex.encode())

    thread = threading.Thread(target=heartbeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        with suppress(OSError):
            lock.remove()


@contextmanager
def locked(lock: StoragePath) -> Iterator[None]:
    """Takes the lock, or raises LockHeldError if a live process holds it."""
    if not lock.is_local:
        with _heartbeat_lock(lock):
            yield
        return
    lock.parent.make_folder()
    try:
        held = FileLock(lock.path).acquire(blocking=False)
    except Timeout:
        raise LockHeldError from None
    with held:
        yield


@contextmanager
def claim_run_folder(folder: StoragePath) -> Iterator[None]:
    """Marks the folder as a run's and locks it. Refuses a folder with files that a run would
    overwrite."""
    marker = folder / _MARKER
    if folder.exists() and not folder.is_folder():
        raise ConvdocError(f"output: {folder} is a file; name a folder")
    if marker.exists():
        content = None
        with suppress(ValueError):
            content = marker.read_json()
        if not isinstance(content, dict) or content.get("kind") != "convdoc run":
            raise ConvdocError(f"output: {marker} is not convdoc's; choose another folder")
        check_format(content.get("format"), marker)
    elif conflicts := sorted(_RUN_FILES & {child.name for child in folder.children()}):
        raise ConvdocError(
            f"output: {folder} is not a convdoc run, and its {', '.join(conflicts)} would be "
            "overwritten; choose another folder"
        )
    with _exclusive(folder):
        content = {
            "kind": "convdoc run",
            "format": FORMAT,
            _BASE_PRECISION_KEY: base_precision(folder),
        }
        marker.write_json(content)
        yield


def base_precision(folder: StoragePath) -> str:
    """The value of `scale.precision` that is left out of this folder's fingerprints.

    It is "auto", except in a folder whose run.json does not state it. No stage in such a folder has
    a precision in its fingerprint, so its stages are taken to have the precision of its job.yaml.
    """
    marker, job = folder / _MARKER, folder / "job.yaml"
    if marker.exists() and (stated := marker.read_json().get(_BASE_PRECISION_KEY)):
        return stated
    stored = yaml.safe_load(job.read_bytes()) if job.exists() else {}
    return stored.get("scale", {}).get("precision", "auto")


@contextmanager
def _exclusive(folder: StoragePath) -> Iterator[None]:
    try:
        with locked(folder / _LOCK):
            yield
    except LockHeldError:
        raise ConvdocError(
            f"another run is using {folder}; wait for it, stop it, or choose another output"
        ) from None

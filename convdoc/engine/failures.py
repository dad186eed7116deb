"""Finds the root cause inside Ray's wrapped errors, and tells the user what to do about it."""

import errno
from collections.abc import Iterator, Sequence

from convdoc.errors import ConvdocError

# engine/memory.py explains failed tensor allocations. These messages cover other memory errors.
_GPU_FULL = (
    "the GPU has no memory left for CUDA itself; another process probably holds it, and "
    "nvidia-smi lists them"
)
_NODE_FULL = "a node ran out of main memory; end other processes there, or use a larger node"
_CUDA_OOM_MESSAGES = ("cuda error: out of memory", "cublas_status_alloc_failed")
_TRANSIENT_ERRORS = (
    "ActorDiedError",
    "ActorUnavailableError",
    "ActorUnschedulableError",
    "DistError",
    "NodeDiedError",
    "ObjectLostError",
    "RayActorError",
    "WorkerCrashedError",
    "WorkerGroupStartupFailedError",
    "WorkerHealthCheckFailedError",
    "WorkerHealthCheckTimeoutError",
)

# Where the errors of Ray Core and Ray Train keep the error that they wrap.
_CAUSE_ATTRIBUTES = ("cause", "controller_failure", "health_check_failure", "__cause__")


def causes(error: BaseException) -> Iterator[BaseException]:
    """Yields the error and all of its nested causes, outermost first."""
    queue, seen = [error], set()
    while queue:
        error = queue.pop(0)
        if id(error) not in seen:
            seen.add(id(error))
            yield error
            inner = [
                *(getattr(error, name, None) for name in _CAUSE_ATTRIBUTES),
                *getattr(error, "worker_failures", {}).values(),
            ]
            queue += [item for item in inner if isinstance(item, BaseException)]


def known_cause(error: BaseException) -> ConvdocError | None:
    """Returns an error for the user if the failure is of a known kind that a retry cannot fix."""
    for cause in causes(error):
        text = str(cause).lower()
        if type(cause) is ConvdocError:
            return cause
        if any(message in text for message in _CUDA_OOM_MESSAGES):
            return ConvdocError(_GPU_FULL)
        # Ray raises an OutOfMemoryError when it kills a process because the node is low on memory.
        if isinstance(cause, MemoryError) or type(cause).__name__ == "OutOfMemoryError":
            return ConvdocError(_NODE_FULL)
        if getattr(cause, "errno", None) == errno.ENOSPC or "no space left on device" in text:
            return ConvdocError(
                "the disk is full; free some space, or point output (or RAY_TMPDIR, for Ray's own "
                "files) at a larger disk, and run the same command again"
            )
    return None


def has_cause(error: BaseException, *type_names: str) -> bool:
    """Whether the error or a nested cause is an instance of a class with one of `type_names`."""
    return any(base.__name__ in type_names for c in causes(error) for base in type(c).__mro__)


def is_transient(error: BaseException) -> bool:
    """Whether a process, a node or the storage was lost, so that a retry may succeed."""
    return known_cause(error) is None and has_cause(error, *_TRANSIENT_ERRORS, "OSError")


def find_fatal_failure(failures: Sequence[BaseException]) -> BaseException | None:
    """Returns one of the training workers' failures if a restart would only repeat it.

    A RuntimeError is not fatal, because gloo raises one on the ranks that outlive a lost rank.
    """
    known = next(filter(None, map(known_cause, failures)), None)
    if known or any(map(is_transient, failures)):
        return known
    return next((failure for failure in failures if not has_cause(failure, "RuntimeError")), None)


def summarize_error(error: BaseException) -> str:
    """Returns the type and the message of the innermost cause, on one line."""
    *_, innermost = error, *filter(str, causes(error))  # Ray Data's last cause has no message
    lines = str(innermost).strip().splitlines() or [""]
    return f"{type(innermost).__name__}: {lines[-1 if 'Traceback' in str(innermost) else 0]}"

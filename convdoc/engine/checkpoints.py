"""A checkpoint is unsharded tensors in safetensors files, plus a JSON file that is written last.

DeepSpeed's own checkpoints are pickles tied to a worker count. This format loads without running
code, under any worker count and ZeRO stage, and a partly written checkpoint is ignored. The cost is
that rank 0 holds a full copy of the weights and the optimizer state while it saves.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from convdoc.errors import FORMAT, check_format
from convdoc.storage import StoragePath

if TYPE_CHECKING:
    from torch import Tensor

WEIGHTS, MOMENTS, _STATE = "weights.safetensors", "moments.safetensors", "state.json"


class Checkpoint(NamedTuple):
    folder: StoragePath
    step: int
    workers: int


def save(
    parent: StoragePath,
    state: dict[str, Any],
    weights: Mapping[str, "Tensor"],
    moments: Mapping[str, "Tensor"],
) -> StoragePath:
    """Writes a checkpoint into `parent`, and returns its directory."""
    from safetensors.torch import save_file  # the driver and Ray Train's controller need no torch

    directory = parent / f"step-{state['step']:09}"
    with directory.writing_locally() as local:
        save_file(dict(weights), local / WEIGHTS)
        save_file(dict(moments), local / MOMENTS)
    (directory / _STATE).write_json({"format": FORMAT, **state})
    return directory


def prune_checkpoints(experiment_directory: StoragePath) -> None:
    """Deletes what an earlier Ray Train run left, except for each phase's latest checkpoint.

    That includes Ray Train's own index of checkpoints, which is not written atomically and which
    another version of Ray may refuse.
    """
    newest = latest(experiment_directory)
    for child in experiment_directory.children():
        if child.is_folder() and not child.name.startswith("step-"):
            prune_checkpoints(child)
        elif not newest or child != newest.folder:
            child.remove()


def latest(folder: StoragePath) -> Checkpoint | None:
    """Returns the newest complete checkpoint in `folder`, or None if there is none."""
    for checkpoint in reversed(folder.children()):
        if checkpoint.name.startswith("step-") and (checkpoint / _STATE).exists():
            state = (checkpoint / _STATE).read_json()
            check_format(state["format"], checkpoint)
            return Checkpoint(checkpoint, state["step"], state["workers"])
    return None

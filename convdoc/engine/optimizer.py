"""The interface of a DeepSpeed engine, and the code that all of its ZeRO stages share."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

import deepspeed
import torch
from torch import Tensor

from convdoc.config import TrainingConfig
from convdoc.device import Device
from convdoc.engine.schedule import Schedule

Batch = dict[str, Tensor]
MOMENTS = ("exp_avg", "exp_avg_sq")


class Engine(Protocol):
    """Computes gradients, updates the weights and holds the optimizer state."""

    zero_stage: int

    def train_step(
        self, micro_batches: list[Batch], progress: float, learning_rate: float
    ) -> list[Batch]:
        """Takes one optimizer step, and returns the module's outputs for each micro-batch."""

    def gradient_norm(self) -> float:
        """Returns the last step's gradient norm before clipping. This syncs with the device."""

    def weights(self) -> Iterator[tuple[str, Tensor]]:
        """Yields the full fp32 weights. Every rank must iterate, since shards may be gathered."""

    def moments(self) -> Iterator[tuple[str, Tensor]]:
        """Yields Adam's moments as "exp_avg/NAME" and "exp_avg_sq/NAME", like `weights`."""

    def restore_moments(
        self, stored: Callable[[str], Tensor], step: int, micro_batches: list[Batch]
    ) -> None:
        """Loads Adam's moments, which `stored` looks up by name, and sets Adam's step count.

        An engine that creates its state lazily takes a dummy step on `micro_batches`.
        """

    def close(self) -> None: ...


def create_adamw_options(parameters: Iterable[Tensor], training: TrainingConfig) -> dict[str, Any]:
    """Returns the arguments of a fused AdamW that applies weight decay to matrices only."""
    parameters = list(parameters)
    matrices = {"params": [p for p in parameters if p.ndim > 1]}
    others = {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0}
    return {
        "params": [matrices, others],
        "lr": training.learning_rate,
        "weight_decay": training.weight_decay,
        "fused": True,
    }


def initialize_deepspeed(
    module: Any, optimizer: Any, schedule: Schedule, device: Device, config: dict[str, Any]
) -> Any:
    """Returns DeepSpeed's engine for `module`, with `config` added to the shared settings."""
    # On a CPU, DeepSpeed would compile a shared-memory op that only its inference uses. With no op
    # marked as compatible it compiles nothing, and so needs no compiler.
    if not device.is_gpu:
        deepspeed.ops.__compatible_ops__ = {}
    shared_config = {
        "train_micro_batch_size_per_gpu": schedule.micro_batch,
        "gradient_accumulation_steps": schedule.micro_batches,
        "timers": {"throughput": {"enabled": False}},  # it syncs the device every step
    }
    return deepspeed.initialize(model=module, optimizer=optimizer, config=shared_config | config)[0]


def set_learning_rate(optimizer: torch.optim.Optimizer, learning_rate: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = learning_rate


def compute_scaled_loss(outputs: Batch, batch: Batch, schedule: Schedule) -> Tensor:
    """Returns this micro-batch's share of the step's mean loss, in the scale that DeepSpeed needs.

    The examples' weights sum to 1 over all micro-batches and ranks of a step. The scale undoes
    DeepSpeed's mean over both.
    """
    return (outputs["loss"] * batch["weight"]).sum() * (schedule.workers * schedule.micro_batches)

"""ZeRO stages 1 to 3 through DeepSpeed, with access to the unsharded tensors for checkpoints.

In bf16 the module computes with bf16 weights, gradients accumulate in fp32, and the fp32 master
weights are sharded with the optimizer. DeepSpeed checks the gradient norm on the host at every
step.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from deepspeed import utils
from torch import Tensor
from torch.nn import functional

from convdoc.device import Device
from convdoc.engine.collectives import ProcessGroup
from convdoc.engine.optimizer import (
    MOMENTS,
    Batch,
    compute_scaled_loss,
    create_adamw_options,
    initialize_deepspeed,
    set_learning_rate,
)
from convdoc.engine.schedule import Schedule


class ZeroEngine:
    """An engine that shards the optimizer state, and at higher stages gradients and weights."""

    def __init__(
        self, module: Any, schedule: Schedule, zero_stage: int, device: Device, group: ProcessGroup
    ) -> None:
        self.zero_stage, self._device, self._group = zero_stage, device, group
        self._schedule = schedule
        bf16 = device.dtype == torch.bfloat16
        unrounded = {name: p.detach().clone() for name, p in module.named_parameters() if bf16}
        self._parameters = dict(module.to(device.location).train().named_parameters())
        options = create_adamw_options(self._parameters.values(), schedule.training)
        self._optimizer = torch.optim.AdamW(**options)
        bucket = min(sum(p.numel() for p in self._parameters.values()), 50_000_000)
        config = {
            "gradient_clipping": schedule.training.clip,
            "zero_optimization": {
                "stage": zero_stage,
                "overlap_comm": device.is_gpu and zero_stage > 1,
                "reduce_bucket_size": bucket,
                "allgather_bucket_size": bucket - bucket % 2,
            },
            "bf16": {"enabled": bf16},
            "data_types": {"grad_accum_dtype": "fp32"},
        }
        self._engine = initialize_deepspeed(module, self._optimizer, schedule, device, config)
        # DeepSpeed copies its master weights after rounding to bf16, so restore the fp32 values.
        for name, value in unrounded.items():
            self._set(name, value, utils.safe_set_full_fp32_param, utils.safe_set_local_fp32_param)
        if zero_stage < 3:
            # Stages 1 and 2 look up the moments of all parameter groups only once, after the first
            # group's first step. So the moments of every group must exist beforehand.
            for shard in (p for group in self._optimizer.param_groups for p in group["params"]):
                moments = {key: torch.zeros_like(shard) for key in MOMENTS}
                self._optimizer.state[shard] = {"step": shard.new_zeros(()), **moments}

    def train_step(
        self, micro_batches: list[Batch], progress: float, learning_rate: float
    ) -> list[Batch]:
        set_learning_rate(self._optimizer, learning_rate)
        outputs = []
        for batch in micro_batches:
            outputs.append(self._engine(batch, progress))
            self._engine.backward(compute_scaled_loss(outputs[-1], batch, self._schedule))
            self._engine.step()
        return outputs

    def gradient_norm(self) -> float:
        """Returns the gradient norm, or infinity if DeepSpeed has skipped a non-finite step."""
        norm = float(self._engine.get_global_grad_norm())
        return math.inf if self._engine.skipped_steps or norm < 0 else norm

    def weights(self) -> Iterator[tuple[str, Tensor]]:
        for name, parameter in self._parameters.items():
            yield name, utils.safe_get_full_fp32_param(parameter)

    def moments(self) -> Iterator[tuple[str, Tensor]]:
        for name, parameter in self._parameters.items():
            for key in MOMENTS:
                yield f"{key}/{name}", utils.safe_get_full_optimizer_state(parameter, key)

    def restore_moments(
        self, stored: Callable[[str], Tensor], step: int, micro_batches: list[Batch]
    ) -> None:
        """Takes a dummy step at learning rate 0 so that the moments exist, then overwrites them."""
        self.train_step(micro_batches, 0.0, 0.0)
        setters = utils.safe_set_full_optimizer_state, utils.safe_set_local_optimizer_state
        for name in self._parameters:
            for key in MOMENTS:
                self._set(name, stored(f"{key}/{name}"), *setters, key)
        for state in self._optimizer.state.values():
            if "step" in state:
                state["step"].fill_(step)

    def _set(self, name: str, value: Tensor, set_whole: Any, set_shard: Any, *key: str) -> None:
        """Writes an unsharded `value` into a parameter's master weight or optimizer state."""
        parameter, value = self._parameters[name], value.to(self._device.location)
        if self.zero_stage < 3:
            set_whole(parameter, value, *key)
            return
        # ZeRO 3's setter for full tensors ignores the padding of its shards, so shard by hand.
        padded = functional.pad(value.flatten(), (0, -value.numel() % self._group.size))
        set_shard(parameter, padded.chunk(self._group.size)[self._group.rank], *key)

    def close(self) -> None:
        """Removes DeepSpeed's hooks, which would keep the model and its state in memory."""
        self._engine.destroy()

"""DeepSpeed at ZeRO stage 0: every worker holds the full model and the full optimizer state.

DeepSpeed's own bf16 optimizer at this stage accumulates gradients in bf16, and makes the host wait
for the device at every step. So it gets a client optimizer that does neither.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from convdoc.config import TrainingConfig
from convdoc.device import Device
from convdoc.engine.optimizer import (
    MOMENTS,
    Batch,
    compute_scaled_loss,
    create_adamw_options,
    initialize_deepspeed,
    set_learning_rate,
)
from convdoc.engine.schedule import Schedule


class MasterWeightAdamW(torch.optim.AdamW):
    """AdamW with gradient clipping on fp32 master weights, for a module in fp32 or bf16."""

    def __init__(self, module: Any, training: TrainingConfig) -> None:
        named = dict(module.named_parameters())
        self.masters = {name: parameter.data for name, parameter in named.items()}
        super().__init__(**create_adamw_options(self.masters.values(), training))
        self._pairs = list(zip(named.values(), self.masters.values(), strict=True))
        self._clip = training.clip
        self._is_mixed = False
        self.gradient_norm = torch.zeros(())
        sizes = [master.numel() for master in self.masters.values()]
        # All gradients share one flat buffer, so that one kernel or all-reduce covers them.
        self._gradients = self._pairs[0][1].new_zeros(sum(sizes))
        for master, gradient in zip(
            self.masters.values(), self._gradients.split(sizes), strict=True
        ):
            master.grad = gradient.view_as(master)

    def cast_parameters(self, dtype: torch.dtype) -> None:
        """Sets the module's precision. `module.to` would also round buffers, such as RoPE's."""
        self._is_mixed = dtype != torch.float32
        for parameter, master in self._pairs:
            parameter.data = master.to(dtype)

    def reset_gradients(self) -> None:
        self._gradients.zero_()
        if not self._is_mixed:
            for parameter, master in self._pairs:
                parameter.grad = master.grad

    def accumulate_gradients(self, is_first: bool) -> None:
        """Adds the bf16 gradients to the fp32 gradients and frees them.

        The first micro-batch copies instead of adding, which takes one kernel for all tensors.
        """
        if not self._is_mixed:
            return
        fp32: list[Any] = []
        bf16: list[Any] = []
        for parameter, master in self._pairs:
            if parameter.grad is not None:
                fp32.append(master.grad)
                bf16.append(parameter.grad)
                parameter.grad = None
        (torch._foreach_copy_ if is_first else torch._foreach_add_)(fp32, bf16)

    def get_grads_for_reduction(self) -> tuple[list[Tensor], dict[str, Any]]:
        """DeepSpeed all-reduces what this returns: the dense and the experts' gradients."""
        return [self._gradients], {}

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        gradients = [master.grad for _, master in self._pairs]
        self.gradient_norm = torch.nn.utils.get_total_norm(gradients, foreach=True)
        self._gradients.mul_((self._clip / (self.gradient_norm + 1e-6)).clamp(max=1))
        super().step()
        if self._is_mixed:
            parameters, masters = zip(*self._pairs, strict=True)
            torch._foreach_copy_(parameters, masters)


class ReplicatedEngine:
    """A data-parallel engine that all-reduces the gradients once per step."""

    zero_stage = 0

    def __init__(self, module: Any, schedule: Schedule, device: Device) -> None:
        self._schedule = schedule
        self._optimizer = MasterWeightAdamW(module.to(device.location).train(), schedule.training)
        config = {"gradient_clipping": 0.0}  # the optimizer clips
        self._engine = initialize_deepspeed(module, self._optimizer, schedule, device, config)
        self._engine.enable_backward_allreduce = False  # the fp32 gradients are not complete yet
        self._optimizer.cast_parameters(device.dtype)

    def train_step(
        self, micro_batches: list[Batch], progress: float, learning_rate: float
    ) -> list[Batch]:
        set_learning_rate(self._optimizer, learning_rate)
        self._optimizer.reset_gradients()
        outputs = []
        for index, batch in enumerate(micro_batches):
            outputs.append(self._engine(batch, progress))
            self._engine.backward(compute_scaled_loss(outputs[-1], batch, self._schedule))
            self._optimizer.accumulate_gradients(is_first=index == 0)
            if self._schedule.workers > 1:
                self._engine.allreduce_gradients()  # like `step`, only at the last micro-batch
            self._engine.step()
        return outputs

    def gradient_norm(self) -> float:
        return self._optimizer.gradient_norm.item()

    def weights(self) -> Iterator[tuple[str, Tensor]]:
        yield from self._optimizer.masters.items()

    def moments(self) -> Iterator[tuple[str, Tensor]]:
        for name, master in self._optimizer.masters.items():
            for key in MOMENTS:
                yield f"{key}/{name}", self._optimizer.state[master][key]

    def restore_moments(
        self, stored: Callable[[str], Tensor], step: int, micro_batches: list[Batch]
    ) -> None:
        for name, master in self._optimizer.masters.items():
            state = {
                key: torch.empty_like(master).copy_(stored(f"{key}/{name}")) for key in MOMENTS
            }
            self._optimizer.state[master] = state | {"step": master.new_full((), step)}

    def close(self) -> None:
        self._engine.destroy()

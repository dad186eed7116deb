"""Counts the FLOPs of training a transformer on a sequence, in the usual way for MFU.

The count covers the forward and backward pass of the plain model on the real tokens. Padding and
recomputation are not added, and the work that convdoc skips in the last layer is not subtracted.
"""

from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn


@dataclass(frozen=True)
class FlopCounter:
    """Maps sequence lengths to training FLOPs."""

    per_token: int
    per_pair_of_tokens: int

    @classmethod
    def of(cls, config: Any, *modules: nn.Module) -> "FlopCounter":
        """Builds the counter for one stack of layers, with its output head if it has one."""
        linears = (m for module in modules for m in module.modules() if isinstance(m, nn.Linear))
        weights = sum(linear.weight.numel() for linear in linears)
        return cls(6 * weights, 12 * config.num_hidden_layers * config.hidden_size)

    def __call__(self, lengths: Tensor) -> Tensor:
        return lengths.float() * (self.per_token + self.per_pair_of_tokens * lengths).float()

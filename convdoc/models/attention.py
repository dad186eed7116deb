"""Builds 4D attention masks, which transformers uses unchanged.

Given a 2D padding mask, transformers first checks whether any token is padding, which makes the
host wait for the GPU in every forward pass.
"""

from typing import Any

import torch
from torch import Tensor

_ACCEPT_4D_MASK = ("bart", "bert", "roberta", "xlm-roberta")


def expand_mask(config: Any, padding: Tensor) -> Tensor | dict[str, Tensor]:
    """Expands a (rows, tokens) padding mask to 4D. Unknown model types get the 2D mask back."""
    keys = padding[:, None, None, :].bool()  # (rows, heads, queries, keys)
    if config.model_type == "modernbert":
        positions = torch.arange(padding.shape[1], device=padding.device)
        in_window = (positions[:, None] - positions).abs() <= config.local_attention // 2
        return {"full_attention": keys, "sliding_attention": keys & in_window}
    return keys if config.model_type in _ACCEPT_4D_MASK else padding.long()


def causal_mask(config: Any, outputs: Tensor, queries: int) -> Tensor | None:
    """Returns a 4D causal mask for the last `queries` tokens of `outputs`; None for unknown models.

    Padding needs no masking, because it comes after every real token.
    """
    if config.model_type not in _ACCEPT_4D_MASK:
        return None
    positions = torch.arange(outputs.shape[1], device=outputs.device)
    return (positions[-queries:, None] >= positions)[None, None]

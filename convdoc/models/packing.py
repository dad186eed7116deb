"""Sequence packing: a batch's real tokens concatenated without padding, and attention over them.

Nothing here reads a value back from a GPU, so the host never waits for the GPU.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention.varlen import varlen_attn


@dataclass(frozen=True)
class Packing:
    """Which tokens of a padded batch are kept."""

    mask: Tensor  # (sequences, longest), true for a kept token
    indexes: Tensor  # (kept tokens,) into the flattened mask, computed on the host

    @property
    def longest(self) -> int:
        return self.mask.shape[1]

    @cached_property
    def lengths(self) -> Tensor:
        return self.mask.sum(1)

    @cached_property
    def offsets(self) -> Tensor:
        """(sequences + 1,): each sequence's start among the kept tokens, then the total count."""
        return functional.pad(self.lengths.cumsum(0), (1, 0)).int()

    @property
    def positions(self) -> Tensor:
        """Each kept token's position in its sequence."""
        return self.indexes % self.longest

    def pack(self, padded: Tensor) -> Tensor:
        """Drops the padding: (sequences, longest, ...) becomes (kept tokens, ...)."""
        return padded.flatten(0, 1).index_select(0, self.indexes)

    def unpack(self, packed: Tensor) -> Tensor:
        """The reverse of `pack`, with zeros where no token was kept."""
        zeros = packed.new_zeros(self.mask.numel(), *packed.shape[1:])
        return zeros.index_copy(0, self.indexes, packed).unflatten(0, self.mask.shape)

    def select(self, packed: Tensor, subset: "Packing") -> Tensor:
        """Returns the rows of `packed` for the tokens that `subset` keeps."""
        rows = self.mask.flatten().cumsum(0) - 1
        return packed.index_select(0, rows.index_select(0, subset.indexes))


def sum_by_example(values: Tensor, slots: Tensor) -> Tensor:
    """Sums (sequences,) to (examples,). `slots` lists each example's sequences, padded with -1."""
    return (values[slots] * (slots >= 0)).sum(1)


@dataclass(frozen=True)
class AttentionLayout:
    """The packings of an attention call's queries and keys, and whether the call is causal."""

    queries: Packing
    keys: Packing
    causal: bool = False


def attend(
    query: Tensor, key: Tensor, value: Tensor, layout: AttentionLayout, dropout: float
) -> Tensor:
    """Computes attention within each packed sequence. Each tensor is (tokens, heads, head size)."""
    if query.is_cpu:
        return attend_by_length(query, key, value, layout, dropout)
    size = query.shape[-1]
    flash = query.dtype == torch.bfloat16 and not dropout and size % 8 == 0 and size <= 128
    if flash and torch.cuda.get_device_capability(query.device)[0] >= 8:
        return attend_flash(query, key, value, layout)
    return attend_padded(query, key, value, layout, dropout)


def attend_flash(query: Tensor, key: Tensor, value: Tensor, layout: AttentionLayout) -> Tensor:
    """Runs variable-length flash attention, which torch offers only without dropout."""
    queries, keys = layout.queries, layout.keys
    attended = varlen_attn(
        query,
        key,
        value,
        queries.offsets,
        keys.offsets,
        queries.longest,
        keys.longest,
        window_size=(-1, 0) if layout.causal else (-1, -1),
    )
    assert isinstance(attended, Tensor)
    return attended


def attend_padded(
    query: Tensor, key: Tensor, value: Tensor, layout: AttentionLayout, dropout: float
) -> Tensor:
    """Runs SDPA on padded tensors, for the GPU cases that flash attention does not support.

    Causal attention needs no mask, since the padding comes after every real token.
    """
    attended = functional.scaled_dot_product_attention(
        layout.queries.unpack(query).transpose(1, 2),
        layout.keys.unpack(key).transpose(1, 2),
        layout.keys.unpack(value).transpose(1, 2),
        attn_mask=None if layout.causal else layout.keys.mask[:, None, None, :],
        dropout_p=dropout,
        is_causal=layout.causal,
    )
    return layout.queries.pack(attended.transpose(1, 2))


def attend_by_length(
    query: Tensor, key: Tensor, value: Tensor, layout: AttentionLayout, dropout: float
) -> Tensor:
    """Runs one attention call per distinct length, which on a CPU is cheaper than padding.

    Most windows have the full length, so their call has enough heads to keep many threads busy.
    """
    query_lengths, key_lengths = layout.queries.lengths.tolist(), layout.keys.lengths.tolist()
    sequences = query.split(query_lengths), key.split(key_lengths), value.split(key_lengths)
    by_length = defaultdict(list)
    for index, lengths in enumerate(zip(query_lengths, key_lengths, strict=True)):
        by_length[lengths].append(index)
    attended: dict[int, Tensor] = {}
    for indexes in by_length.values():
        # (sequences, heads, tokens, head size)
        q, k, v = (torch.stack([split[i] for i in indexes]).transpose(1, 2) for split in sequences)
        if q.dtype == torch.bfloat16 and not layout.causal:
            # In bf16 on a CPU, plain products take a third of the fused kernel's time.
            weights = (q * q.shape[-1] ** -0.5 @ k.mT).softmax(-1)
            output = functional.dropout(weights, dropout) @ v
        else:
            output = functional.scaled_dot_product_attention(q, k, v, None, dropout, layout.causal)
        attended.update(zip(indexes, output.transpose(1, 2).unbind(), strict=True))
    return torch.cat([attended[index] for index in range(len(attended))])

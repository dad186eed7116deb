"""The transformer layers of BERT, RoBERTa and BART, run on packed tokens.

All three use the same layer with different attribute names. The weights stay in the Hugging Face
model, so checkpoints and exports keep its format, and the results match it up to rounding.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from convdoc.models.packing import AttentionLayout, Packing, attend


@dataclass(frozen=True)
class Attention:
    """References to the modules of one attention block in a Hugging Face layer."""

    query: nn.Linear
    key: nn.Linear
    value: nn.Linear
    output: nn.Linear
    norm: nn.Module
    heads: int
    dropout: float  # on the attention weights


@dataclass(frozen=True)
class Layer:
    """References to the modules of one post-norm transformer layer, under model-neutral names."""

    module: Any  # the Hugging Face layer, for its training and gradient checkpointing flags
    attention: Attention
    cross_attention: Attention | None
    up: nn.Linear
    activation: Callable[[Tensor], Tensor]
    down: nn.Linear
    norm: nn.Module
    dropout: float
    activation_dropout: float


def bert_layer(layer: Any) -> Layer:
    attn, output = layer.attention.self, layer.attention.output
    projections = attn.query, attn.key, attn.value, output.dense
    return Layer(
        module=layer,
        attention=Attention(
            *projections, output.LayerNorm, attn.num_attention_heads, attn.dropout.p
        ),
        cross_attention=None,
        up=layer.intermediate.dense,
        activation=layer.intermediate.intermediate_act_fn,
        down=layer.output.dense,
        norm=layer.output.LayerNorm,
        dropout=layer.output.dropout.p,
        activation_dropout=0.0,
    )


def bart_layer(layer: Any) -> Layer:
    def attention(name: str) -> Attention:
        attn, norm = getattr(layer, name), getattr(layer, f"{name}_layer_norm")
        projections = attn.q_proj, attn.k_proj, attn.v_proj, attn.out_proj
        return Attention(*projections, norm, attn.num_heads, attn.dropout)

    return Layer(
        module=layer,
        attention=attention("self_attn"),
        cross_attention=attention("encoder_attn") if hasattr(layer, "encoder_attn") else None,
        up=layer.fc1,
        activation=layer.activation_fn,
        down=layer.fc2,
        norm=layer.final_layer_norm,
        dropout=layer.dropout,
        activation_dropout=layer.activation_dropout,
    )


def dropout(hidden: Tensor, rate: float) -> Tensor:
    """Applies dropout, on a CPU by splitting each random 64-bit number into four 16-bit numbers.

    torch's CPU generator is serial, so drawing a quarter as many numbers is faster.
    """
    if not rate:
        return hidden
    if not hidden.is_cpu or torch.compiler.is_compiling() or rate == 1 or hidden.numel() % 4:
        return functional.dropout(hidden, rate)
    random_bits = torch.empty(hidden.numel() // 4, dtype=torch.int64).random_(-(2**63), None)
    kept = random_bits.view(torch.int16).view_as(hidden) >= int((rate - 0.5) * 2**16)
    return hidden * kept.to(hidden.dtype) / (1 - rate)


def _add_attended(attention: Attention, attended: Tensor, hidden: Tensor, rate: float) -> Tensor:
    return attention.norm(hidden + dropout(attention.output(attended), rate))


def _feed_forward(layer: Layer, hidden: Tensor, rate: float, activation_rate: float) -> Tensor:
    inner = dropout(layer.activation(layer.up(hidden)), activation_rate)
    return layer.norm(hidden + dropout(layer.down(inner), rate))


class PackedLayers:
    """An encoder's or a decoder's layers, from (tokens, hidden) to (tokens, hidden)."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self._layers, self._sharded = layers, False
        self._add_attended, self._feed_forward = _add_attended, _feed_forward

    def configure(self, sharded: bool, compiled: bool) -> None:
        """Sets whether the weights are sharded, and compiles the layers if asked.

        A sharded weight is gathered only during its own module's call, so sharded projections
        cannot be fused. Attention is not compiled, so that one graph serves every layer and shape.
        """
        self._sharded = sharded
        if compiled:
            self._add_attended = torch.compile(_add_attended, dynamic=True)
            self._feed_forward = torch.compile(_feed_forward, dynamic=True)

    def encode(self, hidden: Tensor, tokens: Packing, wanted: Packing | None = None) -> Tensor:
        """Runs the encoder. If `wanted` is given, the last layer computes only those tokens."""
        for layer in self._layers:
            queries = wanted if wanted and layer is self._layers[-1] else tokens
            hidden = self._run(layer, hidden, AttentionLayout(queries, tokens))
        return hidden

    def decode(self, hidden: Tensor, tokens: Packing, encoded: Tensor, source: Packing) -> Tensor:
        layout = AttentionLayout(tokens, tokens, causal=True)
        for layer in self._layers:
            hidden = self._run(layer, hidden, layout, encoded, AttentionLayout(tokens, source))
        return hidden

    def _run(self, layer: Layer, *arguments: Any) -> Tensor:
        if layer.module.training and layer.module.gradient_checkpointing:
            return checkpoint(self._layer, layer, *arguments, use_reentrant=False)
        return self._layer(layer, *arguments)

    def _layer(
        self,
        layer: Layer,
        hidden: Tensor,
        layout: AttentionLayout,
        encoded: Tensor | None = None,
        cross_layout: AttentionLayout | None = None,
    ) -> Tensor:
        training, context = layer.module.training, hidden
        if layout.queries is not layout.keys:
            hidden = layout.keys.select(hidden, layout.queries)
        hidden = self._attention(layer, layer.attention, hidden, context, layout)
        if layer.cross_attention and encoded is not None and cross_layout:
            hidden = self._attention(layer, layer.cross_attention, hidden, encoded, cross_layout)
        rates = (layer.dropout, layer.activation_dropout) if training else (0.0, 0.0)
        return self._feed_forward(layer, hidden, *rates)

    def _attention(
        self,
        layer: Layer,
        attn: Attention,
        hidden: Tensor,
        context: Tensor,
        layout: AttentionLayout,
    ) -> Tensor:
        if context is hidden:
            projected = self._project(hidden, attn.query, attn.key, attn.value)
        else:
            projected = attn.query(hidden), *self._project(context, attn.key, attn.value)
        query, key, value = (part.unflatten(1, (attn.heads, -1)) for part in projected)
        weight_dropout, output_dropout = (
            (attn.dropout, layer.dropout) if layer.module.training else (0.0, 0.0)
        )
        attended = attend(query, key, value, layout, weight_dropout).flatten(1)
        return self._add_attended(attn, attended, hidden, output_dropout)

    def _project(self, hidden: Tensor, *linears: nn.Linear) -> tuple[Tensor, ...]:
        """Applies all of `linears` in one matrix product, unless their weights are sharded."""
        if self._sharded:
            return tuple(linear(hidden) for linear in linears)
        weight = torch.cat([linear.weight for linear in linears])
        bias = torch.cat([linear.bias for linear in linears])
        return functional.linear(hidden, weight, bias).chunk(len(linears), 1)

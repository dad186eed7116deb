"""Computes the reader's start and end logits for a batch of windows.

BERT and RoBERTa run on packed tokens, without padding. Their last layer runs only where an answer
may start or end, which is a tenth of the tokens under clause boundaries. Other models use the
standard forward pass of transformers.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor

from convdoc.models.attention import expand_mask
from convdoc.models.layers import PackedLayers, bert_layer
from convdoc.models.packing import Packing

Batch = dict[str, Tensor]
Embed = Callable[[Tensor], Tensor]

_PACKED_FAMILIES = ("bert", "roberta", "xlm-roberta")


class SpanOutput(NamedTuple):
    start: Tensor  # (windows, tokens) in fp32
    end: Tensor
    hidden: Tensor | None = None  # (windows, tokens, hidden)


class SpanLogits:
    """Runs a question-answering model, on packed tokens if its architecture supports that."""

    def __init__(self, network: Any) -> None:
        self._network, self._layers = network, None
        if network.config.model_type in _PACKED_FAMILIES and not network.config.is_decoder:
            self._layers = PackedLayers(list(map(bert_layer, network.base_model.encoder.layer)))

    def configure(self, sharded: bool, compiled: bool) -> None:
        if self._layers:
            self._layers.configure(sharded, compiled)

    def __call__(self, batch: Batch, embed: Embed, every_token: bool = False) -> SpanOutput:
        """Logits are valid only where a span may start or end, and at a window's first token.
        With `every_token` they are valid at all real tokens, and hidden states come with them."""
        network = self._network
        # BERT marks the document with token type ids; RoBERTa and ModernBERT do not use them.
        types = batch["in_document"].long() * (getattr(network.config, "type_vocab_size", 0) > 1)
        if not self._layers:
            return self._padded(batch, embed, types, every_token)
        tokens = Packing(batch["attention_mask"], batch["token_indexes"])
        wanted = tokens if every_token else Packing(batch["is_edge"], batch["edge_indexes"])
        embeddings = network.base_model.embeddings
        # RoBERTa's position ids start after its padding id.
        first_position = getattr(embeddings, "padding_idx", -1) + 1
        hidden = embeddings(
            inputs_embeds=embed(tokens.pack(batch["input_ids"]))[None],
            token_type_ids=tokens.pack(types)[None],
            position_ids=tokens.positions[None] + first_position,
        )
        # Clone, since a view would make torch.compile build another graph for the first layer.
        hidden = self._layers.encode(hidden.squeeze(0).clone(), tokens, wanted)
        start, end = wanted.unpack(network.qa_outputs(hidden).float()).unbind(-1)
        return SpanOutput(start, end, tokens.unpack(hidden) if every_token else None)

    def _padded(self, batch: Batch, embed: Embed, types: Tensor, with_hidden: bool) -> SpanOutput:
        config = self._network.config
        output = self._network(
            inputs_embeds=embed(batch["input_ids"]),
            attention_mask=expand_mask(config, batch["attention_mask"]),
            output_hidden_states=with_hidden,
            **({"token_type_ids": types} if getattr(config, "type_vocab_size", 0) > 1 else {}),
        )
        hidden = output.hidden_states[-1] if with_hidden else None
        return SpanOutput(output.start_logits.float(), output.end_logits.float(), hidden)

"""BART's forward pass for training, on packed tokens."""

from typing import Any

from torch import Tensor

from convdoc.models.layers import PackedLayers, bart_layer, dropout
from convdoc.models.packing import Packing


class PackedBart:
    """Runs a Hugging Face BART model's own weights without computing on padding."""

    @staticmethod
    def supports(config: Any) -> bool:
        return config.model_type == "bart"

    def __init__(self, network: Any) -> None:
        self._network = network
        self._encoder, self._decoder = (
            PackedLayers([bart_layer(layer) for layer in stack.layers])
            for stack in (network.model.encoder, network.model.decoder)
        )

    def configure(self, sharded: bool, compiled: bool) -> None:
        self._encoder.configure(sharded, compiled)
        self._decoder.configure(sharded, compiled)

    def logits(
        self, input_ids: Tensor, source: Packing, decoder_input_ids: Tensor, target: Packing
    ) -> Tensor:
        """Takes padded ids, and returns fp32 logits of shape (target tokens, vocabulary)."""
        model = self._network.model
        encoded = self._encoder.encode(_embed(model.encoder, input_ids, source), source)
        hidden = _embed(model.decoder, decoder_input_ids, target)
        hidden = self._decoder.decode(hidden, target, encoded, source)
        return self._network.lm_head(hidden) + self._network.final_logits_bias.float()


def _embed(stack: Any, ids: Tensor, tokens: Packing) -> Tensor:
    positions = stack.embed_positions(ids, position_ids=tokens.positions).squeeze(0)
    hidden = stack.layernorm_embedding(stack.embed_tokens(tokens.pack(ids)) + positions)
    return dropout(hidden, stack.dropout if stack.training else 0.0)

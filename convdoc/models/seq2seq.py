"""Training for the writer and the responder, which differ only in their prompts."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoModelForSeq2SeqLM, GenerationConfig

from convdoc.config import TrainingConfig
from convdoc.models.attention import causal_mask, expand_mask
from convdoc.models.bart import PackedBart
from convdoc.models.flops import FlopCounter
from convdoc.models.packing import Packing, sum_by_example
from convdoc.models.pretrained import open_for_training
from convdoc.models.prompts import IGNORED, ROLE_TOKENS

_LONGEST_OUTPUT = 512


class Seq2SeqModule(nn.Module):
    """Trains a seq2seq model. An example's loss is the mean cross-entropy of its target tokens."""

    def __init__(self, network: Any, tokenizer: Any) -> None:
        super().__init__()
        self.network, self.tokenizer, config = network, tokenizer, network.config
        self._packed = PackedBart(network) if PackedBart.supports(config) else None
        self._source_flops = FlopCounter.of(config, network.get_encoder())
        self._target_flops = FlopCounter.of(
            config, network.get_decoder(), network.get_output_embeddings()
        )

    def configure(self, sharded: bool, compiled: bool) -> None:
        if self._packed:
            self._packed.configure(sharded, compiled)

    def _logits(self, batch: dict[str, Tensor], source: Packing, target: Packing) -> Tensor:
        """Returns fp32 logits of shape (target tokens, vocabulary)."""
        config = self.network.config
        start = config.decoder_start_token_id
        shifted = functional.pad(batch["outputs"][:, :-1], (1, 0), value=start)
        if self._packed:
            return self._packed.logits(batch["input_ids"], source, shifted, target)
        output = self.network(
            input_ids=batch["input_ids"],
            attention_mask=expand_mask(config, source.mask),
            decoder_input_ids=shifted,
            decoder_attention_mask=causal_mask(config, shifted, target.longest),
            use_cache=False,
        )
        return target.pack(output.logits).float()

    def forward(self, batch: dict[str, Tensor], progress: float) -> dict[str, Tensor]:
        source = Packing(batch["attention_mask"], batch["token_indexes"])
        target = Packing(batch["output_mask"], batch["output_indexes"])
        labels, slots = batch["labels"], batch["slots"]
        losses = functional.cross_entropy(
            self._logits(batch, source, target),
            target.pack(labels),
            ignore_index=IGNORED,
            reduction="none",
        )
        label_counts = sum_by_example((labels != IGNORED).sum(1), slots)
        flops = self._source_flops(source.lengths) + self._target_flops(target.lengths)
        return {
            "loss": sum_by_example(target.unpack(losses).sum(1), slots) / label_counts,
            "windows": (slots >= 0).sum(1),
            "tokens": sum_by_example(source.lengths + target.lengths, slots),
            "flops": sum_by_example(flops, slots),
        }

    def export(self, folder: Path) -> None:
        self.network.generation_config = _plain_generation(self.network.config, self.tokenizer)
        self.network.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)


@dataclass(frozen=True)
class Seq2SeqTask:
    """The training task of the writer and the responder."""

    training: TrainingConfig
    micro_batch: int

    def build(self, model: str, activation_checkpointing: bool) -> Seq2SeqModule:
        return Seq2SeqModule(
            *open_for_training(
                AutoModelForSeq2SeqLM, model, ROLE_TOKENS, self.training, activation_checkpointing
            )
        )


def _plain_generation(config: Any, tokenizer: Any) -> GenerationConfig:
    """Returns a generation config for plain transformers, which forces the first token that
    training did and lets an output run to its end.

    A news summarizer's own config would force at least 56 tokens and favour long outputs.
    """
    first = tokenizer("a")["input_ids"][0]
    return GenerationConfig(
        forced_bos_token_id=first if first in tokenizer.all_special_ids else None,
        max_length=min(
            _LONGEST_OUTPUT, getattr(config, "max_position_embeddings", _LONGEST_OUTPUT)
        ),
        decoder_start_token_id=config.decoder_start_token_id,
        eos_token_id=config.eos_token_id,
        pad_token_id=config.pad_token_id,
    )

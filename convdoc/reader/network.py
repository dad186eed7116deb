"""The reader in training: a Hugging Face question-answering model and its loss."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModelForQuestionAnswering

from convdoc.config import TrainingConfig, WindowConfig
from convdoc.models.flops import FlopCounter
from convdoc.models.packing import sum_by_example
from convdoc.models.pretrained import open_for_training
from convdoc.reader.logits import SpanLogits, SpanOutput
from convdoc.reader.loss import span_loss
from convdoc.reader.marks import added_tokens

# The marks' embeddings are not pretrained, so they need a higher learning rate. Each gets a learned
# offset times this scale, which under Adam learns that many times as fast. `export` adds the
# offsets to the embedding matrix.
_MARK_LR_SCALE = 20.0


class ReaderModule(nn.Module):
    """Wraps the model with its span loss and the learned offsets of the history marks."""

    mark_ids: Tensor

    def __init__(self, network: Any, tokenizer: Any, windowing: WindowConfig) -> None:
        super().__init__()
        self.network, self.tokenizer, self.softmax = network, tokenizer, windowing.softmax
        self._logits, self._flops = SpanLogits(network), FlopCounter.of(network.config, network)
        ids = tokenizer.convert_tokens_to_ids(list(added_tokens(windowing)))
        self.register_buffer("mark_ids", torch.tensor(ids, dtype=torch.long), persistent=False)
        self.marks = None
        if ids:
            self.marks = nn.Linear(len(ids), network.get_input_embeddings().embedding_dim, False)
            nn.init.zeros_(self.marks.weight)

    def configure(self, sharded: bool, compiled: bool) -> None:
        self._logits.configure(sharded, compiled)

    def _embed(self, ids: Tensor) -> Tensor:
        embedded = self.network.get_input_embeddings()(ids)
        if self.marks:
            is_mark = ids[..., None] == self.mark_ids  # (..., marks)
            embedded = embedded + self.marks(_MARK_LR_SCALE * is_mark.to(embedded.dtype))
        return embedded

    def logits(self, batch: dict[str, Tensor], every_token: bool = False) -> SpanOutput:
        return self._logits(batch, self._embed, every_token)

    def work_done(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        """Counts the windows, tokens and FLOPs of each question."""
        lengths, slots = batch["attention_mask"].sum(1), batch["slots"]
        return {
            "windows": (slots >= 0).sum(1),
            "tokens": sum_by_example(lengths, slots),
            "flops": sum_by_example(self._flops(lengths), slots),
        }

    def forward(self, batch: dict[str, Tensor], progress: float) -> dict[str, Tensor]:
        start, end, _ = self.logits(batch)
        return {"loss": span_loss(start, end, batch, self.softmax), **self.work_done(batch)}

    @torch.no_grad()
    def export(self, folder: Path) -> None:
        if self.marks:
            embeddings = self.network.get_input_embeddings().weight
            embeddings[self.mark_ids] += _MARK_LR_SCALE * self.marks.weight.T
            self.marks.weight.zero_()
        self.network.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)


@dataclass(frozen=True)
class ReaderTask:
    """The settings from which a training worker builds a ReaderModule."""

    training: TrainingConfig
    windowing: WindowConfig
    micro_batch: int = 3

    def build(self, model: str, activation_checkpointing: bool) -> ReaderModule:
        added = added_tokens(self.windowing)
        network, tokenizer = open_for_training(
            AutoModelForQuestionAnswering, model, added, self.training, activation_checkpointing
        )
        return ReaderModule(network, tokenizer, self.windowing)

"""Adversarial domain adaptation with gradient reversal.

A small discriminator classifies windows as source or target. The reader receives the reversed
gradient, so it learns features that are alike in both domains.

A window's features are its concatenated start and end logits, multiplied elementwise by its mean
last hidden state. If the two vectors differ in size, fixed random matrices project both to the
hidden size, as in CASe.
"""

import math
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load, save_file
from torch import Tensor, nn
from torch.nn import functional

from convdoc.config import AdversarialConfig, TrainingConfig, WindowConfig
from convdoc.models.stored import DISCRIMINATOR_FILE
from convdoc.reader.loss import span_loss
from convdoc.reader.network import ReaderModule, ReaderTask

_WIDTH = 512
_DROPOUT = 0.2


def reversal_weight(progress: float) -> float:
    """Returns the reversed gradient's weight, which rises from 0 to almost 1 with `progress`."""
    return 2 / (1 + math.exp(-10 * progress)) - 1


def scale_gradient(tensor: Tensor, factor: float) -> Tensor:
    """Returns the same values, but multiplies their gradient by `factor` in the backward pass."""
    return tensor.detach() + factor * (tensor - tensor.detach())


class DomainFeatures(nn.Module):
    """Combines a window's logits and hidden states into the discriminator's input."""

    logit_map: Tensor
    hidden_map: Tensor

    def __init__(self, hidden: int, max_length: int) -> None:
        super().__init__()
        self.max_length, self.mapped = max_length, hidden != 2 * max_length
        if self.mapped:
            generator = torch.Generator().manual_seed(0)
            for name, size in (("logit_map", 2 * max_length), ("hidden_map", hidden)):
                matrix = torch.randn(size, hidden, generator=generator) / math.sqrt(size)
                self.register_buffer(name, matrix, persistent=False)

    def forward(self, start: Tensor, end: Tensor, hidden: Tensor, mask: Tensor) -> Tensor:
        """Returns features of shape (windows, hidden). Padding tokens are masked out."""
        padding = (0, self.max_length - mask.shape[1])
        logits = torch.cat([functional.pad(side * mask, padding) for side in (start, end)], 1)
        mean = (hidden * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        if self.mapped:
            logits, mean = logits @ self.logit_map, mean @ self.hidden_map
        return logits * mean


class DomainModule(nn.Module):
    """Trains the reader and the discriminator together on pairs of source and target windows."""

    def __init__(self, reader: ReaderModule, task: "DomainTask") -> None:
        super().__init__()
        hidden = reader.network.config.hidden_size
        dropout = _DROPOUT if task.training.dropout is None else task.training.dropout
        self.reader, self.task = reader, task
        self.features = DomainFeatures(hidden, task.windowing.max_length)
        self.discriminator = nn.Sequential(
            nn.Linear(hidden, _WIDTH),
            nn.ReLU(),
            nn.Dropout(dropout),
            nn.Linear(_WIDTH, _WIDTH),
            nn.ReLU(),
            nn.Dropout(dropout),
            nn.Linear(_WIDTH, 1),
        )

    def configure(self, sharded: bool, compiled: bool) -> None:
        self.reader.configure(sharded, compiled)

    def forward(self, batch: dict[str, Tensor], progress: float) -> dict[str, Tensor]:
        start, end, hidden = self.reader.logits(batch, every_token=True)
        assert hidden is not None
        features = self.features(start, end, hidden.float(), batch["attention_mask"])
        if self.task.settings.reverse:
            overall = (self.task.round - 1 + progress) / self.task.rounds
            features = scale_gradient(features, -reversal_weight(overall))
        logits = self.discriminator(features.to(hidden.dtype))
        logits = logits.float().view(-1, 2)  # (pairs, source and target)
        domains = torch.arange(2, device=logits.device).float().expand_as(logits)
        losses = functional.binary_cross_entropy_with_logits(logits, domains, reduction="none")
        loss = losses.mean(1)
        if self.task.settings.span_loss:
            # Adam normalizes the gradient's scale, so the reversal weight has an effect only
            # relative to the gradient of the span loss.
            loss = loss + span_loss(start, end, batch, self.reader.softmax).view(-1, 2).mean(1)
        work = self.reader.work_done(batch)
        return {
            "loss": loss,
            "discriminator_loss": losses.mean(1),
            "discriminator_accuracy": ((logits > 0) == domains).float().mean(1),
            **{name: values.view(-1, 2).sum(1) for name, values in work.items()},
        }

    def export(self, folder: Path) -> None:
        self.reader.export(folder)
        save_file(self.discriminator.state_dict(), folder / DISCRIMINATOR_FILE)


@dataclass(frozen=True)
class DomainTask:
    """The settings from which a training worker builds one round's DomainModule."""

    training: TrainingConfig
    windowing: WindowConfig
    settings: AdversarialConfig
    round: int  # counted from 1
    rounds: int
    earlier: bytes | None = None  # the previous round's discriminator weights, as safetensors
    micro_batch: int = 1

    def build(self, model: str, activation_checkpointing: bool) -> DomainModule:
        module = DomainModule(
            ReaderTask(self.training, self.windowing).build(model, activation_checkpointing), self
        )
        if self.earlier:
            module.discriminator.load_state_dict(load(self.earlier))
        return module

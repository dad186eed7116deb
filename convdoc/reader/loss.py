"""The reader's loss: the mean of the cross-entropies of the start and the end position.

With a softmax per window, the target of a window without the answer is its first token. With a
softmax per question, the tokens of all windows compete with a single "no answer" logit. That logit
comes from the first token of the window with the lowest "no answer" score.
"""

import torch
from torch import Tensor
from torch.nn import functional

from convdoc.models.packing import sum_by_example

MASKED = -1e4  # finite, so that a window where nothing may start gives no NaN


def _per_window(logits: Tensor, allowed: Tensor, gold: Tensor, slots: Tensor) -> Tensor:
    first = torch.arange(logits.shape[1], device=logits.device) == 0
    losses = functional.cross_entropy(
        logits.masked_fill(~(allowed | first), MASKED), gold, reduction="none"
    )
    return sum_by_example(losses, slots)  # a sum gives every window the same weight


def _per_question(
    logits: Tensor, allowed: Tensor, gold: Tensor, slots: Tensor, null_window: Tensor
) -> Tensor:
    present = slots >= 0  # (questions, max windows)
    has_answer = (gold > 0)[slots] & present
    null = logits[null_window, 0]
    window_scores = (
        logits.masked_fill(~allowed, MASKED).logsumexp(1)[slots].masked_fill(~present, MASKED)
    )
    gold_score = (
        logits.gather(1, gold[:, None])[:, 0][slots].masked_fill(~has_answer, MASKED).logsumexp(1)
    )
    return torch.logaddexp(window_scores.logsumexp(1), null) - torch.where(
        has_answer.any(1), gold_score, null
    )


def span_loss(start: Tensor, end: Tensor, batch: dict[str, Tensor], softmax: str) -> Tensor:
    """Returns each question's loss, (questions,), from logits of shape (windows, tokens)."""
    slots = batch["slots"]
    sides = (start, batch["may_start"], batch["start"]), (end, batch["may_end"], batch["end"])
    if softmax == "window":
        return (_per_window(*sides[0], slots) + _per_window(*sides[1], slots)) / 2
    nulls = (start[:, 0] + end[:, 0])[slots].masked_fill(slots < 0, -MASKED)
    null_window = slots.gather(1, nulls.argmin(1, keepdim=True))[:, 0]
    return (
        _per_question(*sides[0], slots, null_window) + _per_question(*sides[1], slots, null_window)
    ) / 2

"""Beam search that gives the same results as transformers' `generate`, with less work.

In `generate`, a batch runs until its last input is done, every step copies the cross-attention
cache, and the host waits for the device at every token. This search stays on the device. The host
checks only every few tokens, and then drops the finished inputs from the batch.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from transformers import NoRepeatNGramLogitsProcessor

from convdoc.models.attention import causal_mask, expand_mask


class _FinishedBeams:
    """The scores of each input's finished hypotheses, and the tokens of the best one."""

    def __init__(self, inputs: int, beams: int, max_tokens: int, device: torch.device) -> None:
        self.scores = torch.full((inputs, beams), -math.inf, device=device)  # best first
        self.best = torch.full((inputs, max_tokens), -1, device=device)  # token ids, padded with -1

    def add(self, scores: Tensor, tokens: Tensor) -> None:
        """Records hypotheses. `scores` is (inputs, beams), with -inf for the unfinished ones."""
        score, beam = scores.max(1)
        found = tokens.take_along_dim(beam[:, None, None], 1).squeeze(1)
        found = functional.pad(found, (0, self.best.shape[1] - found.shape[1]), value=-1)
        self.best = torch.where((score > self.scores[:, 0])[:, None], found, self.best)
        self.scores = torch.cat([self.scores, scores], 1).topk(self.scores.shape[1]).values

    def keep(self, inputs: Tensor) -> None:
        self.scores, self.best = self.scores[inputs], self.best[inputs]


def beam_search(
    network: Any,
    batch: dict[str, Tensor],
    given: Tensor,
    beams: int,
    most: int,
    no_repeat: int,
    check_every: int,
) -> list[list[int]]:
    """Returns each input's continuation of `given` that has the best mean log-probability.

    A continuation has at most `most` tokens, and repeats no n-gram of size `no_repeat`. An input is
    done when `beams` finished hypotheses score at least as well as its best live beam. The host
    checks for finished inputs every `check_every` tokens, which does not affect the results.
    """
    config, device, prefix = network.config, given.device, given.shape[1]
    mask = expand_mask(config, batch["attention_mask"])
    assert isinstance(mask, Tensor)
    encoder = network.get_encoder()
    encoded = encoder(input_ids=batch["input_ids"], attention_mask=mask).last_hidden_state
    tokens, cache, active = given, None, list(range(len(given)))
    results: list[list[int]] = [[] for _ in active]
    scores = torch.zeros(len(given), 1, device=device)  # (inputs, beams); all beams start as one
    finished = _FinishedBeams(len(given), beams, most, device)
    for length in range(1, most + 1):
        new_tokens = tokens if cache is None else tokens[:, -1:]
        output = network(
            encoder_outputs=(encoded,),
            attention_mask=mask,
            decoder_input_ids=new_tokens,
            decoder_attention_mask=causal_mask(config, tokens, new_tokens.shape[1]),
            cache=cache,
            use_cache=True,
        )
        cache, log_probs = output.cache, output.logits[:, -1].log_softmax(-1, dtype=torch.float32)
        if no_repeat:
            log_probs = NoRepeatNGramLogitsProcessor(no_repeat)(tokens, log_probs)

        # Twice as many candidates as beams, so that enough stay live even if every beam ends.
        inputs, width = scores.shape
        log_probs, next_tokens = log_probs.topk(2 * beams)
        scores, candidates = (log_probs + scores.reshape(-1, 1)).view(inputs, -1).topk(2 * beams)
        next_tokens = next_tokens.view(inputs, -1).gather(1, candidates)
        rows = candidates // (2 * beams) + width * torch.arange(inputs, device=device)[:, None]
        tokens = torch.cat([tokens[rows], next_tokens[..., None]], -1)
        ends = (next_tokens == config.eos_token_id) | (length == most)
        means = (scores / length).masked_fill(~ends, -math.inf)
        finished.add(means[:, :beams], tokens[:, :beams, prefix:])

        scores, chosen = scores.masked_fill(ends, -math.inf).topk(beams)
        tokens, rows = tokens.take_along_dim(chosen[..., None], 1), rows.gather(1, chosen)
        done = scores[:, 0] / length <= finished.scores[:, -1]
        scores = scores.masked_fill(done[:, None], -math.inf)  # freezes a done input's result
        if length % check_every == 0 or length == most:
            flags = done.tolist()
            if any(flags):
                leaving = [index for index, flag in zip(active, flags, strict=True) if flag]
                for index, found in zip(leaving, finished.best[done].tolist(), strict=True):
                    results[index] = [token for token in found if token >= 0]
                active = [index for index, flag in zip(active, flags, strict=True) if not flag]
                if not active:
                    break
                staying = (~done).nonzero().squeeze(1)
                scores, tokens, rows = scores[staying], tokens[staying], rows[staying]
                finished.keep(staying)
        tokens, rows = tokens.flatten(0, 1), rows.flatten()
        cache.self_attention_cache.reorder_cache(rows)
        if len(active) < inputs or width < beams:
            cache.cross_attention_cache.reorder_cache(rows)
            encoded, mask = encoded[rows], mask[rows]
    return results

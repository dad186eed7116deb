"""Runs a model over texts of any length, and gives its output for each token."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from convdoc.device import Device
from convdoc.models.batching import batches_by_length
from convdoc.models.padding import token_arrays
from convdoc.models.tokenizer import Tokenizer

_PIECE_TOKENS, _OVERLAP = 250, 24  # consecutive pieces share _OVERLAP tokens


def token_outputs(
    texts: Sequence[str],
    tokenizer: Tokenizer,
    forward: Callable[[Tensor, Tensor], Tensor],
    device: Device,
    budget: int,
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Splits the texts into overlapping pieces, and yields one tuple per piece, in any order.

    A tuple holds the text's index, the tokens' character offsets (tokens, 2), and the output of
    `forward(ids, mask)` for those tokens (tokens, ...).
    """
    before, after = tokenizer.single
    pieces = []
    for index, text in enumerate(texts):
        ids, offsets = tokenizer.ids_and_offsets(text)
        for first in range(0, max(len(ids) - _OVERLAP, bool(ids)), _PIECE_TOKENS - _OVERLAP):
            part = slice(first, first + _PIECE_TOKENS)
            pieces.append((index, np.array(offsets[part]), before + ids[part] + after))
    for indexes in batches_by_length([len(ids) for *_, ids in pieces], budget):
        members = [pieces[index] for index in indexes]
        batch = device.put(token_arrays([ids for *_, ids in members], tokenizer.pad_id))
        with torch.no_grad():
            outputs = forward(batch["input_ids"], batch["attention_mask"].long()).cpu().numpy()
        for (index, spans, _), output in zip(members, outputs, strict=True):
            yield index, spans, output[len(before) : len(before) + len(spans)]

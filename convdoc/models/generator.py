"""The writer and the responder at inference: prompts in, texts out."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from transformers import AutoModelForSeq2SeqLM

from convdoc.config import GenerationConfig
from convdoc.device import Device
from convdoc.models.batching import batches_by_length
from convdoc.models.beams import beam_search
from convdoc.models.pretrained import open_for_inference
from convdoc.models.prompts import Prompt, source_arrays
from convdoc.models.tokenizer import load_tokenizer

# A token in the decoder's KV cache takes far less memory than a token in an encoder forward pass.
_CACHED_PER_BATCH_TOKEN = 8
_GPU_CHECK_TOKENS = 8


class TextGenerator:
    """Generates text from a seq2seq model with batched beam search."""

    def __init__(self, model: str, settings: GenerationConfig, device: Device) -> None:
        self.tokenizer = load_tokenizer(model)
        self._network = open_for_inference(AutoModelForSeq2SeqLM, model, device)
        self._settings, self._device = settings, device

    def predict(self, prompts: Sequence[Prompt]) -> list[str]:
        """Returns each prompt's generated text, without the prompt's prefix."""
        # Decoder inputs are not left-padded, so all prefixes in a batch must have the same length.
        by_prefix: dict[int, list[int]] = defaultdict(list)
        for index, prompt in enumerate(prompts):
            by_prefix[len(prompt.prefix)].append(index)
        budget = _CACHED_PER_BATCH_TOKEN * self._device.batch_tokens // self._settings.beams
        outputs = [""] * len(prompts)
        for prefix_length, indexes in by_prefix.items():
            output_tokens = prefix_length + self._settings.max_new_tokens
            lengths = [len(prompts[index].source) + output_tokens for index in indexes]
            for batch in batches_by_length(lengths, budget):
                members = [indexes[number] for number in batch]
                texts = self._generate([prompts[index] for index in members])
                for index, text in zip(members, texts, strict=True):
                    outputs[index] = text
        return outputs

    @torch.no_grad()
    def _generate(self, prompts: list[Prompt]) -> list[str]:
        config, settings = self._network.config, self._settings
        start = [config.decoder_start_token_id, *self.tokenizer.single[0]]
        given = np.array([start + prompt.prefix for prompt in prompts])
        positions = getattr(config, "max_position_embeddings", 1 << 20) - given.shape[1]
        batch = self._device.put(source_arrays(self.tokenizer, prompts) | {"given": given})
        generated = beam_search(
            self._network,
            batch,
            batch["given"],
            beams=settings.beams,
            most=min(settings.max_new_tokens, positions),
            no_repeat=settings.no_repeat,
            check_every=_GPU_CHECK_TOKENS if self._device.is_gpu else 1,
        )
        return [self.tokenizer.text(ids) for ids in generated]

"""Times highlight generation against a batched `generate`, in alternating runs on Doc2Dial.

    python benchmarks/writer.py --data DIR [--model WRITER] [--json]

Both sides get the same inputs, beams and precision. Model loading is not timed.
"""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from typing import Any

import torch
from timing import show, speedup, spread, timed
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, GenerationConfig

from convdoc.config import WriterInferenceConfig
from convdoc.corpus.reading import CorpusReader
from convdoc.device import Device
from convdoc.evaluate.metrics import score_highlights
from convdoc.models.generator import TextGenerator
from convdoc.models.prompts import Prompt
from convdoc.writer.highlights import prompts, reference

GPU = torch.cuda.is_available()
DEVICE = Device.open(0 if GPU else None)


class Peer:
    def __init__(self, model: str, settings: WriterInferenceConfig, batch: int) -> None:
        self._hf_tokenizer, self._batch = AutoTokenizer.from_pretrained(model), batch
        self._network = AutoModelForSeq2SeqLM.from_pretrained(
            model, dtype=DEVICE.dtype, use_kernels=False
        )
        self._network.to(DEVICE.location).eval()
        config = self._network.config
        self._network.generation_config = GenerationConfig(
            decoder_start_token_id=config.decoder_start_token_id,
            forced_bos_token_id=self._hf_tokenizer.bos_token_id,
            eos_token_id=config.eos_token_id,
            pad_token_id=config.pad_token_id,
            num_beams=settings.beams,
            no_repeat_ngram_size=settings.no_repeat,
            max_new_tokens=settings.max_new_tokens + 1,  # `generate` counts the forced BOS token
        )

    @torch.no_grad()
    def predict(self, inputs: Sequence[Prompt]) -> list[str]:
        hf_tokenizer, outputs = self._hf_tokenizer, []
        texts = hf_tokenizer.batch_decode([prompt.source for prompt in inputs])
        for first in range(0, len(texts), self._batch):
            batch = hf_tokenizer(
                texts[first : first + self._batch], padding=True, return_tensors="pt"
            )
            generated = self._network.generate(**batch.to(DEVICE.location))
            outputs += hf_tokenizer.batch_decode(generated, skip_special_tokens=True)
        return [text.strip() for text in outputs]


def compare(
    data: str,
    model: str,
    settings: WriterInferenceConfig,
    conversations: int,
    peer_batch: int,
    repeats: int,
) -> dict[str, Any]:
    talks = list(islice(CorpusReader(data, split="validation").conversations(data), conversations))
    generator = TextGenerator(model, settings, DEVICE)
    parts = [prompts(talk, generator.tokenizer, settings) for talk in talks]
    inputs = [prompt for own in parts for prompt in own]
    sides: dict[str, Any] = {"peer": Peer(model, settings, peer_batch), "convdoc": generator}
    seconds, written = defaultdict(list), {}
    for side in sides.values():
        side.predict(inputs[:1])  # to warm up
    for name in [*sides] * repeats:
        written[name], taken = timed(sides[name].predict, inputs)
        seconds[name].append(taken)
    figures: dict[str, Any] = {"write_speedup": speedup(seconds["peer"], seconds["convdoc"])}
    for name, texts in written.items():
        each = iter(texts)
        joined = [" ".join(islice(each, len(own))) for own in parts]
        figures[f"{name}_seconds"] = spread(seconds[name])
        scores = score_highlights(zip(joined, map(reference, talks), strict=True))
        figures[f"{name}_rouge_1"] = scores["rouge_1"]
    figures["inputs"] = len(inputs)
    figures["same_outputs"] = sum(a == b for a, b in zip(*written.values(), strict=True))
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--data", required=True, help="Doc2Dial's folder")
    parser.add_argument("--model", default="facebook/bart-base")
    parser.add_argument("--conversations", type=int, default=111 if GPU else 6)
    parser.add_argument("--peer-batch", type=int, default=64 if GPU else 8)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    arguments = options.conversations, options.peer_batch, options.repeats
    show(compare(options.data, options.model, WriterInferenceConfig(), *arguments), options.json)


if __name__ == "__main__":
    main()

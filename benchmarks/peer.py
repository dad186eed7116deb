"""The standard Hugging Face recipe for extractive question answering, as a speed baseline.

The recipe uses fused attention, a fused optimizer, dynamic padding, and bf16 on a GPU. For
prediction, it sorts the windows by length.
"""

import tempfile
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import datasets
import numpy as np
import torch
import transformers

from convdoc.config import TrainingConfig, WindowConfig
from convdoc.corpus.records import Question
from convdoc.reader.windows import question_text

_N_BEST, _ANSWER_TOKENS = 20, 128
_WINDOWING = WindowConfig()


def windows(tokenizer: Any, questions: Sequence[Question], texts: Mapping[str, str]) -> Any:
    def cut(batch: dict[str, list[Any]], numbers: list[int]) -> dict[str, Any]:
        made = tokenizer(
            batch["question"],
            batch["context"],
            truncation="only_second",
            max_length=_WINDOWING.max_length,
            stride=_WINDOWING.stride,
            return_overflowing_tokens=True,
            return_offsets_mapping=True,
        )
        owners, starts, ends, offsets = made.pop("overflow_to_sample_mapping"), [], [], []
        for row, (owner, own) in enumerate(zip(owners, made.pop("offset_mapping"), strict=True)):
            inside = np.array(made.sequence_ids(row)) == 1
            spans = np.where(inside[:, None], own, -1)
            answer, places = batch["answer"][owner], np.flatnonzero(inside)
            start = answer["end"] - len(answer["text"].lstrip())
            end = answer["start"] + len(answer["text"].rstrip())
            held = spans[places[0], 0] <= start and end <= spans[places[-1], 1]
            starts.append(places[spans[places, 1] > start][0] if held else 0)
            ends.append(places[spans[places, 0] < end][-1] if held else 0)
            offsets.append(spans.ravel())
        labels = {"start_positions": starts, "end_positions": ends}
        return {**made, **labels, "offsets": offsets, "owner": [numbers[n] for n in owners]}

    table = datasets.Dataset.from_dict(
        {
            "question": [
                question_text(q["history"], _WINDOWING.max_question_words) for q in questions
            ],
            "context": [texts[question["doc_id"] or ""] for question in questions],
            "answer": [question["answer"] for question in questions],
        }
    )
    return table.map(cut, batched=True, with_indices=True, remove_columns=table.column_names)


class _Stopwatch(transformers.TrainerCallback):
    """Times all training steps, and separately the steady-state steps after the first fifth."""

    began = warm = ended = 0.0
    steady_steps = 0

    def _now(self) -> float:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return time.perf_counter()

    def on_step_begin(self, arguments: Any, state: Any, control: Any, **named: Any) -> None:
        self.began = self.began or self._now()
        if state.global_step == state.max_steps // 5:
            self.warm, self.steady_steps = self._now(), state.max_steps - state.global_step

    def on_train_end(self, *arguments: Any, **named: Any) -> None:
        self.ended = self._now()


class Trained(NamedTuple):
    network: Any
    seconds: float  # from the first step to the last
    windows_per_second: float  # in the steady steps


def train(
    model: str,
    table: Any,
    training: TrainingConfig,
    batch: int,
    bf16: bool,
    attention: str = "sdpa",
    compiled: bool = False,
) -> Trained:
    """Fine-tunes the model with transformers' Trainer. `batch` is the batch size in windows."""
    config = transformers.AutoConfig.from_pretrained(model)
    config.attention_probs_dropout_prob = training.attention_dropout  # dropout stops CPU fusion
    network = transformers.AutoModelForQuestionAnswering.from_pretrained(
        model, config=config, attn_implementation=attention, use_kernels=False
    )
    stopwatch = _Stopwatch()
    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.TrainingArguments(
            folder,
            num_train_epochs=training.epochs,
            per_device_train_batch_size=batch,
            learning_rate=training.learning_rate,
            warmup_steps=training.warmup,
            weight_decay=training.weight_decay,
            optim="adamw_torch_fused",
            bf16=bf16,
            torch_compile=compiled,
            dataloader_drop_last=compiled,  # a shorter last batch would be compiled again
            use_cpu=not torch.cuda.is_available(),
            dataloader_num_workers=4 * torch.cuda.is_available(),
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(model)
        transformers.Trainer(
            network,
            arguments,
            train_dataset=table,
            processing_class=tokenizer,
            callbacks=[stopwatch],
        ).train()
    speed = batch * stopwatch.steady_steps / (stopwatch.ended - stopwatch.warm)
    return Trained(network.eval(), stopwatch.ended - stopwatch.began, speed)


@torch.no_grad()
def predict(
    network: Any,
    tokenizer: Any,
    questions: Sequence[Question],
    texts: Mapping[str, str],
    batch: int,
) -> list[str]:
    rows = sorted(windows(tokenizer, questions, texts).to_list(), key=lambda r: len(r["input_ids"]))
    best = [(-np.inf, "")] * len(questions)
    for first in range(0, len(rows), batch):
        some = rows[first : first + batch]
        inputs = [{name: row[name] for name in tokenizer.model_input_names} for row in some]
        output = network(**tokenizer.pad(inputs, return_tensors="pt").to(network.device))
        logits = torch.stack([output.start_logits, output.end_logits], 1).float().cpu().numpy()
        for row, own in zip(some, logits, strict=True):
            spans, owner = np.reshape(row["offsets"], (-1, 2)), row["owner"]
            own = np.where(spans[:, 0] >= 0, own[:, : len(spans)], -np.inf)
            starts, ends = np.argsort(-own)[:, :_N_BEST]
            lengths = ends - starts[:, None]
            allowed = (lengths >= 0) & (lengths < _ANSWER_TOKENS)
            scores = np.where(allowed, own[0, starts, None] + own[1, ends], -np.inf)
            start, end = np.unravel_index(scores.argmax(), scores.shape)
            text = texts[questions[owner]["doc_id"] or ""]
            found = scores.max(), text[spans[starts[start], 0] : spans[ends[end], 1]]
            best[owner] = max(best[owner], found)
    return [text for _, text in best]

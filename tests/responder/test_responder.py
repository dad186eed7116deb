import pytest
import torch

from convdoc.config import ResponderInferenceConfig, TrainingConfig
from convdoc.corpus.records import answer_in
from convdoc.device import Device
from convdoc.models.generator import TextGenerator
from convdoc.models.prompts import ROLE_TOKENS, collate
from convdoc.models.seq2seq import Seq2SeqTask
from convdoc.models.tokenizer import load_tokenizer
from convdoc.responder.grounding import inference_passage, selection
from convdoc.responder.replies import prompt
from tests.tiny import found, question, tensors

HISTORY = [
    {"role": "user", "text": "first"},
    {"role": "expert", "text": "second"},
    {"role": "user", "text": "third"},
]


@pytest.mark.parametrize(
    ("spans", "expected"),
    [
        ([(400, 520), (580, 650)], (400, 650)),
        ([(400, 520), (1200, 1300), (580, 650)], (400, 520)),
        ([(400, 520), (0, 10), (1019, 1030), (1530, 1540)], (0, 1030)),
    ],
)
def test_the_selection_grows_over_near_spans_and_stops_at_a_far_one(spans, expected):
    assert selection([{"start": start, "end": end} for start, end in spans]) == expected


@pytest.mark.parametrize(
    ("grounding", "expected"),
    [("span", "bb"), ("selection", "bb cc"), ("document", "aa bb cc"), ("gold", "aa")],
)
def test_only_gold_grounding_sees_the_label(grounding, expected):
    text = "aa bb cc"
    row = question("?", answer_in(text, 0, 2)) | found((3, 5, 2, 2), (6, 8, 1, 1), text=text)
    assert inference_passage(row, text, grounding, "best") == expected


@pytest.mark.parametrize(
    ("grounding", "expected"),
    [("span", "second thirdpage"), ("document", "first second thirdpage")],
)
def test_the_responder_reads_two_turns_unless_it_reads_everything(model, grounding, expected):
    tokenizer = load_tokenizer(model("bart"), ROLE_TOKENS)
    made = prompt(HISTORY, "page", tokenizer, ResponderInferenceConfig(grounding=grounding))
    assert tokenizer.text(made.source) == expected


def test_the_decoder_prefix_is_neither_learnt_nor_returned(model, tmp_path):
    settings, tokenizer = (
        ResponderInferenceConfig(prefix=True, beams=1),
        load_tokenizer(model("bart"), ROLE_TOKENS),
    )
    asked = [(HISTORY, "the bike is ready"), (HISTORY[:1], "a day pass")]
    prompts = [prompt(history, reply, tokenizer, settings, reply) for history, reply in asked]
    batch = tensors(collate(tokenizer, [[one] for one in prompts]))
    assert tokenizer.text(prompts[0].prefix) == "second third"
    assert [tokenizer.text(row[row >= 0].tolist()) for row in batch["labels"]] == [
        r for _, r in asked
    ]

    torch.manual_seed(0)
    module = Seq2SeqTask(TrainingConfig(dropout=0), 1).build(model("bart"), False)
    optimizer = torch.optim.Adam(module.parameters(), 3e-3)
    for _ in range(60):
        optimizer.zero_grad()
        module(batch, 0)["loss"].sum().backward()
        optimizer.step()
    module.export(tmp_path)
    generator = TextGenerator(str(tmp_path), settings, Device())
    assert generator.predict(prompts) == [reply for _, reply in asked]

import math

import numpy as np
import pytest
import torch
from transformers import AutoModelForQuestionAnswering

from convdoc.config import TrainingConfig, WindowConfig
from convdoc.corpus.records import answer_in
from convdoc.reader.loss import span_loss
from convdoc.reader.network import ReaderTask
from tests.tiny import document, question, tensors

TEXT = "Helmets are free. Bills come monthly. " * 6
ASKED = [
    question("helmets?", answer_in(TEXT, 0, 17)),
    question("bills?", answer_in("Bills.", 0, 6), "e"),
]
PAGES = [document(TEXT), document("Bills.", name="e")]


def even(gold):
    """Two windows of one question, with three places each where a span may start or end."""
    allowed, gold = torch.tensor([[False, True, True, True, False]] * 2), torch.tensor(gold)
    slots = torch.tensor([[0, 1]])
    return {"may_start": allowed, "may_end": allowed, "start": gold, "end": gold, "slots": slots}


@pytest.mark.parametrize(
    ("softmax", "gold", "expected"),
    [
        ("window", [2, 0], 2 * math.log(4)),  # each window has three places and its first token
        ("question", [2, 0], math.log(7)),  # six places, and one "no answer"
        ("question", [2, 1], math.log(7 / 2)),  # both windows hold the answer
        ("question", [0, 0], math.log(7)),
    ],
)
def test_equal_logits_cost_the_log_of_the_choices(softmax, gold, expected):
    logits = torch.zeros(2, 5)
    assert span_loss(logits, logits, even(gold), softmax).item() == pytest.approx(expected)


@pytest.mark.parametrize("family", ["bert", "roberta", "modernbert"])
@pytest.mark.parametrize("softmax", ["question", "window"])
def test_a_questions_loss_does_not_depend_on_its_batch(examples, model, family, softmax):
    windowing = {"max_length": 48, "stride": 12, "softmax": softmax}
    made = examples(ASKED, PAGES, family, **windowing)
    both = [made.example(index, np.random.default_rng(0)) for index in range(2)]
    module = (
        ReaderTask(TrainingConfig(), WindowConfig(**{"history_marks": True, **windowing}))
        .build(model(family), False)
        .eval()
    )
    alone = torch.cat([module(tensors(made.collate([one])), 0)["loss"] for one in both])
    assert len(both[0]) > len(both[1])
    torch.testing.assert_close(module(tensors(made.collate(both)), 0)["loss"], alone)


@pytest.mark.parametrize("family", ["bert", "roberta", "modernbert"])
def test_the_export_is_a_plain_model_with_the_marks_folded_in(examples, model, family, tmp_path):
    asked = ASKED[0] | {
        "history": [{"role": "expert", "text": "Helmets are free"}, *ASKED[0]["history"]]
    }
    made = examples([asked], PAGES, family)
    batch = tensors(made.collate([made.example(0, np.random.default_rng(0))]))
    module = (
        ReaderTask(TrainingConfig(), WindowConfig(history_marks=True))
        .build(model(family), False)
        .eval()
    )
    unmarked = module.logits(batch, every_token=True).start
    torch.nn.init.normal_(module.marks.weight)
    expected = module.logits(batch, every_token=True).start
    module.export(tmp_path)
    plain = AutoModelForQuestionAnswering.from_pretrained(tmp_path)
    assert not torch.allclose(expected, unmarked)
    types = {"token_type_ids": batch["in_document"].long()} if family == "bert" else {}
    torch.testing.assert_close(plain(batch["input_ids"], **types).start_logits, expected)

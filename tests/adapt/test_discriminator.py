import numpy as np
import pytest
import torch

from convdoc.adapt.discriminator import DomainFeatures, DomainTask, reversal_weight
from convdoc.config import AdversarialConfig, TrainingConfig, WindowConfig
from convdoc.reader.windows import Window, window_arrays
from tests.tiny import tensors


def test_the_reversal_weight_rises_from_0_to_1():
    assert [reversal_weight(p) for p in (0, 0.1, 1)] == pytest.approx(
        [0, 0.46212, 0.99991], abs=1e-5
    )


def test_at_the_papers_sizes_the_feature_is_a_plain_product():
    start, end = torch.tensor([[1.0, 2.0]]), torch.tensor([[3.0, 4.0]])
    hidden = torch.tensor([[[1.0, 0.0, 2.0, 1.0], [3.0, 0.0, 0.0, 1.0]]])
    assert DomainFeatures(4, 2)(start, end, hidden, torch.ones(1, 2)).tolist() == [[2, 0, 3, 4]]


@pytest.mark.parametrize("size", [16, 24])
def test_padding_counts_in_neither_factor(size):
    torch.manual_seed(0)
    start, end, hidden = torch.randn(1, 8), torch.randn(1, 8), torch.randn(1, 8, size)
    features, mask = DomainFeatures(size, 8), torch.tensor([[1] * 5 + [0] * 3])
    short = features(start[:, :5], end[:, :5], hidden[:, :5], mask[:, :5])
    torch.testing.assert_close(features(start, end, hidden, mask), short)


def test_the_gradient_is_reversed_for_the_reader_alone(model):
    folder = model("roberta")  # making it draws random numbers

    def gradients(reverse):
        torch.manual_seed(0)
        settings = AdversarialConfig(reverse=reverse, span_loss=False)
        task = DomainTask(
            TrainingConfig(dropout=0), WindowConfig(history_marks=True), settings, round=1, rounds=2
        )
        module = task.build(folder, False)
        edges = np.ones(9, bool)
        windows = [Window(ids, ids, edges, edges, 3) for ids in np.arange(4, 22).reshape(2, 9)]
        batch = tensors(window_arrays(windows, 1)) | {"slots": torch.tensor([[0], [1]])}
        module(batch, progress=0.2)["loss"].sum().backward()
        return {name: parameter.grad for name, parameter in module.named_parameters()}

    reversed_, literal = gradients(True), gradients(False)
    assert literal["reader.network.qa_outputs.weight"].abs().max() > 1e-5
    for name, gradient in literal.items():
        factor = -0.46212 if name.startswith("reader") else 1
        torch.testing.assert_close(reversed_[name], factor * gradient, rtol=1e-3, atol=1e-8)


def test_a_pairs_accuracy_counts_its_source_below_zero_and_its_target_above(model):
    task = DomainTask(TrainingConfig(), WindowConfig(), AdversarialConfig(span_loss=False), 1, 1)
    module = task.build(model("roberta"), False)
    logits = torch.tensor([[-1.0], [2.0], [3.0], [4.0], [1.0], [-1.0]])  # source, target, ...
    module.discriminator.register_forward_hook(lambda *_: logits)
    edges = np.ones(9, bool)
    windows = [Window(ids, ids, edges, edges, 3) for ids in np.arange(4, 58).reshape(6, 9)]
    batch = tensors(window_arrays(windows, 1)) | {"slots": torch.arange(6)[:, None]}
    assert module(batch, progress=0)["discriminator_accuracy"].tolist() == [1, 0.5, 0]

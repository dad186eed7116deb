"""The packed models against transformers' own, on a CPU and, where there is one, on a GPU."""

import shutil

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional
from torch.profiler import profile
from torch.utils.flop_counter import FlopCounterMode

from convdoc.config import TrainingConfig, WindowConfig
from convdoc.device import Device
from convdoc.engine.cluster import environment
from convdoc.engine.collectives import ProcessGroup
from convdoc.engine.meter import StepMeter
from convdoc.engine.replicated import ReplicatedEngine
from convdoc.engine.schedule import Schedule
from convdoc.models.batching import batches_by_length
from convdoc.models.layers import dropout
from convdoc.models.packing import AttentionLayout, Packing, attend_by_length, attend_padded
from convdoc.models.prompts import IGNORED, Prompt, collate
from convdoc.models.seq2seq import Seq2SeqTask
from convdoc.models.tokenizer import load_tokenizer
from convdoc.reader.loss import span_loss
from convdoc.reader.network import ReaderTask
from convdoc.reader.windows import Window, window_arrays

FAMILIES = ["bert", "roberta", "xlm-roberta", "modernbert", "bart", "t5"]
cuda = pytest.mark.cuda
DEVICES = [
    pytest.param((None, "fp32"), id="cpu-fp32"),
    pytest.param((None, "bf16"), id="cpu-bf16"),
    pytest.param((0, "fp32"), id="cuda-fp32", marks=cuda),
    pytest.param((0, "bf16"), id="cuda-bf16", marks=cuda),
]


def built(model, family, activation_checkpointing=False):
    """A module in training without dropout, and a batch of two examples of unlike lengths."""
    random, training = np.random.default_rng(0), TrainingConfig(dropout=0)
    if family in ("bart", "t5"):
        task = Seq2SeqTask(training, 1)
        ids = [random.integers(4, 200, length).tolist() for length in (200, 11, 90, 30)]
        examples = [[Prompt(ids[0], ids[1])], [Prompt(ids[2], ids[3], prefix=[5, 6])]]
        arrays = collate(load_tokenizer(model(family)), examples)
    else:
        task, windows = ReaderTask(training, WindowConfig(history_marks=False)), []
        for length in (200, 90):  # past ModernBERT's window
            edges = random.random((2, length)) < 0.1
            windows.append(Window(random.integers(4, 200, length), np.arange(length), *edges, 20))
        arrays = window_arrays(windows, 1) | {"slots": np.array([[0], [1]])}
        arrays |= {side: arrays[f"may_{side}"].argmax(1) for side in ("start", "end")}
    module = task.build(model(family), activation_checkpointing).train()
    for name, parameter in module.named_parameters():
        if parameter.ndim > 1 and "embed" not in name and family != "t5":
            parameter.data *= 5  # so that what a token attends to shows in its logits
    return module, arrays | {"weight": np.full(2, 0.5, np.float32)}


def plain_forward(network, batch):
    """Each example's loss, and a reader's start logits, from transformers alone."""
    inputs = {"input_ids": batch["input_ids"], "attention_mask": batch["attention_mask"].long()}
    if network.config.is_encoder_decoder:
        shifted = network.prepare_decoder_input_ids_from_labels(batch["outputs"])
        logits, labels = network(**inputs, decoder_input_ids=shifted).logits, batch["labels"]
        losses = functional.cross_entropy(logits.mT, labels, reduction="none")
        return losses.sum(1) / (labels != IGNORED).sum(1), None
    if network.config.model_type == "bert":
        inputs["token_type_ids"] = batch["in_document"].long()
    output = network(**inputs)
    return span_loss(output.start_logits, output.end_logits, batch, "question"), output.start_logits


def gradient(loss, module):
    parts = torch.autograd.grad(loss.sum(), list(module.parameters()))
    return torch.cat([part.flatten().float().cpu() for part in parts])


def relative_error(found, expected):
    return ((found.detach().cpu() - expected).norm() / expected.norm()).item()


def assert_follows_transformers(module, arrays, device):
    host = Device().put(arrays)
    loss, logits = plain_forward(module.network, host)
    expected = gradient(loss, module)
    for parameter in module.to(device.location).parameters():
        parameter.data = parameter.data.to(device.dtype)
    batch, tolerance = device.put(arrays), 0.08 if device.dtype == torch.bfloat16 else 1e-3
    found = module(batch, 0)["loss"]
    assert relative_error(found, loss) < tolerance / 4
    assert relative_error(gradient(found, module), expected) < tolerance
    if logits is not None:
        for every_token, valid in ((False, host["may_start"]), (True, host["attention_mask"])):
            start = module.logits(batch, every_token).start.cpu()
            assert relative_error(start[valid], logits[valid]) < tolerance


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("family", FAMILIES)
def test_logits_loss_and_gradients_are_those_of_transformers(model, family, device):
    assert_follows_transformers(*built(model, family), Device.open(*device))


@pytest.mark.parametrize("family", ["roberta", "bart"])
def test_recomputing_with_separate_projections_changes_nothing(model, family):
    module, arrays = built(model, family, activation_checkpointing=True)
    module.configure(sharded=True, compiled=False)
    assert_follows_transformers(module, arrays, Device())


@pytest.mark.extended
@pytest.mark.skipif(not shutil.which("g++"), reason="torch.compile needs a compiler")
@pytest.mark.parametrize("device", [DEVICES[0], DEVICES[3]])
def test_compiled_layers_follow_transformers_with_one_graph_for_all_shapes(model, device):
    torch.compiler.reset()
    module, arrays = built(model, "roberta")
    module.configure(sharded=False, compiled=True)
    with torch._dynamo.config.patch(recompile_limit=1, fail_on_recompile_limit_hit=True):
        assert_follows_transformers(module, arrays, Device.open(*device))


@pytest.fixture(scope="module")
def process_group():
    """A process group of this process alone, which DeepSpeed needs."""
    with environment(
        {"RANK": "0", "WORLD_SIZE": "1", "LOCAL_RANK": "0", "NCCL_SOCKET_IFNAME": "lo"}
    ):
        torch.distributed.init_process_group(
            "nccl", store=torch.distributed.HashStore(), rank=0, world_size=1
        )
        yield
        torch.distributed.destroy_process_group()


@cuda
@pytest.mark.parametrize("family", ["roberta", "bart"])
def test_a_step_on_a_gpu_uses_flash_attention_and_never_waits_for_it(model, family, process_group):
    (module, arrays), device, group = built(model, family), Device.open(0, "bf16"), ProcessGroup()
    schedule = Schedule(4, TrainingConfig(batch_size=4), 0, workers=1, micro_batch=2)
    engine, meter = ReplicatedEngine(module, schedule, device), StepMeter(group, 1.0)
    engine.train_step([device.put(arrays)] * 2, 0, 1e-5)
    with profile() as trace:
        torch.cuda.set_sync_debug_mode("error")
        try:
            batch = device.put(arrays)
            meter.add(engine.train_step([batch, batch], 0, 1e-5)[0], batch["weight"])
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert "aten::_flash_attention_forward" in {event.name for event in trace.events()}


@pytest.mark.parametrize("family", ["bert", "roberta", "modernbert", "bart"])
def test_a_forward_pass_reads_no_value_from_the_device(model, family):
    """Tensors on the meta device have no values to read, and take a GPU's padded attention."""
    module, arrays = built(model, family)
    batch = {name: torch.from_numpy(array).to("meta") for name, array in arrays.items()}
    assert module.to("meta")(batch, 0)["loss"].shape == (2,)


@given(st.lists(st.tuples(st.integers(1, 6), st.integers(1, 6)), min_size=1), st.booleans())
def test_padded_attention_is_that_of_each_sequence_alone(lengths, causal):
    def packing(counts):
        mask = torch.arange(6) < torch.tensor(counts)[:, None]
        return Packing(mask, mask.flatten().nonzero()[:, 0])

    queries, keys = map(packing, zip(*lengths, strict=True))
    layout = AttentionLayout(queries, queries if causal else keys, causal)
    random = torch.Generator().manual_seed(0)
    query = torch.randn(len(queries.indexes), 2, 4, generator=random)
    key, value = torch.randn(2, len(layout.keys.indexes), 2, 4, generator=random)
    torch.testing.assert_close(
        attend_padded(query, key, value, layout, 0),
        attend_by_length(query, key, value, layout, 0),
    )
    assert queries.offsets.diff().tolist() == [length for length, _ in lengths]
    assert (queries.offsets[0], queries.offsets.dtype) == (0, torch.int32)


def test_the_flops_are_those_that_torch_counts_in_the_plain_model(model):
    module, arrays = built(model, "bert")
    plain = transformers.BertForQuestionAnswering.from_pretrained(
        model("bert"), attn_implementation="eager"
    )
    with FlopCounterMode(display=False) as counter:
        output = plain(torch.from_numpy(arrays["input_ids"][:1]))
        (output.start_logits + output.end_logits).sum().backward()
    work = module(Device().put(arrays), 0)
    assert work["flops"][0].item() == pytest.approx(counter.get_total_flops())
    assert work["tokens"].tolist() == [200, 90]


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_drops_its_share_in_every_column_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    dropped = dropout(torch.ones(50_000, 8), rate)
    assert ((dropped == 0).float().mean(0) - rate).abs().max() < 0.01
    assert dropped.mean() == pytest.approx(1, abs=0.01)


@given(st.lists(st.integers(0, 40)), st.integers(1, 100))
def test_batches_hold_each_input_once_and_keep_to_their_budget(lengths, budget):
    batches = list(batches_by_length(lengths, budget))
    assert sorted(index for batch in batches for index in batch) == list(range(len(lengths)))
    for batch in batches:
        assert len(batch) == 1 or len(batch) * max(lengths[index] for index in batch) <= budget

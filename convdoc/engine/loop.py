"""The training loop, for every model: load, step, log, save, export. Each worker runs it."""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain

import numpy as np
import ray.train
import torch
from ray.train.collective import barrier
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor

from convdoc.device import Device
from convdoc.engine import checkpoints
from convdoc.engine.batches import Arrays
from convdoc.engine.collectives import ProcessGroup
from convdoc.engine.compiling import AutoCompile
from convdoc.engine.events import Event
from convdoc.engine.hardware import peak_flops, profiled
from convdoc.engine.meter import StepMeter
from convdoc.engine.optimizer import Batch, Engine
from convdoc.engine.plan import (
    FINAL_CHECKPOINT,
    TrainPlan,
    choose_zero_stage,
    export_name,
)
from convdoc.engine.rendezvous import Worker
from convdoc.engine.replicated import ReplicatedEngine
from convdoc.engine.shared import local_model
from convdoc.engine.task import TrainModule
from convdoc.engine.zero import ZeroEngine
from convdoc.errors import ConvdocError
from convdoc.storage import StoragePath

_PROFILED_STEP = 5  # the earlier steps warm up the caches
_GPU_LOG_STEPS = 20  # reading the metrics syncs with the GPU; a CPU logs every step


def train(
    plan: TrainPlan, stream: Iterator[tuple[int, list[Arrays]]], worker: Worker
) -> Iterator[Event]:
    """Trains from the latest checkpoint, or from the start, and yields its progress. `stream` has
    each step's number and micro-batches."""
    device, group = worker.device, worker.group
    checkpoint = plan.find_checkpoint()
    plan.check_resumable(checkpoint)
    steps = range(plan.get_first_step(checkpoint), plan.stop_step)

    def load_batches() -> Iterator[list[Batch]]:
        for expected_step, (step, micro_batches) in zip(steps, stream, strict=True):
            assert step == expected_step, f"Ray Data gave step {step} for step {expected_step}"
            yield list(map(device.put, micro_batches))

    batches = load_batches()
    if checkpoint:
        with checkpoint.folder.reading_locally() as folder:
            module = _build(plan, load_file(folder / checkpoints.WEIGHTS))
            engine, first_batch = _create_engine(plan, module, worker), next(batches)
            with safe_open(folder / checkpoints.MOMENTS, "pt") as moments:
                # DeepSpeed needs a step on some batch to create the moments that are overwritten.
                engine.restore_moments(moments.get_tensor, checkpoint.step, first_batch)
    else:
        module = _build(plan)
        engine, first_batch = _create_engine(plan, module, worker), next(batches)
    precision = "bf16" if device.dtype == torch.bfloat16 else "fp32"
    yield Event(note=f"{worker.layout}, DeepSpeed ZeRO {engine.zero_stage}, {precision}")
    # Going on from the previous epoch is not worth a note; resuming after a stop is.
    if checkpoint and checkpoint.folder.parent != plan.previous_checkpoints:
        yield Event(note=_resume_note(plan, checkpoint))

    with closing(engine):
        yield from _run_steps(
            plan, module, engine, chain([first_batch], batches), steps, device, group
        )
        next(batches, None)  # reaches the end of the stream, which stops its executor
        _export(plan, engine, group)
        if plan.stop_step < plan.schedule.steps:
            _save(engine, group, plan.stop_step, plan.output_directory / FINAL_CHECKPOINT)


def _run_steps(
    plan: TrainPlan,
    module: TrainModule,
    engine: Engine,
    batches: Iterator[list[Batch]],
    steps: range,
    device: Device,
    group: ProcessGroup,
) -> Iterator[Event]:
    schedule, scale = plan.schedule, plan.scale
    if scale.compile is True and engine.zero_stage < 3:
        module.configure(sharded=False, compiled=True)
    auto_compile = AutoCompile(device, scale.compile == "auto" and engine.zero_stage < 3)
    meter, saved_at = StepMeter(group, peak_flops(device)), time.monotonic()
    profiled_step = min(steps.start + _PROFILED_STEP, steps.stop) - 1
    for step in steps:
        # Seeding each step makes dropout repeat after a resume, with no RNG state to store.
        seeds = np.random.SeedSequence([schedule.seed, step, group.rank])
        torch.manual_seed(seeds.generate_state(1)[0])
        learning_rate = schedule.learning_rate(step)
        with profiled(plan.output_directory if scale.profile and step == profiled_step else None):
            micro_batches = meter.fetch(batches)
            outputs = engine.train_step(micro_batches, step / schedule.steps, learning_rate)
            for output, batch in zip(outputs, micro_batches, strict=True):
                meter.add(output, batch["weight"])

        done = step + 1
        should_log = not device.is_gpu or done % _GPU_LOG_STEPS == 0 or done == plan.stop_step
        if not should_log:
            continue
        checkpoint_due = time.monotonic() - saved_at >= scale.checkpoint_seconds
        scalars, any_rank_due = meter.read(vote=checkpoint_due)
        scalars |= {"learning_rate": learning_rate, "gradient_norm": engine.gradient_norm()}
        if not math.isfinite(scalars["loss"] + scalars["gradient_norm"]):
            raise ConvdocError(
                f"the loss or its gradient is not finite at step {done}; lower the learning_rate "
                f"(now {schedule.training.learning_rate:g}), or set scale.precision=fp32"
            )
        if any_rank_due and done < plan.stop_step:
            _report_checkpoint(_save(engine, group, done, plan.checkpoint_directory), done, scalars)
            saved_at = time.monotonic()
        yield Event(done, plan.stop_step, scalars)
        if auto_compile.is_due(done, plan.stop_step, scalars["seconds"]):
            yield Event(note="compiling the layers")
            module.configure(sharded=False, compiled=True)


def _resume_note(plan: TrainPlan, checkpoint: checkpoints.Checkpoint) -> str:
    note = f"resumed at step {checkpoint.step} of {plan.schedule.steps}"
    workers = plan.schedule.workers
    if checkpoint.workers != workers:
        note += f"; the state of {checkpoint.workers} workers is now spread over {workers}"
    return note


def _build(plan: TrainPlan, weights: dict[str, Tensor] | None = None) -> TrainModule:
    """Builds the task's module with a fixed seed, and loads `weights` into it if they are given."""
    torch.manual_seed(plan.schedule.seed)
    module = plan.task.get().build(local_model(plan.model), plan.scale.activation_checkpointing)
    if weights:
        for name, parameter in module.named_parameters():
            parameter.detach().copy_(weights[name])
    return module


def _create_engine(plan: TrainPlan, module: TrainModule, worker: Worker) -> Engine:
    stage = plan.scale.zero_stage
    if stage == "auto":
        parameters = sum(parameter.numel() for _, parameter in module.named_parameters())
        stage = choose_zero_stage(worker.group.size, parameters, worker.device_memory)
    if stage == 0:
        return ReplicatedEngine(module, plan.schedule, worker.device)
    module.configure(sharded=stage == 3, compiled=False)
    return ZeroEngine(module, plan.schedule, stage, worker.device, worker.group)


def _gather(tensors: Iterable[tuple[str, Tensor]], group: ProcessGroup) -> dict[str, Tensor]:
    """Copies the full tensors to rank 0's CPU. Every rank must call it; the others get {}."""
    keep = group.rank == 0
    return {name: tensor.detach().to("cpu", copy=True) for name, tensor in tensors if keep}


def _export(plan: TrainPlan, engine: Engine, group: ProcessGroup) -> None:
    """Exports the model from a fresh module, because the trained one may be bf16 or sharded."""
    weights = _gather(engine.weights(), group)
    if group.rank == 0:
        with (plan.output_directory / export_name(plan.until_epoch)).writing_locally() as folder:
            _build(plan, weights).export(folder)
    barrier()


def _save(
    engine: Engine, group: ProcessGroup, step: int, parent: StoragePath
) -> StoragePath | None:
    """Writes a checkpoint, and returns its directory on rank 0. Every rank must call it."""
    weights, moments = _gather(engine.weights(), group), _gather(engine.moments(), group)
    state = {"step": step, "workers": group.size, "zero_stage": engine.zero_stage}
    return checkpoints.save(parent, state, weights, moments) if group.rank == 0 else None


def _report_checkpoint(directory: StoragePath | None, step: int, scalars: dict[str, float]) -> None:
    """Registers a stored checkpoint with Ray Train, which then deletes the previous one."""
    ray.train.report(
        scalars | {"step": step},
        directory and ray.train.Checkpoint(directory.path, directory.system),
        checkpoint_upload_mode=ray.train.CheckpointUploadMode.NO_UPLOAD,
    )

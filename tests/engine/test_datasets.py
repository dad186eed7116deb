"""Table transforms, batch inference and the training dataset, on Ray Data."""

import os
import signal
import time

import numpy as np
import psutil
import pyarrow as pa
import pytest
import ray
import torch
from hypothesis import given
from hypothesis import strategies as st

from convdoc.config import ScaleConfig, TrainingConfig
from convdoc.corpus import tables
from convdoc.engine.batches import OrderedSplit, create_dataset, iterate_steps
from convdoc.engine.datasources import BLOCK_START, create_table_readers, read_blocks
from convdoc.engine.inference import split_on_oom
from convdoc.engine.plan import TrainPlan
from convdoc.engine.schedule import Schedule
from convdoc.engine.shared import share_value
from convdoc.engine.transforms import map_blocks, map_groups, plan_transform
from convdoc.stages.inference import predict_table, spec_of
from convdoc.stages.stage import Artifact, stage
from convdoc.storage import StoragePath
from tests.faults import Witness
from tests.tiny import said

NUMBERS = pa.schema([("n", pa.int64()), ("seen", pa.string())])
WITNESS = spec_of(Witness, Artifact("none", "none"))


def write_numbers(directory, count, seen=lambda n: None):
    table = StoragePath.at(directory / "in")
    tables.write(table, NUMBERS, ({"n": n, "seen": seen(n)} for n in range(count)))
    return table


def predict_rows(run, table, predict, **options):
    @stage(version=1)
    def copy(context):
        predict_table(context, table, WITNESS, predict, context.out / "out", NUMBERS, **options)
        return {}

    return list(tables.rows(copy(run)["out"].path))


@given(row_counts=st.lists(st.integers(0, 9), max_size=5), block_size=st.integers(1, 12))
def test_blocks_cover_a_tables_rows_in_order_whatever_its_files(
    tmp_path_factory, row_counts, block_size
):
    directory, row_index, files = StoragePath.at(tmp_path_factory.mktemp("table")), 0, {}
    for index, count in enumerate(row_counts):
        file = directory / f"{index}.parquet"
        tables.write_part(file, pa.table({"n": np.arange(row_index, row_index + count)}))
        files[file] = count
        row_index += count
    blocks = [read().to_pydict() for read in create_table_readers(files, block_size).values()]
    expected = [list(range(row_index))[n : n + block_size] for n in range(0, row_index, block_size)]
    assert [block["n"] for block in blocks] == expected
    assert all(set(block[BLOCK_START]) == {block["n"][0]} for block in blocks)


def test_a_pools_actor_loads_its_model_once_and_exits_with_the_stage(new_run, tmp_path):
    rows = predict_rows(new_run(), write_numbers(tmp_path, 100), Witness.predict)
    assert [row["n"] for row in rows] == list(range(100))
    ((process_id, title, _),) = {tuple(row["seen"].split("|")) for row in rows}
    assert title.startswith("ray::MapWorker(MapBatches(Predictor))")
    deadline = time.monotonic() + 10
    while psutil.pid_exists(int(process_id)):
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_no_predictor_is_loaded_if_no_row_needs_it(new_run, tmp_path):
    table = write_numbers(tmp_path, 3, lambda n: "before")
    rows = predict_rows(new_run(), table, lambda predictor, rows: 1 / 0, fill="seen")
    assert rows == [{"n": n, "seen": "before"} for n in range(3)]


@pytest.mark.parametrize(("lost", "cause"), [("storage", "OSError"), ("worker", "ActorDiedError")])
def test_inference_outlives_a_loss_and_repeats_no_finished_block(new_run, tmp_path, lost, cause):
    log, flag = tmp_path / "log", tmp_path / "failed"

    def predict(predictor, rows):
        if rows[-1]["n"] == 99 and not flag.exists():
            flag.touch()
            if lost == "worker":
                os.kill(os.getpid(), signal.SIGKILL)
            raise OSError("the storage is unavailable")
        with log.open("a") as file:
            file.writelines(f"{row['n']}\n" for row in rows)
        return rows

    run = new_run()
    rows = predict_rows(run, write_numbers(tmp_path, 100), predict)
    assert [row["n"] for row in rows] == list(range(100))
    assert f"trying again after {cause}" in said(run)
    assert sorted(map(int, log.read_text().split())) == list(range(100))


def test_rows_are_halved_until_they_fit_and_one_that_never_does_is_an_error():
    def work(rows):
        if sum(rows) > 6:
            raise torch.OutOfMemoryError
        return (-row for row in rows)

    assert split_on_oom(work, [1, 2, 3, 4, 5], torch.OutOfMemoryError) == [-1, -2, -3, -4, -5]
    with pytest.raises(torch.OutOfMemoryError):
        split_on_oom(work, [1, 7], torch.OutOfMemoryError)


def test_a_transform_resumed_with_another_block_size_has_each_row_once(cluster, tmp_path):
    table = write_numbers(tmp_path, 20, lambda n: "before" if n % 3 else None)
    output_table = StoragePath.at(tmp_path / "out")

    def fill_rows(rows):
        return [row | {"seen": "now"} for row in rows]

    interrupted = plan_transform(table, output_table, NUMBERS, 8, "seen")
    interrupted.writer.write_block(interrupted.readers[0](), fill_rows)
    map_blocks(plan_transform(table, output_table, NUMBERS, 5, "seen"), fill_rows, print)
    expected = [{"n": n, "seen": "before" if n % 3 else "now"} for n in range(20)]
    assert list(tables.rows(output_table)) == expected


def test_each_group_is_whole_whichever_files_and_blocks_it_lies_in(cluster, tmp_path):
    table, output_table = StoragePath.at(tmp_path / "in"), StoragePath.at(tmp_path / "out")
    keys = ["", "a", "b", "zoo", "Äpfel", "日本"]
    for file in range(3):
        rows = [{"seen": keys[n % 6], "n": 1} for n in range(3600)]
        tables.write_part(table / f"{file}.parquet", pa.Table.from_pylist(rows, NUMBERS))

    def count_rows(rows):
        return [rows[0] | {"n": len(rows)}] if rows[0]["seen"] != "b" else []

    map_groups(table, ["seen", "n"], count_rows, output_table, NUMBERS)
    expected = [{"n": 1800, "seen": key} for key in keys if key != "b"]
    assert list(tables.rows(output_table)) == expected


def test_each_rank_streams_its_share_of_every_step_over_many_blocks(cluster, tmp_path):
    class IndexExamples:
        def example(self, index, random):
            return index

        def collate(self, examples):
            return {"index": np.array(examples)[:, None], "is_odd": np.array(examples) % 2 == 1}

    schedule = Schedule(1000, TrainingConfig(batch_size=70, epochs=3), 0, workers=3, micro_batch=9)
    directory, examples = StoragePath.at(tmp_path), share_value(IndexExamples())
    plan = TrainPlan(None, "", examples, schedule, ScaleConfig(), directory, directory, 3, None)
    shards = OrderedSplit().configure({"train": create_dataset(plan, False)}, 3)

    @ray.remote(num_cpus=0)
    def consume(shard, rank):
        return list(iterate_steps(shard, schedule.micro_batches, rank))

    streams = ray.get([consume.remote(shard["train"], rank) for rank, shard in enumerate(shards)])
    for rank, stream in enumerate(streams):
        assert [step for step, _ in stream] == list(range(45))
        for step, micro_batches in stream:
            expected = [indexes.tolist() for indexes, _ in schedule.shares(step, rank)]
            assert [batch["index"][:, 0].tolist() for batch in micro_batches] == expected
            assert all((b["is_odd"] == b["index"][:, 0] % 2).all() for b in micro_batches)


def test_the_executor_is_idle_and_reads_no_further_while_its_consumer_is_behind(cluster, tmp_path):
    def read_block(index):
        (tmp_path / str(index)).touch()
        return pa.table({"bytes": np.zeros(32 << 20, np.uint8)})

    readers = [lambda index=index: read_block(index) for index in range(100)]
    batches = iter(read_blocks("Large", readers, 1).iter_batches(batch_size=None))
    next(batches)
    time.sleep(4)  # the buffer fills
    cpu_seconds = time.process_time()
    time.sleep(2)
    assert time.process_time() - cpu_seconds < 0.6  # a busy executor takes 2
    assert len(list(tmp_path.iterdir())) < 30
    batches.close()

"""The driver that test_autoscaler.py runs on its cluster. It writes what it saw to seen.json."""

import sys
import time

import numpy as np
import pyarrow as pa
import ray.data
from ray.util import placement_group

from convdoc.config import ScaleConfig, TrainingConfig
from convdoc.corpus import tables
from convdoc.engine.batches import OrderedSplit, create_dataset, iterate_steps
from convdoc.engine.cluster import connected
from convdoc.engine.datasources import read_blocks
from convdoc.engine.layout import plan_layout
from convdoc.engine.plan import TrainPlan
from convdoc.engine.schedule import Schedule
from convdoc.engine.shared import share
from convdoc.engine.transforms import map_groups, map_table
from convdoc.errors import ConvdocError
from convdoc.storage import StoragePath

KEYS = pa.schema([("key", pa.string())])


def slowly(rows):
    time.sleep(1)
    return rows


class SlowActor:
    def __call__(self, batch):
        return slowly(batch)


class SlowExamples:
    def example(self, index, random):
        return index

    def collate(self, examples):
        time.sleep(6)
        return {"index": np.array(examples)}


def main(address, folder):
    seen = {}

    def count_gpus(after):
        time.sleep(3)  # the autoscaler looks at the cluster once a second
        seen[after] = ray.cluster_resources().get("GPU", 0)

    with connected(address):
        try:
            plan_layout(ScaleConfig(device="gpu", workers=8))
        except ConvdocError as error:
            seen["refusal"] = str(error)
        layout = plan_layout(ScaleConfig(device="gpu", workers=1))
        readers = [lambda: pa.table({"key": ["a"]})] * 20
        pool = ray.data.ActorPoolStrategy(size=1)
        keys = read_blocks("Keys", readers, 1, 1)
        keys.map_batches(SlowActor, batch_size=1, compute=pool, num_gpus=1).materialize()
        count_gpus("pool")
        ray.get(placement_group([layout.bundle]).ready())  # a real worker would need a real GPU
        count_gpus("workers")

        tables.write(folder / "in", KEYS, ({"key": str(n % 8)} for n in range(8192)))
        map_table(folder / "in", slowly, folder / "mapped", KEYS, print)
        map_groups(folder / "in", ["key"], slowly, folder / "grouped", KEYS)
        ray.get([share(lambda: time.sleep(3)).reference for _ in range(8)])
        count_gpus("tasks")

        examples = share(SlowExamples)
        examples.get()
        ray.get(placement_group([{"CPU": 1}] * 2).ready())  # as if other jobs held every CPU
        schedule = Schedule(1024, TrainingConfig(batch_size=256, epochs=1), 0, 1, 256)
        plan = TrainPlan(None, "", examples, schedule, ScaleConfig(), folder, folder, 1, None)
        (shards,) = OrderedSplit().configure({"train": create_dataset(plan, is_gpu=True)}, 1)
        steps = iterate_steps(shards["train"], 1, 0)
        seen["examples"] = sorted(int(i) for _, (batch,) in steps for i in batch["index"])
        count_gpus("loading")
    (folder / "seen.json").write_json(seen)


if __name__ == "__main__":
    main(sys.argv[1], StoragePath.at(sys.argv[2]))

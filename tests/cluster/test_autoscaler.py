"""Ray's real autoscaler, on a cluster shaped like cluster/aws.yaml. Ray's provider for tests starts
each "GPU node" as processes on loopback, with one CPU and no real GPU."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import yaml

from convdoc.engine.cluster import private_head
from tests.cluster.conftest import ROOT, free_port, until

pytestmark = pytest.mark.nodes

PROVIDER = "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider"
HEAD_TYPE, HEAD_ID = "ray.head.default", "f" * 51 + "00000"  # the provider's names for the head
STORE_BYTES = 100_000_000


def cluster_file(port):
    gpu_node = {"CPU": 1, "GPU": 1, "object_store_memory": STORE_BYTES}
    return yaml.safe_load((ROOT / "cluster/aws.yaml").read_text()) | {
        "provider": {
            "type": "external",
            "module": PROVIDER,
            "gcs_address": f"127.0.0.1:{port}",
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
            "launch_multiple": True,
        },
        "docker": {},
        "file_mounts": {},
        "initialization_commands": [],
        "worker_setup_commands": [],
        "head_node_type": HEAD_TYPE,
        "available_node_types": {
            HEAD_TYPE: {"resources": {"CPU": 1}, "node_config": {}, "max_workers": 0},
            "gpu": {"resources": gpu_node, "node_config": {}, "max_workers": 4},
        },
    }


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("autoscaled"), free_port()
    with private_head() as home, (folder / "head.log").open("w") as log:
        (file := Path(home, "ray_bootstrap_config.yaml")).write_text(yaml.dump(cluster_file(port)))
        driver = os.environ | {"HOME": home}
        head = driver | {
            "AUTOSCALER_UPDATE_INTERVAL_S": "1",
            "RAY_enable_autoscaler_v2": "1",
            "RAY_FAKE_CLUSTER": "1",
            "RAY_CLOUD_INSTANCE_ID": HEAD_ID,
            "RAY_OVERRIDE_NODE_ID_FOR_TESTING": HEAD_ID,
            "RAY_NODE_TYPE_NAME": HEAD_TYPE,
            "RAY_DATA_EXECUTION_NO_PROGRESS_TIMEOUT_S": "2",  # in place of 30 minutes
            "RAY_DATA_MIN_GAP_BETWEEN_AUTOSCALING_REQUESTS": "1",  # in place of 10 seconds
            "PYTHONUNBUFFERED": "1",
        }
        command = (
            f"ray start --head --block --port={port} --num-cpus=1 --include-dashboard=false "
            f"--object-store-memory={STORE_BYTES} --temp-dir={home} --autoscaling-config={file}"
        )
        process = psutil.Popen(command.split(), env=head, stdout=log)
        try:
            until(lambda: "Ray runtime started" in (folder / "head.log").read_text(), 60)
            script = [sys.executable, Path(__file__).with_name("autoscaled.py")]
            subprocess.run(
                [*script, f"127.0.0.1:{port}", folder], env=driver, check=True, timeout=240
            )
        finally:
            for member in [process, *process.children(recursive=True)]:
                with suppress(psutil.Error):
                    member.kill()
    return json.loads((folder / "seen.json").read_text())


def test_more_workers_than_the_autoscaler_may_fetch_are_refused_with_both_numbers(seen):
    assert "needs 8 GPUs, and the cluster can grow to 4" in seen["refusal"]


def test_workers_order_gpu_nodes_and_queued_tasks_and_ray_data_order_none(seen):
    assert [seen[after] for after in ("pool", "workers", "tasks", "loading")] == [1, 1, 1, 1]


def test_ray_data_goes_on_past_its_timeout_for_no_progress(seen):
    assert seen["examples"] == list(range(1024))

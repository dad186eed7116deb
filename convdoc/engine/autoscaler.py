"""Finds out how far an autoscaler may grow the cluster, and keeps tasks from making it grow.

Only a run's workers should order nodes. A queue of CPU tasks would order any node that has CPUs,
which is a GPU node on most training clusters.
"""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ray
import yaml

_NODE_GROUP, _NODE_ID = "ray.io/node-group", "ray.io/node-id"
_LAUNCH_FILE = "ray_bootstrap_config.yaml"  # `ray up` copies the cluster file to the head's HOME


def live_nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def count_live_resources(name: str) -> float:
    return sum(node["Resources"].get(name, 0) for node in live_nodes())


def _node_groups() -> set[str]:
    """Returns the live nodes' groups. Only nodes that `ray up` or KubeRay manages have a group."""
    return {group for node in live_nodes() if (group := node["Labels"].get(_NODE_GROUP))}


def max_gpus_in(config: Mapping[str, Any]) -> float:
    """Returns the most GPUs that a `ray up` cluster file allows, the head's included."""
    head, workers = 0, []
    for name, node_type in config["available_node_types"].items():
        gpus = node_type["resources"].get("GPU", 0)
        if name == config["head_node_type"]:
            head = gpus
        # `ray up` fills in the types' `max_workers`, and gives the head's type 0 by default.
        workers += [gpus] * node_type.get("max_workers", 0)
    return head + sum(sorted(workers, reverse=True)[: config["max_workers"]])


def max_gpus() -> float:
    """Returns the most GPUs that the autoscaler may provide: 0 if the cluster has no autoscaler,
    and infinity if its maximum is unknown.

    Ray's autoscalers do not report their maximum to the cluster, so it comes from the cluster file.
    """
    if not (groups := _node_groups()):
        return 0
    file = Path.home() / _LAUNCH_FILE
    config = file.exists() and yaml.safe_load(file.read_text())
    if config and groups <= config.get("available_node_types", {}).keys():
        return max_gpus_in(config)
    return math.inf


def select_node(node_id: str) -> dict[str, str]:
    return {_NODE_ID: node_id}


def this_node() -> dict[str, str]:
    """Returns the label selector that keeps a task on the caller's node."""
    return select_node(ray.get_runtime_context().get_node_id())


def on_live_nodes() -> dict[str, str]:
    """Returns the label selector with which a task waits for a live node instead of ordering one.

    The caller's node must have CPUs, or the task would wait forever once the others are lost. Ray's
    `fallback_strategy` is no remedy, because the autoscaler orders nodes for the fallback.
    """
    hosts = [node["NodeID"] for node in live_nodes() if node["Resources"].get("CPU")]
    if _node_groups() and this_node()[_NODE_ID] in hosts:
        return {_NODE_ID: f"in({','.join(hosts)})"}
    return {}

import io
import os
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

from convdoc.config import ScaleConfig
from convdoc.terminal import Terminal

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
os.environ.pop("RAY_ADDRESS", None)  # tests start their own Ray
os.environ["PYTHONPATH"] = str(Path(__file__).parents[1])  # workers import tests.faults


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """model("roberta") is the folder of a tiny, untrained model of that family."""
    from tests.tiny import make_model

    return cache(lambda family: make_model(family, tmp_path_factory.mktemp(family)))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "cluster" in item.fixturenames:
            item.add_marker("slow")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a GPU")


@pytest.fixture(scope="session")
def cluster():
    """The embedded Ray."""
    from convdoc.engine.cluster import connected

    with connected():
        yield


@pytest.fixture(scope="session")
def new_run(cluster, tmp_path_factory):
    """new_run(workers=2) is a run in a fresh folder. Its terminal writes to a string."""
    from convdoc.stages.stage import RunContext
    from convdoc.storage import StoragePath

    def make(folder=None, **scale):
        folder = StoragePath.at(folder or tmp_path_factory.mktemp("run"))
        scale = ScaleConfig(**{"device": "cpu", "precision": "fp32", **scale})
        return RunContext(folder / "stages", folder / "tensorboard", scale, Terminal(io.StringIO()))

    return make

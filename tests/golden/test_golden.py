"""The main job's losses, pseudo-labels and predictions equal the recorded ones."""

import json

import pytest

from tests.golden.record import GOLDEN_FILE, run_golden_job

GOLDEN = json.loads(GOLDEN_FILE.read_text())


@pytest.fixture(scope="module")
def results(cluster, tmp_path_factory):
    return run_golden_job(tmp_path_factory.mktemp("golden"))


@pytest.mark.parametrize("stage", GOLDEN["losses"])
def test_each_step_has_the_golden_loss(results, stage):
    assert results["losses"][stage] == pytest.approx(GOLDEN["losses"][stage], abs=1e-4)


def test_labels_and_predictions_are_the_golden_ones(results):
    assert results["labels"] == GOLDEN["labels"]
    assert results["spans"] == GOLDEN["spans"]
    assert results["span_scores"] == pytest.approx(GOLDEN["span_scores"], abs=1e-3)

"""benchmarks/gpu.py must work the first time that it meets a GPU, so it is rehearsed here."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from gpu import MEASUREMENTS

from tests.tiny import DATA, needs_data, read_jsonl

pytestmark = [needs_data, pytest.mark.slow]
SCRIPT = Path(__file__).parents[1] / "benchmarks/gpu.py"


def rehearse(out, *options):
    command = [sys.executable, SCRIPT, "--data", DATA, "--out", out, "--rehearse", *options]
    status = subprocess.run(command).returncode
    return status, {row["row"]: row for row in read_jsonl(out)}


@pytest.mark.rehearsal
@pytest.mark.timeout(3600)
def test_the_rehearsal_measures_every_row(tmp_path, monkeypatch):
    # Most of the time goes to starting processes, so two halves run side by side.
    monkeypatch.setenv("OMP_WAIT_POLICY", "PASSIVE")  # spinning threads would starve the other half
    on_the_job = ["job", "job-reader", "responder", "drawn-spans", "submit", "sweep", "written"]
    halves = on_the_job, [name for name in MEASUREMENTS if name not in on_the_job]
    with ThreadPoolExecutor() as threads:
        done = list(threads.map(lambda own: rehearse(tmp_path / own[0], "--only", *own), halves))
    rows = done[0][1] | done[1][1]
    assert [row for row in rows.values() if row["status"] != "measured"] == []
    assert [status for status, _ in done] == [0, 0] and len(rows) == 26
    assert [load["failed"] for load in rows["serving"]["loads"]] == [0] * 5
    assert rows["submit"]["test"] == rows["job"]["test"]
    assert rows["killed worker"]["distance_from_undisturbed"] == 0
    losses = [rows[f"ZeRO {stage}"]["loss"] for stage in range(4)]
    assert losses == pytest.approx([losses[0]] * 4, rel=0.02)


@pytest.mark.extended
def test_a_measurement_is_stopped_at_the_limit_and_the_rest_are_marked(tmp_path):
    status, rows = rehearse(tmp_path / "rows.jsonl", "--minutes", "0.2", "--only", "submit", "job")
    assert status == 1
    assert rows["submit"]["status"].startswith(("stopped after", "skipped"))
    assert rows["job"]["status"].startswith("skipped")

import subprocess
import sys

import pytest

from convdoc import ConvdocError
from convdoc.runfolder import claim_run_folder
from convdoc.storage import StoragePath

HOLD = """
import sys, time
from convdoc.runfolder import claim_run_folder
from convdoc.storage import StoragePath
with claim_run_folder(StoragePath.at(sys.argv[1])):
    print("held", flush=True)
    time.sleep(60)
"""


def test_a_second_run_is_refused_while_the_first_lives_and_not_after_it_died(tmp_path):
    with subprocess.Popen([sys.executable, "-c", HOLD, tmp_path], stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        with (
            pytest.raises(ConvdocError, match="another run is using"),
            claim_run_folder(StoragePath.at(tmp_path)),
        ):
            pass
        first.kill()
    with claim_run_folder(StoragePath.at(tmp_path)):
        assert (tmp_path / "run.json").exists()


@pytest.mark.parametrize("name", ["report.html", "job.yaml", "run.json"])
def test_a_folder_with_someone_elses_files_is_refused(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with (
        pytest.raises(ConvdocError, match="choose another folder"),
        claim_run_folder(StoragePath.at(tmp_path)),
    ):
        pass
    assert [file.name for file in tmp_path.iterdir()] == [name]


def test_a_newer_run_folder_is_refused(tmp_path):
    (tmp_path / "run.json").write_text('{"kind": "convdoc run", "format": 2}')
    with (
        pytest.raises(ConvdocError, match="upgrade convdoc"),
        claim_run_folder(StoragePath.at(tmp_path)),
    ):
        pass

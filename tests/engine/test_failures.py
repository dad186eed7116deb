import pytest
import ray

from convdoc import ConvdocError
from convdoc.engine.failures import find_fatal_failure, is_transient, known_cause
from convdoc.engine.memory import gpu_diagnosis

GIB = 2**30


def in_worker(error):
    return ray.exceptions.RayTaskError("train", "...", error).as_instanceof_cause()


@pytest.mark.parametrize(
    ("error", "transient"),
    [
        (ray.exceptions.ActorDiedError(), True),
        (in_worker(OSError("the storage is away")), True),
        (in_worker(OSError(28, "No space left on device")), False),
        (in_worker(KeyError("a bug")), False),
        (in_worker(ConvdocError("not finite")), False),
    ],
)
def test_only_a_loss_is_worth_another_try(error, transient):
    assert is_transient(error) == transient


@pytest.mark.parametrize(
    ("failures", "fatal_index"),
    [
        ([RuntimeError("Connection closed by peer")], None),
        ([RuntimeError("Connection closed by peer"), ray.exceptions.ActorDiedError()], None),
        ([RuntimeError("Connection closed by peer"), ConvdocError("not finite")], 1),
        ([KeyError("a bug")], 0),
    ],
)
def test_workers_restart_unless_one_has_failed_for_good(failures, fatal_index):
    assert find_fatal_failure(failures) is (None if fatal_index is None else failures[fatal_index])


def test_the_users_own_error_comes_out_of_rays_wrapping():
    assert str(known_cause(in_worker(ConvdocError("mend this")))) == "mend this"


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (in_worker(RuntimeError("CUDA error: out of memory")), "another process probably holds"),
        (in_worker(MemoryError()), "ran out of main memory"),
        (ray.exceptions.OutOfMemoryError("the node is low on memory"), "ran out of main memory"),
    ],
)
def test_a_lack_of_memory_outside_convdocs_tensors_advises_no_smaller_batch(error, message):
    assert message in str(known_cause(error))
    assert "batch" not in str(known_cause(error))


def test_a_full_gpu_is_blamed_on_whoever_holds_most_of_it():
    assert gpu_diagnosis(0, 80 * GIB, 79 * GIB, "lower it") == "out of memory; lower it"
    crowded = gpu_diagnosis(GIB, 80 * GIB, 19 * GIB, "lower it")
    assert "other processes hold 60.0 of the GPU's 80.0 GiB" in crowded
    assert "lower it" not in crowded

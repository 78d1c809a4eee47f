"""Each fault is tried on a fake backend, and again for real where there is a GPU."""

import time

import pytest

from gemmscope.core.gemm import Gemm
from gemmscope.questions.gemm.spec import GemmListSpec
from gemmscope.runner import worker
from gemmscope.runner.gpu_queue import open_queues
from tests.fakes.work import DIES, FAULTS, HANGS, REFUSED

# Seconds, on a busy box. The kernel that hangs would take 60.
WITH_A_NEW_WORKER = 40


@pytest.fixture(scope="module", params=["backend", pytest.param("faulty", marks=pytest.mark.gpu)])
def queue(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(worker, "BACKEND", f"tests.fakes.{request.param}")
        first = open_queues()[0]
        yield first
        first.close()


def spec_of(*sizes):
    return GemmListSpec(gemms=tuple(Gemm.parse(f"cublas:f16:{m}x64x64") for m in sizes))


def finish(job, seconds):
    assert job.wait(seconds) and job.error is None
    return job.run


def wait_for_first_point(job):
    deadline = time.monotonic() + 60
    while job.progress[0] < 1:
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize(("m", "message"), [(REFUSED, "bytes"), (FAULTS, "illegal memory access"), (DIES, "died")])
def test_a_fault_costs_one_point(queue, m, message):
    job = queue.submit(spec_of(64, m, 128))
    wait_for_first_point(job)
    run = finish(job, WITH_A_NEW_WORKER)
    assert [timing.gemm.m for timing in run.results] == [64, 128]
    assert message in run.failures[0].message
    assert run.failures[0].refused == (m == REFUSED)


def test_a_kernel_that_spins_on_runs_into_the_time_limit(queue, monkeypatch):
    finish(queue.submit(spec_of(64)), 60)
    # The point before it must keep to the limit too, on a GPU that other tests share.
    limit = 6 if worker.BACKEND.endswith("faulty") else 1
    with monkeypatch.context() as patch:
        patch.setattr(worker, "POINT_SECONDS", limit)
        run = finish(queue.submit(spec_of(64, HANGS)), WITH_A_NEW_WORKER)
    assert len(run.results) == 1 and f"limit of {limit} s" in run.failures[0].message
    assert finish(queue.submit(spec_of(128)), WITH_A_NEW_WORKER).results


@pytest.mark.alone
def test_stop_answers_while_a_kernel_spins(queue):
    job = queue.submit(spec_of(64, HANGS, 128))
    wait_for_first_point(job)
    time.sleep(0.2)
    queue.stop(job)
    # Beside other tests, the fake's worker may take any time to be killed. Its kernel would hang for longer still.
    run = finish(job, 2 if worker.BACKEND.endswith("faulty") else WITH_A_NEW_WORKER)
    assert (len(run.results), run.failures, run.complete) == (1, (), False)
    assert finish(queue.submit(spec_of(128)), WITH_A_NEW_WORKER).results

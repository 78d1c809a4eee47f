import contextlib
import os
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest
from loky.backend.queues import Queue

from gemmscope.core.gemm import Gemm
from gemmscope.core.paths import APP_DIR
from gemmscope.core.stream import StreamSpec
from gemmscope.questions.gemm.spec import GemmListSpec
from gemmscope.questions.overlap.spec import OverlapSpec
from gemmscope.runner import worker
from gemmscope.runner.gpu_queue import open_queues
from gemmscope.runner.lock import hold_gpu
from tests.fakes.work import SLOW
from tests.waiting import until

pytestmark = pytest.mark.slow

# Beside other tests, a stopped job can take seconds to end. What its run lacks shows that it was stopped, and
# test_faults.py holds Stop to 2 s on a GPU.
TO_STOP = 30


@pytest.fixture
def queue(fake_gpu):
    first = open_queues()[0]
    yield first
    first.close()


@pytest.fixture
def log(monkeypatch):
    """The K of each point, in the order in which they were handed to a worker."""
    tags, call = [], worker.Worker.call

    def noting(self, name, *arguments, **options):
        if name == "measure":
            tags.append(arguments[-1].gemms[0].k)
        return call(self, name, *arguments, **options)

    monkeypatch.setattr(worker.Worker, "call", noting)
    return tags


def turns_of(tag, log):
    """Between the first and the last point of the other jobs.

    A job's progress would also count the points that it measures while another worker starts, or the test is held up.
    """
    others = [turn for turn, seen in enumerate(log) if seen != tag]
    return log[others[0] : others[-1]].count(tag)


def slow_spec(points, tag):
    """Points of 0.2 s each, marked by their K."""
    return GemmListSpec(gemms=tuple(Gemm.parse(f"cublas:f16:{SLOW}x{n + 1}x{tag}") for n in range(points)))


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_five_tabs_take_turns_and_each_gets_its_own_results(queue, log):
    with hold_gpu(queue.card.uuid, "a colleague"):
        long, *short = [queue.submit(slow_spec(2 if tag > 1 else 60, tag)) for tag in range(1, 6)]
        assert all(job.waiting for job in short)
        queue.stop(short.pop())
    for job in short:
        assert job.wait(30) and job.run.complete
        assert [timing.gemm for timing in job.run.results] == list(job.spec.gemms)
    queue.stop(long)
    assert long.wait(TO_STOP) and not long.run.complete and not long.run.failures
    assert turns_of(1, log) <= 3


def test_a_stopped_point_ends_after_its_next_sample_and_keeps_its_worker(monkeypatch):
    monkeypatch.setattr(worker, "BACKEND", "tests.fakes.resting")
    with contextlib.closing(open_queues()[0]) as queue:
        before = queue._worker.call("os:getpid")
        long = queue.submit(OverlapSpec(streams=(StreamSpec.parse("cublas:f16:64"),) * 2, rounds=50))
        until(lambda: long.run)
        time.sleep(0.1)
        queue.stop(long, grace_seconds=60)
        assert long.wait(TO_STOP) and not (long.error or long.run.results or long.run.failures)
        assert queue._worker.call("os:getpid") == before
        assert (following := queue.submit(slow_spec(1, 1))).wait(30) and following.run.results


def test_a_job_waits_for_another_process_and_can_be_stopped_meanwhile(queue):
    with hold_gpu(queue.card.uuid, "a colleague"):
        stopped, patient = queue.submit(slow_spec(1, 1)), queue.submit(slow_spec(1, 2))
        until(lambda: stopped.holder == "a colleague")
        queue.stop(stopped)
        assert stopped.wait(TO_STOP) and stopped.run is None
        assert not patient.wait(0.5) and patient.waiting
    assert patient.wait(30) and patient.run.complete


def test_a_long_job_does_not_starve_another_process(queue, log):
    other = open_queues()[0]
    try:
        long = queue.submit(slow_spec(60, 1))
        until(lambda: long.progress[0])
        assert other.submit(slow_spec(2, 2)).wait(30)
        queue.stop(long)
        assert long.wait(TO_STOP) and not long.run.complete and turns_of(1, log) <= 3
    finally:
        other.close()


def test_an_idle_worker_exits_and_the_next_call_starts_another(monkeypatch):
    monkeypatch.setattr(worker, "IDLE_SECONDS", 0.3)
    idle = worker.Worker()
    first = idle.call("os:getpid")
    until(lambda: not psutil.pid_exists(first))
    assert idle.call("os:getpid") != first
    idle.close()


def test_a_worker_killed_while_idle_costs_no_point():
    idle = worker.Worker()
    first = psutil.Process(idle.call("os:getpid"))
    first.kill()
    # loky collects the exit status before it marks the pool as broken.
    until(lambda: idle._executor._flags.broken)
    assert idle.call("os:getpid") != first.pid
    idle.close()


@pytest.mark.parametrize("killed", [False, True])
def test_a_closed_worker_leaves_no_thread_to_race_with_the_exit(monkeypatch, killed):
    feed = Queue._feed
    monkeypatch.setattr(Queue, "_feed", lambda *arguments: (feed(*arguments), time.sleep(0.3)))
    before, closed = set(threading.enumerate()), worker.Worker()
    process = closed.call("os:getpid")
    if killed:
        with pytest.raises(worker.WorkerFault):
            closed.call("os:kill", process, signal.SIGKILL)
    closed.close()
    assert set(threading.enumerate()) <= before


def test_a_killed_server_leaves_no_process():
    code = (
        "from gemmscope.runner.worker import Worker\n"
        "busy = Worker(); busy.call('os:getpid'); print(flush=True); busy.call('time:sleep', 40)"
    )
    with subprocess.Popen([sys.executable, "-c", code], cwd=APP_DIR, stdout=subprocess.PIPE) as server:
        server.stdout.readline()
        children = psutil.Process(server.pid).children(recursive=True)
        os.kill(server.pid, signal.SIGKILL)
    assert children
    until(lambda: all(map(gone, children)), 10)

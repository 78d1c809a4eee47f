"""The test's own process is the job, and `gemmscope monitor` watches it from another."""

import contextlib
import signal
import statistics
import subprocess
import sys
import time
from datetime import UTC, datetime

import numpy as np
import pytest

from gemmscope.core.paths import APP_DIR
from gemmscope.questions.monitor import figures
from gemmscope.questions.monitor.states import Activity
from gemmscope.runs import store

pytestmark = [pytest.mark.gpu(at_least=(9, 0)), pytest.mark.alone]


@contextlib.contextmanager
def monitor(path):
    command = [sys.executable, "-m", "gemmscope", "monitor", "--csv", "-o", path]
    with subprocess.Popen(command, cwd=APP_DIR, stdout=subprocess.PIPE) as watcher:
        try:
            assert watcher.stdout.readline()
            yield watcher
        finally:
            watcher.send_signal(signal.SIGINT)
            watcher.send_signal(signal.SIGCONT)
            watcher.communicate()


def gemm(dtype, size):
    import cupy

    tile = np.random.default_rng(0).standard_normal((64, size)).astype(dtype)
    a = cupy.asarray(np.tile(tile, (size // 64, 1)))
    return lambda: a @ a


def repeat(step, seconds, burst=10):
    """When it began and ended, and the time of a step."""
    import cupy

    began, started, steps = datetime.now(UTC), time.perf_counter(), 0
    while time.perf_counter() < started + seconds:
        for _ in range(burst):
            step()
        cupy.cuda.Device().synchronize()
        steps += burst
    return began, datetime.now(UTC), (time.perf_counter() - started) / steps


def during(path, began, ended, _):
    """The samples that lie wholly inside, of the GPU that CUDA calls 0."""
    run = store.load(path)
    stretch = run.between((began - run.created).total_seconds() + 0.21, (ended - run.created).total_seconds() - 0.21)
    busiest = max(stretch.results, key=lambda watched: Activity(watched).overall["busy"])
    return stretch.model_copy(update={"results": (busiest,)})


def test_each_kind_of_job_gets_its_verdict(tmp_path):
    import cupy

    values = cupy.ones(2**28, np.float32)
    jobs = {
        "runs on tensor cores (HMMA)": gemm(np.float16, 8192),
        "runs on CUDA cores: FP32": gemm(np.float32, 4096),
        "runs on tensor cores (FP64)": gemm(np.float64, 4096),
        "is memory-bound": lambda: cupy.negative(values, out=values),
        "looks launch-bound": gemm(np.float16, 64),
    }
    for step in jobs.values():
        step()
    with monitor(tmp_path / "run.json"):
        times = {expected: repeat(step, 0.8) for expected, step in jobs.items()}
    for expected, when in times.items():
        print(said := figures.verdict(during(tmp_path / "run.json", *when)))
        assert said.startswith(f"The GPU {expected}")


def test_the_tensor_figure_agrees_with_pm_sampling(tmp_path):
    from gemmscope.core.stream import StreamSpec
    from gemmscope.gpu.current import current
    from gemmscope.measuring import streams
    from gemmscope.questions.overlap import sampling
    from gemmscope.questions.overlap.counters import mean_percent

    specs = [StreamSpec.parse("cublas:bf16:8192:repeat=20")]
    sampled = mean_percent(sampling.measure(specs), "tensor")
    steps = streams.together(specs, *streams.prepare(specs))
    with monitor(tmp_path / "run.json"):
        when = repeat(lambda: current().run(steps), 0.8, burst=1)
    watched = Activity(during(tmp_path / "run.json", *when).results[0]).overall
    print(sampled, watched)
    # The host's gaps between the bursts are no part of the GEMM.
    assert 100 * watched["tensor"] / watched["busy"] == pytest.approx(sampled, abs=5)


def test_watching_makes_no_context_and_costs_under_one_percent(tmp_path):
    import pynvml

    from gemmscope.gpu import telemetry

    def processes():
        return len(pynvml.nvmlDeviceGetComputeRunningProcesses(telemetry._handle()))

    repeat(step := gemm(np.float32, 4096), 0.2)
    before, times = processes(), {signal.SIGSTOP: [], signal.SIGCONT: []}
    with monitor(tmp_path / "run.json") as watcher:
        assert processes() == before
        for turn in (signal.SIGSTOP, signal.SIGCONT, signal.SIGCONT, signal.SIGSTOP, signal.SIGSTOP, signal.SIGCONT):
            watcher.send_signal(turn)
            times[turn].append(repeat(step, 0.4)[2])
    print(times)
    assert statistics.median(times[signal.SIGCONT]) < 1.01 * statistics.median(times[signal.SIGSTOP])

"""The overlap experiment on the simulated GPU, where each launch takes 100 µs and the next stream starts halfway."""

import pytest

from gemmscope.core import stats
from gemmscope.core.base import MeasurementError, Refusal
from gemmscope.core.stream import StreamSpec
from gemmscope.gpu.protocol import Span
from gemmscope.questions.overlap import concurrency
from gemmscope.questions.overlap import verdict as overlap
from tests.fakes import made_up, simulated


@pytest.fixture
def gpu():
    with simulated.gpu("overlap") as fake:
        yield fake


def measure(*streams, match=False):
    return concurrency.measure([StreamSpec.parse(stream) for stream in streams], scale=1, match=match, rounds=7)


def test_a_copy_stands_beside_a_gemm_like_any_work(gpu):
    result = measure("cublas:bf16:4096", "h2d:64MiB")
    assert overlap.speedup(result).value == pytest.approx(200 / 150)
    assert [(bar.stream, bar.start, bar.end) for bar in result.concurrent] == [(0, 0, 100), (1, 50, 150)]
    assert result.streams[1].kernels[0].copied_bytes == 64 * 2**20


def test_a_slow_host_takes_the_gain_from_the_eager_figure_alone(gpu):
    quick = measure("cublas:f64:128", "cublas:f32:128", match=True)
    gpu.launch_us = 500
    slow = measure("cublas:f64:128", "cublas:f32:128", match=True)
    assert overlap.speedup_eager(quick).value == pytest.approx(4 / 3, rel=0.01)
    assert (overlap.speedup_eager(slow).value, overlap.speedup(slow).value) == pytest.approx((1, 4 / 3))


def test_the_sass_of_a_rival_that_is_only_timed_is_not_read(gpu):
    read = []
    gpu.read_ahead = lambda records: read.extend(record.kernel.work.spec.kernel for record in records)
    measure("wgmma:f16:4096", "simt:f32:4096")
    assert read == ["wgmma", "simt"]


def test_a_delay_has_no_eager_figure(gpu):
    assert measure("cublas:f64:128", "cublas:f32:128:delay=20").eager_serial_us is None


@pytest.mark.parametrize("factor", [0.5, 1.5])
def test_a_delay_that_is_missed_gives_no_figure(gpu, factor):
    streams = "cublas:f32:128:delay=1000", "cublas:f64:128"
    assert stats.median(measure(*streams).concurrent_us) == pytest.approx(1100, rel=0.02)
    on_time = gpu.schedule
    gpu.schedule = lambda *run: [Span(start * factor, start * factor + 100) for start, _ in on_time(*run)]
    with pytest.raises(MeasurementError, match="delay=1000 took"):
        measure(*streams)


def test_the_run_that_corrects_a_delay_does_not_count(gpu):
    on_time, late_us = gpu.schedule, iter([500])

    def late_once(steps, queues):
        return on_time([s._replace(delay_us=s.delay_us and s.delay_us + next(late_us, 0)) for s in steps], queues)

    gpu.schedule = late_once
    assert measure("cublas:f32:128:delay=1000", "cublas:f64:128").concurrent_us == pytest.approx([1100] * 7, rel=0.02)


def test_a_launch_that_waits_for_a_pageable_copy_has_not_missed_its_delay(gpu):
    gpu.schedule = lambda steps, queues: [Span(100 * turn, 100 * turn + 100) for turn in range(len(steps))]
    result = measure("h2d:64MiB:host=pageable", "cublas:f32:128:delay=20")
    assert stats.median(result.concurrent_us) == pytest.approx(200, rel=0.02)
    with pytest.raises(MeasurementError, match="delay=20 took"):
        measure("h2d:64MiB", "cublas:f32:128:delay=20")


@pytest.mark.parametrize("copy", ["h2d:64MiB", "d2h:64MiB", "d2h:64MiB:delay=100"])
def test_a_delay_is_refused_where_timing_it_would_slow_a_copy_or_a_kernel(gpu, copy):
    with pytest.raises(Refusal, match="delay=500 cannot be timed"):
        measure(copy, "cublas:f32:128", "cublas:f64:128:delay=500")
    assert len(measure(copy, "cublas:f32:128:delay=500", "cublas:f64:128:delay=500").streams) == 3


def test_the_baseline_runs_on_a_stream_of_its_own(gpu):
    used, schedule = set(), gpu.schedule

    def noting(steps, queues):
        if len(steps) == 2:
            used.add(frozenset(step.stream for step in steps))
        return schedule(steps, queues)

    gpu.schedule = noting
    measure("cublas:f32:128", "h2d:64MiB:order=1")
    baseline, together = sorted(used, key=len)
    assert (len(baseline), len(together), len(baseline | together)) == (1, 2, 3)


def test_where_cupti_gives_no_records_the_bars_are_events_and_say_so(gpu):
    gpu.has_cupti = False
    result = measure("cublas:f64:128", "cublas:f32:128")
    assert result.source == "events" and "CUDA events" in overlap.cautions(result)[0]
    assert stats.median(result.concurrent_us) == pytest.approx(150, rel=0.005)


def test_repeats_count_towards_the_limit_on_time():
    with simulated.gpu(cost=lambda gemm: (made_up.kernel(), 1e5)), pytest.raises(Refusal, match=r"takes 20\.1 s"):
        measure("cublas:f32:128:repeat=200", "cublas:f32:128")


def test_a_result_that_repeats_would_change_is_checked_once_and_not_again(gpu, monkeypatch):
    checks = []
    monkeypatch.setattr("tests.fakes.work.FakeWork.verify", lambda work: checks.append(work.spec.kernel) or 0)
    monkeypatch.setattr("tests.fakes.work.FakeWork.idempotent", property(lambda work: work.spec.kernel != "cublas"))
    measure("cublas:f32:128:beta=1", "h2d:1MiB")
    assert checks == ["cublas", "h2d", "h2d"]


@pytest.mark.parametrize(("repeat", "samples"), [(1, 28), (30, 3)])
def test_a_short_eager_loop_is_timed_often_and_a_long_one_three_times(gpu, repeat, samples):
    result = measure(f"cublas:f64:128:repeat={repeat}", f"cublas:f32:128:repeat={repeat}")
    assert len(result.eager_serial_us) == len(result.eager_concurrent_us) == samples

"""The timer, the timeline and the check, tried on things whose answers are known."""

import itertools
import time

import numpy as np
import pytest

from gemmscope.core import stats
from gemmscope.core.base import MeasurementError, Refusal
from gemmscope.core.conditions import Method
from gemmscope.core.gemm import Gemm
from gemmscope.gpu.protocol import elapsed
from gemmscope.questions.overlap import verdict as overlap
from gemmscope.questions.overlap.spec import StreamSpec

pytestmark = pytest.mark.gpu
NEEDS_AMPERE, NEEDS_FP8 = pytest.mark.gpu(at_least=(8, 0)), pytest.mark.gpu(at_least=(8, 9))


def spins(*streams):
    from gemmscope.gpu import timer

    steps = [
        timer.Step(timer.plain_stream(stream), timer.spin(us)) for stream, us in zip(streams, (1000, 400), strict=True)
    ]
    timer.warm(steps)
    return steps


@pytest.mark.alone
def test_spin_kernels_on_one_stream_follow_each_other():
    from gemmscope.gpu import timer
    from gemmscope.measuring import timeline

    source, (first, second) = timeline.record(spins(0, 0), [1, 1], tries=3)
    assert source == "cupti"
    assert first.end - first.start == pytest.approx(1000, abs=5)
    assert second.end - second.start == pytest.approx(400, abs=5)
    assert 0 <= second.start - first.end < 10
    assert elapsed(timer.run(spins(0, 0))) == pytest.approx(1400, abs=20)


@pytest.mark.alone
def test_spin_kernels_on_two_streams_overlap():
    from gemmscope.gpu import timer
    from gemmscope.measuring import timeline

    _, bars = timeline.record(spins(0, 1), [1, 1], tries=3)
    assert [bar.end - bar.start for bar in bars] == pytest.approx([1000, 400], abs=5)
    assert overlap.overlapped_share(bars) == pytest.approx(0.4, abs=0.02)
    assert elapsed(timer.run(spins(0, 1))) == pytest.approx(1000, abs=20)


@pytest.mark.alone
def test_python_stays_out_of_the_timing():
    from gemmscope.gpu import timer

    spin = timer.spin(20)
    slow_python = timer.Step(timer.plain_stream(0), lambda stream: (time.sleep(0.001), spin(stream)), 20)
    timer.warm([slow_python])
    assert elapsed(timer.run([slow_python])) / 20 == pytest.approx(20, abs=4)


@pytest.mark.alone
def test_a_blocking_kernel_that_times_out_voids_the_sample(monkeypatch):
    from gemmscope.gpu import timer

    monkeypatch.setattr(timer, "_TIMEOUT_NS", 10**6)
    with pytest.raises(MeasurementError, match="void"):
        timer.run([timer.Step(timer.plain_stream(0), lambda stream: time.sleep(0.05))])


def test_the_reference_agrees_with_numpy_and_finds_one_wrong_element():
    from gemmscope.work.operands import Operands

    gemm = Gemm.parse("cublas:f32:37x29x53:layout=tn:batch=2")
    operands = Operands(gemm)
    a = operands.a.get().view(np.float32).reshape(2, 53, 37).transpose(0, 2, 1)
    b = operands.b.get().view(np.float32).reshape(2, 53, 29)
    assert abs(a.mean()) < 0.1 and a.std() == pytest.approx(1, abs=0.1)
    with pytest.raises(MeasurementError, match="2,146 elements"):
        operands.verify(gemm)
    exact = a.astype(np.float64) @ b
    c = exact.astype(np.float32)
    operands.c.set(c.ravel().view(np.uint8))
    assert operands.verify(gemm) == pytest.approx(np.linalg.norm(c - exact) / np.linalg.norm(exact), rel=1e-3)
    c[1, 36, 28] += 0.01
    operands.c.set(c.ravel().view(np.uint8))
    with pytest.raises(MeasurementError, match="an element is off"):
        operands.verify(gemm)


@pytest.mark.parametrize(
    "dtype", ["f64", "f32", "f16", *(pytest.param(name, marks=NEEDS_AMPERE) for name in ("tf32", "bf16"))]
)
def test_cublas_is_right_in_every_layout_with_batches_and_padding(dtype):
    from gemmscope.work.ready import checked, keep_only

    extras = ("", ":batch=3", ":lda=136:ldb=144:ldc=152")
    for layout, extra in itertools.product(("NN", "NT", "TN", "TT"), extras):
        keep_only(())
        assert checked(Gemm.parse(f"cublas:{dtype}:65x33x127:layout={layout}{extra}")).error < 5e-3


@pytest.mark.parametrize(("dtype", "most"), [("i8", 0), pytest.param("fp8", 5e-3, marks=NEEDS_FP8)])
def test_cublas_is_right_in_eight_bits(dtype, most):
    from gemmscope.work.ready import checked

    for size in ("64x48x128", "4096", "256:batch=3"):
        assert checked(Gemm.parse(f"cublas:{dtype}:{size}")).error <= most


@pytest.mark.parametrize(
    ("notation", "cause"),
    [
        ("cublas:i8:4095", "multiples of 4"),
        pytest.param("cublas:fp8:256:layout=TN", "layout NT", marks=NEEDS_FP8),
        ("cublas:f64:500000", "6,000,033,554,432 bytes"),
        pytest.param("simt:f32:32768:sms=1", "may take 50 s", marks=pytest.mark.gpu(only=(9, 0))),
    ],
)
def test_refusals_name_the_cause(notation, cause):
    from gemmscope.work.ready import checked

    with pytest.raises(Refusal, match=cause):
        checked(Gemm.parse(notation))


@pytest.mark.alone
def test_zeros_are_timed_but_never_checked_and_a_cold_cache_is_slower():
    from gemmscope.measuring import timing

    gemms = [Gemm.parse("cublas:f16:16x4096x4096")]
    warm, cold = (timing.measure(gemms, Method(l2=l2, fill="zeros"))[0] for l2 in ("warm", "cold"))
    assert warm.error > 1e-5
    assert stats.median(cold.samples_us) > stats.median(warm.samples_us)


@pytest.mark.alone
def test_a_sustained_run_is_no_faster_than_bursts():
    from gemmscope.measuring import timing

    gemms = [Gemm.parse("cublas:f16:8192")]
    burst, sustained = (timing.measure(gemms, Method(pace=pace))[0] for pace in ("burst", "sustained"))
    assert 0.99 < stats.ratio(sustained.samples_us, burst.samples_us).value < 2


def test_without_cupti_the_timeline_falls_back_to_events(monkeypatch):
    from gemmscope.gpu import cupti
    from gemmscope.questions.overlap import concurrency
    from gemmscope.work import ready

    def refuse(copies):
        raise cupti.CuptiUnavailable("another profiler")

    monkeypatch.setattr(cupti, "capture", refuse)
    ready.keep_only(())
    pair = [StreamSpec.parse("cublas:f16:512"), StreamSpec.parse("cublas:f32:512")]
    result = concurrency.measure(pair, scale=1, match=True, rounds=3)
    ready.keep_only(())
    assert (result.source, len(result.concurrent)) == ("events", 2)
    assert "queued or running together" in overlap.verdict(result)


def test_gemms_that_together_outlast_a_point_are_refused(monkeypatch):
    from gemmscope.measuring import timing
    from gemmscope.work import ready

    monkeypatch.setattr(ready, "rough_seconds", lambda card, gemm: 5)
    first, second = timing.measure([Gemm.parse("cublas:f32:64"), Gemm.parse("simt:f32:64")])
    assert first.samples_us and second.refused and "about 10 s" in second.message

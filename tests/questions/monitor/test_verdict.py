import numpy as np
import pytest

from gemmscope.questions.compare.matching import compare
from gemmscope.questions.monitor import figures
from tests.questions.monitor.stretches import BF16, DGEMM, ELEMENTWISE, IDLE, SGEMM, TINY, UNCOUNTED, run, watched


def verdict(*parts, **fields):
    return figures.verdict(run(watched(*parts, **fields)))


@pytest.mark.parametrize(
    ("load", "opening", "advises"),
    [
        (BF16, "runs on tensor cores (HMMA): they are active 93%", False),
        (DGEMM, "runs on tensor cores (FP64)", False),
        (SGEMM, "runs on CUDA cores: FP32 77%", True),
        (ELEMENTWISE, "is memory-bound: DRAM runs at 89%", True),
        (ELEMENTWISE | {"dram": 50, "tensor": 1}, "is memory-bound: DRAM runs at 50%", True),
        (ELEMENTWISE | {"dram": 34, "tensor": 1, "integer": 36}, "is memory-bound: DRAM runs at 34%", True),
        (ELEMENTWISE | {"dram": 40, "integer": 70}, "is busy with no unit near its peak", True),
        (ELEMENTWISE | {"dram": 15}, "is busy with no unit near its peak", True),
        (ELEMENTWISE | {"dram": 50, "fp32": 20}, "is busy with no unit near its peak", True),
        (TINY, "looks launch-bound: no kernel runs 78%", True),
        (TINY | {"busy": 100}, "is busy 100% of the time, but its SMs are only under 1% active", True),
        (BF16 | {"busy": 40, "sm": 39, "tensor": 36}, "waits between kernels", True),
        (IDLE, "is idle", False),
    ],
)
def test_a_steady_job(load, opening, advises):
    said = verdict((load, 3))
    assert said.startswith(f"The GPU {opening}") and ("gemmscope advise" in said) == advises


def test_a_job_that_has_just_started_is_not_launch_bound():
    assert "is idle 90% of the time, and otherwise runs on tensor cores" in verdict((IDLE, 18), (BF16, 2))
    assert "of that time" in verdict((IDLE, 18), (BF16, 2))


def test_the_shares_of_the_phases_leave_no_idle_time_out():
    assert "on CUDA cores 40% of the time, on tensor cores 30% and idle 30%" in verdict(
        (SGEMM, 4), (IDLE, 3), (BF16, 3)
    )


def test_phases_are_named_and_a_stretch_has_its_own_verdict():
    whole = run(watched((SGEMM, 6), (BF16, 2), (ELEMENTWISE, 2)))
    assert "on CUDA cores 60% of the time, on tensor cores 20% and memory-bound 20%" in figures.verdict(whole)
    assert "runs on tensor cores" in figures.summary(whole, zoom=(6.1, 7.9)).verdict
    assert (whole.between(6.1, 7.9).created - whole.created).total_seconds() == pytest.approx(6)


def test_the_parts_of_a_step_are_no_phases():
    assert "phases" not in verdict(*[(BF16, 0.4), (ELEMENTWISE, 0.2)] * 20)
    partly = BF16 | {"busy": 50, "sm": 49, "tensor": 46}
    assert "phases" not in verdict(*[(BF16, 0.2), (IDLE, 0.2), (partly, 0.4), (IDLE, 0.2)] * 20)


def test_a_stall_has_its_period_and_length():
    said = verdict(*[(BF16, 3.2), (IDLE, 0.8)] * 4, (BF16, 1))
    assert said.startswith("The GPU stalls every 4.0 s, for about 0.8 s: 20% of the time.")
    assert "Between stalls it is on tensor cores" in said
    assert "stalls 3 times" in verdict((BF16, 1), *[part for s in (2, 9, 4) for part in ((IDLE, 1), (BF16, s))])


@pytest.mark.parametrize("period_s", [0.13, 0.23, 0.27, 0.31, 0.38, 0.45, 0.55, 0.7])
@pytest.mark.parametrize("duty", [0.2, 0.4, 0.6])
def test_gaps_that_beat_against_the_samples_get_no_period(period_s, duty):
    busy = (np.arange(0, 30, 0.001) % period_s < duty * period_s).reshape(-1, 200).mean(axis=1)
    parts = [(BF16 | {name: share * BF16[name] for name in ("busy", "sm", "tensor")}, 0.2) for share in busy]
    assert "stalls" not in verdict(*parts)


def test_heat_leads_the_verdict_and_the_usual_power_limit_does_not():
    hot, capped = ({"throttle_reasons": bits, "clock_mhz": 1400} for bits in (0x20, 0x04))
    assert verdict((BF16 | hot, 2)).startswith("The GPU is throttled by heat 100% of the time, to 1,400 of 1,980 MHz")
    assert verdict((BF16 | capped, 2)).startswith("The GPU runs on tensor cores")
    assert "throttled by its power limit" in verdict((BF16 | capped, 2))


def test_what_is_not_known_is_neither_idle_nor_drawn():
    summary = figures.summary(run(watched((BF16, 2), (UNCOUNTED, 2), missing="a profiler")))
    assert "active 93%" in summary.verdict and "idle" not in summary.verdict
    assert summary.cautions == ["GPU 0 has no counters for 50% of the time, which is left out: a profiler"]
    line = next(trace for trace in summary.figures()["activity"].data if trace.name == "Tensor cores")
    assert np.isnan(line.y[20:]).all() and (line.y[:20] == 93).all()


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"tensor": 50}, "tensor cores are active 50% of the time, against 93%"), ({"clock_mhz": 1200}, "1,200 MHz")],
)
def test_the_odd_one_out_is_named(change, cause):
    box = run(*(watched((BF16 | change if gpu == 5 else BF16, 1), gpu=gpu) for gpu in range(8)))
    assert figures.verdict(box).startswith("GPU 5 is the odd one out") and cause in figures.verdict(box)
    assert len(figures.summary(box).figures()["activity"].layout.yaxis4.ticktext) == 8


def test_compare_fails_a_stretch_that_stalls_or_leaves_the_tensor_cores():
    steady = run(watched((BF16, 10)))
    assert compare(steady, run(watched((BF16 | {"tensor": 92}, 4)))).passes
    capped = run(watched((BF16 | {"clock_mhz": 1400}, 4)))
    assert compare(run(watched((SGEMM, 4))), capped).passes and not compare(steady, capped).passes
    assert not compare(steady, run(watched((SGEMM, 4)))).passes
    assert not compare(steady, run(watched(*[(BF16, 1.6), (IDLE, 0.4)] * 10))).passes

"""Which launches make a sample, seen on the simulated GPU."""

import itertools
import types

import numpy as np
import pytest

from gemmscope.core import stats
from gemmscope.core.conditions import Method
from gemmscope.core.gemm import Gemm
from gemmscope.core.matrices import Matrices
from gemmscope.measuring import timing
from gemmscope.work import ready
from tests.fakes import made_up, simulated
from tests.fakes.work import WRONG

SKINNY, TINY, LARGE = map(Gemm.parse, ("cublas:bf16:16x4096x4096", "cublas:bf16:64", "cublas:bf16:8192"))


@pytest.fixture
def gpu():
    with simulated.gpu(cost=lambda gemm: (made_up.kernel(), max(10, gemm.flop / 500e6))) as fake:
        yield fake


def places(run):
    return [kernel.work.place for kernel in run if kernel.work]


def test_each_round_has_its_own_buffers_unless_they_are_far_larger_than_l2(gpu):
    (small,) = timing.measure([SKINNY])
    assert [set(places(run)) for run in gpu.history[-7:]] == [{place} for place in range(7)]
    assert small.placements == 7 and stats.median(small.samples_us) == pytest.approx(10, rel=0.005)
    assert timing.measure([LARGE])[0].placements == 1


def test_cold_passes_three_times_l2_before_it_uses_a_buffer_again(gpu):
    (cold,) = timing.measure([SKINNY], Method(l2="cold"))
    order = places(gpu.history[-1])
    gap = order.index(order[0], 1)
    assert gap * SKINNY.moved_bytes >= 3 * gpu.card.l2_bytes and order[gap:] == order[:-gap]
    assert stats.median(cold.samples_us) == pytest.approx(10, rel=0.005)


def test_operands_too_small_to_fill_l2_are_evicted_and_used_once(gpu):
    timing.measure([TINY], Method(l2="cold"))
    first, *launches = gpu.history[-1]
    assert first.info.name == "evict" and len(set(places(launches))) == len(launches) > 30


def test_the_other_state_of_l2_is_sampled_only_where_it_can_matter(gpu):
    small, large = timing.measure([SKINNY, LARGE], both_l2=True)
    assert len(small.other_l2_us) == 3 and large.other_l2_us is None


@pytest.mark.parametrize("gemm", [SKINNY, LARGE], ids=str)
def test_a_sustained_sample_is_50_ms_without_a_break_and_reports_the_load(gpu, gemm, monkeypatch):
    monkeypatch.setattr("gemmscope.measuring.sustained._SAMPLE_US", 5e4)
    (result,) = timing.measure([gemm], Method(pace="sustained"))
    assert 5e4 <= sum(kernel.us for kernel in gpu.history[-1]) < 6e4
    assert stats.median(result.samples_us) == pytest.approx(gpu.history[-1][0].us, rel=0.005)
    assert (result.load.clock_mhz, result.load.power_w) == (1700, 600)


def test_a_wrong_result_is_never_timed_and_costs_the_others_nothing(gpu):
    wrong, right = timing.measure([TINY.replace(m=WRONG), TINY])
    assert (wrong.message, wrong.refused) == ("wrong result", False) and right.samples_us
    assert {kernel.work.spec for run in gpu.history for kernel in run} == {TINY}


def test_the_user_s_matrices_go_in_after_the_check_and_out_after_the_timing(gpu):
    matrices = Matrices.read(np.ones((64, 64)), np.ones((64, 64)))
    (result,) = timing.measure([TINY], Method(fill="own"), matrices=matrices)
    assert result.error == result.accuracy.norm == pytest.approx(3e-3)
    assert ready.checked(TINY).work.inputs == "random"


def test_a_function_that_is_slow_on_the_host_gets_only_the_launches_that_can_be_queued_ahead(gpu, monkeypatch):
    clock = itertools.count(step=0.125)
    monkeypatch.setattr(ready, "time", types.SimpleNamespace(perf_counter=lambda: next(clock)))
    timing.measure([TINY])
    assert len(gpu.history[-1]) == 1 + 8


def test_a_sustained_run_takes_a_graph_for_a_function_that_is_slow_on_the_host(gpu, monkeypatch):
    clock, graphs, graph = itertools.count(step=0.125), [], gpu.graph
    monkeypatch.setattr(gpu, "graph", lambda step: graphs.append(step) or graph(step))
    timing.measure([LARGE], Method(pace="sustained"))
    assert not graphs
    monkeypatch.setattr(ready, "time", types.SimpleNamespace(perf_counter=lambda: next(clock)))
    timing.measure([LARGE.replace(m=LARGE.m + 8)], Method(pace="sustained"))
    assert graphs

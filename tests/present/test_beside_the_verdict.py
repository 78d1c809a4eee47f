"""What changes the meaning of a result stands in its summary."""

import pytest

from gemmscope import catalog
from gemmscope.core.conditions import Method
from gemmscope.core.kernel import Load
from gemmscope.questions.gemm.spec import GemmListSpec
from gemmscope.questions.urgent import verdict as urgent
from gemmscope.runs import store
from tests.example_runs import released
from tests.fakes import made_up


def summary_of(method, **changes):
    timing = made_up.timing("cublas:bf16:16x4096x4096", 53.687).model_copy(update=changes)
    return catalog.summary(made_up.run(GemmListSpec(gemms=(timing.gemm,), method=method), [timing]))


@pytest.mark.parametrize(
    ("l2", "other_us", "expected"),
    [
        ("warm", 16.9, ["With a cold L2, as in a large model, cuBLAS bf16 16×4096×4096 takes 16.9 µs, not 10.0 µs"]),
        ("cold", 8.0, ["With a warm L2 cuBLAS bf16 16×4096×4096 takes 8.00 µs, not 10.0 µs"]),
        ("warm", 10.8, []),
    ],
)
def test_the_l2_cache_is_mentioned_where_it_changes_the_time_by_over_a_tenth(l2, other_us, expected):
    assert summary_of(Method(l2=l2), other_l2_us=made_up.samples(other_us)).cautions == expected


def test_a_sustained_run_shows_its_clock_power_and_energy():
    headlines = summary_of(Method(pace="sustained"), load=Load(clock_mhz=1410, power_w=536.87)).headlines
    assert ("Sustained energy", "10.0 pJ/FLOP", "537 W at 1,410 MHz") in headlines


def test_the_urgent_verdict_opens_with_the_simplest_remedy_that_works():
    assert urgent.verdict(released("urgent-f32")).startswith("Yes, on a high-priority stream: ")
    assert urgent.verdict(released("urgent-f16-gemm", "0.2.0")).startswith("Only on SMs reserved in a green context: ")


def test_the_verdict_and_the_table_round_the_noise_alike():
    for run in store.recorded("overlap").values():
        summary = catalog.summary(run)
        assert summary.table().frame["Speed-up"][0] in summary.verdict

"""What is known of the hardware, seen through the probes."""

import pytest

from gemmscope.questions.pipes.measure import measure
from gemmscope.questions.pipes.mixes import pairs
from gemmscope.questions.pipes.rates import rates
from gemmscope.questions.pipes.spec import PipesSpec
from tests.fakes import simulated

pytestmark = [pytest.mark.gpu(only=(9, 0)), pytest.mark.alone]


def measured(part, *kinds):
    return simulated.run(PipesSpec.parse(part, kinds), (9, 0), measure)


@pytest.mark.parametrize(
    ("kinds", "sharing"),
    [(("hmma", "ffma"), "separate"), (("wgmma", "ffma"), "separate"), (("dmma", "dfma"), "shared")],
)
def test_known_pairs_come_out_right_twice(kinds, sharing):
    [first], [second] = (pairs(measured("pairs", *kinds)).values() for _ in range(2))
    assert first.sharing == second.sharing == sharing
    assert second.best.total == pytest.approx(first.best.total, rel=0.02)


def test_rates_come_close_to_the_hardwares_limit_and_never_pass_it():
    limits = {"ffma": 1, "dfma": 2, "imad": 2, "shfl": 4, "dmma": 16, "wgmma": 64}
    for kind, rate in rates(measured("rates", *limits)).items():
        assert limits[kind] <= rate.interval <= 1.05 * limits[kind], kind
        assert rate.in_flight > 1.25, kind

"""Every permutation by every route against NumPy, and what f16 arithmetic does to special values."""

import numpy as np
import pytest

from gemmscope.questions.shuffle import bit_patterns, routes
from gemmscope.questions.shuffle.spec import ROUTE_NAMES, ShuffleSpec
from tests.questions.shuffle.permutations import SPECS, permuted

pytestmark = pytest.mark.gpu


def plan_on_this_card(route, spec):
    from gemmscope.gpu.loader import capability

    return None if routes.why_unavailable(route, spec, capability()) else routes.plan(route, spec)


@pytest.mark.parametrize("route", ROUTE_NAMES)
def test_every_permutation_equals_numpys(route):
    from gemmscope.probes.loops import permute

    # Any bits, but for f16 only finite numbers with the sign clear.
    tiles = np.random.default_rng(1).integers(0, 0x7C00 if route == "mma-f16" else 2**16, (5, 128), np.uint16)
    plans = {spec: plan for spec in SPECS if (plan := plan_on_this_card(route, spec))}
    if not plans:
        pytest.skip(f"this card lacks {route}")
    for spec, plan in plans.items():
        expected = [permuted(tile, spec, route) for tile in tiles]
        np.testing.assert_array_equal(
            permute(routes.SOURCE, plan.operation, plan.constants, tiles), expected, err_msg=repr(spec)
        )


@pytest.mark.parametrize(
    ("route", "changed", "spoiling"), [("mma-f16", {"-0", "NaN"}, {"infinity", "NaN"}), ("mma-i8", set(), set())]
)
def test_only_f16_arithmetic_harms_special_values(route, changed, spoiling):
    from gemmscope.probes.loops import permute

    plan = plan_on_this_card(route, ShuffleSpec()) or pytest.skip(f"this card lacks {route}")
    outcomes = bit_patterns.exactness(
        permute(routes.SOURCE, plan.operation, plan.constants, bit_patterns.every_pattern()), plan.came_from
    )
    assert {outcome.values for outcome in outcomes if outcome.changed} == changed
    assert {outcome.values for outcome in outcomes if outcome.spoiling} == spoiling

"""Shuffle: a route checked against NumPy, tried on every 16-bit pattern, then timed."""

from functools import partial

import numpy as np

from gemmscope.core.base import MeasurementError, Refusal
from gemmscope.gpu.current import current
from gemmscope.questions.shuffle import bit_patterns, routes
from gemmscope.questions.shuffle.routes import SOURCE
from gemmscope.questions.shuffle.spec import WARPS, Route, Routed, Shared, ShuffleSpec


def measure(route: Route, spec: ShuffleSpec) -> Routed:
    from gemmscope.probes import loops

    if reason := routes.why_unavailable(route, spec, current().card.capability):
        raise Refusal(reason)
    plan = routes.plan(route, spec)
    tile = bit_patterns.ordinary_tile()
    permute = partial(loops.permute, SOURCE, plan.operation, plan.constants)
    [moved] = permute(tile[np.newaxis])
    if not np.array_equal(moved, tile[plan.came_from]):
        raise MeasurementError("its result differs from NumPy's permutation")
    latency, interval = loops.measure(SOURCE, [plan.latency(), plan.rate()], {plan.operation: plan.constants})
    return Routed(
        route=route,
        instructions=plan.instructions,
        came_from=tuple(map(tile.tolist().index, moved.tolist())),
        exactness=bit_patterns.exactness(permute(bit_patterns.every_pattern()), plan.came_from),
        latency=latency,
        interval=interval,
    )


def measure_beside_shfl(route: Route, spec: ShuffleSpec) -> list[Shared]:
    from gemmscope.probes import loops

    mma, shfl = routes.plan(route, spec), routes.plan("shfl", spec)
    shares = range(1, WARPS)
    constants = {route.operation: route.constants for route in (mma, shfl)}
    timings = loops.measure(SOURCE, [mma.beside(shfl, warps) for warps in shares], constants)
    return [
        # The timer counts the MMA warps' tiles only.
        Shared(
            route=route,
            mma_warps=warps,
            clocks=tuple(round(count * warps / WARPS, 4) for count in timed.clocks),
            clock_mhz=timed.clock_mhz,
        )
        for warps, timed in zip(shares, timings, strict=True)
    ]

"""Arrivals at the chosen moment, around the launch, all through the large GEMM, and at other sizes."""

import math

from gemmscope.core import stats
from gemmscope.core.base import Frozen
from gemmscope.core.gemm import Gemm
from gemmscope.core.run import Failure
from gemmscope.questions.urgent import arrivals
from gemmscope.questions.urgent.spec import Batch, Purpose, UrgentRun

_FIRST_ARRIVALS = 5
_AROUND_LAUNCH_US = (-40, -20, -10, -5, 0, 0, 0, 1, 2, 3, 4, 6, 8, 12, 16, 24)
_OTHER_SCALES = (1 / 8, 1 / 4, 3 / 8, 1 / 2, 3 / 4, 3 / 2, 2)
# An arrival cannot be placed within a shorter GEMM, and a longer one is not worth its time unless it was asked for.
_SHORTEST_US, _LONGEST_US = 20, 2000
_POINT_US = 6e5
_HOST_US_PER_RUN = 300
# Multiples of it, less their whole part, spread evenly however early the run is stopped.
_GOLDEN = (math.sqrt(5) - 1) / 2
# Later than this, the large GEMM may have ended.
_LATEST = 0.98


class Point(Frozen):
    purpose: Purpose
    large: Gemm
    small: Gemm | None
    reserve: int | None
    moments: tuple[float, ...]
    """In microseconds around the launch, otherwise as shares of the large GEMM's length."""

    def __str__(self) -> str:
        return " + ".join(str(gemm) for gemm in (self.large, self.small) if gemm)


def points(run: UrgentRun) -> list[Point]:
    spec = run.spec
    chosen = (spec.at / 100,) * spec.arrivals
    first = Point(
        purpose="chosen", large=spec.large, small=spec.small, reserve=spec.reserve, moments=chosen[:_FIRST_ARRIVALS]
    )
    if not run.results:
        return [first]
    length_us = stats.median(run.results[0].large_alone_us)
    reserve = spec.reserve if run.results[0].granted_sms else None

    def batches(purpose: Purpose, moments: tuple[float, ...], scale: float = 1) -> list[Point]:
        large = spec.large if scale == 1 else spec.large.scaled(scale)
        # Three policies, each followed by a rest as long as itself.
        size = max(1, int(_POINT_US / (6 * length_us * scale**3 + 3 * _HOST_US_PER_RUN)))
        return [
            Point(purpose=purpose, large=large, small=spec.small, reserve=reserve, moments=moments[at : at + size])
            for at in range(0, len(moments), size)
        ]

    spread = tuple(_LATEST * (count * _GOLDEN % 1) for count in range(1, spec.arrivals + 1))
    found = [first, *batches("chosen", chosen[_FIRST_ARRIVALS:]), *batches("launch", _AROUND_LAUNCH_US)]
    scales = [
        1,
        *(scale for scale in _OTHER_SCALES if _SHORTEST_US <= length_us * scale**3 <= max(length_us, _LONGEST_US)),
    ]
    return found + [point for scale in scales for point in batches("spread", spread, scale)]


def measure(point: Point) -> list[Batch | Failure]:
    return arrivals.measure(point.purpose, point.large, point.small, point.reserve, point.moments)

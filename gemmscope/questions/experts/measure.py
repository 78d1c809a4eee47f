"""All ways in one point, interleaved: first queued ahead, and then from a Python loop."""

from gemmscope.core.base import Frozen
from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import Timing
from gemmscope.core.run import Failure
from gemmscope.gpu.current import current
from gemmscope.measuring import bursts, eager, timing
from gemmscope.questions.experts.spec import METHOD, ExpertsRun, TimedWay, Way
from gemmscope.work.ready import checked

_ROUNDS = 7


class Point(Frozen):
    ways: tuple[tuple[Way, Gemm], ...]

    def __str__(self) -> str:
        return f"{len(self.ways)} ways to run the experts"


def points(run: ExpertsRun) -> list[Point]:
    return [Point(ways=tuple(run.spec.ways(run.conditions.card.capability)))]


def measure(point: Point) -> list[TimedWay | Failure]:
    outcomes = timing.measure([gemm for _, gemm in point.ways], METHOD, _ROUNDS)
    evict = current().l2_evictor()
    # The same launches on the same copies of the operands as were queued ahead.
    steps = {
        outcome.gemm: bursts.cold(checked(outcome.gemm), evict).versions[0][-1]
        for outcome in outcomes
        if isinstance(outcome, Timing)
    }
    totals = eager.interleave({gemm: [step] for gemm, step in steps.items()}, _ROUNDS) if steps else {}
    each = {gemm: tuple(round(total / steps[gemm].repeat, 2) for total in totals[gemm]) for gemm in steps}
    return [
        TimedWay(way=way, timing=outcome, eager_us=each[gemm]) if isinstance(outcome, Timing) else outcome
        for (way, gemm), outcome in zip(point.ways, outcomes, strict=True)
    ]

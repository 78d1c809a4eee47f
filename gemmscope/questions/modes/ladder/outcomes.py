"""All that a run measured of each precision, and the choices that follow from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from gemmscope.core import stats
from gemmscope.core.drift import DRIFT
from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import Accuracy, Timing
from gemmscope.questions.modes import precisions
from gemmscope.questions.modes.spec import Bits, ModesRun
from gemmscope.questions.modes.verdict import SAME_ERROR, changed_nothing

SMALL_BATCH = 16
# On a busy GPU the noise can hide any difference, and a far slower setting must not be called the fastest.
SLOWEST_LEVEL = 1.05


@dataclass(frozen=True, eq=False)
class Outcome:
    padded: Gemm
    """What ran."""
    timing: Timing
    """With the matrices' own sizes, so that FP8's padding does not count as work. Inf or NaN make its error Inf."""
    accuracy: Accuracy
    bits: Bits | None
    small_batch: Timing | None

    @property
    def gemm(self) -> Gemm:
        return self.timing.gemm

    @property
    def name(self) -> str:
        return precisions.name(self.gemm)

    @property
    def error(self) -> float:
        return self.timing.error

    @property
    def overflows(self) -> bool:
        return self.accuracy.overflows

    @property
    def samples_us(self) -> tuple[float, ...]:
        """What a program pays: for FP8, with quantizing A."""
        return self.timing.quantizing_us or self.timing.samples_us

    @property
    def time_us(self) -> float:
        return stats.median(self.samples_us)

    @property
    def keeps_bits(self) -> bool:
        return bool(self.bits and not (self.bits.between_runs or self.bits.when_moved or self.bits.changes))

    def meets(self, tolerance: float) -> bool:
        return self.error <= tolerance and not self.overflows

    def speed_over(self, other: "Outcome") -> stats.Ratio:
        return stats.ratio(other.samples_us, self.samples_us)


def outcomes(run: ModesRun) -> list[Outcome]:
    sizes = run.spec.gemm.model_dump(include=set("mnk"))
    bits = {precisions.name(found.gemm): found for found in run.bits}
    small = {precisions.name(timing.gemm): timing for timing in run.small_batch}
    return [
        Outcome(
            timing.gemm,
            timing.model_copy(update={"gemm": timing.gemm.replace(**sizes), "error": _error(timing.accuracy)}),
            timing.accuracy,
            bits.get(precisions.name(timing.gemm)),
            small.get(precisions.name(timing.gemm)),
        )
        for timing in run.results
        if timing.accuracy
    ]


def _error(accuracy: Accuracy) -> float:
    return math.inf if accuracy.not_finite else accuracy.norm


def named(found: Sequence[Outcome], name: str) -> Outcome | None:
    return next((outcome for outcome in found if outcome.name == name), None)


def distinct(found: Sequence[Outcome]) -> list[Outcome]:
    """Without those that are there for their bits, and those that ran an earlier one's kernels to the same result."""
    return [
        outcome
        for index, outcome in enumerate(found)
        if outcome.gemm.workspace is None and not same_as(outcome, found[:index])
    ] or [*found]


def same_as(outcome: Outcome, others: Sequence[Outcome]) -> Outcome | None:
    alike = (other for other in others if other.gemm.dtype == outcome.gemm.dtype != "fp8")
    return next((other for other in alike if changed_nothing(outcome.timing, other.timing)), None)


def shown(found: Sequence[Outcome]) -> list[Outcome]:
    """A setting without a workspace follows the one that it varies, and only if that makes it keep its bits."""
    rows = []
    for outcome in (outcome for outcome in found if outcome.gemm.workspace is None):
        twin = (
            named(found, precisions.name(outcome.gemm.replace(workspace=0)))
            if outcome.gemm.kernel == "cublas"
            else None
        )
        rows += [outcome, twin] if twin and twin.keeps_bits and not outcome.keeps_bits else [outcome]
    return rows or [*found]


def level(found: Sequence[Outcome]) -> list[Outcome]:
    """Those that none beats by more than the noise, or than runs drift apart."""
    best = min(found, key=lambda outcome: outcome.time_us)
    close = (outcome for outcome in found if outcome.time_us <= SLOWEST_LEVEL * best.time_us)
    leads = ((outcome, best.speed_over(outcome)) for outcome in close)
    return [outcome for outcome, lead in leads if not lead.measurable or lead.value <= 1 + DRIFT]


def fastest(found: Sequence[Outcome]) -> Outcome:
    """Of those that are level, the most accurate, and then the plainest."""
    rivals = level(found)
    least = min(outcome.error for outcome in rivals)
    return next(outcome for outcome in rivals if outcome.error <= SAME_ERROR * least)


def meeting(found: Sequence[Outcome], tolerance: float) -> list[Outcome]:
    return [outcome for outcome in distinct(found) if outcome.meets(tolerance)]


def within(found: Sequence[Outcome], tolerance: float | None) -> Outcome | None:
    candidates = meeting(found, tolerance) if tolerance else []
    return fastest(candidates) if candidates else None


def keeper(found: Sequence[Outcome], outcome: Outcome) -> Outcome | None:
    """The fastest setting that keeps a row's bits and is as accurate. One with the same types comes first."""
    if outcome.keeps_bits:
        return outcome
    sound = [other for other in found if other.keeps_bits and not other.overflows]
    accurate = [other for other in sound if other.error <= SAME_ERROR * outcome.error]
    same_inputs = [other for other in accurate if other.gemm.dtype == outcome.gemm.dtype]
    candidates = [other for other in same_inputs if other.gemm.out == outcome.gemm.out] or same_inputs or accurate
    return fastest(candidates) if candidates else None


def to_time_in_a_small_batch(run: ModesRun) -> tuple[Gemm, ...]:
    """Each setting whose bits change, and the one that keeps them: split-K gains most with few rows."""
    found = outcomes(run) if run.spec.gemm.m > SMALL_BATCH else []
    changing = [outcome for outcome in shown(found) if outcome.bits and not outcome.keeps_bits]
    compared = (one for outcome in changing for one in (outcome, keeper(found, outcome)))
    return tuple(dict.fromkeys(one.padded.replace(m=SMALL_BATCH) for one in compared if one))

"""Each shape is interleaved with its padded neighbours.

Small shapes share a point. Reading a new kernel's SASS takes longer than timing it, and the kernels of one
point are read in parallel while they are timed.
"""

from collections.abc import Sequence

from gemmscope.core import stats
from gemmscope.core.base import Frozen
from gemmscope.core.conditions import Method
from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import Timing
from gemmscope.core.peaks import rough_seconds
from gemmscope.core.run import Failure
from gemmscope.core.wording import duration
from gemmscope.measuring import group
from gemmscope.program.shapes import padding
from gemmscope.program.shapes.spec import ShapeResult, ShapesRun

_MOST_GEMMS = 10
_MOST_BYTES = 2**31
_MOST_LAUNCH_SECONDS = 0.03


class Point(Frozen):
    shapes: tuple[Gemm, ...]
    method: Method = Method()

    def __str__(self) -> str:
        return " ".join(map(str, self.shapes))

    @property
    def gemms(self) -> tuple[Gemm, ...]:
        """The user's own come first, and so get the memory first."""
        return (*self.shapes, *(padded for shape in self.shapes for padded in padding.neighbours(shape)))


def points(run: ShapesRun) -> list[Point]:
    method, card = run.spec.method, run.conditions.card
    groups: list[list[Gemm]] = []
    taken: list[Gemm] = []
    for shape in run.spec.shapes:
        family = [shape.gemm, *padding.neighbours(shape.gemm)]
        taken += family
        fits = (
            len(taken) <= _MOST_GEMMS
            and sum(sum(gemm.operand_bytes) for gemm in taken) <= _MOST_BYTES
            and sum(rough_seconds(card, gemm) for gemm in taken) <= _MOST_LAUNCH_SECONDS
        )
        if groups and fits and method.pace == "burst":
            groups[-1].append(shape.gemm)
        else:
            groups.append([shape.gemm])
            taken = family
    return [Point(shapes=tuple(shapes), method=method) for shapes in groups]


def measure(point: Point) -> list[ShapeResult | Failure]:
    return gather(point, group.measure(group.Group(gemms=point.gemms, method=point.method)))


def gather(point: Point, outcomes: Sequence[Timing | Failure]) -> list[ShapeResult | Failure]:
    """Nobody asked for the neighbours, so one that is refused is left out. A wrong result is always reported."""
    found = dict(zip(point.gemms, outcomes, strict=True))
    extra = (outcome for gemm, outcome in found.items() if gemm not in point.shapes)
    wrong = [outcome for outcome in extra if isinstance(outcome, Failure) and not outcome.refused]
    return [*(_outcome(shape, found) for shape in point.shapes), *wrong]


def _outcome(shape: Gemm, found: dict[Gemm, Timing | Failure]) -> ShapeResult | Failure:
    own = found[shape]
    padded = tuple(each for gemm in padding.neighbours(shape) if isinstance(each := found[gemm], Timing))
    if isinstance(own, Timing):
        return ShapeResult(timing=own, padded=padded)
    if own.refused and padded:
        how, time = padding.change(shape, padded[0].gemm), duration(stats.median(padded[0].samples_us))
        return own.model_copy(update={"message": f"{own.message}. Pad {how}, and it runs in {time}"})
    return own

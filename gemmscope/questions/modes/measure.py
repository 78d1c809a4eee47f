"""The first point times every setting, interleaved on the same inputs. A ladder's later points ask about the bits."""

import itertools
from collections.abc import Sequence

from gemmscope.core.base import Frozen
from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import Timing
from gemmscope.core.run import Failure
from gemmscope.measuring import group
from gemmscope.questions.modes.ladder import bits
from gemmscope.questions.modes.ladder.bits import BitsPoint
from gemmscope.questions.modes.ladder.outcomes import to_time_in_a_small_batch
from gemmscope.questions.modes.precisions import unavailable
from gemmscope.questions.modes.spec import ModesRun


class Ladder(group.Group):
    """Here a product that overflows altogether is an answer, since other precisions have one."""


def points(run: ModesRun) -> list[group.Group | BitsPoint]:
    spec, capability = run.spec, run.conditions.card.capability
    # What cuBLAS does with a mode that the GPU lacks is part of the question, unless that is which precision to use.
    gemms = tuple(
        gemm for gemm in spec.variants() if not ((gemm.entry.ours or spec.ladder) and unavailable(gemm, capability))
    )
    if not (spec.ladder and spec.matrices):
        return [group.Group(gemms=gemms, method=spec.method, matrices=spec.matrices)]
    # A point for each type, and one for hybrid, which may have to compile. Inf and NaN have no bits to keep.
    finite = (timing.gemm for timing in run.results if timing.accuracy and not timing.accuracy.not_finite)
    families = itertools.groupby(sorted(finite, key=_family), _family)
    compared = to_time_in_a_small_batch(run)
    return [
        Ladder(gemms=gemms, method=spec.method, matrices=spec.matrices),
        *(BitsPoint(gemms=tuple(family), matrices=spec.matrices) for _, family in families),
        *([group.Group(gemms=compared, method=spec.method, rounds=5, both_l2=False)] if compared else []),
    ]


def measure(point: group.Group | BitsPoint) -> Sequence[Frozen]:
    if isinstance(point, BitsPoint):
        return bits.measure(point)
    found = group.measure(point)
    return found if isinstance(point, Ladder) else [*map(_unless_all_overflows, found)]


def _unless_all_overflows(found: Timing | Failure) -> Timing | Failure:
    if isinstance(found, Timing) and found.accuracy and not any(found.accuracy.decades):
        message = f"every element of the product of your matrices overflows {found.gemm.output_type}"
        return Failure(subject=str(found.gemm), message=message)
    return found


def _family(gemm: Gemm) -> tuple[str, str]:
    return gemm.kernel, gemm.dtype

"""A point is one cuBLAS GEMM and those of our kernels that do the same product, timed interleaved."""

from gemmscope.core.base import Frozen
from gemmscope.core.conditions import Method
from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import Timing
from gemmscope.core.registry import why_unavailable
from gemmscope.core.run import Failure
from gemmscope.gpu.current import current
from gemmscope.library.plan import builds
from gemmscope.measuring import group
from gemmscope.measuring.group import Group
from gemmscope.questions.bench.spec import BenchRun, baseline

# Few enough for two cores to compile within one point's time.
_BUILDS_PER_POINT = 24


class Builds(Frozen):
    """Most cases have a tile of their own, so these points come first and compile them side by side."""

    gemms: tuple[Gemm, ...]

    def __str__(self) -> str:
        return f"compiling {len(self.gemms)} kernels"


def points(run: BenchRun) -> list[Builds | Group]:
    timed = groups(run)
    ours = tuple(gemm for rivals in timed for gemm in rivals.gemms if gemm.entry.ours)
    starts = range(0, len(ours), _BUILDS_PER_POINT)
    return [*(Builds(gemms=ours[start : start + _BUILDS_PER_POINT]) for start in starts), *timed]


def measure(point: Builds | Group) -> list[Timing | Failure]:
    if isinstance(point, Group):
        return group.measure(point)
    current().compile_all(builds(point.gemms, current().card))
    return []


def groups(run: BenchRun) -> list[Group]:
    drawn = (((*family.cases, *family.peers), family.method) for family in run.spec.families)
    rivals: dict[tuple[Gemm, Method], list[Gemm]] = {}
    for cases, method in ((run.spec.cases, Method()), *drawn):
        for gemm in cases:
            if not why_unavailable(gemm.kernel, gemm.dtype, run.conditions.card.capability):
                rivals.setdefault((baseline(gemm), method), []).append(gemm)
    return [Group(gemms=(*ours, cublas), method=method, both_l2=False) for (cublas, method), ours in rivals.items()]

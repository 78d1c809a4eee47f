"""One point, so that every toggle is interleaved with the default on the same inputs."""

from gemmscope.core.registry import why_unavailable
from gemmscope.measuring.group import Group, measure
from gemmscope.questions.modes.spec import ModesRun

__all__ = ["measure", "points"]


def points(run: ModesRun) -> list[Group]:
    capability = run.conditions.card.capability
    gemms = (
        gemm
        for gemm in run.spec.variants()
        if not (gemm.entry.ours and why_unavailable(gemm.kernel, gemm.dtype, capability))
    )
    return [Group(gemms=tuple(gemms), method=run.spec.method, matrices=run.spec.matrices)]

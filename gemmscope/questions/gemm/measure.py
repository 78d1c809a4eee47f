"""Neighbours of one size are timed interleaved; another size is another point, so that memory comes back."""

import itertools

from gemmscope.measuring.group import Group, measure
from gemmscope.questions.gemm.spec import GemmListRun

__all__ = ["measure", "points"]


def points(run: GemmListRun) -> list[Group]:
    if run.spec.method.pace == "sustained":
        # These are not interleaved, and at over a second each, a few dozen would outlast a point.
        return [Group(gemms=(gemm,), method=run.spec.method) for gemm in run.spec.gemms]
    by_size = itertools.groupby(run.spec.gemms, key=lambda gemm: gemm.extents)
    return [Group(gemms=tuple(gemms), method=run.spec.method) for _, gemms in by_size]

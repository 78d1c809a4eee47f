"""A point for each size, with all series interleaved."""

from gemmscope.measuring.group import Group, measure
from gemmscope.questions.sweep.spec import SweepRun

__all__ = ["measure", "points"]


def points(run: SweepRun) -> list[Group]:
    return [Group(gemms=run.spec.gemms_at(size), method=run.spec.method) for size in run.spec.sizes]

"""What a sweep shows: where its series differ, cliffs, and where cuBLAS changes kernel."""

import itertools
from collections.abc import Sequence

from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import Timing
from gemmscope.core.wording import figures, series_name, with_method
from gemmscope.present import differences
from gemmscope.present.throughput import rate, rate_ratio
from gemmscope.questions.sweep.spec import SweepRun

_CLIFF = 0.75


def by_series(run: SweepRun) -> dict[Gemm, list[Timing]]:
    """The measured points of each series that has any, in order of size."""
    found = {timing.gemm: timing for timing in run.results}
    columns = zip(*map(run.spec.gemms_at, sorted(run.spec.sizes)), strict=True)
    series = {
        first: [found[gemm] for gemm in column if gemm in found]
        for first, column in zip(run.spec.series, columns, strict=True)
    }
    return {first: timings for first, timings in series.items() if timings}


def kernel_changes(timings: Sequence[Timing]) -> list[Timing]:
    """The points where cuBLAS ran another kernel than at the size before."""
    return [
        after
        for before, after in itertools.pairwise(timings)
        if after.gemm.kernel == "cublas" and after.kernel_name != before.kernel_name
    ]


def at_largest_size(run: SweepRun) -> list[Timing]:
    largest = max(run.spec.size_of(timing.gemm) for timing in run.results)
    return [timing for timing in run.results if run.spec.size_of(timing.gemm) == largest]


def steepest_cliff(run: SweepRun) -> tuple[Timing, Timing] | None:
    """The points before and after it."""
    steps = [pair for timings in by_series(run).values() for pair in itertools.pairwise(timings)]
    falls = [(before, after) for before, after in steps if rate(after) < _CLIFF * rate(before)]
    measurable = (pair for pair in falls if rate_ratio(*pair).measurable)
    return min(measurable, key=lambda pair: rate(pair[1]) / rate(pair[0]), default=None)


def verdict(run: SweepRun) -> str:
    size_of = run.spec.size_of
    text = differences.along(list(by_series(run).values()), at_largest_size(run), run.conditions.card)
    if cliff := steepest_cliff(run):
        before, after = cliff
        text += (
            f" The steepest cliff: {series_name(after.gemm)} falls from {figures(rate(before))} at "
            f"{size_of(before.gemm)} to {figures(rate(after))} at {size_of(after.gemm)}."
        )
    return with_method(text, run.spec.method)

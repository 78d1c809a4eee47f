"""What a sweep shows: the fastest series, cliffs, and where cuBLAS changes kernel."""

import itertools
from collections.abc import Sequence

from gemmscope.analysis import roofline, stats
from gemmscope.analysis.peaks import peak_of
from gemmscope.analysis.wording import figures, precision_name, rate_unit, series_name
from gemmscope.model.conditions import Card
from gemmscope.model.gemm import Gemm
from gemmscope.model.kernel import Timing
from gemmscope.model.sweep import SweepRun

_CLIFF = 0.75
_FAR_BEHIND = 1.25


def rate(timing: Timing) -> float:
    """The median TFLOP/s."""
    return stats.tflops(timing.gemm, stats.median(timing.samples_us))


def rates(timing: Timing) -> list[float]:
    return [stats.tflops(timing.gemm, time) for time in timing.samples_us]


def rate_ratio(timing: Timing, other: Timing) -> stats.Ratio:
    """How many times the throughput of `other`."""
    return stats.ratio(rates(timing), rates(other))


def limit_of(card: Card, timing: Timing) -> roofline.Limit:
    """Against the peak of the hardware that it was seen to use."""
    return roofline.limit(card, timing, peak_of(card, timing))


def rate_with_limit(timing: Timing, limit: roofline.Limit) -> str:
    speed = f"{figures(rate(timing))} {rate_unit([timing.gemm])}"
    return f"{speed} ({limit})" if str(limit) else speed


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


def ranking(timings: Sequence[Timing], card: Card) -> str:
    """The fastest of some GEMMs, and how it stands to the next, which is of its own size if any is."""
    best, *others = sorted(timings, key=rate, reverse=True)
    speed = rate_with_limit(best, limit_of(card, best))
    head = f"{series_name(best.gemm)} at {best.gemm.size_label} reaches {speed}"
    if not others:
        return f"{head}."
    second = next((other for other in others if other.gemm.size_label == best.gemm.size_label), others[0])
    name = series_name(second.gemm)
    if second.gemm.size_label != best.gemm.size_label:
        name += f" at {second.gemm.size_label}"
    lead = rate_ratio(best, second)
    return (
        f"{head}, {lead} the rate of {name}." if lead.measurable else f"{head}: no measurable difference from {name}."
    )


def at_largest_size(run: SweepRun) -> list[Timing]:
    largest = max(run.spec.size_of(timing.gemm) for timing in run.results)
    return [timing for timing in run.results if run.spec.size_of(timing.gemm) == largest]


def steepest_cliff(run: SweepRun) -> tuple[Timing, Timing] | None:
    """The points before and after it."""
    steps = [pair for timings in by_series(run).values() for pair in itertools.pairwise(timings)]
    falls = [(before, after) for before, after in steps if rate(after) < _CLIFF * rate(before)]
    measurable = (pair for pair in falls if rate_ratio(*pair).measurable)
    return min(measurable, key=lambda pair: rate(pair[1]) / rate(pair[0]), default=None)


def cublas_for(timing: Timing, timings: Sequence[Timing]) -> Timing | None:
    """cuBLAS's plainest run of the same sizes and precision."""

    def work(gemm: Gemm) -> tuple[object, ...]:
        return precision_name(gemm), gemm.m, gemm.n, gemm.k, gemm.batch

    rivals = (other for other in timings if other.gemm.kernel == "cublas" and work(other.gemm) == work(timing.gemm))
    return min(
        rivals, key=lambda other: (other.gemm.layout != timing.gemm.layout, len(other.gemm.options)), default=None
    )


def furthest_behind(timings: Sequence[Timing], named: Timing, card: Card) -> str:
    """A sentence, with a space before it, if a kernel is much further behind cuBLAS than at the size of `named`."""
    pairs = ((timing, cublas_for(timing, timings)) for timing in timings if timing.gemm.kernel != "cublas")
    gaps = [(rate_ratio(cublas, timing), timing) for timing, cublas in pairs if cublas]
    usual = max([1, *(gap.value for gap, timing in gaps if timing.gemm.size_label == named.gemm.size_label)])
    telling = [(gap, timing) for gap, timing in gaps if gap.measurable and gap.value >= _FAR_BEHIND * usual]
    if not telling:
        return ""
    gap, worst = max(telling, key=lambda found: found[0].value)
    few_blocks = limit_of(card, worst).few_blocks
    return (
        f" {series_name(worst.gemm)} is furthest behind cuBLAS at {worst.gemm.size_label}, where it takes "
        f"{figures(gap.value)}× as long{few_blocks and f' with only {few_blocks}'}."
    )


def verdict(run: SweepRun) -> str:
    size_of = run.spec.size_of
    largest = at_largest_size(run)
    text = ranking(largest, run.conditions.card)
    # Among gemmscope's own kernels are some that are meant to be slow.
    text += furthest_behind(
        [timing for timing in run.results if not timing.gemm.entry.ours], largest[0], run.conditions.card
    )
    if cliff := steepest_cliff(run):
        before, after = cliff
        text += (
            f" The steepest cliff: {series_name(after.gemm)} falls from {figures(rate(before))} at "
            f"{size_of(before.gemm)} to {figures(rate(after))} at {size_of(after.gemm)}."
        )
    return text

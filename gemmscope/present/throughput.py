"""The throughput of timed GEMMs, and how they rank, in words."""

from collections.abc import Sequence

from gemmscope.core import roofline, stats
from gemmscope.core.conditions import Card
from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import Timing
from gemmscope.core.peaks import peak_of
from gemmscope.core.wording import figures, precision_name, rate_unit, series_name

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

"""The throughput of timed GEMMs."""

from collections.abc import Sequence

from gemmscope.core import roofline, stats
from gemmscope.core.conditions import Card
from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import Timing
from gemmscope.core.peaks import peak_of
from gemmscope.core.wording import figures, precision_name, rate_unit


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


def cublas_for(timing: Timing, timings: Sequence[Timing]) -> Timing | None:
    """cuBLAS's plainest run of the same sizes and precision."""

    def work(gemm: Gemm) -> tuple[object, ...]:
        return precision_name(gemm), gemm.extents

    rivals = (other for other in timings if other.gemm.kernel == "cublas" and work(other.gemm) == work(timing.gemm))
    return min(
        rivals, key=lambda other: (other.gemm.layout != timing.gemm.layout, len(other.gemm.options)), default=None
    )

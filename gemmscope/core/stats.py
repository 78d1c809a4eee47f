"""Medians, their noise, and whether two sets of samples differ."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from gemmscope.core.gemm import Gemm
from gemmscope.core.stream import WorkSpec

# Clocks drift by about this much between samples however many are taken.
NOISE_FLOOR = 0.005


class Ratio(NamedTuple):
    value: float
    noise: float
    """Half the width of an interval of about 95%."""

    @property
    def measurable(self) -> bool:
        """Whether it differs from 1 by more than its noise."""
        return abs(self.value - 1) > self.noise

    @property
    def measurably_above_one(self) -> bool:
        return self.measurable and self.value > 1

    def __str__(self) -> str:
        return f"{self.times} {self.margin}"

    @property
    def times(self) -> str:
        return f"{self.value:.{self._decimals}f}×"

    @property
    def margin(self) -> str:
        return f"± {self.rounded_noise(self._decimals):.{self._decimals}f}"

    def rounded_noise(self, decimals: int) -> float:
        """Always up, so that no figure claims less noise than it has."""
        return self._noise_in(10**decimals) / 10**decimals

    @property
    def _decimals(self) -> int:
        # Two decimals would make some measurable differences look as if they lay inside their noise.
        blurred = self.measurable and round(100 * abs(self.value - 1)) <= self._noise_in(100)
        return 3 if blurred else 2

    def _noise_in(self, parts: int) -> int:
        return math.ceil(round(self.noise * parts, 6))


def median(samples: Sequence[float]) -> float:
    # Ten times as fast as NumPy on a few samples, which a list of 5,000 shapes needs.
    return float(statistics.median(samples)) if len(samples) else math.nan


def relative_noise(samples: Sequence[float]) -> float:
    """Half the width of a 95% interval of the median, as a share of it. One stray sample does not widen it."""
    if len(samples) < 2:
        return 0.0
    low, middle, high = statistics.quantiles(samples, method="inclusive")
    sigma = max((high - low) / 1.349, 1.483 * median([abs(sample - middle) for sample in samples]))
    # Close to Student's t, which matters with so few samples.
    coverage = 1.96 + 3 / (len(samples) - 1) + 3 / (len(samples) - 1) ** 2
    return float(coverage * 1.253 * sigma / math.sqrt(len(samples)) / middle) if middle else 0.0


def ratio(numerator: Sequence[float], denominator: Sequence[float]) -> Ratio:
    """The ratio of two medians. With times, ratio(before, after) is the speed-up."""
    value = median(numerator) / median(denominator)
    return Ratio(value, value * max(NOISE_FLOOR, math.hypot(relative_noise(numerator), relative_noise(denominator))))


def tflops(gemm: Gemm, time_us: float) -> float:
    return gemm.flop / time_us / 1e6


def rate(work: WorkSpec, time_us: float) -> float:
    """In the unit that `wording.rate_unit` names."""
    if isinstance(work, Gemm):
        return tflops(work, time_us)
    return work.moved_bytes / time_us / 1e3 if work.moved_bytes else 1e6 / time_us

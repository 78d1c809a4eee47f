"""What limits a timed GEMM: arithmetic, memory, the latency of one launch, or too few blocks."""

import math
from typing import Literal, NamedTuple

from gemmscope.core import stats
from gemmscope.core.conditions import Card
from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import Timing
from gemmscope.core.wording import counted, figures

# A kernel this short and this far under the roofline spends its time starting and draining.
_SHORT_US, FAR_UNDER = 10, 0.25
# With blocks for at most this share of the SMs, and a rate under this share of the roofline, idle SMs are the limit.
_MOSTLY_IDLE = 0.5


class Limit(NamedTuple):
    bound: Literal["arithmetic", "memory", "unknown"]
    """Which takes longer at the GPU's peak rates: the arithmetic, or moving A, B and C once."""
    share: float | None
    """Of the peak rate of that resource."""
    gb_per_s: float
    time_us: float
    few_blocks: str = ""
    """Such as `16 blocks for 132 SMs`, where the main kernel leaves most SMs idle and is slow for it."""

    @property
    def by_latency(self) -> bool:
        return self.share is not None and self.share < FAR_UNDER and self.time_us < _SHORT_US

    @property
    def against_dram(self) -> str:
        """For a GEMM that is bound by memory."""
        assert self.share is not None
        return against_dram(self.share)

    def __str__(self) -> str:
        """Empty where the peak is unknown."""
        if self.share is None:
            return ""
        if self.by_latency:
            return "latency-bound"
        if self.few_blocks:
            return f"only {self.few_blocks}"
        if self.bound == "arithmetic":
            return f"{self.share:.0%} of peak"
        return f"memory-bound: {figures(self.gb_per_s)} GB/s, {self.against_dram}"


def intensity(gemm: Gemm) -> float:
    """FLOP per byte."""
    return gemm.flop / gemm.moved_bytes


def gb_per_s(gemm: Gemm, time_us: float) -> float:
    return gemm.moved_bytes / time_us / 1000


def ridge(card: Card, peak_tflops: float | None) -> float | None:
    """The FLOP per byte at which arithmetic and memory take equally long."""
    return 1000 * peak_tflops / card.memory_gb_per_s if peak_tflops and card.memory_gb_per_s > 0 else None


def against_dram(share: float) -> str:
    return "above DRAM's peak, so from L2" if share > 1 else f"{share:.0%} of DRAM's peak"


def limit(card: Card, timing: Timing, peak_tflops: float | None) -> Limit:
    time_us = stats.median(timing.samples_us)
    bandwidth = gb_per_s(timing.gemm, time_us)
    if not peak_tflops or card.memory_gb_per_s <= 0:
        return Limit("unknown", None, bandwidth, time_us)
    arithmetic, memory = stats.tflops(timing.gemm, time_us) / peak_tflops, bandwidth / card.memory_gb_per_s
    share = max(arithmetic, memory)
    few_blocks = _few_blocks(card, timing) if share < _MOSTLY_IDLE else ""
    return Limit("arithmetic" if arithmetic >= memory else "memory", share, bandwidth, time_us, few_blocks)


def _few_blocks(card: Card, timing: Timing) -> str:
    if timing.main_kernel >= len(timing.kernels):
        return ""
    blocks = math.prod(timing.kernels[timing.main_kernel].grid)
    return f"{counted(blocks, 'block')} for {card.sm_count} SMs" if blocks <= _MOSTLY_IDLE * card.sm_count else ""

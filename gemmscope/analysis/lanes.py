"""What the lanes of an overlap run should be: their repeat counts, their other sizes, their rivals."""

import math
from collections.abc import Sequence

from gemmscope.model.conditions import MOST_LAUNCHES
from gemmscope.model.gemm import MAX_DIMENSION, Gemm
from gemmscope.model.overlap import Lane
from gemmscope.model.registry import Capability, fastest_tensor_kernel

# In a shorter run, the time that streams take to start would decide the result.
_SHORTEST_US = 300
_LONGEST_STRETCH_US = 10_000
_CLOSE_ENOUGH = 1.1
_CURVE_SMALLEST, _CURVE_LARGEST = 64, 4096


def matched_repeats(times_us: Sequence[float], repeats: Sequence[int], launches: Sequence[int]) -> list[int]:
    """Repeat counts that make the lanes about equally long, as far as the launches behind one gate allow."""
    launches_per_us = sum(count / time for count, time in zip(launches, times_us, strict=True))
    affordable_us = (MOST_LAUNCHES - sum(launches)) / launches_per_us
    wanted_us = max(_SHORTEST_US, *(time * repeat for time, repeat in zip(times_us, repeats, strict=True)))
    # Whole numbers match better when the longest lane is repeated too.
    stretched = [wanted_us * factor for factor in (2, 3, 4) if wanted_us * factor <= _LONGEST_STRETCH_US]
    targets = [min(target, affordable_us) for target in (wanted_us, *stretched)]
    candidates = [[max(1, round(target / time)) for time in times_us] for target in targets]
    return min(
        candidates,
        key=lambda counts: max(_CLOSE_ENOUGH, imbalance([t * n for t, n in zip(times_us, counts, strict=True)])),
    )


def imbalance(lengths: Sequence[float]) -> float:
    return max(lengths) / min(lengths)


def edge(gemm: Gemm) -> float:
    """The size of the square GEMM with as much arithmetic."""
    return (gemm.m * gemm.n * gemm.k) ** (1 / 3)


def curve_scales(lanes: Sequence[Lane]) -> list[float]:
    """Powers of two, other than 1, that take the largest lane from tiny to a size that fills any card."""
    largest = max(map(edge, lanes))
    low, high = (round(math.log2(size / largest)) for size in (_CURVE_SMALLEST, _CURVE_LARGEST))
    longest = max(size for lane in lanes for size in (lane.m, lane.n, lane.k))
    return [2.0**power for power in range(low, max(high, 0) + 1) if power and longest * 2.0**power <= MAX_DIMENSION]


def scaled(lane: Lane, scale: float) -> Lane:
    if scale == 1:
        return lane
    sizes = {name: max(1, round(getattr(lane, name) * scale)) for name in "mnk"}
    return lane.replace(**sizes, lda=None, ldb=None, ldc=None)


def unlimited(gemm: Gemm) -> Gemm:
    """The same kernel with the whole card: a baseline never carries a limit that was set for sharing."""
    return gemm.replace(sms=None, blocks=None, slim=False)


def confined(gemm: Gemm, sms: int | None) -> Gemm:
    """The GEMM for a green context. cuBLAS, and kernels whose blocks stay, are told how many SMs it has."""
    sized_by_sms = gemm.kernel in ("cublas", "wgmma") or gemm.slim or gemm.blocks
    return gemm.replace(sms=sms) if sms and sized_by_sms and not gemm.sms else gemm


def rivals(gemm: Gemm, capability: Capability) -> list[Gemm]:
    """The kernels that might be fastest for the same work at the same precision, itself first."""
    same = unlimited(gemm)
    if gemm.trades_accuracy:
        return [same]
    plain = same.replace(mode="default", compute="auto")
    ours = "simt" if gemm.dtype == "f32" else fastest_tensor_kernel(gemm.dtype, capability)
    return list(dict.fromkeys([same, plain.replace(kernel="cublas"), plain.replace(kernel=ours)]))

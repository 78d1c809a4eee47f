"""What the streams of an overlap run should be: their repeat counts, their other sizes, their rivals."""

import math
from collections.abc import Sequence

from gemmscope.core.conditions import MOST_LAUNCHES
from gemmscope.core.gemm import MAX_DIMENSION, Gemm
from gemmscope.core.registry import Capability, fastest_tensor_kernel
from gemmscope.core.stream import StreamSpec, WorkSpec

# In a shorter run, the time that streams take to start would decide the result.
_SHORTEST_US = 300
_LONGEST_STRETCH_US = 10_000
_CLOSE_ENOUGH = 1.1
COPIES = ("h2d", "d2h", "d2d")
_CURVE_SMALLEST, _CURVE_LARGEST = 64, 4096


def matched_repeats(times_us: Sequence[float], repeats: Sequence[int], launches: Sequence[int]) -> list[int]:
    """Repeat counts that make the streams about equally long, as far as the limit on launches queued ahead allows."""
    launches_per_us = sum(count / time for count, time in zip(launches, times_us, strict=True))
    affordable_us = (MOST_LAUNCHES - sum(launches)) / launches_per_us
    wanted_us = max(_SHORTEST_US, *(time * repeat for time, repeat in zip(times_us, repeats, strict=True)))
    # Whole numbers match better when the longest stream is repeated too.
    stretched = [wanted_us * factor for factor in (2, 3, 4) if wanted_us * factor <= _LONGEST_STRETCH_US]
    targets = [min(target, affordable_us) for target in (wanted_us, *stretched)]
    candidates = [[max(1, round(target / time)) for time in times_us] for target in targets]
    return min(
        candidates,
        key=lambda counts: max(_CLOSE_ENOUGH, imbalance([t * n for t, n in zip(times_us, counts, strict=True)])),
    )


def is_copy(spec: StreamSpec) -> bool:
    return spec.kernel in COPIES


def imbalance(lengths: Sequence[float]) -> float:
    return max(lengths) / min(lengths)


def edge(gemm: Gemm) -> float:
    """The size of the square GEMM with as much arithmetic."""
    return (gemm.m * gemm.n * gemm.k) ** (1 / 3)


def leading_gemm(specs: Sequence[StreamSpec]) -> Gemm:
    """The GEMM by whose size a speed-up curve is labelled. Streams without one have no curve."""
    return next((spec for spec in specs if isinstance(spec.work, Gemm)), specs[0]).gemm


def curve_scales(specs: Sequence[StreamSpec]) -> list[float]:
    """Powers of two, other than 1, that take the largest GEMM from tiny to a size that fills any GPU."""
    gemms = [spec.work for spec in specs if isinstance(spec.work, Gemm)]
    if not gemms:
        return []
    largest = max(map(edge, gemms))
    low, high = (round(math.log2(size / largest)) for size in (_CURVE_SMALLEST, _CURVE_LARGEST))
    longest = max(size for gemm in gemms for size in (gemm.m, gemm.n, gemm.k))
    scales = (2.0**power for power in range(low, max(high, 0) + 1) if power)
    return [scale for scale in scales if longest * scale <= MAX_DIMENSION]


def scaled(spec: StreamSpec, scale: float) -> StreamSpec:
    """Only GEMMs change their size along a curve, as they do under the page's slider."""
    return spec.replace(work=spec.work.scaled(scale)) if scale != 1 and isinstance(spec.work, Gemm) else spec


def rivals(gemm: WorkSpec, capability: Capability) -> list[WorkSpec]:
    """The kernels that might be fastest for the same work at the same precision, itself first."""
    same = gemm.unlimited()
    if not isinstance(same, Gemm) or same.trades_accuracy:
        return [same]
    ours = "simt" if same.dtype == "f32" else fastest_tensor_kernel(same.dtype, capability)
    return [rival for rival in dict.fromkeys([same, same.on("cublas"), same.on(ours)]) if rival]

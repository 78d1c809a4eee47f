"""What is particular to each of our kernel families. A new one is a record here, and its line in core/registry.py."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from gemmscope.core.registry import Dtype, Kernel
from gemmscope.library.tiling import Cuts, Tiling, warpgroup_tiling

_BOTH: Cuts = ("split", "stream")


@dataclass(frozen=True)
class Family:
    source: str
    """Its file in kernels/."""
    tilings: Mapping[int, tuple[Tiling, ...]]
    """By the bytes of an input, largest first. A GPU with less shared memory gets fewer stages, or does without."""
    slim: Mapping[int, Tiling] = field(default_factory=dict)
    """The small-footprint tilings. A scheduler has 512 registers per lane for its warps. Of those, wgmma takes 320
    and simt f32 168; each of the others takes 256."""
    sources: Mapping[Dtype, str] = field(default_factory=dict)
    """The precisions that have a file of their own."""
    tma_source: str = ""
    """Its file on Hopper, where a producer loads through TMA and consumers use wgmma."""
    tma_tilings: tuple[Tiling, ...] = ()
    """On Hopper, in place of `tilings`."""
    grouped_tilings: Mapping[int, tuple[Tiling, ...]] = field(default_factory=dict)
    """For a GEMM with groups."""
    tma_stores: bool = False
    """Its epilogue stages C in shared memory for TMA, which can also store a tile transposed."""
    in_parts: bool = False
    """It multiplies K-major FP16 parts of the inputs, and falls back to plain FP32 where those cannot hold them."""
    unaligned: Literal["repacked", "built for", "read"] = "repacked"
    """What becomes of inputs whose rows do not start on 16 bytes."""
    k_tiles: Literal["as stored", "k outermost", "none"] = "as stored"
    """How its K tiles lie in shared memory."""
    row_padding: Mapping[Dtype, int] = field(default_factory=dict)
    """Elements after each row of a K tile, against bank conflicts. Without, only rows along M or N get any."""
    leaves_room: bool = True
    """Its small-footprint variant leaves shared memory for simt's."""


def _wgmma_tilings() -> Iterator[Tiling]:
    """Widths in steps of 16, so that some tile fills the last wave. A cluster pays where it halves a large load."""
    cuts: dict[tuple[int, int], Cuts] = {
        (m, n): _BOTH if n > 32 else ("split",) for m in (64, 128) for n in (32, 64, 128)
    }
    for n in range(256, 16, -16):
        if n >= 128:
            yield warpgroup_tiling(128, n, cluster=2, cuts=("stream",) if n == 256 else ())
        if 64 <= n <= 192:
            yield warpgroup_tiling(128, n, cluster_n=2)
        yield warpgroup_tiling(128, n, cuts=cuts.get((128, n), ()))
    for n in (192, 176, 160, 128):
        yield warpgroup_tiling(192, n, cluster_n=2)
    yield from (warpgroup_tiling(192, n, cluster=2) for n in (176, 160))
    yield from (warpgroup_tiling(192, n) for n in (96, 64))
    # Where a side of C is near 1,000, these fill one wave and smaller tiles would need two.
    yield from (warpgroup_tiling(256, n, cluster_n=2) for n in (176, 160, 144))
    yield warpgroup_tiling(256, 144, cluster=2)
    yield warpgroup_tiling(192, 112, cluster_n=2)
    for n in (256, 192, 160, *range(128, 0, -16)):
        yield warpgroup_tiling(64, n, cuts=cuts.get((64, n), ()))
    # Large clusters, for rows that straddle cache lines: each block then loads only a half or a quarter of them.
    yield warpgroup_tiling(128, 160, 2, 2)
    for n in range(144, 48, -16):
        yield from (warpgroup_tiling(128, n, *cluster) for cluster in ((2, 2), (1, 4), (2, 4)))
    for n in range(160, 16, -16):
        yield from (
            warpgroup_tiling(64, n, *cluster) for cluster in ((2, 2), (2, 4), (4, 2)) if n % (8 * cluster[0]) == 0
        )


def _wgmma_grouped_tilings() -> Iterator[Tiling]:
    """Wide tiles are for training, and narrow ones for decode. A cluster along M would waste more of a group's end."""
    yield warpgroup_tiling(128, 256, cluster_n=2)
    yield from (warpgroup_tiling(128, n) for n in (256, 128))
    yield from (warpgroup_tiling(64, n) for n in (256, 128, 64))


def _fp8_tilings() -> Iterator[Tiling]:
    """A run beside the accumulators leaves registers for fewer widths. See kernels/wgmma_fp8.cu."""
    tiling = functools.partial(warpgroup_tiling, k=128)
    for n in (256, 224, 192, 176, 160, 144, 128, 112, 96, 80, 64, 48, 32):
        if n >= 128:
            yield tiling(128, n, cluster=2, cuts=("stream",) if n in (256, 128) else ())
        if 64 <= n <= 192:
            yield tiling(128, n, cluster_n=2)
        yield tiling(128, n, cuts=_BOTH if n in (32, 64, 128) else ())
    for n in (128, 96, 64):
        yield from (tiling(192, n, cluster_n=2), tiling(192, n))
    for n in (192, 160, *range(128, 0, -16)):
        yield tiling(64, n, cuts=_BOTH if n in (32, 64, 128) else ())


def _fp8_grouped_tilings() -> Iterator[Tiling]:
    tiling = functools.partial(warpgroup_tiling, k=128)
    yield tiling(128, 256)
    yield from (tiling(64, n) for n in (192, 128, 64))


def _uneven_f32_tilings() -> Iterator[Tiling]:
    """For a short side of C, of which tiles of 64 would waste much."""
    tiling = functools.partial(Tiling, k=16, stages=3, registers=168, cuts=_BOTH)
    yield tiling(m=64, n=96, warps_m=4, warps_n=1, rate=188, lone_rate=173)
    yield tiling(m=48, n=128, warps_m=1, warps_n=4, rate=183, lone_rate=171)


def _f64_tma_tilings() -> Iterator[Tiling]:
    """Small tiles are nearly as fast as large ones here, so they serve to fill the waves."""
    tiling = functools.partial(Tiling, k=16, stages=8, registers=168, rate=252, tma_source="mma_f64_tma.cu")
    for m, n, warps_m in ((128, 128, 2), (96, 96, 2), (128, 64, 4), (64, 64, 2)):
        yield tiling(m=m, n=n, warps_m=warps_m, warps_n=8 // warps_m, cuts=("stream",))
    for m, n, warps_m in ((64, 128, 2), (64, 112, 4), (64, 96, 2), (96, 64, 2)):
        yield tiling(m=m, n=n, warps_m=warps_m, warps_n=8 // warps_m, cuts=())


# hybrid's plain FP32. Each accumulator takes two registers.
COMPENSATED_TILINGS = (
    Tiling(m=128, n=128, k=16, warps_m=4, warps_n=2, stages=3, registers=255, rate=160),
    Tiling(m=64, n=64, k=16, warps_m=2, warps_n=2, stages=3, registers=168, rate=140),
)

FAMILIES: dict[Kernel, Family] = {
    "naive": Family(
        "naive.cu",
        tilings=dict.fromkeys(
            (4, 8), (Tiling(m=8, n=32, k=1, warps_m=8, warps_n=1, stages=2, registers=32, rate=8, cuts=()),)
        ),
        unaligned="read",
        k_tiles="none",
    ),
    "simt": Family(
        "simt.cu",
        tilings={
            4: (
                # Alone, the first has one warp to a scheduler, which waits for the instructions of so long a loop.
                Tiling(m=128, n=128, k=16, warps_m=2, warps_n=2, stages=3, registers=255, rate=212, lone_rate=115),
                Tiling(
                    m=128,
                    n=64,
                    k=16,
                    warps_m=4,
                    warps_n=1,
                    stages=3,
                    registers=168,
                    rate=202,
                    lone_rate=189,
                    cuts=_BOTH,
                ),
                Tiling(
                    m=64,
                    n=128,
                    k=16,
                    warps_m=2,
                    warps_n=2,
                    stages=3,
                    registers=168,
                    rate=202,
                    lone_rate=190,
                    cuts=_BOTH,
                ),
                Tiling(
                    m=64, n=64, k=16, warps_m=2, warps_n=2, stages=3, registers=128, rate=175, lone_rate=151, cuts=_BOTH
                ),
                Tiling(
                    m=32, n=64, k=16, warps_m=2, warps_n=1, stages=3, registers=128, rate=147, lone_rate=79, cuts=()
                ),
                *_uneven_f32_tilings(),
            ),
            8: (
                Tiling(m=128, n=128, k=16, warps_m=4, warps_n=2, stages=3, registers=255, rate=105),
                Tiling(m=64, n=64, k=8, warps_m=2, warps_n=2, stages=4, registers=168, rate=88),
            ),
        },
        slim={
            4: Tiling(m=128, n=64, k=16, warps_m=4, warps_n=1, stages=3, registers=168, rate=190),
            8: Tiling(m=128, n=64, k=8, warps_m=4, warps_n=1, stages=3, registers=255, rate=100),
        },
        unaligned="built for",
        k_tiles="k outermost",
        leaves_room=False,
    ),
    "wmma": Family(
        "wmma.cu",
        tilings={
            2: (
                Tiling(m=128, n=256, k=64, warps_m=2, warps_n=4, stages=3, registers=255, rate=1900),
                Tiling(m=128, n=128, k=32, warps_m=2, warps_n=2, stages=4, registers=255, rate=1400),
                Tiling(m=64, n=64, k=32, warps_m=2, warps_n=2, stages=4, registers=128, rate=900),
            ),
        },
        slim={
            2: Tiling(m=128, n=128, k=32, warps_m=2, warps_n=2, stages=4, registers=255, rate=1400),
        },
        row_padding={"f16": 8, "bf16": 8},
    ),
    "mma": Family(
        "mma.cu",
        tilings={
            2: (
                Tiling(m=128, n=256, k=64, warps_m=2, warps_n=4, stages=3, registers=255, rate=2200),
                Tiling(m=128, n=128, k=64, warps_m=2, warps_n=2, stages=3, registers=255, rate=2000),
                Tiling(m=64, n=64, k=64, warps_m=2, warps_n=2, stages=4, registers=168, rate=1200),
            ),
            4: (
                Tiling(m=128, n=256, k=32, warps_m=2, warps_n=4, stages=4, registers=255, rate=1100),
                Tiling(m=128, n=128, k=32, warps_m=2, warps_n=2, stages=3, registers=255, rate=950),
                Tiling(m=64, n=64, k=32, warps_m=2, warps_n=2, stages=4, registers=168, rate=600),
            ),
            8: (
                Tiling(m=128, n=128, k=16, warps_m=2, warps_n=4, stages=4, registers=255, rate=251, cuts=_BOTH),
                Tiling(
                    m=128, n=64, k=16, warps_m=2, warps_n=2, stages=3, registers=255, rate=250, lone_rate=228, cuts=()
                ),
                Tiling(
                    m=64, n=64, k=16, warps_m=2, warps_n=2, stages=3, registers=168, rate=243, lone_rate=194, cuts=_BOTH
                ),
                Tiling(
                    m=64, n=32, k=16, warps_m=2, warps_n=2, stages=4, registers=128, rate=218, lone_rate=141, cuts=()
                ),
                Tiling(m=32, n=32, k=16, warps_m=2, warps_n=2, stages=4, registers=96, rate=150, lone_rate=80, cuts=()),
                *_f64_tma_tilings(),
            ),
        },
        slim={
            2: Tiling(m=128, n=128, k=64, warps_m=2, warps_n=2, stages=4, registers=255, rate=1800),
            4: Tiling(m=128, n=128, k=32, warps_m=2, warps_n=2, stages=4, registers=255, rate=900),
            8: Tiling(m=128, n=64, k=16, warps_m=2, warps_n=2, stages=4, registers=255, rate=200),
        },
        sources={"tf32": "mma_tf32.cu", "f64": "mma_f64.cu"},
        row_padding={"f64": 4},
    ),
    "wgmma": Family(
        "wgmma.cu",
        tilings={2: tuple(_wgmma_tilings()), 1: tuple(_fp8_tilings())},
        slim={2: Tiling(m=64, n=256, k=64, warps_m=4, warps_n=1, stages=4, registers=160, rate=3400)},
        sources={"fp8": "wgmma_fp8.cu"},
        tma_source="wgmma.cu",
        grouped_tilings={2: tuple(_wgmma_grouped_tilings()), 1: tuple(_fp8_grouped_tilings())},
        tma_stores=True,
    ),
    "hybrid": Family(
        "hybrid_mma.cu",
        tilings={
            4: (
                Tiling(m=128, n=128, k=64, warps_m=2, warps_n=4, stages=3, registers=255, rate=1400),
                Tiling(m=64, n=64, k=64, warps_m=2, warps_n=2, stages=4, registers=168, rate=1000),
            ),
        },
        tma_source="hybrid.cu",
        tma_tilings=(
            warpgroup_tiling(128, 144, cluster=2),
            warpgroup_tiling(128, 128, cluster=2, cuts=("stream",)),
            warpgroup_tiling(128, 128),
            warpgroup_tiling(128, 96),
            warpgroup_tiling(128, 64, cuts=("stream",)),
            warpgroup_tiling(64, 64, cuts=("stream",)),
            warpgroup_tiling(64, 32),
        ),
        in_parts=True,
        unaligned="read",
    ),
}

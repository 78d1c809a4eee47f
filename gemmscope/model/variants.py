"""The builds of our own kernels: each one's tile shape, threads, shared memory and macros."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from gemmscope.model.gemm import Layout
from gemmscope.model.registry import INPUT_BYTES, Capability, Dtype, Kernel

_KIB = 1024
_REGISTERS_PER_SM = 65536
# The most that one block may ask for. GPUs that are not listed get the least of any since 8.0.
_SHARED_LIMITS = {
    (7, 0): 96,
    (7, 2): 96,
    (7, 5): 64,
    (8, 0): 163,
    (8, 7): 163,
    (9, 0): 227,
    (10, 0): 227,
    (10, 3): 227,
    (11, 0): 227,
}
_SMALLEST_RECENT_LIMIT = 99
# What a small-footprint tensor kernel leaves free, so that a small-footprint SIMT kernel fits beside it.
_SLIM_SIMT_BYTES = 38 * _KIB
_BAND_ROWS = 2048
_MOST_TMA_STAGES = 12

Cuts = tuple[Literal["split", "stream"], ...]
_BOTH: Cuts = ("split", "stream")


@dataclass(frozen=True)
class Tiling:
    """How a block covers its tile of C."""

    m: int
    n: int
    k: int
    warps_m: int
    warps_n: int
    """The grid of warps that multiply; a kernel that uses TMA has a producer warpgroup besides."""
    stages: int
    """K tiles in shared memory."""
    registers: int
    """The most that a thread may have at launch."""
    rate: int
    """Rough FLOP per clock of one Hopper SM. It only weighs one tiling against another."""
    cluster: int = 1
    """Blocks of a cluster along M, which share their tile of B."""
    lone_rate: int | None = None
    """The rate of a block that has no other on its SM, where that is much lower."""
    cluster_n: int = 1
    """Blocks of a cluster along N, which share their tile of A."""
    cuts: Cuts = ("split",)
    """Which of split-K and stream-K it is built for."""

    @property
    def cluster_blocks(self) -> int:
        return self.cluster * self.cluster_n

    @property
    def band(self) -> int:
        """Rows of clusters that are taken column by column; `locate_tile` in kernels/common/problem.cuh says why."""
        return _BAND_ROWS // (self.m * self.cluster)


def warpgroup_tiling(m: int, n: int, cluster: int = 1, cluster_n: int = 1, cuts: Cuts = ()) -> Tiling:
    """A warpgroup for each 64 rows. The registers are an even share of the SM's."""
    registers = {64: 255, 128: 168, 192: 128}[m]
    return Tiling(
        m=m, n=n, k=64, warps_m=m // 16, warps_n=1, stages=_MOST_TMA_STAGES, registers=registers, rate=4000,
        cluster=cluster, cluster_n=cluster_n, cuts=cuts,
    )  # fmt: skip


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
    for n in (256, 192, 160, *range(128, 0, -16)):
        yield warpgroup_tiling(64, n, cuts=cuts.get((64, n), ()))
    # Large clusters, for rows that straddle cache lines: each block then loads only a half or a quarter of them.
    for n in range(144, 48, -16):
        yield from (warpgroup_tiling(128, n, *cluster) for cluster in ((2, 2), (1, 4), (2, 4)))
    for n in range(160, 16, -16):
        yield from (
            warpgroup_tiling(64, n, *cluster) for cluster in ((2, 2), (2, 4), (4, 2)) if n % (8 * cluster[0]) == 0
        )


# Largest first. A GPU with less shared memory gets fewer stages, or does without the tiling.
_TILINGS: dict[tuple[Kernel, int], tuple[Tiling, ...]] = {
    **dict.fromkeys(
        (("naive", 4), ("naive", 8)),
        (Tiling(m=8, n=32, k=1, warps_m=8, warps_n=1, stages=2, registers=32, rate=8, cuts=()),),
    ),
    ("hybrid", 4): (
        Tiling(m=128, n=128, k=64, warps_m=2, warps_n=4, stages=3, registers=255, rate=1400),
        Tiling(m=64, n=64, k=64, warps_m=2, warps_n=2, stages=4, registers=168, rate=1000),
    ),
    ("simt", 4): (
        # Alone, the first has one warp to a scheduler, which waits for the instructions of so long a loop.
        Tiling(m=128, n=128, k=16, warps_m=2, warps_n=2, stages=3, registers=255, rate=212, lone_rate=115),
        Tiling(m=128, n=64, k=16, warps_m=4, warps_n=1, stages=3, registers=168, rate=202, lone_rate=189, cuts=_BOTH),
        Tiling(m=64, n=128, k=16, warps_m=2, warps_n=2, stages=3, registers=168, rate=202, lone_rate=190, cuts=_BOTH),
        Tiling(m=64, n=64, k=16, warps_m=2, warps_n=2, stages=3, registers=128, rate=175, lone_rate=151, cuts=_BOTH),
        Tiling(m=32, n=64, k=16, warps_m=2, warps_n=1, stages=3, registers=128, rate=147, lone_rate=79, cuts=()),
    ),
    ("simt", 8): (
        Tiling(m=128, n=128, k=16, warps_m=4, warps_n=2, stages=3, registers=255, rate=105),
        Tiling(m=64, n=64, k=8, warps_m=2, warps_n=2, stages=4, registers=168, rate=88),
    ),
    ("wmma", 2): (
        Tiling(m=128, n=256, k=64, warps_m=2, warps_n=4, stages=3, registers=255, rate=1900),
        Tiling(m=128, n=128, k=32, warps_m=2, warps_n=2, stages=4, registers=255, rate=1400),
        Tiling(m=64, n=64, k=32, warps_m=2, warps_n=2, stages=4, registers=128, rate=900),
    ),
    ("mma", 2): (
        Tiling(m=128, n=256, k=64, warps_m=2, warps_n=4, stages=3, registers=255, rate=2200),
        Tiling(m=128, n=128, k=64, warps_m=2, warps_n=2, stages=3, registers=255, rate=2000),
        Tiling(m=64, n=64, k=64, warps_m=2, warps_n=2, stages=4, registers=168, rate=1200),
    ),
    ("mma", 4): (
        Tiling(m=128, n=256, k=32, warps_m=2, warps_n=4, stages=4, registers=255, rate=1100),
        Tiling(m=128, n=128, k=32, warps_m=2, warps_n=2, stages=3, registers=255, rate=950),
        Tiling(m=64, n=64, k=32, warps_m=2, warps_n=2, stages=4, registers=168, rate=600),
    ),
    ("mma", 8): (
        Tiling(m=128, n=128, k=16, warps_m=2, warps_n=4, stages=4, registers=255, rate=251, cuts=_BOTH),
        Tiling(m=128, n=64, k=16, warps_m=2, warps_n=2, stages=3, registers=255, rate=250, lone_rate=228, cuts=()),
        Tiling(m=64, n=64, k=16, warps_m=2, warps_n=2, stages=3, registers=168, rate=243, lone_rate=194, cuts=_BOTH),
        Tiling(m=64, n=32, k=16, warps_m=2, warps_n=2, stages=4, registers=128, rate=218, lone_rate=141, cuts=()),
        Tiling(m=32, n=32, k=16, warps_m=2, warps_n=2, stages=4, registers=96, rate=150, lone_rate=80, cuts=()),
    ),
    ("wgmma", 2): tuple(_wgmma_tilings()),
}

_HYBRID_ON_HOPPER = (
    warpgroup_tiling(128, 192, cluster_n=2),
    warpgroup_tiling(128, 144, cluster=2),
    warpgroup_tiling(128, 128, cluster=2, cuts=("stream",)),
    warpgroup_tiling(128, 128),
    warpgroup_tiling(128, 96),
    warpgroup_tiling(128, 64, cuts=("stream",)),
    warpgroup_tiling(64, 64, cuts=("stream",)),
    warpgroup_tiling(64, 32),
)

# hybrid's plain FP32. Each accumulator takes two registers.
_COMPENSATED_TILINGS = (
    Tiling(m=128, n=128, k=16, warps_m=4, warps_n=2, stages=3, registers=255, rate=160),
    Tiling(m=64, n=64, k=16, warps_m=2, warps_n=2, stages=3, registers=168, rate=140),
)

# A scheduler has 512 registers per lane for its warps. Of those, wgmma takes 320 here and simt f32 168;
# each of the others takes 256.
_SLIM_TILINGS: dict[tuple[Kernel, int], Tiling] = {
    ("simt", 4): Tiling(m=128, n=64, k=16, warps_m=4, warps_n=1, stages=3, registers=168, rate=190),
    ("simt", 8): Tiling(m=128, n=64, k=8, warps_m=4, warps_n=1, stages=3, registers=255, rate=100),
    ("wmma", 2): Tiling(m=128, n=128, k=32, warps_m=2, warps_n=2, stages=4, registers=255, rate=1400),
    ("mma", 2): Tiling(m=128, n=128, k=64, warps_m=2, warps_n=2, stages=4, registers=255, rate=1800),
    ("mma", 4): Tiling(m=128, n=128, k=32, warps_m=2, warps_n=2, stages=4, registers=255, rate=900),
    ("mma", 8): Tiling(m=128, n=64, k=16, warps_m=2, warps_n=2, stages=4, registers=255, rate=200),
    ("wgmma", 2): Tiling(m=64, n=256, k=64, warps_m=4, warps_n=1, stages=4, registers=160, rate=3400),
}


@dataclass(frozen=True)
class Variant:
    """One compiled GEMM kernel."""

    kernel: Kernel
    dtype: Dtype
    layout: Layout
    tiling: Tiling
    slim: bool = False
    split_k: bool = False
    c_aligned: bool = False
    """wgmma only: C's rows start on 16 bytes, so TMA can write them."""
    stream_k: bool = False
    tma: bool = False
    """The warps specialize into a producer, which loads through TMA, and consumers, which use wgmma."""
    inputs_aligned: bool = True
    """Rows of A and B start on 16 bytes. Only simt can do without."""
    compensated: bool = False
    """See kernels/common/compensated.cuh."""
    short_runs: bool = False
    """Compensated every few terms, for a K so short that SGEMM rounds only a few times."""
    fallback: bool = False
    """simt as hybrid's last launch, for the tiles that FP16 parts cannot hold."""
    transposed: bool = False
    """wgmma only: A and B change places, and the tiles are those of C's transpose. `layout` is that product's."""

    @property
    def source(self) -> str:
        if self.kernel == "hybrid":
            return "hybrid.cu" if self.tma else "hybrid_mma.cu"
        has_own_file = self.kernel == "mma" and self.dtype in ("tf32", "f64")
        return f"mma_{self.dtype}.cu" if has_own_file else f"{self.kernel}.cu"

    @property
    def entry(self) -> str:
        """The name that timelines show."""
        marks = {"slim": self.slim, "splitk": self.split_k, "streamk": self.stream_k}
        marks |= {"fallback": self.fallback, "transposed": self.transposed}
        tile = f"{self.tiling.m}x{self.tiling.n}"
        return "_".join([self.kernel, self.dtype, tile, *(mark for mark, applies in marks.items() if applies)])

    @property
    def element(self) -> Dtype:
        """The type that the kernel loads."""
        return "f16" if self.kernel == "hybrid" else self.dtype

    @property
    def threads(self) -> int:
        return 32 * self.tiling.warps_m * self.tiling.warps_n + (128 if self.tma else 0)

    def blocks_per_sm(self, capability: Capability) -> int:
        """As many as both the registers and the shared memory allow. A persistent kernel is launched with one."""
        if self.tma:
            return 1
        # Since 8.0 the driver takes 1 KiB for each block.
        reserved = _KIB if capability >= (8, 0) else 0
        by_shared = (shared_limit(capability) + reserved) // max(1, self.shared_bytes + reserved)
        return min(by_shared, _REGISTERS_PER_SM // (self.threads * self.tiling.registers))

    @property
    def k_major(self) -> tuple[bool, bool]:
        """For A and B, whether K runs along the stored rows."""
        return self.layout[0] == "N", self.layout[1] == "T"

    @property
    def shared_bytes(self) -> int:
        tiling, width = self.tiling, INPUT_BYTES[self.element]
        ring = tiling.stages * sum(map(self._k_tile_elements, (tiling.m, tiling.n), self.k_major)) * width
        if not self.tma:
            return ring
        # The barriers take little, but the ring is aligned to 1 KiB.
        staging = tiling.warps_m * 8 * tiling.n * width if self.kernel == "wgmma" else 0
        return ring + _KIB + -(-staging // _KIB) * _KIB

    def defines(self, stamps: bool = False) -> dict[str, int | str]:
        tiling = self.tiling
        return {
            "ENTRY": self.entry,
            "ELEMENT": self.element,
            "OUTPUT": self.dtype,
            "TILE_M": tiling.m,
            "TILE_N": tiling.n,
            "TILE_K": tiling.k,
            "BAND": tiling.band,
            "THREADS": self.threads,
            "REGISTERS": tiling.registers,
            "SHARED_BYTES": self.shared_bytes,
            "STAGES": tiling.stages,
            "WARPS_M": tiling.warps_m,
            "WARPS_N": tiling.warps_n,
            "CLUSTER_M": tiling.cluster,
            "CLUSTER_N": tiling.cluster_n,
            "A_K_MAJOR": int(self.k_major[0]),
            "B_K_MAJOR": int(self.k_major[1]),
            "INPUTS_ALIGNED": int(self.inputs_aligned),
            "C_ALIGNED": int(self.c_aligned),
            "TRANSPOSED": int(self.transposed),
            "SPLIT_K": int(self.split_k),
            "STREAM_K": int(self.stream_k),
            "COMPENSATED": int(self.compensated),
            "SHORT_RUNS": int(self.short_runs),
            "FALLBACK": int(self.fallback),
            "STAMPS": int(stamps),
        }

    def retiled(self, **changes: Any) -> "Variant":
        return dataclasses.replace(self, tiling=dataclasses.replace(self.tiling, **changes))

    def _k_tile_elements(self, extent: int, k_major: bool) -> int:
        """The size of one operand's K tile in this variant's source, with its padding."""
        depth = self.tiling.k
        if self.kernel == "naive":
            return 0
        if self.tma:
            return depth * (extent if k_major else -(-extent // 64) * 64)
        if self.kernel == "simt":
            return depth * (extent + 16 // INPUT_BYTES[self.dtype])
        padding = {"wmma.cu": 8, "mma_f64.cu": 4}.get(self.source, 0 if k_major else 8)
        return extent * (depth + padding) if k_major else depth * (extent + padding)


def shared_limit(capability: Capability) -> int:
    """The most shared memory that one block can have, in bytes."""
    return _SHARED_LIMITS.get(capability, _SMALLEST_RECENT_LIMIT) * _KIB


def variants(kernel: Kernel, dtype: Dtype, layout: Layout, capability: Capability, slim: bool = False) -> list[Variant]:
    """Each tiling of a kernel that fits the GPU, largest first."""
    family = kernel, INPUT_BYTES[dtype]
    tma = kernel in ("wgmma", "hybrid") and capability == (9, 0)
    tilings = (_SLIM_TILINGS[family],) if slim else _TILINGS[family]
    if kernel == "hybrid":
        # Its parts are K-major whatever the layout.
        layout, tilings = "NT", _HYBRID_ON_HOPPER if tma else tilings
    room = shared_limit(capability) - (_SLIM_SIMT_BYTES if slim and kernel != "simt" else 0)
    fitting = (fitted(Variant(kernel, dtype, layout, tiling, slim, tma=tma), room) for tiling in tilings)
    return [variant for variant in fitting if variant]


def compensated_variants(layout: Layout) -> list[Variant]:
    return [Variant("simt", "f32", layout, tiling, compensated=True) for tiling in _COMPENSATED_TILINGS]


def fitted(variant: Variant, room: int) -> Variant | None:
    """The variant with as many of its stages as that much shared memory holds."""
    deepest_first = (variant.retiled(stages=stages) for stages in range(variant.tiling.stages, 1, -1))
    return next((shallower for shallower in deepest_first if shallower.shared_bytes <= room), None)

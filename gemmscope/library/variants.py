"""The builds of our own kernels: each one's tile shape, threads, shared memory and macros."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

from gemmscope.core.gemm import Layout, Output
from gemmscope.core.integers import rounded_up
from gemmscope.core.registry import INPUT_BYTES, Capability, Dtype, Kernel
from gemmscope.core.scales import BLOCK, Scaling
from gemmscope.library.families import COMPENSATED_TILINGS, FAMILIES, Family
from gemmscope.library.tiling import Tiling

_KIB = 1024
_REGISTERS_PER_SM = 65536
# Of a stage's two barriers, and of an element of C on its way through shared memory.
_BARRIER_BYTES, _STAGED_BYTES = 16, 2
# `GroupIndex` in kernels/common/groups.cuh: its own, and for each stage those of its queue.
_GROUP_INDEX_BYTES, _QUEUE_SLOT_BYTES = 152, 16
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
    """simt as hybrid's last launch, for what FP16 parts may not hold."""
    transposed: bool = False
    """wgmma only: A and B change places, and the tiles are those of C's transpose. `layout` is that product's."""
    grouped: bool = False
    """See kernels/common/groups.cuh."""
    scaling: Scaling = "none"
    out: Output | None = None
    """Those two are FP8's, as in `Gemm`."""

    @property
    def family(self) -> Family:
        return FAMILIES[self.kernel]

    @property
    def source(self) -> str:
        common = self.family.tma_source if self.tma else self.family.source
        return self.tiling.tma_source or self.family.sources.get(self.dtype, common)

    @property
    def entry(self) -> str:
        """The name that timelines show."""
        marks = {
            "tma": bool(self.tiling.tma_source),
            "slim": self.slim,
            "splitk": self.split_k,
            "streamk": self.stream_k,
        }
        marks |= {"fallback": self.fallback, "transposed": self.transposed, "grouped": self.grouped}
        tile = f"{self.tiling.m}x{self.tiling.n}"
        marks |= {f"by_{self.scaling}": self.scaling != "none"}
        return "_".join([self.kernel, self.dtype, tile, *(mark for mark, applies in marks.items() if applies)])

    @property
    def element(self) -> Dtype:
        """The type that the kernel loads."""
        return "f16" if self.family.in_parts else self.dtype

    @property
    def output(self) -> Dtype:
        return self.out or ("bf16" if self.dtype == "fp8" else self.dtype)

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
        staging = tiling.warps_m * 8 * tiling.n * _STAGED_BYTES if self.family.tma_stores else 0
        # `StageFactors` in kernels/common/fp8_scales.cuh.
        factors = 4 * tiling.m + rounded_up(4 * tiling.n // math.gcd(tiling.n, BLOCK), 16) if self.dtype == "fp8" else 0
        behind = tiling.stages * (_BARRIER_BYTES + factors)
        if self.grouped:
            behind += _GROUP_INDEX_BYTES + tiling.stages * _QUEUE_SLOT_BYTES
        # The ring is aligned to 1 KiB.
        return ring + sum(rounded_up(size, _KIB) for size in (staging, behind))

    def defines(self, stamps: bool = False) -> dict[str, int | str]:
        tiling = self.tiling
        return {
            "ENTRY": self.entry,
            "ELEMENT": self.element,
            "OUTPUT": self.output,
            "SCALING": self.scaling,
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
            "GROUPED": int(self.grouped),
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
        if self.family.k_tiles == "none":
            return 0
        if self.tma:
            return depth * (extent if k_major else rounded_up(extent, depth))
        if self.family.k_tiles == "k outermost":
            return depth * (extent + 16 // INPUT_BYTES[self.dtype])
        padding = self.family.row_padding.get(self.dtype, 0 if k_major else 8)
        return extent * (depth + padding) if k_major else depth * (extent + padding)


def shared_limit(capability: Capability) -> int:
    """The most shared memory that one block can have, in bytes."""
    return _SHARED_LIMITS.get(capability, _SMALLEST_RECENT_LIMIT) * _KIB


def variants(kernel: Kernel, dtype: Dtype, layout: Layout, capability: Capability, slim: bool = False) -> list[Variant]:
    """Each tiling of a kernel that fits the GPU, largest first."""
    family, width = FAMILIES[kernel], INPUT_BYTES[dtype]
    tma = bool(family.tma_source) and capability == (9, 0)
    tilings = (family.slim[width],) if slim else (family.tma_tilings if tma else ()) or family.tilings[width]
    layout = "NT" if family.in_parts else layout
    room = shared_limit(capability) - (_SLIM_SIMT_BYTES if slim and family.leaves_room else 0)
    builds = (Variant(kernel, dtype, layout, tiling, slim, tma=tma or bool(tiling.tma_source)) for tiling in tilings)
    fitting = (fitted(build, room) for build in builds if _can_load(build, capability))
    return [variant for variant in fitting if variant]


def _can_load(variant: Variant, capability: Capability) -> bool:
    """Without TMA a block's threads share a row of a K tile evenly, so one along M or N must be a power of two long."""
    if variant.tma:
        return capability == (9, 0)
    sides = zip((variant.tiling.m, variant.tiling.n), variant.k_major, strict=True)
    return all(k_major or extent.bit_count() == 1 for extent, k_major in sides)


def grouped_variants(kernel: Kernel, dtype: Dtype, layout: Layout, capability: Capability) -> list[Variant]:
    room = shared_limit(capability)
    tilings = FAMILIES[kernel].grouped_tilings[INPUT_BYTES[dtype]]
    fitting = (fitted(Variant(kernel, dtype, layout, tiling, tma=True, grouped=True), room) for tiling in tilings)
    return [variant for variant in fitting if variant]


def compensated_variants(layout: Layout) -> list[Variant]:
    return [Variant("simt", "f32", layout, tiling, compensated=True) for tiling in COMPENSATED_TILINGS]


def fitted(variant: Variant, room: int) -> Variant | None:
    """The variant with as many of its stages as that much shared memory holds."""
    deepest_first = (variant.retiled(stages=stages) for stages in range(variant.tiling.stages, 1, -1))
    return next((shallower for shallower in deepest_first if shallower.shared_bytes <= room), None)

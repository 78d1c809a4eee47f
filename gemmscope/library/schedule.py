"""How one of our kernels cuts up a GEMM: the tiles, the grid, split-K or stream-K, and the scratch memory."""

import dataclasses
import functools
from dataclasses import dataclass

from gemmscope.core.gemm import Gemm, Layout
from gemmscope.core.integers import ceil_div, rounded_up
from gemmscope.core.registry import INPUT_BYTES, Capability
from gemmscope.library.variants import Variant

# Line and Survey in kernels/common/lines.cuh, and Outlook and Doubts in doubts.cuh.
LINE_BYTES = 16
DOUBTS_BYTES = 64
# kernels/split_f32.cu takes lines that are not K-major in strips, and a long K in chunks.
STRIP_LINES = 32
_LONGEST_UNCUT_STRIP = 4096
_CHUNK_STEP = 1024
_MOST_CHUNKS = 128
# hybrid stores the high parts of this many values, and then their low parts.
_PART_GROUP = 32


@dataclass(frozen=True)
class Plan:
    gemm: Gemm
    variant: Variant
    sms: int
    """The SMs that the grid is sized for."""
    split_length: int
    """How much of `depth` one tile covers: a multiple of the tile's depth."""
    blocks_per_sm: int = 1
    """How many blocks are resident on one SM at a time."""
    repacked: tuple[bool, bool] = (False, False)
    """Whether A and B of `oriented` are first copied into aligned rows."""
    streamed_tiles: int = 0
    """Stream-K: how many of the last tiles are cut into shares."""
    share_length: int = 0
    """Stream-K: the K tiles in one share."""
    fallback: "Plan | None" = None
    """hybrid: the launch that computes again, in plain FP32, what FP16 parts may not hold."""
    claims: bool = False
    """With groups: the blocks claim their tiles as they go. See kernels/common/tile_queue.cuh."""

    @property
    def oriented(self) -> Gemm:
        """The product as the kernel's main loop sees it."""
        return transposed(self.gemm) if self.variant.transposed else self.gemm

    @property
    def depth(self) -> int:
        return depth_of(self.gemm, self.variant)

    @property
    def splits(self) -> int:
        return ceil_div(self.depth, self.split_length)

    @property
    def tiles_of_c(self) -> tuple[int, int]:
        """Rows and columns of them. A cluster's tiles count even where they lie outside C.

        Each group starts a new row. This goes by the notation's sizes, and the kernel by the offsets that it is given.
        """
        gemm, tiling = self.oriented, self.variant.tiling
        return (
            _rows_of_tiles(gemm.group_sizes if gemm.groups else (gemm.m,), tiling.m * tiling.cluster) * tiling.cluster,
            ceil_div(gemm.n, tiling.n * tiling.cluster_n) * tiling.cluster_n,
        )

    @property
    def all_tiles(self) -> int:
        """Over the whole batch and every split."""
        rows, columns = self.tiles_of_c
        return rows * columns * self.gemm.batch * self.splits

    @property
    def whole_tiles(self) -> int:
        """Those that one block computes alone."""
        return self.all_tiles - self.streamed_tiles

    @property
    def k_tiles(self) -> int:
        """In one tile of C."""
        return self.split_length // self.variant.tiling.k

    @property
    def shares(self) -> int:
        """Stream-K's, counted for each block of a cluster."""
        if not self.streamed_tiles:
            return 0
        cluster = self.variant.tiling.cluster_blocks
        return ceil_div(self.streamed_tiles // cluster * self.k_tiles, self.share_length) * cluster

    @property
    def tiles(self) -> int:
        """The pieces of work that the blocks take: whole tiles, and then shares."""
        return self.whole_tiles + self.shares

    @property
    def grid(self) -> int:
        """Blocks to launch: one per tile, unless the kernel is persistent or its blocks are limited."""
        gemm, tiles = self.gemm, self.tiles
        if gemm.groups:
            # Enough for any offsets. The kernel leaves idle the blocks that it does not need.
            tiling = self.variant.tiling
            rows = min(gemm.m, gemm.m // (tiling.m * tiling.cluster) + gemm.groups) * tiling.cluster
            return min(rows * self.tiles_of_c[1], self.sms)
        if gemm.slim or (self.variant.tma and (gemm.sms or self.streamed_tiles)):
            return min(tiles, self.sms)
        if self.variant.tma:
            # The fewest blocks that need no more waves. The SMs left idle give their power to the others.
            cluster, waves = self.variant.tiling.cluster_blocks, ceil_div(tiles, self.sms)
            return ceil_div(tiles, waves * cluster) * cluster
        if self.variant.fallback and not (gemm.sms or gemm.blocks):
            # Most of the time it has nothing to do, and one wave finds that out soonest.
            return min(tiles, self.sms * self.blocks_per_sm)
        if gemm.sms or gemm.blocks:
            # The GPU deals blocks out to empty SMs first, so only one each keeps them to `sms` SMs.
            return min(tiles, self.sms * (gemm.blocks or 1))
        return tiles

    @property
    def repacked_strides(self) -> tuple[int | None, ...]:
        """For A and B, the row stride of its aligned copy in elements, or None if it needs no copy."""
        width = INPUT_BYTES[self.gemm.dtype]
        return tuple(
            _aligned_row_bytes(columns * width) // width if repacked else None
            for (_, columns, _), repacked in zip(self.oriented.storage[:2], self.repacked, strict=True)
        )

    @property
    def repacked_bytes(self) -> tuple[int, ...]:
        """The copies of A and B that the product reads: with aligned rows, or hybrid's parts."""
        gemm = self.oriented
        if self.fallback:
            return tuple(gemm.batch * lines * self.depth * INPUT_BYTES["f16"] for lines in (gemm.m, gemm.n))
        return tuple(
            count * rows * (stride or 0) * INPUT_BYTES[gemm.dtype]
            for count, (rows, _, _), stride in zip(
                gemm.matrix_counts, gemm.storage, self.repacked_strides, strict=False
            )
        )

    @property
    def partial_bytes(self) -> int:
        """The unrounded accumulators of every split, or two tiles of them for each share."""
        gemm, tiling = self.gemm, self.variant.tiling
        split = gemm.batch * self.splits * gemm.m * gemm.n if self.variant.split_k else 0
        own = (split + 2 * self.shares * tiling.m * tiling.n) * max(4, INPUT_BYTES[gemm.dtype])
        return max(own, self.fallback.partial_bytes) if self.fallback else own

    @property
    def chunk_length(self) -> int:
        """hybrid: how much of K a block of the splitting takes, of an input that is not K-major."""
        k = self.gemm.k
        return (
            _LONGEST_UNCUT_STRIP if k <= _LONGEST_UNCUT_STRIP else ceil_div(k, _MOST_CHUNKS * _CHUNK_STEP) * _CHUNK_STEP
        )

    @property
    def chunks(self) -> tuple[int, ...]:
        """hybrid: those of A and of B. More than one need a launch that surveys them."""
        k_major = self.gemm.layout[0] == "N", self.gemm.layout[1] == "T"
        return tuple(1 if along or not self.fallback else ceil_div(self.gemm.k, self.chunk_length) for along in k_major)

    @property
    def scratch_parts(self) -> dict[str, int]:
        """The bytes of each, rounded up so that all start on 256."""
        gemm = self.gemm
        parts = dict(zip("ab", self.repacked_bytes, strict=True)) | {"partial": self.partial_bytes}
        if self.fallback:
            for name, lines, chunks in zip(("rows", "columns"), (gemm.m, gemm.n), self.chunks, strict=True):
                parts[name] = gemm.batch * lines * LINE_BYTES
                parts[f"surveys of {name}"] = (chunks > 1) * chunks * gemm.batch * (lines + STRIP_LINES) * LINE_BYTES
            parts["doubts"] = (1 + self.fallback.all_tiles) * DOUBTS_BYTES
        return {name: rounded_up(size, 256) for name, size in parts.items()}

    @property
    def scratch_bytes(self) -> int:
        return sum(self.scratch_parts.values())

    @property
    def counter_bytes(self) -> int:
        """That of the claims, or stream-K's, one for each warp of each tile. They start at zero, and are left so."""
        if self.claims:
            return 4
        own = 4 * self.streamed_tiles * self.variant.tiling.warps_m * self.variant.tiling.warps_n
        return max(own, self.fallback.counter_bytes) if self.fallback else own

    @property
    def launches(self) -> int:
        """Kernel launches per GEMM."""
        surveys = max(self.chunks) > 1
        return surveys + any(self.repacked_bytes) + 1 + (self.variant.split_k or self.fallback is not None)


@functools.lru_cache(maxsize=16)
def _rows_of_tiles(group_sizes: tuple[int, ...], height: int) -> int:
    return sum(ceil_div(rows, height) for rows in group_sizes)


def depth_of(gemm: Gemm, variant: Variant) -> int:
    """K as the kernel sees it: hybrid has two parts for each value."""
    return 2 * rounded_up(gemm.k, _PART_GROUP) if variant.family.in_parts else gemm.k


@functools.lru_cache(maxsize=16)
def transposed(gemm: Gemm) -> Gemm:
    """Cᵀ = Bᵀ Aᵀ, on the same A and B. How its result is stored is the epilogue's affair."""
    layouts: dict[Layout, Layout] = {"NN": "TT", "TT": "NN", "NT": "NT", "TN": "TN"}
    inputs = {"lda": gemm.ldb, "ldb": gemm.lda, "offset": gemm.offsetb, "offsetb": gemm.offset}
    return gemm.replace(m=gemm.n, n=gemm.m, layout=layouts[gemm.layout], ldc=None, **inputs)


def whole(gemm: Gemm, variant: Variant, sms: int, capability: Capability) -> Plan:
    """The variant with K in one piece, and with only the repacking that it cannot do without."""
    offsets = gemm.offset, gemm.offsetb, gemm.offsetc
    aligned = [
        (stride * width | offset * width) % 16 == 0
        for (_, _, stride), offset, width in zip(gemm.storage, offsets, gemm.widths, strict=True)
    ]
    if not variant.tma:
        # cp.async reads whole vectors, and a buffer may end with its last row. So the rows have to end on one too.
        aligned = [
            x and columns * gemm.widths[0] % 16 == 0 for x, (_, columns, _) in zip(aligned, gemm.storage, strict=True)
        ]
    repacked = False, False
    if variant.family.unaligned == "built for":
        # It moves a K-major operand an element at a time in any case.
        by_vectors = all(a or k_major for a, k_major in zip(aligned[:2], variant.k_major, strict=True))
        variant = dataclasses.replace(variant, inputs_aligned=by_vectors)
    elif variant.family.unaligned == "repacked":
        repacked = (not aligned[1], not aligned[0]) if variant.transposed else (not aligned[0], not aligned[1])
    if variant.family.tma_stores:
        # TMA writes whole 16-byte pieces, so C's rows must end on one as well as start on one.
        c_aligned = aligned[2] and gemm.n % 8 == 0 and gemm.out != "f32"
        variant = dataclasses.replace(variant, c_aligned=c_aligned, scaling=gemm.scaling, out=gemm.out)
    length = rounded_up(depth_of(gemm, variant), variant.tiling.k)
    return Plan(gemm, variant, sms, length, variant.blocks_per_sm(capability), repacked)


def split(unsplit: Plan, splits: int) -> Plan:
    length = ceil_div(unsplit.k_tiles, splits) * unsplit.variant.tiling.k
    variant = dataclasses.replace(unsplit.variant, split_k=True, c_aligned=False)
    return dataclasses.replace(unsplit, variant=variant, split_length=length)


def streamed(unsplit: Plan, tiles: int, shares: int) -> Plan:
    """The last `tiles` cut into at most that many shares."""
    variant = dataclasses.replace(unsplit.variant, stream_k=True)
    length = ceil_div(tiles * unsplit.k_tiles, shares)
    return dataclasses.replace(unsplit, variant=variant, streamed_tiles=tiles, share_length=length)


def _aligned_row_bytes(length: int) -> int:
    """Long rows start on a cache line, so that no load straddles two. Short ones waste less."""
    step = 128 if length >= 1024 else 16
    return rounded_up(length, step)

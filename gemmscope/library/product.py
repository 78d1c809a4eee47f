"""The launches of one plan, on plain addresses: repacking or splitting, the product, and what finishes it."""

import ctypes
import itertools
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import cupy
import numpy as np

from gemmscope.core.gemm import MAX_DIMENSION
from gemmscope.core.integers import ceil_div
from gemmscope.core.registry import INPUT_BYTES, Capability
from gemmscope.gpu import loader
from gemmscope.library import tensor_maps
from gemmscope.library.arguments import (
    FACTORS,
    FORECAST_SAMPLES,
    FORECASTING,
    PROBLEM,
    REPACKING,
    SPLITTING,
    SUMMING,
    Matrix,
    bands,
    divisor,
)
from gemmscope.library.launch import Launch
from gemmscope.library.schedule import STRIP_LINES, Plan
from gemmscope.library.variants import Variant

_HELPER_THREADS = 256
_REPACK_ROWS_PER_THREAD = 4
_ROWS_PER_WARP = 16
_GROUP_EDGE_ROWS = 16
_SPLIT_THREADS = 512
_SPLIT_VALUES_PER_THREAD = 32


class Addresses(NamedTuple):
    a: int
    b: int
    c: int
    scratch: int = 0
    """`plan.scratch_bytes` that start on 256."""
    counters: int = 0
    """`plan.counter_bytes` of zeros, which no other stream uses. hybrid zeroes them itself."""
    addend: int = 0
    """See `Scaling`. 0 for none."""
    ends: int = 0
    """For a GEMM with groups, the row after each one's last, as int32."""
    stamps: int = 0
    a_scales: int = 0
    b_scales: int = 0
    """FP8's factors: see core/scales.py."""


class Scaling(NamedTuple):
    """For a plan with a fallback: C = alpha A B + beta addend, whose rows are contiguous and lie outside C."""

    addend_stride: int = 0
    """0 for a bias."""
    addend_batch_stride: int = 0
    alpha: float = 1
    beta: float = 0


UNSCALED = Scaling()
_A, _B, _C, _SCRATCH, _COUNTERS, _ADDEND, _ENDS, _STAMPS, _A_SCALES, _B_SCALES = range(len(Addresses._fields))


class _Place(NamedTuple):
    buffer: int
    """An index into `Addresses`."""
    offset: int = 0


class _Operand(NamedTuple):
    place: _Place
    rows: int
    columns: int
    stride: int
    matrices: int


class Product:
    """With `ptx_for`, the kernels are built as PTX for that older GPU, and the driver translates them."""

    def __init__(
        self, plan: Plan, addresses: Addresses, ptx_for: Capability | None = None, scaling: Scaling = UNSCALED
    ) -> None:
        self._plan, self._ptx_for, self._scaling = plan, ptx_for, scaling
        self._addresses: tuple[int, ...] = addresses
        # For each buffer, the setters of the arguments that point into it, each with its offset.
        self._users: list[list[tuple[Callable[[int], object], int]]] = [[] for _ in addresses]
        gemm, parts = plan.gemm, plan.scratch_parts
        offsets = itertools.accumulate(parts.values(), initial=0)
        self._scratch = {name: _Place(_SCRATCH, offset) for name, offset in zip(parts, offsets, strict=False)}
        # A kernel that starts early waits on its SMs, which would take them from another stream.
        shares_the_gpu = gemm.sms or gemm.blocks or gemm.slim or addresses.stamps
        self._dependent = (ptx_for or loader.capability()) >= (9, 0) and not shares_the_gpu
        self._launches: list[Launch] = []

        stored = zip((_A, _B, _C), gemm.storage, gemm.matrix_counts, strict=True)
        a, b, c = (_Operand(_Place(buffer), *shape, count) for buffer, shape, count in stored)
        if plan.variant.transposed:
            a, b = b, a
        inputs = self._add_splitting(a, b, plan.fallback) if plan.fallback else self._add_repacking(a, b)
        output = c._replace(place=self._scratch["partial"], stride=gemm.n) if plan.variant.split_k else c
        self.kernel = self._add_product(plan, (*inputs, output), timestamps=bool(addresses.stamps))
        if plan.variant.split_k:
            self._add_summing(c)
        if plan.fallback:
            self._add_product(plan.fallback, (a, b, c))

    @property
    def doubts_offset(self) -> int:
        """Where in the scratch memory hybrid has its Outlook and Doubts: see kernels/common/doubts.cuh."""
        return self._scratch["doubts"].offset

    def move(self, addresses: tuple[int, ...]) -> None:
        """Later launches use these buffers, in the order of `Addresses`. Each must be aligned as the old one was."""
        for buffer, new in enumerate(addresses):
            if new != self._addresses[buffer]:
                for point_at, offset in self._users[buffer]:
                    point_at(new + offset)
        self._addresses = addresses

    def enqueue(self, stream: int) -> None:
        for launch in self._launches:
            launch.enqueue(stream)

    def _link(self, field: np.ndarray, place: _Place) -> None:
        """Keep a field of an argument pointing at that place."""
        pointer = ctypes.c_uint64.from_address(field.ctypes.data)
        pointer.value = self._addresses[place.buffer] + place.offset
        self._users[place.buffer].append((partial(setattr, pointer, "value"), place.offset))

    def _tensor_map(self, operand: _Operand, box_rows: int, box_columns: int, width: int = 2) -> np.ndarray:
        place, *shape, count = operand
        matrix = Matrix(self._addresses[place.buffer] + place.offset, *shape)
        argument = tensor_maps.tensor_map(matrix, count, box_rows, box_columns, width)
        self._users[place.buffer].append((tensor_maps.mover(argument), place.offset))
        return argument

    def _add_helper(
        self,
        entry: str,
        grid: tuple[int, ...],
        block: tuple[int, ...],
        *arguments: np.ndarray,
        source: str = "",
        **defines: str,
    ) -> None:
        kernel = loader.load_kernel(f"{source or entry}.cu", entry, defines, ptx_for=self._ptx_for)
        self._launches.append(Launch(kernel, grid, block, arguments, dependent=self._dependent))

    def _add_repacking(self, *inputs: _Operand) -> list[_Operand]:
        """Returns the operands that the product reads."""
        gemm = self._plan.gemm
        aligned, jobs = [], []
        for name, operand, stride in zip("ab", inputs, self._plan.repacked_strides, strict=True):
            aligned.append(operand._replace(place=self._scratch[name], stride=stride) if stride else operand)
            if stride:
                lengths = (elements * INPUT_BYTES[gemm.dtype] for elements in (operand.columns, operand.stride, stride))
                jobs.append(np.array([(0, 0, operand.matrices * operand.rows, *lengths)], REPACKING))
                self._link(jobs[-1]["source"], operand.place)
                self._link(jobs[-1]["target"], self._scratch[name])
        if jobs:
            shapes = [(int(job["rows"][0]), ceil_div(int(job["row_length"][0]), 16)) for job in jobs]
            across = min(_HELPER_THREADS, *(_power_of_two(vectors) for _, vectors in shapes))
            down = _HELPER_THREADS // across
            blocks = max(
                ceil_div(vectors, across) * ceil_div(rows, down * _REPACK_ROWS_PER_THREAD) for rows, vectors in shapes
            )
            self._add_helper("repack", (blocks, len(jobs)), (across, down), jobs[0], jobs[-1])
        return aligned

    def _add_splitting(self, a: _Operand, b: _Operand, fallback: Plan) -> list[_Operand]:
        """Returns hybrid's parts of A and B."""
        plan, gemm = self._plan, self._plan.gemm
        parts, jobs = [], []
        sides = ("a", "rows", a, gemm.m, gemm.layout[0] == "N"), ("b", "columns", b, gemm.n, gemm.layout[1] == "T")
        for (name, lines, operand, count, k_major), chunks in zip(sides, plan.chunks, strict=True):
            steps = (operand.stride, 1) if k_major else (1, operand.stride)
            line_threads = max(32, _power_of_two(ceil_div(gemm.k, _SPLIT_VALUES_PER_THREAD)))
            block_lines = max(1, _SPLIT_THREADS // line_threads) if k_major else STRIP_LINES
            strips = ceil_div(count, block_lines)
            sizes = count, gemm.k, block_lines, strips, chunks, plan.chunk_length, strips * chunks * gemm.batch
            jobs.append(np.array([(0, 0, 0, 0, *steps, operand.rows * operand.stride, *sizes)], SPLITTING))
            self._link(jobs[-1]["source"], operand.place)
            for field, part in (("parts", name), ("lines", lines), ("surveys", f"surveys of {lines}")):
                self._link(jobs[-1][field], self._scratch[part])
            parts.append(_Operand(self._scratch[name], count, plan.depth, plan.depth, gemm.batch))
        blocks = [int(job["blocks"][0]) for job in jobs]
        if surveyed := sum(count for count, chunks in zip(blocks, plan.chunks, strict=True) if chunks > 1):
            self._add_helper("survey_f32", (surveyed,), (_SPLIT_THREADS,), *jobs, source="split_f32")
        forecasting = np.array([(0, 0, fallback.all_tiles, gemm.batch, plan.counter_bytes // 4)], FORECASTING)
        self._link(forecasting["arrivals"], _Place(_COUNTERS))
        self._link(forecasting["outlook"], self._scratch["doubts"])
        self._add_helper("split_f32", (FORECAST_SAMPLES + sum(blocks),), (_SPLIT_THREADS,), *jobs, forecasting)
        return parts

    def _describe_hybrid(self, hybrid: np.ndarray, fallback: Plan) -> None:
        tiling, (*strides, alpha, beta) = fallback.variant.tiling, self._scaling
        shifts = (extent.bit_length() - 1 for extent in (tiling.m, tiling.n))
        hybrid[0] = 0, 0, 0, 0, 0, 0, *strides, alpha, beta, *shifts, *fallback.tiles_of_c, fallback.gemm.batch
        parts = {"rows": "rows", "columns": "columns", "row_parts": "a", "column_parts": "b", "outlook": "doubts"}
        for field, part in parts.items():
            self._link(hybrid[field], self._scratch[part])
        self._link(hybrid["addend"], _Place(_ADDEND))

    def _add_summing(self, c: _Operand) -> None:
        gemm = self._plan.gemm
        job = np.array([(0, 0, c.stride, gemm.m, gemm.n, gemm.batch, self._plan.splits)], SUMMING)
        self._link(job["partial"], self._scratch["partial"])
        self._link(job["c"], c.place)
        blocks = ceil_div(gemm.batch * gemm.m * gemm.n, _HELPER_THREADS)
        self._add_helper("sum_splits", (blocks,), (_HELPER_THREADS,), job, ELEMENT=self._plan.variant.output)

    def _add_product(self, plan: Plan, operands: tuple[_Operand, ...], timestamps: bool = False) -> cupy.RawKernel:
        variant = plan.variant
        kernel = _load(variant, timestamps, self._ptx_for)
        problem = _problem(plan, operands)
        for name, operand in zip("abc", operands, strict=True):
            self._link(problem[name]["data"], operand.place)
        if timestamps:
            self._link(problem["stamps"], _Place(_STAMPS))
        if self._plan.fallback:
            self._describe_hybrid(problem["hybrid"], self._plan.fallback)
        if variant.grouped:
            self._link(problem["groups"]["ends"], _Place(_ENDS))
        if plan.claims:
            self._link(problem["groups"]["claims"], _Place(_COUNTERS))
        if variant.stream_k:
            self._link(problem["stream"]["partials"], self._scratch["partial"])
            self._link(problem["stream"]["arrivals"], _Place(_COUNTERS))
        arguments = (*self._tensor_maps(variant, *operands), problem, *self._scales())
        self._launches.append(
            Launch(kernel, (plan.grid,), (variant.threads,), arguments, variant.shared_bytes, self._dependent)
        )
        return kernel

    def _scales(self) -> list[np.ndarray]:
        if self._plan.gemm.dtype != "fp8":
            return []
        found = []
        for layout, buffer in zip(self._plan.gemm.scale_layouts, (_A_SCALES, _B_SCALES), strict=True):
            found.append(np.array([(0, layout.size, layout.line_step, layout.k_step)], FACTORS))
            self._link(found[-1]["data"], _Place(buffer))
        return found

    def _tensor_maps(self, variant: Variant, a: _Operand, b: _Operand, c: _Operand) -> list[np.ndarray]:
        """With the boxes of `OperandTile` in kernels/common/ring.cuh and `Staging` in wgmma_epilogue.cuh."""
        if not variant.tma:
            return []
        tiling, width = variant.tiling, INPUT_BYTES[variant.element]
        loaded, swizzled = tensor_maps.SWIZZLED_BYTES // width, tensor_maps.SWIZZLED_BYTES // 2
        sides = zip((a, b), variant.k_major, (tiling.m, tiling.n), (tiling.cluster_n, tiling.cluster), strict=True)
        maps = []
        for operand, k_major, extent, sharers in sides:
            if variant.grouped and operand is a:
                rows, edge_rows = extent // sharers, _GROUP_EDGE_ROWS
            else:
                rows = min(extent // sharers, operand.rows) if k_major else tiling.k // sharers
                edge_rows = operand.rows % rows if k_major else 0
            maps.append(self._tensor_map(operand, rows, loaded, width))
            maps.append(self._tensor_map(operand, edge_rows, loaded, width) if edge_rows else maps[-1])
        if variant.transposed:
            maps.append(self._tensor_map(c, tiling.n // 2, _ROWS_PER_WARP))
        elif variant.c_aligned:
            maps.append(self._tensor_map(c, 8, tiling.n if tiling.n % swizzled else swizzled))
        elif variant.family.tma_stores:
            maps.append(tensor_maps.UNUSED)
        return maps


def _load(variant: Variant, timestamps: bool, ptx_for: Capability | None) -> cupy.RawKernel:
    kernel = loader.load_kernel(variant.source, variant.entry, variant.defines(timestamps), ptx_for=ptx_for)
    kernel.max_dynamic_shared_size_bytes = variant.shared_bytes
    if variant.slim:
        # An SM changes its split between L1 and shared memory only when it is empty.
        kernel.preferred_shared_memory_carveout = 100
    return kernel


def _problem(plan: Plan, operands: tuple[_Operand, ...]) -> np.ndarray:
    """All but its pointers."""
    gemm, tiling = plan.oriented, plan.variant.tiling
    matrices = ((0, operand.stride, operand.rows * operand.stride) for operand in operands)
    sizes = gemm.m, gemm.n, plan.depth, plan.splits, min(plan.split_length, MAX_DIMENSION), plan.tiles
    rows, columns = plan.tiles_of_c
    order = bands(rows // tiling.cluster, columns // tiling.cluster_n, tiling.band)
    k_tiles = plan.streamed_tiles // tiling.cluster_blocks * plan.k_tiles
    stream = 0, 0, plan.whole_tiles, k_tiles, divisor(plan.k_tiles), divisor(plan.share_length or 1)
    groups = 0, 0, gemm.groups or 0, divisor(columns // tiling.cluster_n)
    return np.array([(*matrices, 0, *sizes, order, 0, stream, 0, groups)], PROBLEM)


def _power_of_two(at_least: int) -> int:
    return 1 << max(at_least - 1, 0).bit_length()

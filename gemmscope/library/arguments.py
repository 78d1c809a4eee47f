"""The structs of our GEMM kernels as NumPy types."""

from typing import NamedTuple

import numpy as np

from gemmscope.core.integers import ceil_div


class Matrix(NamedTuple):
    """A batch of row-major matrices on the GPU. The stride is in elements."""

    address: int
    rows: int
    columns: int
    stride: int


_MATRIX = np.dtype([("data", "u8"), ("stride", "i8"), ("batch_stride", "i8")])
_DIVISOR = np.dtype([(name, "u4") for name in ("value", "multiplier", "shift")])
_BANDS = np.dtype(
    [("columns", "u4"), ("last", "u4")] + [(name, _DIVISOR) for name in ("per_matrix", "per_band", "last_height")]
)

_STREAM_K = np.dtype(
    [("partials", "u8"), ("arrivals", "u8"), ("whole_tiles", "u4"), ("k_tiles", "u4")]
    + [(name, _DIVISOR) for name in ("per_tile", "per_share")]
)

# kernels/common/doubts.cuh
FORECAST_SAMPLES, MOST_DOUBTS = 16, 30
DOUBTS = np.dtype([("count", "u4"), ("places", "u2", MOST_DOUBTS)])
_HYBRID = np.dtype(
    [(name, "i8") for name in ("rows", "columns", "row_parts", "column_parts", "outlook")]
    + [(name, "i8") for name in ("addend", "addend_stride", "addend_batch_stride")]
    + [(name, "f4") for name in ("alpha", "beta")]
    + [(name, "u4") for name in ("row_shift", "column_shift", "tiles_down", "tiles_across", "batch")],
    align=True,
)

# kernels/common/problem.cuh
_GROUPS = np.dtype([("ends", "u8"), ("claims", "u8"), ("count", "u4"), ("columns", _DIVISOR)], align=True)
PROBLEM = np.dtype(
    [(name, _MATRIX) for name in "abc"]
    + [("stamps", np.dtype("u8"))]
    + [(name, np.dtype("i4")) for name in ("m", "n", "k", "splits", "split_length", "tiles")]
    + [("bands", _BANDS), ("padding", np.dtype("u4")), ("stream", _STREAM_K), ("hybrid", _HYBRID), ("groups", _GROUPS)],
    align=True,
)

# kernels/common/fp8_scales.cuh. The kernel takes two, for A and for B.
FACTORS = np.dtype([(name, "i8") for name in ("data", "matrix_step", "line_step", "k_step")])

# kernels/common/timestamps.cuh
STAMP = np.dtype(
    [("block", "u4"), ("sm", "u4")] + [(name, "u8") for name in ("start_ns", "start_cycle", "end_ns", "end_cycle")]
)

# kernels/repack.cu
REPACKING = np.dtype(
    [(name, "i8") for name in ("source", "target", "rows", "row_length", "source_stride", "target_stride")]
)

# kernels/split_f32.cu
SPLITTING = np.dtype(
    [(name, "i8") for name in ("source", "parts", "lines", "surveys", "line_step", "k_step", "batch_step")]
    + [(name, "u4") for name in ("count", "k", "block_lines", "strips", "chunks", "chunk_length", "blocks")],
    align=True,
)
FORECASTING = np.dtype(
    [(name, "i8") for name in ("outlook", "arrivals")] + [(name, "u4") for name in ("tiles", "batch", "counters")],
    align=True,
)

# kernels/sum_splits.cu
SUMMING = np.dtype(
    [(name, "i8") for name in ("partial", "c", "stride")] + [(name, "u4") for name in ("m", "n", "batch", "splits")]
)


def divisor(value: int) -> tuple[int, int, int]:
    """The value, and the multiplier and the shift that divide by it."""
    shift = 31 + (value - 1).bit_length()
    return value, ceil_div(1 << shift, value), shift


def bands(rows: int, columns: int, height: int) -> tuple[object, ...]:
    """For a C of that many rows and columns of tiles."""
    last = (rows - 1) // height
    return columns, last, *map(divisor, (rows * columns, min(height, rows) * columns, rows - last * height))

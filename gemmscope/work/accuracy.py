"""Which elements of a result are checked, and how far off a right result may be."""

import math

import numpy as np
from numpy.typing import NDArray

from gemmscope.core.gemm import Gemm

_MOST_ELEMENTS = 2**15
_MOST_PRODUCTS = 2**28
_GROUPED_COLUMNS = 64
_ROUNDING = {"f64": 2**-53, "f32": 2**-24, "tf32": 2**-10, "f16": 2**-11, "bf16": 2**-8, "fp8": 2**-8}
_ROUNDING |= {"c64": _ROUNDING["f32"], "c128": _ROUNDING["f64"]}
# cuBLASLt's GELU may use the hardware's approximate tanh.
_GELU_ROUNDING = 2**-11


def tolerance(gemm: Gemm, *, tf32_forced: bool = False) -> float:
    """The largest error of one element, relative to the size of its terms. A wrong element is off by about 1."""
    if gemm.dtype == "i8":
        return 0.0
    rounding = _ROUNDING[gemm.dtype]
    if gemm.dtype in ("f32", "c64") and (gemm.trades_accuracy or (tf32_forced and not gemm.entry.ours)):
        rounding = _ROUNDING["bf16" if gemm.compute == "32f-fast-16bf" else "tf32"]
    if "gelu" in gemm.epilogue:
        rounding = max(rounding, _GELU_ROUNDING)
    if gemm.compute.startswith("16f"):
        return min(0.9, 8 * rounding * (1 + math.sqrt(gemm.k)))
    summing = _ROUNDING["f64" if gemm.dtype in ("f64", "c128") else "f32"]
    if gemm.fastaccum:
        # Hopper's FP8 accumulators keep 13 bits, and take in 32 products at a time.
        return min(0.9, 8 * rounding + 2**-13 * gemm.k / 8)
    # Tensor cores truncate as they accumulate, so that error grows with K and not with its root.
    return min(0.9, 8 * rounding + summing * (16 * math.sqrt(gemm.k) + gemm.k / 4))


def apply_epilogue(gemm: Gemm, values: np.ndarray) -> np.ndarray:
    """The activation, with GELU in its tanh form, as in cuBLASLt."""
    if "gelu" in gemm.epilogue:
        return values / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (values + 0.044715 * values**3)))
    return np.maximum(values, 0) if "relu" in gemm.epilogue else values


def group_of(gemm: Gemm, rows: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each row of C, the group whose B it is made from: 0 without groups."""
    return np.searchsorted(gemm.group_ends, rows, side="right")


def sampled_elements(gemm: Gemm) -> NDArray[np.int64]:
    """Batch, row and column of each element to check: all of a small result, a lattice over a large one."""
    room = max(64, min(_MOST_ELEMENTS, _MOST_PRODUCTS // gemm.k))
    generator = np.random.default_rng(0)
    extents = (gemm.batch, gemm.m, gemm.n)
    picks: dict[int, NDArray[np.int64]] = {}
    # Short axes choose first, and leave what they do not need to the long ones.
    for done, axis in enumerate(np.argsort(extents)):
        count = min(extents[axis], max(2, int(room ** (1 / (3 - done)) + 1e-9)))
        edges = np.arange(count + 1) * extents[axis] // count
        picks[axis] = generator.integers(edges[:-1], edges[1:])
        picks[axis][[0, -1]] = 0, extents[axis] - 1
        room //= count
    if gemm.groups:
        # A wrong kernel most likely takes the neighbour's B for a group's first or last row.
        ends = np.array(gemm.group_ends)
        picks[1] = np.union1d(picks[1], np.clip([ends - 1, ends], 0, gemm.m - 1))
        picks[2] = picks[2][np.unique(np.linspace(0, len(picks[2]) - 1, _GROUPED_COLUMNS).astype(int))]
    return np.stack(np.meshgrid(picks[0], picks[1], picks[2], indexing="ij"), axis=-1).reshape(-1, 3)

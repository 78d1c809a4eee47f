"""Filling and reading GPU arrays of any precision, with the kernels of kernels/support/check.cu."""

import cupy
import numpy as np

from gemmscope.core.gemm import Gemm
from gemmscope.gpu.loader import load_kernel, sm_count

# The enum Element in kernels/support/elements.cuh, and bytes in each. A complex number is two elements.
_TYPES = {"f64": (0, 8), "f32": (1, 4), "f16": (2, 2), "bf16": (3, 2), "i8": (4, 1), "fp8": (5, 1), "i32": (6, 4)}
_TYPES |= {"tf32": _TYPES["f32"], "c64": _TYPES["f32"], "c128": _TYPES["f64"]}
THREADS = 256


def code(dtype: str) -> np.int32:
    return np.int32(_TYPES[dtype][0])


def bias_type(gemm: Gemm) -> str:
    """cuBLASLt takes the bias in C's type, but for fp8 in 16 bits only."""
    return "bf16" if (gemm.dtype, gemm.output_type) == ("fp8", "f32") else gemm.output_type


def empty(count: int, dtype: str) -> cupy.ndarray:
    return cupy.empty(count * _TYPES[dtype][1], np.uint8)


def fill_random(array: cupy.ndarray, dtype: str, seed: int, scale: float = 1) -> None:
    count = np.int64(array.nbytes // _TYPES[dtype][1])
    over_the_gpu("gemmscope_fill", array, count, code(dtype), np.uint64(seed), np.float32(scale))


def spread(array: cupy.ndarray, dtype: str, stride: int, seed: int, lines: float, each: float, zeros: float) -> None:
    """Scale each row, column and element by a log-normal factor, whose log2 has these standard deviations."""
    sizes = np.int64(array.nbytes // _TYPES[dtype][1]), np.int64(stride)
    over_the_gpu(
        "gemmscope_spread", array, *sizes, code(dtype), np.uint64(seed), *map(np.float32, (lines, each, zeros))
    )


def gather(array: cupy.ndarray, dtype: str, places: np.ndarray) -> np.ndarray:
    """The elements at these places, as doubles."""
    values = cupy.empty(places.size, np.float64)
    over_the_gpu("gemmscope_gather", array, code(dtype), cupy.asarray(places.ravel()), np.int64(places.size), values)
    return values.get().reshape(places.shape)


def blocks() -> int:
    return 8 * sm_count()


def over_the_gpu(entry: str, *arguments: object) -> None:
    load_kernel("support/check.cu", entry)((blocks(),), (THREADS,), arguments)

"""Tensor maps, which tell TMA the shape of a matrix and of the boxes to move."""

import ctypes
from collections.abc import Callable
from functools import partial

import numpy as np
from cuda.bindings import driver

from gemmscope.core.base import Refusal
from gemmscope.library.arguments import Matrix

_TENSOR_MAP = np.dtype([("words", "u8", 16)])
_ALIGNMENT = 64
# The width of the swizzle that wgmma reads.
SWIZZLED_BYTES = 128

UNUSED = np.zeros(1, _TENSOR_MAP)


def tensor_map(matrix: Matrix, batch: int, box_rows: int, box_columns: int, width: int = 2) -> np.ndarray:
    """A kernel argument for a batch of matrices whose rows start on 16 bytes. An element has `width` bytes."""
    row_bytes, swizzled = matrix.stride * width, box_columns * width == SWIZZLED_BYTES
    swizzles = driver.CUtensorMapSwizzle
    status, encoded = driver.cuTensorMapEncodeTiled(
        getattr(driver.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_UINT{8 * width}"),
        3,
        matrix.address,
        [driver.cuuint64_t(size) for size in (matrix.columns, matrix.rows, batch)],
        [driver.cuuint64_t(stride) for stride in (row_bytes, matrix.rows * row_bytes)],
        [driver.cuuint32_t(size) for size in (box_columns, box_rows, 1)],
        [driver.cuuint32_t(1)] * 3,
        driver.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        swizzles.CU_TENSOR_MAP_SWIZZLE_128B if swizzled else swizzles.CU_TENSOR_MAP_SWIZZLE_NONE,
        driver.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        driver.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    )
    if status != driver.CUresult.CUDA_SUCCESS:
        raise Refusal(f"the driver has no tensor map for a {matrix.rows}×{matrix.columns} matrix: {status.name}")
    # The driver edits a map only where it starts on 64 bytes.
    room = np.empty(_TENSOR_MAP.itemsize + _ALIGNMENT, np.uint8)
    argument = np.frombuffer(room, _TENSOR_MAP, 1, offset=-room.ctypes.data % _ALIGNMENT)
    ctypes.memmove(argument.ctypes.data, encoded.getPtr(), _TENSOR_MAP.itemsize)
    return argument


def mover(argument: np.ndarray) -> Callable[[int], object]:
    """A function that points that tensor map at another address."""
    return partial(driver.cuTensorMapReplaceAddress, driver.CUtensorMap(_ptr=argument.ctypes.data))

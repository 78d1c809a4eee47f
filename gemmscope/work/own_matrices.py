"""The user's matrices on the GPU: rounded into a GEMM's operands, and multiplied from their values as saved.

The GEMM may be padded with zeros in N and K. Its M may be any: A's rows then repeat, or end early.
"""

import functools
import math
import weakref
from collections.abc import Sequence

import cupy
import numpy as np

from gemmscope.core.base import MeasurementError
from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import DECADES, Accuracy, Losses
from gemmscope.core.matrices import Matrices
from gemmscope.gpu.loader import load_kernel
from gemmscope.work import elements
from gemmscope.work.memory import require_memory
from gemmscope.work.quantize import Quantizer

_LEAST_NORMAL = {"f64": 2.0**-1022, "f32": 2.0**-126, "bf16": 2.0**-126, "f16": 2.0**-14}
# The struct View of kernels/support/own_matrices.cu.
_VIEW = np.dtype([("fields", np.int64, 9)])

Pair = Sequence[cupy.ndarray]
"""For A and for B."""


class OwnMatrices:
    def __init__(self, matrices: Matrices) -> None:
        self._m, self._n, self._k = m, n, k = matrices.m, matrices.n, matrices.k
        require_memory(8 * (m * k + k * n + 2 * m * n), "the FP64 reference needs")
        self._values = [cupy.asarray(array.astype(np.float64, copy=False)) for array in matrices.arrays()]

    def load(self, gemm: Gemm, inputs: Pair, scales: Pair | None, first_row: int = 0) -> None:
        for side, array in enumerate(inputs):
            if gemm.dtype == "fp8":
                source = self.rounded(gemm, side, "f32", first_row)
                Quantizer(gemm, side, source, "f32", array, scales[side] if scales else None).launch()
            else:
                _over_the_gpu("round", self._view(gemm, side, first_row), array, elements.code(gemm.dtype))

    def rounded(self, gemm: Gemm, side: int, dtype: str, first_row: int = 0) -> cupy.ndarray:
        """A (side 0) or B (side 1), laid out as the GEMM has it, in another type."""
        array = elements.empty(math.prod(gemm.storage[side][:2]), dtype)
        _over_the_gpu("round", self._view(gemm, side, first_row), array, elements.code(dtype))
        return array

    def accuracy(self, gemm: Gemm, inputs: Pair, scales: Pair | None, c: cupy.ndarray) -> Accuracy:
        by_thread = cupy.empty((elements.blocks() * elements.THREADS, 4), np.float64)
        tallies = _zeros(DECADES + 2)
        result = c, elements.code(gemm.output_type), np.float64(_LEAST_NORMAL[gemm.output_type])
        shape = map(np.int64, (self._m, self._n, gemm.n))
        _over_the_gpu("compare", *result, self._exact, *shape, np.int32(DECADES), by_thread, tallies)
        squared_errors, squared_values, largest, places = by_thread.get().T
        *decades, not_finite, flushed = tallies.get().tolist()
        norm = math.sqrt(squared_values.sum()) or 1
        row, column = divmod(int(places[largest.argmax()]), self._n)
        a, b = (self._losses(gemm, side, inputs[side], scales[side] if scales else None) for side in (0, 1))
        return Accuracy(
            norm=math.sqrt(squared_errors.sum()) / norm,
            worst=largest.max() * math.sqrt(sum(decades)) / norm,
            worst_at=(row, column),
            decades=tuple(decades),
            not_finite=not_finite,
            flushed=flushed,
            inputs=(a, b),
        )

    @functools.cached_property
    def _exact(self) -> cupy.ndarray:
        exact = cupy.empty((self._m * self._n, 2), np.float64)
        _over_the_gpu("whole_reference", *self._values, *map(np.int64, (self._m, self._n, self._k)), exact)
        return exact

    def _losses(self, gemm: Gemm, side: int, array: cupy.ndarray, scales: cupy.ndarray | None) -> Losses:
        layout, tallies = gemm.scale_layouts[side], _zeros(4)
        steps = map(np.int64, (layout.lines_per_factor, layout.line_step, layout.k_step))
        factors = np.uint64(0) if scales is None else scales
        _over_the_gpu("losses", self._view(gemm, side), array, elements.code(gemm.dtype), factors, *steps, tallies)
        nonzero, overflowed, flushed, wrong = tallies.get().tolist()
        if wrong:
            raise MeasurementError(f"wrong result: {wrong:,} values of {'AB'[side]} are not their nearest in FP8")
        return Losses(nonzero=nonzero, overflowed=overflowed, flushed=flushed)

    def _view(self, gemm: Gemm, side: int, first_row: int = 0) -> np.ndarray:
        m, n, k = self._m, self._n, self._k
        of_b = (k, n, n, 1) if gemm.layout[1] == "N" else (n, k, 1, n)
        shape, repetition = ((m, k, k, 1), (first_row, 1)) if side == 0 else (of_b, (0, 0))
        fields = (self._values[side].data.ptr, *shape, *gemm.storage[side][:2], *repetition)
        return np.array(fields, np.int64).view(_VIEW)


_uploaded: weakref.WeakValueDictionary[tuple[object, ...], OwnMatrices] = weakref.WeakValueDictionary()


def on_the_gpu(matrices: Matrices) -> OwnMatrices:
    """All precisions share one copy and one reference, for as long as any holds them."""
    key = matrices.digest, matrices.m, matrices.n, matrices.k, matrices.dtype
    if (found := _uploaded.get(key)) is None:
        found = _uploaded[key] = OwnMatrices(matrices)
    return found


def differences(one: cupy.ndarray, other: cupy.ndarray, width: int) -> int:
    """How many elements of `width` bytes differ, as far as both arrays go."""
    found, count = _zeros(1), min(one.nbytes, other.nbytes) // width
    _over_the_gpu("differences", one, other, np.int64(count), np.int32(width // 2), found)
    return int(found.get()[0])


def _zeros(count: int) -> cupy.ndarray:
    return cupy.asarray(np.zeros(count, np.uint64))


def _over_the_gpu(entry: str, *arguments: object) -> None:
    load_kernel("support/own_matrices.cu", f"gemmscope_{entry}")((elements.blocks(),), (elements.THREADS,), arguments)

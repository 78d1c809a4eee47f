"""Every element of the product of the user's matrices, from their values as they were saved."""

import math

import cupy
import numpy as np

from gemmscope.core.base import MeasurementError
from gemmscope.core.kernel import DECADES, Accuracy
from gemmscope.core.matrices import Matrices
from gemmscope.work import elements
from gemmscope.work.memory import require_memory


class WholeReference:
    def __init__(self, matrices: Matrices) -> None:
        m, n, k = matrices.m, matrices.n, matrices.k
        require_memory(8 * (m * k + k * n + 2 * m * n), "the FP64 reference needs")
        self._shape = m, n
        self._inputs = [cupy.asarray(array.astype(np.float64)) for array in matrices.arrays()]
        self._exact = cupy.empty((m * n, 2), np.float64)
        elements.over_the_gpu("gemmscope_whole_reference", *self._inputs, *map(np.int64, (m, n, k)), self._exact)

    def round_into(self, a: cupy.ndarray, b: cupy.ndarray, dtype: str) -> None:
        for source, target in zip(self._inputs, (a, b), strict=True):
            elements.over_the_gpu("gemmscope_round", source, np.int64(source.size), target, elements.code(dtype))

    def accuracy(self, c: cupy.ndarray, dtype: str) -> Accuracy:
        count = math.prod(self._shape)
        by_thread = cupy.empty((elements.blocks() * elements.THREADS, 4), np.float64)
        tallies = cupy.asarray(np.zeros(DECADES + 1, np.uint64))
        arguments = (c, elements.code(dtype), self._exact, np.int64(count), np.int32(DECADES), by_thread, tallies)
        elements.over_the_gpu("gemmscope_compare", *arguments)
        squared_errors, squared_values, largest, places = by_thread.get().T
        *decades, not_finite = tallies.get().tolist()
        if not_finite == count:
            raise MeasurementError(f"every element of the product of your matrices overflows {dtype}")
        norm = math.sqrt(squared_values.sum()) or 1
        row, column = divmod(int(places[largest.argmax()]), self._shape[1])
        return Accuracy(
            norm=math.sqrt(squared_errors.sum()) / norm,
            worst=largest.max() * math.sqrt(count - not_finite) / norm,
            worst_at=(row, column),
            decades=tuple(decades),
            not_finite=not_finite,
        )

"""y = 2x + 1 in FP32: a kernel that is bound by memory alone, as activations and casts are."""

import math

import cupy
import numpy as np

from gemmscope.core.base import Refusal
from gemmscope.core.operation import Operation
from gemmscope.gpu.loader import load_kernel
from gemmscope.gpu.protocol import Stream
from gemmscope.work import elements
from gemmscope.work.memory import require_memory
from gemmscope.work.patches import Patches
from gemmscope.work.protocol import Work

_THREADS = 256
_VECTOR_BYTES = 16


class Elementwise(Work):
    def __init__(self, size: int) -> None:
        self._x, self._y = (cupy.empty(size, np.uint8) for _ in "xy")
        self._kernel = load_kernel("support/elementwise.cu", "elementwise")
        elements.fill_random(self._x, "f32", seed=0)
        self._patches = Patches(size)
        count, length = self._patches.shape
        self._inputs = np.random.default_rng(0).standard_normal((count, length // 4), np.float32)
        self._patches.write(self._x.data.ptr, self._inputs)

    def launch(self, stream: Stream) -> None:
        vectors = self._x.nbytes // _VECTOR_BYTES
        blocks = math.ceil(vectors / _THREADS)
        self._kernel((blocks,), (_THREADS,), (self._x, self._y, np.int64(vectors)), stream=stream)

    def poison(self) -> None:
        self._patches.poison(self._y.data.ptr)

    def verify(self) -> float:
        self._patches.require(self._y.data.ptr, 2 * self._inputs + 1)
        return 0


def prepare(spec: Operation, slot: int) -> Elementwise:
    if not spec.size or spec.size % _VECTOR_BYTES:
        raise Refusal(f"elementwise needs a size that is a multiple of {_VECTOR_BYTES} bytes")
    require_memory(2 * spec.size, "its two arrays need")
    return Elementwise(spec.size)

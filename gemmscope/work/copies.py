"""cudaMemcpyAsync between host and device, or within the device."""

import os
from typing import Any

import cupy
import numpy as np

from gemmscope.core.base import Refusal
from gemmscope.core.notation import format_bytes
from gemmscope.core.operation import Operation
from gemmscope.gpu.protocol import Stream
from gemmscope.work.memory import require_memory
from gemmscope.work.patches import Patches
from gemmscope.work.protocol import Work


class Copy(Work):
    def __init__(self, spec: Operation, size: int) -> None:
        self._size = size
        self._memory: list[Any] = []
        self._source, self._target = (self._allocate(side, spec.host) for side in spec.kernel.split("2"))
        self.blocks_host = spec.host == "pageable"
        self._patches = Patches(size)
        self._contents = np.random.default_rng(0).integers(0xFF, size=self._patches.shape, dtype=np.uint8)
        self._patches.write(self._source, self._contents)

    def launch(self, stream: Stream) -> None:
        runtime = cupy.cuda.runtime
        runtime.memcpyAsync(self._target, self._source, self._size, runtime.memcpyDefault, stream.ptr)

    def poison(self) -> None:
        self._patches.poison(self._target)

    def verify(self) -> float:
        self._patches.require(self._target, self._contents)
        return 0

    def _allocate(self, side: str, host: str) -> int:
        if side == "d":
            require_memory(self._size, "the copy needs")
            self._memory.append(cupy.empty(self._size, np.uint8))
            return self._memory[-1].data.ptr
        most = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 16 // 2**20 * 2**20
        if self._size > most:
            raise Refusal(f"a copy may take a sixteenth of the host's memory, which is {format_bytes(most, ' ')}")
        if host == "pinned":
            # Not from CuPy's pool, which rounds up to a power of two and gives nothing back.
            self._memory.append(cupy.cuda.PinnedMemory(self._size))
            return self._memory[-1].ptr
        # Ones, since the pages of an array that was never written do not exist yet.
        self._memory.append(np.ones(self._size, np.uint8))
        return self._memory[-1].ctypes.data


def prepare(spec: Operation, slot: int) -> Copy:
    assert spec.size
    return Copy(spec, spec.size)

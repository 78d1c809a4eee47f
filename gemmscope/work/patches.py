"""The check of work that only streams through memory: patches spread over its arrays, both ends among them."""

import cupy
import numpy as np

from gemmscope.core.base import MeasurementError

_MOST = 16
_BYTES = 4096


class Patches:
    """Addresses may be the host's or the device's. Every method waits for the whole GPU."""

    def __init__(self, size: int) -> None:
        count = max(1, min(_MOST, size // (2 * _BYTES)))
        length = _BYTES if count > 1 else size
        self.shape = count, length
        self._starts = [(size - length) * index // (count - 1) // 4 * 4 for index in range(count - 1)] + [size - length]

    def write(self, address: int, contents: np.ndarray) -> None:
        for start, patch in zip(self._starts, contents, strict=True):
            _copy(address + start, patch.ctypes.data, patch.nbytes)

    def poison(self, address: int) -> None:
        self.write(address, np.full(self.shape, 0xFF, np.uint8))

    def read(self, address: int) -> np.ndarray:
        contents = np.empty(self.shape, np.uint8)
        for start, patch in zip(self._starts, contents, strict=True):
            _copy(patch.ctypes.data, address + start, patch.nbytes)
        return contents

    def require(self, address: int, contents: np.ndarray) -> None:
        for start, patch, found in zip(self._starts, contents, self.read(address), strict=True):
            if not np.array_equal(found.view(patch.dtype), patch):
                raise MeasurementError(f"wrong result in the {patch.nbytes:,} bytes from byte {start:,}")


def _copy(target: int, source: int, size: int) -> None:
    cupy.cuda.runtime.deviceSynchronize()
    cupy.cuda.runtime.memcpy(target, source, size, cupy.cuda.runtime.memcpyDefault)
    cupy.cuda.runtime.deviceSynchronize()

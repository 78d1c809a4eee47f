"""A kernel launch whose arguments are packed once, so that enqueueing it is one call of the driver.

CuPy's own launch repacks them every time, and does not offer programmatic dependent launch.
"""

import ctypes
from collections.abc import Sequence

import cupy
import numpy as np
from cuda.bindings import driver

_DEPENDENT = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION


class Launch:
    """Each argument is a one-element array that is passed by value, as it stands at each `enqueue`.

    A `dependent` kernel may start before the one ahead of it ends: see kernels/ptx/dependent_launch.cuh.
    """

    def __init__(
        self,
        kernel: cupy.RawKernel,
        grid: Sequence[int],
        block: Sequence[int],
        arguments: Sequence[np.ndarray],
        shared_bytes: int = 0,
        dependent: bool = False,
    ) -> None:
        self._function = driver.CUfunction(kernel.kernel.ptr)
        self._arguments = arguments
        self._pointers = (ctypes.c_void_p * len(arguments))(*(argument.ctypes.data for argument in arguments))
        self._address = ctypes.addressof(self._pointers)
        self._stream = 0
        self._config = config = driver.CUlaunchConfig()
        config.gridDimX, config.gridDimY, config.gridDimZ = (*grid, 1, 1)[:3]
        config.blockDimX, config.blockDimY, config.blockDimZ = (*block, 1, 1)[:3]
        config.sharedMemBytes = shared_bytes
        if dependent:
            attribute = driver.CUlaunchAttribute()
            attribute.id = _DEPENDENT
            attribute.value.programmaticStreamSerializationAllowed = 1
            config.attrs, config.numAttrs = [attribute], 1

    def enqueue(self, stream: int) -> None:
        if stream != self._stream:
            self._config.hStream = self._stream = stream
        (status,) = driver.cuLaunchKernelEx(self._config, self._function, self._address, 0)
        if status:
            raise cupy.cuda.driver.CUDADriverError(int(status))

"""The versions of the driver and of CUDA's libraries. Each function imports only what it asks."""

import ctypes
from importlib import metadata

from gemmscope.core.base import Refusal


def driver() -> str:
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise Refusal("no NVIDIA driver is installed") from None
    number = ctypes.c_int()
    library.cuDriverGetVersion(ctypes.byref(number))
    supported = f"CUDA {number.value // 1000}.{number.value % 1000 // 10}"
    needed = int(metadata.version("cuda-bindings").split(".")[0])
    if number.value // 1000 < needed:
        raise Refusal(f"it is too old: it supports {supported}, and the installed packages are for CUDA {needed}")
    return f"supports {supported}"


def nvrtc() -> str:
    from cuda.bindings import nvrtc

    return "{1}.{2}".format(*nvrtc.nvrtcVersion())


def cublas() -> str:
    from nvmath.bindings import cublas

    # The properties MAJOR_VERSION, MINOR_VERSION and PATCH_LEVEL.
    return ".".join(str(cublas.get_property(part)) for part in range(3))

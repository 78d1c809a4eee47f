"""Compiled kernels, loaded on the current GPU and ready to launch through CuPy."""

import functools
import tempfile
from typing import Literal

import cupy

from gemmscope.core.registry import Capability
from gemmscope.gpu.compiler import Defines, architecture, compile_source

_SM_COUNT = cupy.cuda.runtime.cudaDevAttrMultiProcessorCount


def capability() -> Capability:
    digits = cupy.cuda.Device().compute_capability
    return int(digits[:-1]), int(digits[-1])


def sm_count() -> int:
    return cupy.cuda.runtime.deviceGetAttribute(_SM_COUNT, cupy.cuda.runtime.getDevice())


def load_kernel(
    source: str, entry: str, defines: Defines | None = None, *, ptx_for: Capability | None = None
) -> cupy.RawKernel:
    """The `extern "C"` function `entry` of a file under kernels/.

    With `ptx_for`, the code is built as PTX for that older architecture and translated by the driver.
    """
    macros = tuple(sorted((defines or {}).items()))
    device = cupy.cuda.runtime.getDevice()
    if ptx_for:
        return _load(device, source, entry, macros, "sm_{}{}".format(*ptx_for), "ptx")
    return _load(device, source, entry, macros, architecture(capability()), "cubin")


@functools.cache
def _load(
    device: int,
    source: str,
    entry: str,
    macros: tuple[tuple[str, int | str], ...],
    arch: str,
    target: Literal["cubin", "ptx"],
) -> cupy.RawKernel:
    # CuPy's own compile step forces -arch=sm_90 and -ftz=true, and it loads finished code only from a path.
    with tempfile.NamedTemporaryFile(suffix=f".{target}") as file:
        file.write(compile_source(source, dict(macros), arch, target))
        file.flush()
        return cupy.RawModule(path=file.name).get_function(entry)

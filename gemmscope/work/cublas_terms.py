"""What cuBLAS and cuBLASLt share: their numbers for types, their workspace, and why they refuse a call."""

import re
import weakref

import cupy
import numpy as np

from gemmscope.core.base import Refusal
from gemmscope.core.gemm import COMPUTE_TYPES, Gemm
from gemmscope.work.memory import require_memory

# What NVIDIA recommends for Hopper.
WORKSPACE_BYTES = 32 * 2**20
# CUBLAS_STATUS_INVALID_VALUE, ARCH_MISMATCH and NOT_SUPPORTED.
REFUSING_STATUSES = (7, 8, 15)
# cudaDataType and cublasComputeType_t. CuPy names only some of their values.
DATA_TYPES = {"f64": 1, "f32": 0, "f16": 2, "bf16": 14, "i8": 3, "fp8": 28, "i32": 10, "c64": 4, "c128": 5}
_COMPUTE = {
    "16f": 64,
    "16f-pedantic": 65,
    "32f": 68,
    "32f-pedantic": 69,
    "64f": 70,
    "64f-pedantic": 71,
    "32i": 72,
    "32i-pedantic": 73,
    "32f-fast-16f": 74,
    "32f-fast-16bf": 75,
    "32f-fast-tf32": 77,
    "32f-emulated": 78,
    "64f-emulated": 79,
}
_SCALAR = {"16f": np.float16, "32f": np.float32, "64f": np.float64, "32i": np.int32}
_COMPLEX_SCALAR = {"32f": np.complex64, "64f": np.complex128}

_workspaces: weakref.WeakValueDictionary[tuple[int, int], cupy.ndarray] = weakref.WeakValueDictionary()


def workspace(slot: int, size: int | None) -> cupy.ndarray:
    """The GEMMs of a slot never run together, so they share one."""
    size = WORKSPACE_BYTES if size is None else size
    if (found := _workspaces.get((slot, size))) is None:
        require_memory(size, "the workspace needs")
        found = _workspaces[slot, size] = cupy.empty(size, np.uint8)
    return found


def compute_type(gemm: Gemm) -> tuple[int, np.ndarray]:
    """cuBLAS's number for the compute type, and alpha = 1 and beta in the type that goes with it."""
    name = COMPUTE_TYPES[gemm.dtype][0] if gemm.compute == "auto" else gemm.compute
    return _COMPUTE[name], np.array([1, gemm.beta], (_COMPLEX_SCALAR if gemm.is_complex else _SCALAR)[name[:3]])


def refusal(gemm: Gemm, status: Exception) -> Refusal:
    """cuBLAS says only "not supported", so add the rule that the call most likely broke."""
    strides = [stride for _, _, stride in gemm.storage]
    if "emulated" in gemm.mode + gemm.compute:
        cause = "FP64 emulation needs CUDA 13.0 update 2, and BF16x9 compute capability 10.0 or 10.3"
    elif gemm.mode == "no-tensor":
        cause = f"it has no {gemm.dtype} kernel for this shape that stays off the tensor cores"
    elif gemm.dtype == "i8" and any(stride % 4 for stride in strides):
        cause = "i8 needs rows that are multiples of 4 elements"
    elif gemm.dtype in ("i8", "fp8") and (gemm.offset or gemm.offsetb or gemm.offsetc):
        cause = "8-bit inputs need pointers that are aligned to 16 bytes"
    elif gemm.scaling == "row":
        cause = "scaling=row needs cuBLAS 12.9 or newer, a Hopper GPU, the layout NT and a 16-bit output"
    elif gemm.scaling == "block" and (gemm.batch > 1 or gemm.batched):
        cause = "it has no batched kernel for scaling=block"
    elif gemm.scaling == "block":
        cause = "scaling=block needs cuBLAS 12.9 or newer, a Hopper GPU, the layout NT and rows aligned to 16 bytes"
    elif gemm.dtype == "fp8":
        cause = "fp8 needs the layout NT and sizes that are multiples of 16"
    else:
        cause = "it has no kernel for this combination of shape, types, alignment and epilogue"
    code = re.search(r"CUBLAS_STATUS_\w+", str(status))
    return Refusal(f"cuBLAS refuses this ({code[0] if code else status}): {cause}")

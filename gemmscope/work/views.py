"""A GEMM's operands as the arrays that a user's kernel takes: A [M, K], B [K, N] and C [M, N], after any batch.

With groups B is [groups, K, N], and the offsets follow.
"""

import contextlib
import functools
import importlib
import sys
from typing import Any

import cupy

from gemmscope.core.base import Refusal
from gemmscope.core.declaring import Arrays
from gemmscope.core.gemm import Gemm
from gemmscope.gpu.protocol import Stream
from gemmscope.work.operands import Operands

_TYPES = {"f64": "float64", "f32": "float32", "tf32": "float32", "f16": "float16", "i8": "int8", "i32": "int32"}
_TYPES |= {"c64": "complex64", "c128": "complex128"}
_TORCH_TYPES = _TYPES | {"bf16": "bfloat16", "fp8": "float8_e4m3fn"}
# NumPy has neither type, so CuPy's arrays hold their bits.
_CUPY_TYPES = _TYPES | {"bf16": "uint16", "fp8": "uint8"}


def library(arrays: Arrays) -> Any:
    try:
        return importlib.import_module(arrays)
    except ModuleNotFoundError:
        raise Refusal('arrays="torch" needs PyTorch in the environment that gemmscope runs in') from None


def of(gemm: Gemm, operands: Operands, arrays: Arrays) -> list[Any]:
    memories, dtypes = (operands.a, operands.b, operands.c), (gemm.dtype, gemm.dtype, gemm.output_type)
    found = []
    for index, (memory, dtype, letter) in enumerate(zip(memories, dtypes, gemm.layout + "N", strict=True)):
        rows, columns, stride = gemm.storage[index]
        if arrays == "torch":
            torch = library(arrays)
            flat = torch.from_dlpack(memory).view(getattr(torch, _TORCH_TYPES[dtype]))
        else:
            flat = memory.view(_CUPY_TYPES[dtype])
        stored = flat.reshape(-1, rows, stride)[:, :, :columns]
        view = stored.swapaxes(1, 2) if letter == "T" else stored
        found.append(view if gemm.batch > 1 or (gemm.groups and memory is operands.b) else view[0])
    if gemm.groups:
        found.append(library(arrays).from_dlpack(operands.ends) if arrays == "torch" else operands.ends)
    return found


def in_torch(stream: Stream) -> contextlib.AbstractContextManager[Any]:
    """Makes the stream PyTorch's current one, if PyTorch is in use."""
    torch = sys.modules.get("torch")
    return torch.cuda.stream(_torch_stream(stream.ptr)) if torch else contextlib.nullcontext()


@functools.cache
def _torch_stream(pointer: int) -> Any:
    cuda, device = sys.modules["torch"].cuda, cupy.cuda.Device().id
    return cuda.ExternalStream(pointer, device) if pointer else cuda.default_stream(device)

"""A GEMM's operands as the arrays that a user's kernel takes: A [M, K], B [K, N] and C [M, N], after any batch."""

import importlib
from typing import Any

from gemmscope.core.base import Refusal
from gemmscope.core.declaring import Arrays
from gemmscope.core.gemm import Gemm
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
    for memory, dtype, storage, letter in zip(memories, dtypes, gemm.storage, gemm.layout + "N", strict=True):
        rows, columns, stride = storage
        if arrays == "torch":
            torch = library(arrays)
            flat = torch.from_dlpack(memory).view(getattr(torch, _TORCH_TYPES[dtype]))
        else:
            flat = memory.view(_CUPY_TYPES[dtype])
        stored = flat.reshape(gemm.batch, rows, stride)[:, :, :columns]
        view = stored.swapaxes(1, 2) if letter == "T" else stored
        found.append(view if gemm.batch > 1 else view[0])
    return found

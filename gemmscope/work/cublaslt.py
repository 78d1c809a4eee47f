"""GEMMs through cuBLASLt, which alone offers fp8, epilogues and a way to mask out the tensor-core kernels."""

import functools
import math
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from nvmath.bindings import cublasLt as lt

from gemmscope.core.base import Refusal
from gemmscope.core.gemm import COMPUTE_TYPES, Gemm
from gemmscope.gpu.protocol import Stream
from gemmscope.work.cublas_terms import DATA_TYPES, REFUSING_STATUSES, compute_type, refusal, workspace
from gemmscope.work.elements import bias_type
from gemmscope.work.operands import Operands

_TENSOR_OP_FLAGS = 0xFE
_SCALE_TYPE = {"float16": 2, "float32": 0, "float64": 1, "int32": 10, "complex64": 4, "complex128": 5}
_EPILOGUE_FLAGS = {"none": 1, "relu": 2, "bias": 4, "gelu": 32}
_BEST_ALIGNMENT = 256
# For our A and our B, which are cuBLASLt's B and A. One factor for each input is its default.
_SCALE_MODES = {"row": ("OUTER_VEC_32F", "OUTER_VEC_32F"), "block": ("VEC128_32F", "BLK128x128_32F")}


@functools.cache
def _handle() -> int:
    return lt.create()


def _without_math_mode(gemm: Gemm) -> Gemm:
    """cuBLASLt has no math modes. Like PyTorch, ask it for the compute type that means the same."""
    if gemm.mode in ("default", "no-tensor"):
        return gemm
    same = {"tf32": "32f-fast-tf32", "pedantic": f"{COMPUTE_TYPES[gemm.dtype][0]}-pedantic"}.get(gemm.mode)
    if gemm.compute != "auto" or same not in COMPUTE_TYPES[gemm.dtype]:
        cause = "fp8" if gemm.dtype == "fp8" else "an epilogue"
        raise Refusal(f"{cause} goes through cuBLASLt, which has no math mode such as {gemm.mode}")
    return gemm.replace(mode="default", compute=same)


class CublasLtGemm:
    def __init__(self, gemm: Gemm, operands: Operands, slot: int = 0) -> None:
        self._gemm = gemm = _without_math_mode(gemm)
        if gemm.scaling == "block" and (gemm.m % 4 or gemm.n % 4):
            raise Refusal("cuBLAS refuses this: scaling=block needs an M and an N that are multiples of 4")
        self._operands = operands
        self._workspace = workspace(slot, gemm.workspace)
        compute, self._scalars = compute_type(gemm)
        try:
            self._operation = self._describe_operation(gemm, compute)
            self._layouts = [self._describe_matrix(gemm, index) for index in (1, 0, 2)]
            self._choice = self._choose_algorithm(gemm)
        except lt.cuBLASLtError as status:
            raise refusal(gemm, status) from None

    def launch(self, stream: Stream) -> None:
        alpha = self._scalars.ctypes.data
        b_layout, a_layout, c_layout = self._layouts
        inputs = (self._operands.b.data.ptr, b_layout, self._operands.a.data.ptr, a_layout)
        output = (self._operands.c.data.ptr, c_layout)
        beta = alpha + self._scalars.itemsize
        # The algorithm is the first field of the heuristic's result.
        how = (self._choice.ctypes.data, self._workspace.data.ptr, self._workspace.nbytes, stream.ptr)
        try:
            lt.matmul(_handle(), self._operation, alpha, *inputs, beta, *output, *output, *how)
        except lt.cuBLASLtError as error:
            if error.status in REFUSING_STATUSES:
                raise refusal(self._gemm, error) from None
            raise

    def _describe_operation(self, gemm: Gemm, compute: int) -> int:
        operation = lt.matmul_desc_create(compute, _SCALE_TYPE[self._scalars.dtype.name])
        weakref.finalize(self, lt.matmul_desc_destroy, operation)
        put = functools.partial(_set, lt.matmul_desc_set_attribute, operation)
        put(lt.MatmulDescAttribute.TRANSA, np.int32(gemm.layout[1] == "T"))
        put(lt.MatmulDescAttribute.TRANSB, np.int32(gemm.layout[0] == "T"))
        put(lt.MatmulDescAttribute.SM_COUNT_TARGET, np.int32(gemm.sms or 0))
        put(lt.MatmulDescAttribute.EPILOGUE, np.uint32(sum(_EPILOGUE_FLAGS[part] for part in gemm.epilogue.split("-"))))
        if self._operands.bias is not None:
            put(lt.MatmulDescAttribute.BIAS_POINTER, np.uint64(self._operands.bias.data.ptr))
            if gemm.dtype == "fp8":
                put(lt.MatmulDescAttribute.BIAS_DATA_TYPE, np.int32(DATA_TYPES[bias_type(gemm)]))
        if gemm.fastaccum:
            put(lt.MatmulDescAttribute.FAST_ACCUM, np.int8(1))
        for letter, scale in zip("BA", self._operands.scales or (), strict=False):
            put(lt.MatmulDescAttribute[f"{letter}_SCALE_POINTER"], np.uint64(scale.data.ptr))
        for letter, mode in zip("BA", _SCALE_MODES.get(gemm.scaling, ()), strict=False):
            put(lt.MatmulDescAttribute[f"{letter}_SCALE_MODE"], np.int32(lt.MatmulMatrixScale[mode]))
        return operation

    def _describe_matrix(self, gemm: Gemm, index: int) -> int:
        rows, columns, stride = gemm.storage[index]
        element = DATA_TYPES[gemm.output_type if index == 2 else gemm.dtype]
        layout = lt.matrix_layout_create(element, columns, rows, stride)
        weakref.finalize(self, lt.matrix_layout_destroy, layout)
        if gemm.batch > 1 or gemm.batched:
            put = functools.partial(_set, lt.matrix_layout_set_attribute, layout)
            put(lt.MatrixLayoutAttribute.BATCH_COUNT, np.int32(gemm.batch))
            put(lt.MatrixLayoutAttribute.STRIDED_BATCH_OFFSET, np.int64(gemm.batch_strides[index]))
        return layout

    def _choose_algorithm(self, gemm: Gemm) -> np.ndarray:
        operands = self._operands
        preference = lt.matmul_preference_create()
        weakref.finalize(self, lt.matmul_preference_destroy, preference)
        put = functools.partial(_set, lt.matmul_preference_set_attribute, preference)
        put(lt.MatmulPreferenceAttribute.MAX_WORKSPACE_BYTES, np.uint64(self._workspace.nbytes))
        for letter, array in zip("BACD", (operands.a, operands.b, operands.c, operands.c), strict=True):
            alignment = math.gcd(array.data.ptr, _BEST_ALIGNMENT)
            put(lt.MatmulPreferenceAttribute[f"MIN_ALIGNMENT_{letter}_BYTES"], np.uint32(alignment))
        if gemm.reduction == "full":
            put(lt.MatmulPreferenceAttribute.REDUCTION_SCHEME_MASK, np.uint32(lt.ReductionScheme.COMPUTE_TYPE))
        if gemm.mode == "no-tensor":
            put(lt.MatmulPreferenceAttribute.IMPL_MASK, ~np.uint64(_TENSOR_OP_FLAGS))
        choice = np.zeros(1, lt.matmul_heuristic_result_dtype)
        found = np.zeros(1, np.int32)
        problem = (self._operation, *self._layouts, self._layouts[-1])
        lt.matmul_algo_get_heuristic(_handle(), *problem, preference, 1, choice.ctypes.data, found.ctypes.data)
        if not found[0]:
            raise refusal(gemm, LookupError("no algorithm found"))
        return choice


def _set(setter: Callable[..., None], descriptor: int, attribute: int, value: Any) -> None:
    buffer = np.array([value])
    setter(descriptor, attribute, buffer.ctypes.data, buffer.nbytes)

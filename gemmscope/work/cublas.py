"""GEMMs through cuBLAS under a math mode and a compute type, or through cuBLASLt for what only it offers.

cuBLAS is column-major, so it is asked for Cᵀ = op(B)ᵀ op(A)ᵀ: the operands, m and n, and the two letters swap.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import cupy
import numpy as np
from cuda.pathfinder import load_nvidia_dynamic_lib
from cupy.cuda import cublas
from nvmath.bindings import cublas as nvmath_cublas

from gemmscope.core.base import Refusal
from gemmscope.core.gemm import Gemm
from gemmscope.gpu.protocol import Stream
from gemmscope.work.cublas_groups import GroupLoop
from gemmscope.work.cublas_terms import DATA_TYPES, REFUSING_STATUSES, compute_type, refusal, workspace
from gemmscope.work.cublaslt import CublasLtGemm
from gemmscope.work.operands import Operands, shared_operands
from gemmscope.work.product import GemmWork

# cublasMath_t. CuPy names only some of its values.
_MATH = {"default": 0, "tensor-op": 1, "pedantic": 2, "tf32": 3}
_EMULATED_FP32, _EMULATED_FP64 = 4, 8
_FULL_PRECISION_REDUCTION = 16
_DEFAULT_ALGORITHM = -1
_PREFIXES = {"f32": "s", "f64": "d", "c64": "c", "c128": "z"}


def prepare(gemm: Gemm, slot: int) -> GemmWork:
    if "emulated" in gemm.mode + gemm.compute and not has_emulation():
        raise Refusal("this cuBLAS has no emulation: BF16x9 needs CUDA 12.9, and FP64 emulation CUDA 13.0 update 2")
    if gemm.groups and not gemm.loop and not _has("cublasGemmGroupedBatchedEx"):
        raise Refusal("this cuBLAS has no grouped call, which came with CUDA 12.5: add loop=yes")
    needs_lt = gemm.dtype == "fp8" or gemm.mode == "no-tensor" or gemm.epilogue != "none"
    implementation: Callable[[Gemm, Operands, int], Any] = CublasLtGemm if needs_lt else CublasGemm
    if gemm.groups:
        implementation = functools.partial(GroupLoop, implementation) if gemm.loop else CublasGroupedGemm
    return GemmWork(gemm, shared_operands(gemm, slot), lambda operands: implementation(gemm, operands, slot))


@functools.cache
def has_emulation() -> bool:
    """The cuBLAS that an older PyTorch installs lacks the function."""
    return _has("cublasSetEmulationStrategy")


def _has(function: str) -> bool:
    return hasattr(ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path), function)


class _Handle:
    def __init__(self) -> None:
        self.pointer = cublas.create()
        self._settings: tuple[int, int, int] | None = None

    def set(self, settings: tuple[int, int, int]) -> None:
        """Only when they change, so that a launch costs Python as little as a program's would."""
        if settings != self._settings:
            math, strategy, sms = settings
            self._settings = None
            cublas.setMathMode(self.pointer, math)
            if has_emulation():
                nvmath_cublas.set_emulation_strategy(self.pointer, strategy)
            nvmath_cublas.set_sm_count_target(self.pointer, sms)
            self._settings = settings


@functools.cache
def _handle(slot: int) -> _Handle:
    """One for each slot, since a handle's workspace serves one stream at a time; CuPy's own changes its mode."""
    return _Handle()


class CublasGemm:
    def __init__(self, gemm: Gemm, operands: Operands, slot: int = 0) -> None:
        self._gemm = gemm
        self._operands = operands
        self._handle = _handle(slot)
        self._compute, self._scalars = compute_type(gemm)
        self._workspace = workspace(slot, gemm.workspace)
        math = _MATH.get(gemm.mode, _EMULATED_FP64 if gemm.dtype in ("f64", "c128") else _EMULATED_FP32)
        if gemm.reduction == "full":
            math |= _FULL_PRECISION_REDUCTION
        strategies = nvmath_cublas.EmulationStrategy
        strategy = strategies.EAGER if "emulated" in gemm.mode + gemm.compute else strategies.DEFAULT
        self._settings = math, strategy, gemm.sms or 0
        self._through_cupy, self._through_nvmath = self._bind()

    def launch(self, stream: Stream) -> None:
        try:
            self._handle.set(self._settings)
            # CuPy's bindings refuse to be captured in a graph, and discard a workspace at every call.
            if self._through_cupy and self._gemm.workspace is None and not (stream.ptr and stream.is_capturing()):
                with stream:
                    self._through_cupy()
            else:
                nvmath_cublas.set_stream(self._handle.pointer, stream.ptr)
                nvmath_cublas.set_workspace(self._handle.pointer, self._workspace.data.ptr, self._workspace.nbytes)
                self._through_nvmath()
        except (cublas.CUBLASError, nvmath_cublas.cuBLASError) as error:
            if error.status in REFUSING_STATUSES:
                raise refusal(self._gemm, error) from None
            raise

    def _bind(self) -> tuple[Callable[[], None] | None, Callable[[], None]]:
        """The call through CuPy, where it has one, and through nvmath."""
        gemm, operands = self._gemm, self._operands
        typed = gemm.compute != "auto" or gemm.dtype not in _PREFIXES
        batched = gemm.batch > 1 or gemm.batched

        def matrix(array: Any, index: int, dtype: str) -> list[int]:
            stride, batch_stride = gemm.storage[index][2], gemm.batch_strides[index]
            return [array.data.ptr, *[DATA_TYPES[dtype]] * typed, stride, *[batch_stride] * batched]

        alpha = self._scalars.ctypes.data
        arguments = [self._handle.pointer, int(gemm.layout[1] == "T"), int(gemm.layout[0] == "T")]
        arguments += [gemm.n, gemm.m, gemm.k]
        arguments += [alpha, *matrix(operands.b, 1, gemm.dtype), *matrix(operands.a, 0, gemm.dtype)]
        arguments += [alpha + self._scalars.itemsize, *matrix(operands.c, 2, gemm.output_type)]
        arguments += [gemm.batch] * batched + [self._compute, _DEFAULT_ALGORITHM] * typed
        words = [
            "gemm" if typed else f"{_PREFIXES[gemm.dtype]}gemm",
            *(["strided", "batched"] if batched else []),
            *(["ex"] if typed else []),
        ]
        functions = (
            getattr(cublas, words[0] + "".join(word.title() for word in words[1:])),
            getattr(nvmath_cublas, "_".join(words)),
        )
        return functools.partial(functions[0], *arguments), functools.partial(functions[1], *arguments)


class CublasGroupedGemm(CublasGemm):
    """One call for all groups. It takes their sizes from the host, and their addresses from the GPU."""

    def _bind(self) -> tuple[None, Callable[[], None]]:
        gemm, operands = self._gemm, self._operands
        groups = np.flatnonzero(gemm.group_sizes)
        rows = np.array(gemm.group_sizes, np.int32)[groups]
        starts = [
            gemm.byte_offsets(group, gemm.group_ends[group] - gemm.group_sizes[group]) for group in groups.tolist()
        ]
        bases = [array.data.ptr for array in (operands.a, operands.b, operands.c)]
        self._addresses = cupy.asarray((np.array(starts, np.int64) + bases).T, order="C")
        self._host_arrays: list[np.ndarray] = []

        def for_each(value: Any, dtype: Any = np.int32) -> int:
            self._host_arrays.append(np.full(len(groups), value, dtype))
            return self._host_arrays[-1].ctypes.data

        def matrices(index: int) -> list[int]:
            return [self._addresses[index].data.ptr, DATA_TYPES[gemm.dtype], for_each(gemm.storage[index][2])]

        alpha, beta = (for_each(scalar, self._scalars.dtype) for scalar in self._scalars)
        shapes = map(for_each, (gemm.layout[1] == "T", gemm.layout[0] == "T", gemm.n, rows, gemm.k))
        arguments = [self._handle.pointer, *shapes, alpha, *matrices(1), *matrices(0), beta, *matrices(2)]
        arguments += [len(groups), for_each(1), self._compute]
        return None, functools.partial(nvmath_cublas.gemm_grouped_batched_ex, *arguments)

"""`gemmscope.matmul`: our kernels on the caller's own arrays and stream."""

import functools
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import cupy
from cupy.cuda import runtime

from gemmscope.core.base import Refusal
from gemmscope.core.registry import INPUT_BYTES, OWN_KERNELS, Dtype, fastest_kernel
from gemmscope.gpu import loader
from gemmscope.library.arrays import Description, Library, library_of
from gemmscope.library.cost import estimated_us
from gemmscope.library.plan import plan, without_tensor_cores
from gemmscope.library.product import Addresses, Product
from gemmscope.library.schedule import Plan
from gemmscope.library.strided import Strided, gemm_of, product_shape

Array = TypeVar("Array")

_DTYPES: dict[str, Dtype] = {"float64": "f64", "float32": "f32", "float16": "f16", "bfloat16": "bf16"}
_MOST_CALLS_KEPT = 1024
_MOST_WORKSPACES = 8
# Scratch memory up to this size stays with its stream. Larger goes back to the array library after each call.
_WORKSPACE_BYTES = 40 * 2**20
_COUNTER_BYTES = 2**18


class _ThreadState(threading.local):
    """A call rewrites its launches' arguments, so threads share nothing."""

    def __init__(self) -> None:
        self.call = functools.lru_cache(_MOST_CALLS_KEPT)(_Call)
        self.workspace = functools.lru_cache(_MOST_WORKSPACES)(_workspace)


def matmul(a: Array, b: Array, out: Array | None = None, kernel: str | None = None) -> Array:
    """`a @ b` by gemmscope's kernels, for CuPy arrays or PyTorch tensors of f64, f32, f16 or bf16.

    It copies nothing, enqueues on the library's current stream, and can be captured in a CUDA graph. `a` may have
    batch axes, and `b` either the same ones or none. `kernel` names one of ours; by default the fastest is taken,
    which for f32 is `hybrid` at all but small sizes. There is no autograd. What it cannot do raises ValueError.
    """
    library = _library(type(a), type(b), type(a if out is None else out))
    about_a, at_a = library.describe(a)
    about_b, at_b = library.describe(b)
    about_c, at_c = (None, 0) if out is None else library.describe(out)
    if (device := about_a[3]) != runtime.getDevice():
        with cupy.cuda.Device(device):
            return matmul(a, b, out, kernel)
    call = _state.call(library, kernel, about_a, about_b, about_c, at_a % 16, at_b % 16, at_c % 16)
    if out is None:
        out, at_c = library.empty(call.shape, call.strides, about_a[2])
    elif call.overlaps(at_a, at_b, at_c):
        raise Refusal("out lies within the memory of a or b, which are still read while it is written")
    if call.plan:
        call.enqueue(at_a, at_b, at_c)
    else:
        out[...] = 0  # type: ignore[index]
    return out


class _Call:
    """All that follows from the arrays' shapes, strides, type and alignment."""

    def __init__(
        self, library: Library, kernel: str | None, a: Description, b: Description, c: Description | None, *offsets: int
    ) -> None:
        given = [about for about in (a, b, c) if about]
        self._library, self._device, dtype = library, a[3], _common_dtype(given)
        if any(about[3] != self._device for about in given):
            raise Refusal(f"the arrays are on different GPUs: {', '.join(str(about[3]) for about in given)}")
        if kernel not in (None, *OWN_KERNELS):
            raise Refusal(f"kernel={kernel!r} is not one of {', '.join(OWN_KERNELS)}")
        self.shape = product_shape(tuple(a[0]), tuple(b[0]))
        self.strides = Strided.contiguous("out", self.shape).strides
        if c and tuple(c[0]) != self.shape:
            raise Refusal(f"out has the shape {tuple(c[0])}, and the product {self.shape}")

        width = INPUT_BYTES[dtype]
        unit = width if library.strides_in_bytes else 1
        if any(offset % width for offset in offsets) or any(step % unit for about in given for step in about[1]):
            raise Refusal(f"an array's elements do not start on multiples of their {width} bytes")
        arrays = [
            Strided(name, tuple(about[0]), tuple(step // unit for step in about[1]), offset)
            if about
            else Strided.contiguous(name, self.shape)
            for name, about, offset in zip(("a", "b", "out"), (a, b, c), offsets, strict=True)
        ]
        self.plan: Plan | None = None
        self._product: Product | None = None
        self._bytes = [0, 0, 0]
        if 0 in (*a[0], *b[0]):
            return
        # A new thread has no CUDA context until this.
        cupy.cuda.Device(self._device).use()
        gpu = loader.sm_count(), loader.capability()
        gemm = gemm_of(kernel or fastest_kernel(dtype, gpu[1]), dtype, *arrays)
        self.plan = plan(gemm, *gpu)
        if self.plan.fallback and not kernel:
            self.plan = min(self.plan, without_tensor_cores(gemm, *gpu), key=estimated_us)
        self._bytes = [array.extent * width for array in arrays]
        self._scratch_bytes, self._counter_bytes = self.plan.scratch_bytes, self.plan.counter_bytes
        self._fits_workspace = self._scratch_bytes <= _WORKSPACE_BYTES and self._counter_bytes <= _COUNTER_BYTES

    def overlaps(self, a: int, b: int, c: int) -> bool:
        in_a, in_b, in_c = self._bytes
        return c - in_a < a < c + in_c or c - in_b < b < c + in_c

    def enqueue(self, a: int, b: int, c: int) -> None:
        stream = self._library.stream(self._device)
        scratch = counters = 0
        if self._scratch_bytes:
            # The legacy default stream cannot be captured, so it need not be asked.
            capturing = stream != 0 and runtime.streamIsCapturing(stream)
            if self._fits_workspace and not capturing:
                _memory, scratch = _state.workspace(self._library, self._device, stream)
                counters = scratch + _WORKSPACE_BYTES
            else:
                size = self._scratch_bytes + self._counter_bytes
                _memory, scratch = self._library.scratch(self._device, size, capturing)
                counters = scratch + self._scratch_bytes
                if self._counter_bytes:
                    runtime.memsetAsync(counters, 0, self._counter_bytes, stream)
        if self._product is None:
            assert self.plan
            self._product = Product(self.plan, Addresses(a, b, c, scratch, counters))
        self._product.move((a, b, c, scratch, counters))
        self._product.enqueue(stream)


def _common_dtype(arrays: list[Description]) -> Dtype:
    names = list(dict.fromkeys(str(about[2]).removeprefix("torch.") for about in arrays))
    if len(names) > 1 or names[0] not in _DTYPES:
        raise Refusal(f"matmul takes arrays of one type out of {', '.join(_DTYPES)}, not {' and '.join(names)}")
    return _DTYPES[names[0]]


def _workspace(library: Library, device: int, stream: int) -> tuple[Any, int]:
    """Scratch memory, and behind it stream-K's counters, which every launch leaves at zero."""
    memory, address = library.scratch(device, _WORKSPACE_BYTES + _COUNTER_BYTES, capturing=False)
    runtime.memsetAsync(address + _WORKSPACE_BYTES, 0, _COUNTER_BYTES, stream)
    return memory, address


_library: Callable[..., Library] = functools.cache(library_of)
_state = _ThreadState()

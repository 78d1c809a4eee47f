"""Products of arrays where they lie. What follows from shapes, strides and alignment is worked out once."""

import functools
import threading
from typing import Any

import cupy
from cupy.cuda import runtime

from gemmscope.core.base import Refusal
from gemmscope.core.registry import INPUT_BYTES, OWN_KERNELS, Dtype, fastest_kernel
from gemmscope.gpu import loader
from gemmscope.library.arrays import Description, Library, library_of
from gemmscope.library.cost import estimated_us
from gemmscope.library.plan import plan, without_tensor_cores
from gemmscope.library.product import UNSCALED, Addresses, Product, Scaling
from gemmscope.library.schedule import Plan
from gemmscope.library.strided import Strided, gemm_of, grouped_shape, product_shape

_DTYPES: dict[str, Dtype] = {"float64": "f64", "float32": "f32", "float16": "f16", "bfloat16": "bf16"}
MOST_CALLS_KEPT = 1024
_MOST_WORKSPACES = 8
# Scratch memory up to this size stays with its stream. Larger goes back to the array library after each call.
_WORKSPACE_BYTES = 40 * 2**20
_COUNTER_BYTES = 2**18
_FIRST_DRIVER_TO_LOAD_UNDER_CAPTURE = 12030


class _ThreadState(threading.local):
    """A call rewrites its launches' arguments, so threads share nothing."""

    def __init__(self) -> None:
        self.call = functools.lru_cache(MOST_CALLS_KEPT)(Call)
        self.workspace = functools.lru_cache(_MOST_WORKSPACES)(_workspace)


def multiply(a: Any, b: Any, out: Any, kernel: str | None, keep_scratch: bool = True, offsets: Any = None) -> Any:
    """`matmul` on the arrays' memory, with no regard for autograd."""
    library = library_of(type(a), type(b), type(a if out is None else out), type(a if offsets is None else offsets))
    about_a, at_a = library.describe(a)
    about_b, at_b = library.describe(b)
    about_c, at_c = (None, 0) if out is None else library.describe(out)
    about_ends, at_ends = (None, 0) if offsets is None else library.describe(offsets)
    if (device := about_a[3]) != runtime.getDevice():
        with library.on_device(device):
            return multiply(a, b, out, kernel, keep_scratch, offsets)
    call = _state.call(
        library, kernel, about_a, about_b, about_c, (at_a % 16, at_b % 16, at_c % 16), UNSCALED, about_ends
    )
    if out is None:
        out, at_c = library.empty(a, call.shape)
    elif call.overlaps(at_a, at_b, at_c):
        raise Refusal("out lies within the memory of a or b, which are still read while it is written")
    if call.plan:
        call.enqueue(at_a, at_b, at_c, keep_scratch=keep_scratch, ends=at_ends)
    else:
        out[...] = 0
    return out


class Call:
    """For arrays of these descriptions, whose addresses are `offsets` past a multiple of 16."""

    def __init__(
        self,
        library: Library,
        kernel: str | None,
        a: Description,
        b: Description,
        c: Description | None,
        offsets: tuple[int, int, int],
        scaling: Scaling = UNSCALED,
        ends: Description | None = None,
    ) -> None:
        """`ends` describes the offsets that cut the rows of a into groups."""
        given = [about for about in (a, b, c) if about]
        self._library, self._device, self._scaling, dtype = library, a[3], scaling, _common_dtype(given)
        if any(about[3] != self._device for about in given):
            raise Refusal(f"the arrays are on different GPUs: {', '.join(str(about[3]) for about in given)}")
        if kernel not in (None, *OWN_KERNELS):
            raise Refusal(f"kernel={kernel!r} is not one of {', '.join(OWN_KERNELS)}")
        if ends:
            self.shape = grouped_shape(tuple(a[0]), tuple(b[0]), tuple(ends[0]))
            _require_groupable(library, kernel, dtype, ends, self._device)
            kernel = "wgmma"
        else:
            self.shape = product_shape(tuple(a[0]), tuple(b[0]))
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
        gemm = gemm_of(kernel or fastest_kernel(dtype, gpu[1]), dtype, arrays[0], arrays[1], arrays[2], bool(ends))
        self.plan = plan(gemm, *gpu)
        if self.plan.fallback and not kernel:
            self.plan = min(self.plan, without_tensor_cores(gemm, *gpu), key=estimated_us)
        self._bytes = [array.extent * width for array in arrays]
        self._scratch_bytes, self._counter_bytes = self.plan.scratch_bytes, self.plan.counter_bytes
        self._needs_zeros = self._counter_bytes > 0 and not self.plan.fallback
        self._fits_workspace = self._scratch_bytes <= _WORKSPACE_BYTES and self._counter_bytes <= _COUNTER_BYTES

    def overlaps(self, a: int, b: int, c: int) -> bool:
        in_a, in_b, in_c = self._bytes
        return c - in_a < a < c + in_c or c - in_b < b < c + in_c

    def enqueue(self, a: int, b: int, c: int, addend: int = 0, keep_scratch: bool = True, ends: int = 0) -> None:
        """Without `keep_scratch` no memory outlives the call, as the CUDA graphs of `torch.compile` demand."""
        stream = self._library.stream(self._device)
        if self._product is None and runtime.driverGetVersion() < _FIRST_DRIVER_TO_LOAD_UNDER_CAPTURE:
            _refuse_capture(stream)
        scratch = counters = 0
        if self._scratch_bytes or self._counter_bytes:
            capturing = _is_capturing(stream)
            if keep_scratch and self._fits_workspace and not capturing:
                _memory, scratch = _state.workspace(self._library, self._device, stream)
                counters = scratch + _WORKSPACE_BYTES
            else:
                size = self._scratch_bytes + self._counter_bytes
                _memory, scratch = self._library.scratch(self._device, size, capturing)
                counters = scratch + self._scratch_bytes
                if self._needs_zeros:
                    runtime.memsetAsync(counters, 0, self._counter_bytes, stream)
        addresses = a, b, c, scratch, counters, addend, ends
        if self._product is None:
            assert self.plan
            self._product = Product(self.plan, Addresses(*addresses), scaling=self._scaling)
        self._product.move(addresses)
        self._product.enqueue(stream)


def _is_capturing(stream: int) -> bool:
    # The legacy default stream cannot be captured, so it need not be asked.
    return stream != 0 and runtime.streamIsCapturing(stream)


def _refuse_capture(stream: int) -> None:
    if _is_capturing(stream):
        raise Refusal(
            "a driver older than CUDA 12.3 cannot load a kernel while a graph is captured: "
            "warm up first, with the same call on the same thread"
        )


def _require_groupable(library: Library, kernel: str | None, dtype: Dtype, ends: Description, device: int) -> None:
    if kernel not in (None, "wgmma") or dtype not in ("f16", "bf16"):
        raise Refusal("with offsets, matmul has only the kernel wgmma, for float16 and bfloat16 on Hopper")
    (count,), (stride,), kind, own_device = ends
    if (name := str(kind).removeprefix("torch.")) != "int32":
        raise Refusal(f"offsets is {name}, and must be int32: give cumsum that dtype")
    if count > 1 and stride != (4 if library.strides_in_bytes else 1):
        raise Refusal("offsets has gaps between its elements: make it contiguous")
    if own_device != device:
        raise Refusal(f"offsets is on GPU {own_device}, and a on GPU {device}")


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


_state = _ThreadState()

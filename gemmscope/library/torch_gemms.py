"""Which calls of PyTorch's GEMM operators hybrid takes under `use_hybrid`, and how it runs them."""

import functools
import math
import threading
from typing import Any

import torch
from cupy.cuda import runtime

from gemmscope.core.base import Refusal
from gemmscope.library.arrays import Description, PyTorch
from gemmscope.library.calls import MOST_CALLS_KEPT, Call
from gemmscope.library.cost import estimated_us
from gemmscope.library.plan import HYBRID_FASTER_ON, LARGE_HYBRID_K, LARGE_HYBRID_TERMS
from gemmscope.library.product import Scaling

# No product of LARGE_HYBRID_TERMS has fewer elements in A times elements in B.
LEAST_PAIRS = LARGE_HYBRID_TERMS * LARGE_HYBRID_K
# Of the estimate for the CUDA cores. A smaller gain may be the estimates' error.
_MOST_TIME = 0.75

_library = PyTorch()


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.call = functools.lru_cache(MOST_CALLS_KEPT)(_call_if_faster)


def by_hybrid(axes: int, tensors: tuple[Any, ...], beta: Any = 1, alpha: Any = 1, out: Any = None) -> Any:
    """alpha A B + beta addend for ([addend,] A, B), or None. Wrong calls are left for PyTorch to describe."""
    a, b = tensors[-2:]
    if a.dtype is not torch.float32 or torch.backends.cuda.matmul.fp32_precision == "tf32":
        return None
    try:
        (about_a, at_a), (about_b, at_b) = _library.describe(a), _library.describe(b)
        if about_a[3] != runtime.getDevice():
            with _library.on_device(about_a[3]):
                return by_hybrid(axes, tensors, beta, alpha, out)
        about_c, at_c = (None, 0) if out is None else _library.describe(out)
        about_addend, at_addend = _library.describe(tensors[0]) if len(tensors) > 2 else (None, 0)
        offsets = at_a % 16, at_b % 16, at_c % 16
        call = _state.call(axes, about_a, about_b, about_c, offsets, about_addend, alpha, beta)
        if call is None:
            return None
        if out is None:
            out, at_c = _library.empty(a, call.shape)
        elif call.overlaps(at_a, at_b, at_c):
            return None
        elif about_addend and beta and tensors[0].untyped_storage().data_ptr() == out.untyped_storage().data_ptr():
            # The fallback needs the addend after C has been written.
            return by_hybrid(axes, (tensors[0].clone(), a, b), beta, alpha, out)
        call.enqueue(at_a, at_b, at_c, at_addend if beta else 0, keep_scratch=False)
    except (Refusal, torch.OutOfMemoryError):
        return None
    return out


def _call_if_faster(
    axes: int,
    a: Description,
    b: Description,
    c: Description | None,
    offsets: tuple[int, int, int],
    addend: Description | None,
    alpha: Any,
    beta: Any,
) -> Call | None:
    if (
        not len(a[0]) == len(b[0]) == axes
        or a[0][-1] < LARGE_HYBRID_K
        or math.prod(a[0]) * b[0][-1] < LARGE_HYBRID_TERMS
    ):
        return None
    # With alpha 0, cuBLAS reads neither A nor B.
    if isinstance(alpha, complex) or isinstance(beta, complex) or not alpha:
        return None
    if torch.cuda.get_device_capability(a[3]) not in HYBRID_FASTER_ON:
        return None
    try:
        strides = _addend_strides(addend, a, b[0][-1]) if addend else (0, 0)
        call = Call(_library, "hybrid", a, b, c, offsets, Scaling(*strides, alpha, beta))
    except Refusal:
        return None
    plan = call.plan
    return call if plan and plan.fallback and estimated_us(plan) < _MOST_TIME * estimated_us(plan.fallback) else None


def _addend_strides(addend: Description, a: Description, n: int) -> tuple[int, int]:
    """From row to row and from matrix to matrix, once it is broadcast to the product's shape."""
    shape, strides, *kind = addend
    wanted = (*a[0][:-1], n)
    if tuple(kind) != a[2:] or not 1 <= len(shape) <= len(wanted) or (shape[-1], strides[-1]) != (n, 1):
        raise Refusal("the addend needs A's type and GPU, and contiguous rows")
    if any(size not in (1, full) for size, full in zip(shape[::-1], wanted[::-1], strict=False)):
        raise Refusal("the addend does not broadcast to the product")
    steps = [0, 0, *(stride if size > 1 else 0 for size, stride in zip(shape, strides, strict=True))]
    return steps[-2], steps[-3]


_state = _ThreadState()

"""`gemmscope.matmul`: our kernels on the caller's own arrays and stream."""

import sys
from typing import TypeVar

from gemmscope.library.calls import multiply

Array = TypeVar("Array")


def matmul(
    a: Array, b: Array, out: Array | None = None, kernel: str | None = None, *, offsets: Array | None = None
) -> Array:
    """`a @ b` by gemmscope's kernels, for CuPy arrays or PyTorch tensors of f64, f32, f16 or bf16.

    It copies nothing, enqueues on the library's current stream, and can be captured in a CUDA graph. `a` may have
    batch axes, and `b` either the same ones or none. `kernel` names one of ours; by default the fastest is taken,
    which for f32 is `hybrid` at all but small sizes. It works with autograd and in `torch.compile`. What it cannot do
    raises ValueError.

    With `offsets` it is a grouped GEMM, as in `torch._grouped_mm`: `a` is [M, K], `b` is [groups, K, N], and the rows
    up to `offsets[g]`, from where the group before ends, are multiplied by `b[g]`. The offsets are int32, and only the
    GPU reads them. Rows past the last one come out as zeros.
    """
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(a, torch.Tensor) and isinstance(b, torch.Tensor):
        import gemmscope.library.torch_matmul as for_tensors

        return (
            for_tensors.matmul(a, b, out, kernel)
            if offsets is None
            else for_tensors.grouped(a, b, out, kernel, offsets)
        )
    return multiply(a, b, out, kernel, offsets=offsets)

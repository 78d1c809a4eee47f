"""`matmul` with offsets as an operator of PyTorch, for autograd and `torch.compile`."""

from typing import Any

import torch
from torch import Tensor

from gemmscope.library.calls import multiply
from gemmscope.library.strided import grouped_shape


@torch.library.custom_op("gemmscope::grouped_matmul", mutates_args=())
def operator(a: Tensor, b: Tensor, offsets: Tensor, kernel: str | None) -> Tensor:
    return multiply(a.resolve_neg(), b.resolve_neg(), None, kernel, keep_scratch=False, offsets=offsets)


@operator.register_fake
def _(a: Tensor, b: Tensor, offsets: Tensor, kernel: str | None) -> Tensor:
    return a.new_empty(grouped_shape(tuple(a.shape), tuple(b.shape), tuple(offsets.shape)))


def _save(ctx: Any, inputs: tuple[Tensor, Tensor, Tensor, str | None], output: Tensor) -> None:
    *tensors, ctx.kernel = inputs
    ctx.save_for_backward(*tensors)


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, None, None]:
    a, b, offsets = ctx.saved_tensors
    gradient = gradient.contiguous()
    of_a = operator(gradient, b.mT, offsets, ctx.kernel) if ctx.needs_input_grad[0] else None
    of_b = None
    if ctx.needs_input_grad[1]:
        # Here the groups cut up K, which our kernel cannot do. The gradient gets the layout of b.
        stored_transposed = b.stride(-2) == 1
        left, right = (gradient, a) if stored_transposed else (a, gradient)
        of_b = torch._grouped_mm(left.mT, right, offsets)
        of_b = of_b.mT if stored_transposed else of_b
    return of_a, of_b, None, None


operator.register_autograd(_backward, setup_context=_save)

"""`matmul` on PyTorch's tensors, which are more than their memory: gradients, tangents, lazy signs and versions."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from gemmscope.core.base import Refusal
from gemmscope.library import torch_groups
from gemmscope.library.arrays import library_of
from gemmscope.library.calls import multiply
from gemmscope.library.strided import product_shape


def matmul(a: Tensor, b: Tensor, out: Any, kernel: str | None) -> Any:
    compiling = torch.compiler.is_compiling()
    if not compiling:
        library_of(type(a), type(b), type(a if out is None else out))
    if out is not None:
        _refuse_derivatives(a, b, out)
        if compiling:
            _operator_into(a, b, out, kernel)
        else:
            _multiply_into(a, b, out, kernel)
        return out
    if compiling:
        return _operator(a, b, kernel)
    if _has_derivative(a) or _has_derivative(b):
        return _Differentiable.apply(a, b, kernel)
    return multiply(_signed(a), _signed(b), None, kernel)


def grouped(a: Tensor, b: Tensor, out: Any, kernel: str | None, offsets: Any) -> Any:
    compiling = torch.compiler.is_compiling()
    if not compiling:
        library_of(type(a), type(b), type(a if out is None else out), type(offsets))
    if _has_tangent(a) or _has_tangent(b):
        raise Refusal("with offsets, matmul has no forward-mode derivative")
    if out is not None:
        _refuse_derivatives(a, b, out)
        if compiling:
            return out.copy_(torch_groups.operator(a, b, offsets, kernel))
        _multiply_into(a, b, out, kernel, offsets=offsets)
        return out
    if compiling or _has_derivative(a) or _has_derivative(b):
        return torch_groups.operator(a, b, offsets, kernel)
    return multiply(_signed(a), _signed(b), None, kernel, offsets=offsets)


def _refuse_derivatives(a: Tensor, b: Tensor, out: Tensor) -> None:
    if _has_derivative(a) or _has_derivative(b) or _has_derivative(out):
        raise Refusal("matmul has no autograd with out=, as torch.matmul has none: leave out away, or detach")


def _has_derivative(x: Tensor) -> bool:
    return (x.requires_grad and torch.is_grad_enabled()) or _has_tangent(x)


def _has_tangent(x: Tensor) -> bool:
    return forward_ad._current_level >= 0 and forward_ad.unpack_dual(x).tangent is not None


def _signed(x: Tensor) -> Tensor:
    """The memory of a view such as `z.conj().imag` holds its negative."""
    return x.resolve_neg() if x.is_neg() else x


def _multiply_into(
    a: Tensor, b: Tensor, out: Tensor, kernel: str | None, keep_scratch: bool = True, offsets: Any = None
) -> None:
    multiply(_signed(a), _signed(b), out, kernel, keep_scratch, offsets)
    if out.is_neg():
        out.neg_()
    if not out.is_inference():
        torch.autograd.graph.increment_version(out)


def _dense(x: Tensor) -> Tensor:
    """A gradient or a tangent may have any strides, and that of a sum has only zeros."""
    return x if x.ndim > 1 and x.mT.is_contiguous() else x.contiguous()


def _save(ctx: Any, inputs: tuple[Tensor, Tensor, str | None], output: Tensor) -> None:
    a, b, ctx.kernel = inputs
    ctx.save_for_backward(a, b)


def _backward(product: Callable[..., Tensor], ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
    a, b = left, right = ctx.saved_tensors
    if math.prod(b.shape[:-2]) == 1:
        rows, k, columns = math.prod(a.shape[:-1]), a.shape[-1], math.prod(b.shape[1:][-1:])
        left, right, gradient = a.reshape(rows, k), b.reshape(k, columns), gradient.reshape(rows, columns)
    gradient = _dense(gradient) if gradient.ndim == 2 else gradient.contiguous()
    of_a = product(gradient, right.mT, ctx.kernel).reshape(a.shape) if ctx.needs_input_grad[0] else None
    of_b = product(left.mT, gradient, ctx.kernel).reshape(b.shape) if ctx.needs_input_grad[1] else None
    return of_a, of_b, None


class _Differentiable(torch.autograd.Function):
    """Outside `torch.compile`. Unlike an operator, it has a forward mode."""

    @staticmethod
    def forward(a: Tensor, b: Tensor, kernel: str | None) -> Tensor:
        return multiply(_signed(a), _signed(b), None, kernel)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        _save(ctx, inputs, output)
        ctx.save_for_forward(*inputs[:2])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        return _backward(_Differentiable.apply, ctx, gradient)

    @staticmethod
    def jvp(ctx: Any, of_a: Tensor, of_b: Tensor, _: None) -> Tensor:
        a, b = ctx.saved_tensors
        product = _Differentiable.apply
        return product(of_a.contiguous(), b, ctx.kernel) + product(a, of_b.contiguous(), ctx.kernel)


@torch.library.custom_op("gemmscope::matmul", mutates_args=())
def _operator(a: Tensor, b: Tensor, kernel: str | None) -> Tensor:
    return multiply(_signed(a), _signed(b), None, kernel, keep_scratch=False)


@_operator.register_fake
def _(a: Tensor, b: Tensor, kernel: str | None) -> Tensor:
    return a.new_empty(product_shape(tuple(a.shape), tuple(b.shape)))


_operator.register_autograd(lambda ctx, gradient: _backward(_operator, ctx, gradient), setup_context=_save)


@torch.library.custom_op("gemmscope::matmul_into", mutates_args=("out",))
def _operator_into(a: Tensor, b: Tensor, out: Tensor, kernel: str | None) -> None:
    _multiply_into(a, b, out, kernel, keep_scratch=False)

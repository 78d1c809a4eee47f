"""The decorators by which a user's file offers its kernels and workloads. They only mark the function."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeVar, overload

MARK = "__gemmscope__"
USUAL_DTYPES = ("f64", "f32", "tf32", "f16", "bf16")
_DTYPES = (*USUAL_DTYPES, "i8", "fp8", "c64", "c128")

Function = TypeVar("Function", bound=Callable[..., Any])
Arrays = Literal["cupy", "torch"]


class Declaration(NamedTuple):
    dtypes: tuple[str, ...]
    """Empty for a workload."""
    arrays: Arrays = "cupy"


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(*, dtypes: Sequence[str] = ..., arrays: Arrays = ...) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, *, dtypes: Sequence[str] = USUAL_DTYPES, arrays: Arrays = "cupy") -> Any:
    """Offer `function(a, b, c)`, which launches C = A @ B on the current stream, as a kernel under its own name.

    A is [M, K], B is [K, N] and C is [M, N]: CuPy arrays or PyTorch tensors, with the strides of the layout.
    For a GEMM with groups, B is [groups, K, N], and a fourth argument has the int32 offsets at which the groups end.
    """
    chosen = (dtypes,) if isinstance(dtypes, str) else tuple(dtypes)
    if not chosen or not set(chosen) <= set(_DTYPES):
        raise ValueError(f"dtypes is {dtypes!r}, and must be a list of some of {', '.join(_DTYPES)}")
    if arrays not in ("cupy", "torch"):
        raise ValueError(f'arrays is {arrays!r}, and must be "cupy" or "torch"')

    def mark(function: Function) -> Function:
        setattr(function, MARK, Declaration(chosen, arrays))
        return function

    return mark if function is None else mark(function)


def workload(function: Function) -> Function:
    """Offer `function()`, which sets up any GPU work and returns a function that launches it, as work for a stream."""
    setattr(function, MARK, Declaration(()))
    return function

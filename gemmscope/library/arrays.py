"""What `matmul` needs from CuPy and from PyTorch. These run at every call, so each does the least that it can."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import cupy

from gemmscope.core.base import Refusal
from gemmscope.library.strided import Shape

Description = tuple[Shape, Shape, Any, int]
"""Shape, strides, dtype, and the number of the GPU."""


class CuPy:
    strides_in_bytes = True
    on_device = cupy.cuda.Device

    @staticmethod
    def describe(array: Any) -> tuple[Description, int]:
        """With the array's address."""
        memory = array.data
        return (array.shape, array.strides, array.dtype, memory.device_id), memory.ptr

    @staticmethod
    def empty(like: Any, shape: Shape) -> tuple[Any, int]:
        array = cupy.ndarray(shape, like.dtype)
        return array, array.data.ptr

    @staticmethod
    def scratch(device: int, size: int, capturing: bool) -> tuple[Any, int]:
        """Memory that may be dropped as soon as its launches are enqueued."""
        # CuPy's pool would hand it out again while a graph still uses it. This way the graph owns it.
        memory = cupy.cuda.malloc_async(size) if capturing else cupy.cuda.alloc(size)
        return memory, memory.ptr

    @staticmethod
    def stream(device: int) -> int:
        return cupy.cuda.get_current_stream(device).ptr


class PyTorch:
    strides_in_bytes = False

    def __init__(self) -> None:
        self._torch = sys.modules["torch"]

    @contextlib.contextmanager
    def on_device(self, device: int) -> Iterator[None]:
        """Both libraries are told: PyTorch may put off the switch until it has work of its own."""
        with self._torch.cuda.device(device), cupy.cuda.Device(device):
            yield

    def describe(self, array: Any) -> tuple[Description, int]:
        if not array.is_cuda or array.layout is not self._torch.strided:
            raise Refusal(f"matmul takes dense tensors on an NVIDIA GPU, not a {array.layout} one on {array.device}")
        try:
            address = array.data_ptr()
        except RuntimeError:
            address = 0
        if not address and array.numel():
            raise Refusal("matmul takes tensors that hold their own values, which under vmap or in a shard they do not")
        return (array.shape, array.stride(), array.dtype, array.get_device()), address

    @staticmethod
    def empty(like: Any, shape: Shape) -> tuple[Any, int]:
        """On the GPU of `like`, whichever is current."""
        array = like.new_empty(shape)
        return array, array.data_ptr()

    def scratch(self, device: int, size: int, capturing: bool) -> tuple[Any, int]:
        array = self._torch.empty(size, dtype=self._torch.uint8, device=device)
        return array, array.data_ptr()

    def stream(self, device: int) -> int:
        # As Triton does: torch.cuda.current_stream() alone takes several microseconds.
        return self._torch._C._cuda_getCurrentRawStream(device)


Library = CuPy | PyTorch


def _library_of(*kinds: type) -> Library:
    """For the types of the arrays."""
    if all(issubclass(kind, cupy.ndarray) for kind in kinds):
        return CuPy()
    if "torch" in sys.modules and all(issubclass(kind, sys.modules["torch"].Tensor) for kind in kinds):
        for kind in kinds:
            if kind.__torch_dispatch__ is not sys.modules["torch"].Tensor.__torch_dispatch__:  # type: ignore[attr-defined]
                raise Refusal(f"matmul takes tensors that hold their own values, and a {kind.__name__} wraps others")
        return PyTorch()
    given = " and ".join(dict.fromkeys(f"{kind.__module__}.{kind.__name__}" for kind in kinds))
    raise Refusal(f"matmul takes either CuPy arrays or PyTorch tensors, and was given {given}")


library_of: Callable[..., Library] = functools.cache(_library_of)

"""Computes with 16-bit noise in FP32 until it meets the model's tensors.

Rounded first, `rand_like(x) > 0.5` would keep other elements than in FP32, and `log(1 - rand_like(x))` be infinite.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_map_only
from torch.utils.weak import WeakIdKeyDictionary

from .outputs import tensors_in

_16_BITS = (torch.float16, torch.bfloat16)


class WideNoise:
    """Holds the FP32 values of each 16-bit tensor that was made from random numbers alone."""

    def __init__(self) -> None:
        self._wide = WeakIdKeyDictionary()

    def draw(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        def widen(tensor: torch.Tensor) -> torch.Tensor:
            return (tensor.float() if tensor.dtype in _16_BITS else tensor).contiguous()

        wide_args, wide_kwargs = tree_map_only(torch.Tensor, widen, (args, kwargs))
        if kwargs.get("dtype") in _16_BITS:
            wide_kwargs["dtype"] = torch.float32
        wide = function(*wide_args, **wide_kwargs)
        like = next((value for value in (*args, *kwargs.values()) if isinstance(value, torch.Tensor)), wide)
        drawn = like.copy_(wide) if function.__name__.endswith("_") else wide.to(kwargs.get("dtype") or like.dtype)
        # A sample around the model's own values, as from `torch.normal(mean, std)`, has met them already.
        if function.__name__ != "normal":
            self._remember(drawn, wide)
        return drawn

    def call(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        floats = [tensor for tensor in tensors_in((args, kwargs)) if tensor.is_floating_point()] if self._wide else []
        if not floats or not all(map(self._is_noise, floats)):
            return function(*args, **kwargs)
        # Copies, since the function may work in place.
        wide_args, wide_kwargs = tree_map_only(
            torch.Tensor, lambda tensor: self._wide.get(tensor, tensor).clone(), (args, kwargs)
        )
        # The program's own call decides the result's dtype, and which memory it shares.
        result = function(*args, **kwargs)
        if found := tensors_in(result):
            for tensor, wide in zip(found, tensors_in(function(*wide_args, **wide_kwargs))):  # noqa: B905
                if tensor.layout == torch.strided and wide.shape == tensor.shape:
                    if not torch.equal(wide.to(tensor.dtype), tensor):
                        tensor.data.copy_(wide)
                    self._remember(tensor, wide)
        return result

    def _remember(self, tensor: torch.Tensor, wide: torch.Tensor) -> None:
        if tensor.dtype in _16_BITS and wide.dtype == torch.float32:
            # In the same layout, so that the program's views fit it.
            self._wide[tensor] = torch.empty_like(tensor, dtype=wide.dtype).copy_(wide.detach())

    def _is_noise(self, tensor: torch.Tensor) -> bool:
        """Not any longer once the program has written other values into it."""
        return tensor in self._wide and torch.equal(self._wide[tensor].to(tensor.dtype), tensor)

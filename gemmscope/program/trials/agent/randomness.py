"""Keeps random numbers out of a comparison. From one seed, another dtype, layout or kernel draws other numbers."""

from __future__ import annotations

import contextlib
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from . import device
from .wide_noise import WideNoise

# In all of these the rate is the only positional float, or has one of these names.
_DROPS = {
    *("dropout", "dropout1d", "dropout2d", "dropout3d", "feature_dropout", "alpha_dropout", "feature_alpha_dropout"),
    *("scaled_dot_product_attention", "multi_head_attention_forward", "lstm", "gru", "rnn_tanh", "rnn_relu"),
}
_RATES = ("p", "dropout_p")
_DRAWS = {
    *("rand", "rand_like", "randn", "randn_like", "randint", "randint_like", "randperm", "random"),
    *("bernoulli", "normal", "uniform", "exponential"),
}


class DrawsUnseen(Exception):
    """An operator drew random numbers inside itself, as an extension's attention does."""


class Draws:
    """Tells whether PyTorch's generators have been used since it was made."""

    def __init__(self) -> None:
        self._before = device.random_states()

    def happened(self) -> bool:
        return not all(map(torch.equal, self._before, device.random_states()))


@contextlib.contextmanager
def same_numbers_afterwards() -> Iterator[None]:
    numpy = sys.modules.get("numpy.random")
    of_torch, of_python, of_numpy = device.random_states(), random.getstate(), numpy and numpy.get_state()
    # cuDNN's RNNs have a state of their own for dropout, which they draw anew once the generator has been set.
    device.set_random_states(of_torch)
    try:
        yield
    finally:
        device.set_random_states(of_torch)
        random.setstate(of_python)
        if numpy:
            numpy.set_state(of_numpy)


class Steadied(TorchFunctionMode):
    """Dropout is off, and other noise, such as stochastic depth's or a VAE's, is drawn contiguous and in FP32."""

    def __init__(self) -> None:
        super().__init__()
        self._unseen, self._noise = Draws(), WideNoise()

    def check(self) -> None:
        if self._unseen.happened():
            raise DrawsUnseen

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(function, "__name__", "").removesuffix("_"), kwargs or {}
        if name in _DROPS:
            args = [0.0 if isinstance(value, float) else value for value in args]
            kwargs = {key: 0.0 if key in _RATES else value for key, value in kwargs.items()}
        elif name in _DRAWS and kwargs.get("out") is None:
            self.check()
            drawn = self._noise.draw(function, args, kwargs)
            self._unseen = Draws()
            return drawn
        return self._noise.call(function, args, kwargs)

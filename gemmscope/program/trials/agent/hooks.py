"""Tells a listener of each call of an outermost module, and of each optimizer's step.

`Module.__call__` is replaced, once, before the program can compile anything. A global forward hook would be traced
by torch.compile, and a hook on the model would be copied and saved with it.
"""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Callable
from typing import Any, Protocol

import torch
from torch.nn.parallel import DistributedDataParallel
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from . import device
from .dynamo import is_compiling, never_compile, set_eval_frame

call_unseen = torch.nn.Module.__call__


class Listener(Protocol):
    active: bool

    def call_model(self, model: Any) -> Callable[..., Any]:
        """Returns what makes the call, with the arguments of `call_unseen`."""

    def optimizer_made(self, optimizer: Any) -> None: ...

    def optimizer_stepped(self, optimizer: Any) -> None: ...


class _Thread(threading.local):
    in_model = False
    # While it is set, it is told of each module that is entered, and with None of each that is left.
    on_module: Callable[[Any], None] | None = None


thread = _Thread()
_models: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def install(listener: Listener) -> None:
    _watch_modules(listener)
    _watch_optimizers(listener)


def _watch_modules(listener: Listener) -> None:
    is_pytorchs_own = call_unseen is getattr(torch.nn.Module, "_wrapped_call_impl", None)

    def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if is_compiling() or not listener.active:
            return call_unseen(self, *args, **kwargs)
        if thread.in_model and not thread.on_module:
            # This frame takes the place of PyTorch's, since one more for each layer slows a launch-bound loop.
            if is_pytorchs_own and self._compiled_call_impl is None:
                return self._call_impl(*args, **kwargs)
            return call_unseen(self, *args, **kwargs)
        compiler = set_eval_frame(None)
        in_model, on_module, make_call = thread.in_model, None, call_unseen
        try:
            if not in_model and not compiler and _is_model(self):
                thread.in_model = True
                make_call = listener.call_model(self)
            if on_module := thread.on_module:
                on_module(self)
            set_eval_frame(compiler)
            return make_call(self, *args, **kwargs)
        finally:
            set_eval_frame(None)
            thread.in_model = in_model
            if on_module:
                on_module(None)
            set_eval_frame(compiler)

    never_compile(call)
    torch.nn.Module.__call__ = call


def _is_model(module: Any) -> bool:
    """A loss or a transform has no weights, and a checkpointed layer is called again in the backward pass."""
    if in_backward() or isinstance(module, DistributedDataParallel) or "_is_replica" in vars(module):
        return False
    if id(module) not in _models:
        if not any(weight.device.type == device.TYPE for weight in module.parameters()):
            return False
        _models[id(module)] = module
    return True


def in_backward() -> bool:
    return torch._C._current_graph_task_id() != -1


def _watch_optimizers(listener: Listener) -> None:
    initialize = torch.optim.Optimizer.__init__
    # A subclass that calls its base's step runs the hooks twice.
    stepping: set[int] = set()

    @functools.wraps(initialize)
    def initialize_and_tell(self: Any, *args: Any, **kwargs: Any) -> None:
        initialize(self, *args, **kwargs)
        if not is_compiling() and listener.active:
            listener.optimizer_made(self)

    def before_step(optimizer: Any, args: object, kwargs: object) -> None:
        if not is_compiling():
            stepping.add(id(optimizer))

    def after_step(optimizer: Any, args: object, kwargs: object) -> None:
        if is_compiling() or id(optimizer) not in stepping:
            return
        stepping.discard(id(optimizer))
        compiler = set_eval_frame(None)
        try:
            if listener.active and not in_backward():
                listener.optimizer_stepped(optimizer)
        finally:
            set_eval_frame(compiler)

    never_compile(before_step, after_step)
    torch.optim.Optimizer.__init__ = initialize_and_tell
    register_optimizer_step_pre_hook(before_step)
    register_optimizer_step_post_hook(after_step)

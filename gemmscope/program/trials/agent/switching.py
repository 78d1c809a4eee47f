"""Switches remedies on and off under the running program, and takes back one that fails."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from . import dynamo, hooks, outputs
from .channel import first_line
from .comparing import Comparison, Moved
from .limit import Limit, TimedOut
from .program import Program
from .remedies import LAYERS, Remedy

Failure = tuple[str, str]
"""An outcome and its detail."""


class Attempt:
    """One set of remedies, from when it is asked for until the next is."""

    def __init__(self, on: Sequence[Remedy], before: Sequence[Remedy] | None) -> None:
        self.on, self.before = on, before
        """`before` is what it is compared with. None leaves out the comparison."""
        self.begun = False
        self.check_gradients = True
        self.failure: Failure | None = None
        self.compile_seconds = 0.0
        self.moved = Moved(uncompared="one_call")


class Switchboard:
    def __init__(self, program: Program, compile_limit: float, when_stuck: Callable[[], None]) -> None:
        self._program, self._compile_limit, self._limit = program, compile_limit, Limit(when_stuck)
        self._layers: list[tuple[Remedy, contextlib.ExitStack]] = []
        self._attempt = Attempt((), None)
        self.output_noise: float | None = None

    @contextlib.contextmanager
    def guarding_backward(self) -> Iterator[None]:
        backward = torch.autograd.backward

        def guarded(*args: Any, **kwargs: Any) -> None:
            if dynamo.is_compiling() or hooks.in_backward():
                return backward(*args, **kwargs)
            return self._backward(lambda: backward(*args, **kwargs))

        torch.autograd.backward = guarded
        try:
            yield
        finally:
            torch.autograd.backward = backward
            self._switch(())

    def begin(self, on: Sequence[Remedy], before: Sequence[Remedy] | None) -> Attempt:
        """Where outputs are compared, the switch waits for the next call of the main model."""
        self._attempt = attempt = Attempt(on, before)
        if before is None or not self._program.can_rehearse:
            attempt.begun = True
            self._guarded(lambda: self._switch(on))
        else:
            self._switch(before)
        return attempt

    def call(self, model: Any, /, *args: Any, **kwargs: Any) -> Any:
        attempt = self._attempt
        if not attempt.begun and model is self._program.main_model:
            attempt.begun = True
            return self._switch_and_compare(model, (args, kwargs))
        if attempt.on and not attempt.failure:
            output = self._guarded(lambda: hooks.call_unseen(model, *args, **kwargs))
            if not attempt.failure:
                return output
        return hooks.call_unseen(model, *args, **kwargs)

    def _switch_and_compare(self, model: Any, arguments: Any) -> Any:
        attempt, (args, kwargs) = self._attempt, arguments
        comparison, snapshot, spare = None, None, arguments
        # Not every model can be called twice, nor every argument copied. The trial is then timed all the same.
        with contextlib.suppress(Exception):
            snapshot, spare = outputs.Snapshot(model, arguments), outputs.copy_of_state(arguments)
            comparison = self._prepared(model, arguments)
        self._guarded(lambda: self._switch(attempt.on))
        output = None if attempt.failure else self._guarded(lambda: hooks.call_unseen(model, *args, **kwargs))
        if comparison and not attempt.failure:
            self._guarded(lambda: self._compare(comparison, output))
        if not attempt.failure:
            return output
        output = None
        if snapshot:
            snapshot.restore()
        return hooks.call_unseen(model, *spare[0], **spare[1])

    def _prepared(self, model: Any, arguments: Any) -> Comparison:
        comparison = Comparison(model, arguments, self._switch, self._program.is_compiled)
        self.output_noise = comparison.prepare(self._attempt.before or (), self._attempt.on, self.output_noise)
        return comparison

    def _compare(self, comparison: Comparison, output: Any) -> None:
        if (moved := comparison.finish(output)) is None:
            self._fail("nan", "the model's outputs were not finite")
        else:
            self._attempt.moved = moved

    def _backward(self, backward: Callable[[], None]) -> None:
        attempt = self._attempt
        if not attempt.on or attempt.failure:
            return backward()
        self._guarded(backward)
        # A gradient scaler looks for overflow itself, and expects some.
        if attempt.begun and attempt.check_gradients and not (attempt.failure or self._program.scales_gradients):
            gradients = [weight.grad for weight in self._program.weights() if weight.grad is not None]
            if not outputs.all_finite(gradients):
                self._fail("nan", "the gradients were not finite")
        if attempt.failure:
            for weight in self._program.weights():
                weight.grad = torch.zeros_like(weight)

    def _guarded(self, work: Callable[[], Any]) -> Any:
        attempt, graphs, began = self._attempt, dynamo.graphs_compiled(), time.monotonic()
        may_compile = self._program.is_compiled or any(remedy.compiles for remedy, _ in self._layers)
        try:
            with self._limit.of(self._compile_limit - attempt.compile_seconds if may_compile else math.inf):
                return work()
        except TimedOut:
            failure = "timed_out", f"compiling took over {self._compile_limit:g} s"
        except Exception as error:
            failure = "raised", first_line(error)
        finally:
            if dynamo.graphs_compiled() != graphs:
                attempt.compile_seconds += time.monotonic() - began
        # Out here the traceback has let go of the failed call's memory.
        return self._fail(*failure)

    def _fail(self, outcome: str, detail: str) -> None:
        self._attempt.failure = outcome, detail
        self._switch([remedy for remedy in self._attempt.before or () if not remedy.compiles])

    def _switch(self, on: Sequence[Remedy]) -> None:
        wanted = [remedy for remedy in LAYERS if remedy in on]
        while [remedy for remedy, _ in self._layers] != wanted[: len(self._layers)]:
            self._layers.pop()[1].close()
        for remedy in wanted[len(self._layers) :]:
            stack = contextlib.ExitStack()
            stack.enter_context(remedy.switched_on(self._program, wanted))
            self._layers.append((remedy, stack))
        torch.clear_autocast_cache()

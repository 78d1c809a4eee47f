"""How far a remedy's arithmetic moves the model's outputs, on one batch."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from . import hooks, outputs, randomness
from .remedies import Remedy

# Noise below the first is rounding, as from atomics. Above it, a change must be this many times the noise to count.
_ROUNDING, _CLEAR_OF_NOISE = 1e-5, 3


class Moved(NamedTuple):
    """The fields of a trial's report that are about the outputs."""

    output_change: float | None = None
    total_output_change: float | None = None
    without_dropout: bool = False
    uncompared: str = ""


class Comparison:
    """Made before the program's own call, which may change its arguments."""

    def __init__(self, model: Any, arguments: Any, switch: Callable[[Sequence[Remedy]], None], compiles: bool) -> None:
        """`compiles` says that the program does so itself."""
        self._model, self._arguments, self._switch, self._compiles = model, arguments, switch, compiles
        self._is_random, self._uncompared, self._noise = False, "", 0.0
        self._after: list[torch.Tensor] | None = None
        switch(())
        self._plain, self._is_random = self._call()
        self._unchanged = self._before = self._plain

    def prepare(self, before: Sequence[Remedy], on: Sequence[Remedy], noise: float | None) -> float | None:
        """Returns how far two calls of the unchanged model differ, which is measured unless `noise` gives it."""
        eager_before, eager_on = ([remedy for remedy in some if not remedy.compiles] for some in (before, on))
        try:
            if self._is_random:
                self._unchanged = self._under(())
            if noise is None:
                noise = outputs.change(self._unchanged, self._under(()))
                noise = noise if noise and math.isfinite(noise) else 0.0
            self._before = self._under(eager_before) if eager_before else self._unchanged
            if self._is_random and len(eager_on) < len(on):
                # A compiled kernel has its dropout built in, and a second one without it would double the wait.
                self._uncompared = "compiled"
                if eager_on:
                    self._after = self._before if eager_on == eager_before else self._under(eager_on)
            elif self._is_random:
                self._after = self._under(on)
        except randomness.DrawsUnseen:
            self._uncompared = "random"
        self._noise = noise or 0.0
        return noise

    def finish(self, output: Any) -> Moved | None:
        """Takes the output of the program's own call. None if the remedy made it NaN."""
        found = outputs.sample(output)
        if math.isnan(outputs.change(self._plain, found) or 0):
            return None
        after = self._after if self._is_random else found
        if after is None:
            return Moved(uncompared=self._uncompared)
        own, total = (outputs.change(reference, after) for reference in (self._before, self._unchanged))
        if math.isnan(own or 0) or math.isnan(total or 0):
            return None
        if self._noise > _ROUNDING and min(own or 0, total or 0) < _CLEAR_OF_NOISE * self._noise:
            is_clear = (total or 0) >= _CLEAR_OF_NOISE * self._noise
            return Moved(None, total if is_clear else None, self._is_random, self._uncompared or "noise")
        return Moved(None if self._uncompared else own, total, self._is_random, self._uncompared)

    def _under(self, remedies: Sequence[Remedy]) -> list[torch.Tensor]:
        self._switch(remedies)
        return self._call()[0]

    def _call(self) -> tuple[list[torch.Tensor], bool]:
        """A call that leaves no trace. Returns a sample of the outputs, and whether it drew random numbers."""
        snapshot = outputs.Snapshot(self._model, self._arguments)
        try:
            with randomness.same_numbers_afterwards():
                draws, (args, kwargs) = randomness.Draws(), outputs.copy_of_state(self._arguments)
                call = self._call_steadied if self._is_random else hooks.call_unseen
                return outputs.sample(call(self._model, *args, **kwargs)), draws.happened()
        finally:
            snapshot.restore()

    def _call_steadied(self, model: Any, /, *args: Any, **kwargs: Any) -> Any:
        with contextlib.ExitStack() as stack:
            # The program's compiled code would be compiled again under the mode.
            if self._compiles and not hasattr(torch.compiler, "set_stance"):
                raise randomness.DrawsUnseen
            if self._compiles:
                stack.enter_context(torch.compiler.set_stance("force_eager"))
            steadied = stack.enter_context(randomness.Steadied())
            output = hooks.call_unseen(model, *args, **kwargs)
        steadied.check()
        return output

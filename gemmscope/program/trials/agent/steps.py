"""Finds what ends a step: an optimizer's step or, where there is none, the call of a model."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

# An optimizer that has not stepped after this many steps of another is taken to be unused.
_STEPS_TO_WAIT = 12
# A program with an optimizer may begin with an evaluation, or fill a buffer by inference.
_CALLS_TO_WAIT, _NS_TO_WAIT = 64, 20 * 10**9
_CALLS_WITHOUT_A_STEP, _MOST_EVENTS = 20, 20_000


class Event(NamedTuple):
    source: int
    """The id of the optimizer or the model."""
    is_optimizer: bool
    time_ns: int
    gradients: bool = False
    """The model was called with autograd on."""


class StepFinder:
    def __init__(self) -> None:
        self.anchor: Event | None = None
        self._events: list[Event] = []
        self._counts: Counter[int] = Counter()
        self._steps: Counter[int] = Counter()
        self._known: set[int] = set()
        self.earlier_ns: list[int] = []
        """When the steps ended that it took to find the anchor."""

    def ends_step(self, event: Event, optimizers: int) -> bool:
        """`optimizers` counts those that exist. The anchor is dropped where the program has gone on to other work."""
        if self.anchor and event.source == self.anchor.source:
            self._forget()
            return True
        if self.anchor and (event.source in self._known or self.anchor.is_optimizer > event.is_optimizer):
            return False
        if len(self._events) == _MOST_EVENTS:
            del self._events[: _MOST_EVENTS // 2]
        self._events.append(event)
        (self._steps if event.is_optimizer else self._counts)[event.source] += 1
        if self.anchor:
            if not self._has_moved_on(event):
                return False
            self.anchor = None
        if not (self._is_last_optimizer(event, optimizers) or self._is_repeated_model(event, optimizers)):
            return False
        self.anchor, self._known = event, set(self._steps)
        self.earlier_ns = [earlier.time_ns for earlier in self._events[:-1] if earlier.source == event.source]
        self._forget()
        return True

    def _forget(self) -> None:
        self._events.clear()
        self._counts.clear()
        self._steps.clear()

    def _has_moved_on(self, event: Event) -> bool:
        assert self.anchor
        if not event.is_optimizer:
            return self._counts[event.source] > _CALLS_WITHOUT_A_STEP
        return not self.anchor.is_optimizer or self._steps[event.source] > _STEPS_TO_WAIT

    def _is_last_optimizer(self, event: Event, optimizers: int) -> bool:
        """Of several, the one that steps least often ends the step, as the generator's does in a GAN."""
        repeated = [count for count in self._steps.values() if count >= 2]
        if not (event.is_optimizer and repeated and self._steps[event.source] == min(repeated)):
            return False
        return len(repeated) >= optimizers or max(repeated) >= _STEPS_TO_WAIT

    def _is_repeated_model(self, event: Event, optimizers: int) -> bool:
        calls = self._counts[event.source]
        if event.is_optimizer or calls < 3:
            return False
        if not optimizers:
            return True
        waited = calls >= _CALLS_TO_WAIT and event.time_ns - self._events[0].time_ns >= _NS_TO_WAIT
        return waited and not (self._steps or event.gradients)

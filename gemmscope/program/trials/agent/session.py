"""Follows one process of the program, and resumes a script of ours at the end of each step."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from typing import Any, NamedTuple

import torch

from . import device, dynamo, hooks, source
from .channel import Channel, first_line
from .profiling import Profiler
from .recorder import Recorder
from .steps import Event, StepFinder


class Step(NamedTuple):
    """One that has just ended."""

    calls: frozenset[tuple[int, bool]]
    """The id of each model that it called, and whether with autograd."""
    compiled: bool
    host_ms: float
    end_ns: int

    def is_like(self, usual: Step) -> bool:
        """It neither compiled nor evaluated."""
        return self.calls <= usual.calls and not self.compiled


Script = Generator[None, Step, None]


class Session:
    def __init__(self, channel: Channel, script: Callable[[Session], Script], from_ns: int) -> None:
        self.channel, self.profiler, self.recorder = channel, Profiler(channel), Recorder()
        self.last_step_ms = 0.0
        self.active = True
        self.models: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        """In the order of their first calls."""
        self.optimizers: weakref.WeakKeyDictionary[Any, source.Origin] = weakref.WeakKeyDictionary()
        self.steps_taken: Counter[int] = Counter()
        """By the id of the optimizer."""
        self.make_call: Callable[..., Any] = hooks.call_unseen
        self._start_script, self._from_ns = script, from_ns
        self._script: Script | None = None
        self._lock = threading.RLock()
        self._finder = StepFinder()
        self._calls: set[tuple[int, bool]] = set()
        self._graphs, self._ended_ns = 0, 0

    def install(self) -> None:
        hooks.install(self)
        self.profiler.give_way_to_the_programs_own()
        os.register_at_fork(after_in_child=self._leave_the_child_alone)
        atexit.register(self._at_exit)
        self.channel.send("started")

    def call_model(self, model: Any) -> Callable[..., Any]:
        if not self._is_watching():
            return hooks.call_unseen
        with self._sparing_the_program():
            self.profiler.stop_if_too_long()
            self._observe(model, Event(id(model), False, time.time_ns(), torch.is_grad_enabled()))
            self.models[id(model)] = model
            self._calls.add((id(model), torch.is_grad_enabled()))
        return self.make_call

    def optimizer_made(self, optimizer: Any) -> None:
        with self._sparing_the_program():
            self.optimizers[optimizer] = source.Origin.here()

    def optimizer_stepped(self, optimizer: Any) -> None:
        self.steps_taken[id(optimizer)] += 1
        if self._is_watching() and device.in_use():
            with self._sparing_the_program():
                self.optimizers.setdefault(optimizer, source.Origin("", ()))
                self._observe(optimizer, Event(id(optimizer), True, time.time_ns()))

    def _is_watching(self) -> bool:
        return time.time_ns() >= self._from_ns and not device.capturing()

    def _observe(self, subject: Any, event: Event) -> None:
        anchor = self._finder.anchor
        ends_step = self._finder.ends_step(event, len(self.optimizers))
        if self._finder.anchor is not anchor:
            self._end_script()
        if not ends_step:
            return
        graphs = dynamo.graphs_compiled()
        began_ns = self._ended_ns if self._finder.anchor is anchor else self._finder.earlier_ns[-1]
        self.last_step_ms = host_ms = (event.time_ns - began_ns) / 1e6
        step = Step(frozenset(self._calls), graphs != self._graphs, host_ms, event.time_ns)
        self._calls, self._graphs, self._ended_ns = set(), graphs, event.time_ns
        if self._finder.anchor is not anchor:
            device.follow(subject.param_groups[0]["params"] if event.is_optimizer else subject.parameters())
            self._announce(subject, event)
            self._script = self._start_script(self)
            next(self._script)
        elif self._script:
            try:
                self._script.send(step)
            except StopIteration:
                self._script = None

    def _announce(self, subject: Any, event: Event) -> None:
        kind = type(getattr(subject, "_orig_mod", subject)).__name__
        what, place = f"{kind}.step()" if event.is_optimizer else f"a call of {kind}", source.current_place()
        self.channel.send(
            "found",
            step=f"{what} at {place}" if place else what,
            by="optimizer" if event.is_optimizer else "module",
            rank=int(os.environ.get("RANK", 0)),
            ends_ns=[*self._finder.earlier_ns, event.time_ns],
        )

    @contextlib.contextmanager
    def _sparing_the_program(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except Exception as error:
            self.active = False
            self.channel.send("note", text=f"gemmscope stopped following the steps: {error!r}")
            with contextlib.suppress(Exception):
                self._end_script()

    def _end_script(self) -> None:
        script, self._script = self._script, None
        self.profiler.stop()
        if script:
            script.close()

    def _leave_the_child_alone(self) -> None:
        self.active = False
        self.profiler.stop_noting()

    def _at_exit(self) -> None:
        if error := getattr(sys, "last_value", None):
            self.channel.send("raised", text=first_line(error))
        if self.active:
            with self._sparing_the_program():
                self._end_script()
            self.active = False

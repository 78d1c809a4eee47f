"""Runs PyTorch's profiler on the CPU alone, and notes when the program enters each module and each line of its own."""

from __future__ import annotations

import bisect
import contextlib
import functools
import os
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Any

import torch

from . import hooks, source
from .channel import PROFILE_SUFFIX, Channel
from .dynamo import never_compile, set_eval_frame

# The profiler keeps every operator in memory, so it stops in a long step, or where no step follows.
_LEAST_NS, _LONGEST_NS, _MOST_SLOWDOWN, _MOST_LINES = 2 * 10**9, 10 * 10**9, 10, 200_000
_LOG_VARIABLE = "KINETO_LOG_LEVEL"


class Profiler:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._profile: Any = None
        self._thread, self._began_ns, self._until_ns = 0, 0, 0
        self._lines: list[tuple[int, str, int]] = []
        self._modules: list[tuple[int, str]] = []
        self._entered: list[str] = []
        self._names: dict[int, str] = {}
        self._program_has_its_own = False
        self.path: Path | None = None
        """Of the last profile, as a Chrome trace."""
        never_compile(self._on_call, self._on_line)

    def give_way_to_the_programs_own(self) -> None:
        """Only one profiler can run at a time."""
        prepare = torch.autograd.profiler.profile._prepare_trace

        @functools.wraps(prepare)
        def stop_ours_and_prepare(profile: Any) -> None:
            if profile is not self._profile:
                self._program_has_its_own = True
                self.stop()
            prepare(profile)

        torch.autograd.profiler.profile._prepare_trace = stop_ours_and_prepare

    def start(self, expected_ms: float) -> bool:
        if self._program_has_its_own or torch.autograd._profiler_enabled():
            self._channel.send("note", text="The program runs a profiler of its own, so its kernels have no operators")
            return False
        # Only the thread that starts the profiler can stop it, and any other may end first.
        if threading.get_ident() != threading.main_thread().ident:
            self._channel.send("note", text="The steps run outside the main thread, so their kernels have no operators")
            return False
        self._profile = torch.autograd.profiler.profile(record_shapes=True, use_kineto=True)
        with _quietly():
            self._profile.__enter__()
        self._thread, self._began_ns = threading.get_native_id(), time.time_ns()
        self._until_ns = self._began_ns + min(_LEAST_NS + round(_MOST_SLOWDOWN * expected_ms * 1e6), _LONGEST_NS)
        self._lines, self._modules, self._entered = [], [], []
        hooks.thread.on_module = self._on_module
        # A debugger or a coverage tool keeps its place.
        if sys.gettrace() is None:
            for frame in reversed(source.user_frames()):
                frame.f_trace = self._on_line
                self._lines.append((self._began_ns, frame.f_code.co_filename, frame.f_lineno))
            sys.settrace(self._on_call)
        return True

    def stop_if_too_long(self) -> None:
        if self._profile and time.time_ns() > self._until_ns:
            self.stop()

    def stop(self) -> None:
        if not self._profile or threading.get_native_id() != self._thread:
            return
        self.stop_noting()
        profile, self._profile, ended_ns = self._profile, None, time.time_ns()
        path = self._channel.path(PROFILE_SUFFIX)
        # This may run in the middle of the program's own line, which a full disk must not fail.
        with _quietly(), contextlib.suppress(OSError, RuntimeError):
            profile.__exit__(None, None, None)
            profile.export_chrome_trace(str(path))
        self.path = path if path.exists() else None
        self._channel.send(
            "profiled",
            from_ns=self._began_ns,
            to_ns=ended_ns,
            thread=self._thread,
            lines=[(time_ns, source.place(file, line)) for time_ns, file, line in self._lines],
            modules=self._modules,
        )

    def ran_in_a_model(self, time_ns: int) -> bool:
        after = bisect.bisect_left(self._modules, (time_ns,))
        return bool(after and self._modules[after - 1][1])

    def stop_noting(self) -> None:
        if sys.gettrace() == self._on_call:
            sys.settrace(None)
            for frame in source.user_frames():
                frame.f_trace = None
        hooks.thread.on_module = None

    def _on_module(self, module: Any) -> None:
        if module is None:
            del self._entered[-1:]
        else:
            if id(module) not in self._names:
                self._names.update({id(part): _label(name, part) for name, part in module.named_modules()})
            self._entered.append(self._names[id(module)])
        self._modules.append((time.time_ns(), self._entered[-1] if self._entered else ""))

    def _on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        # Nothing here calls a Python function, which torch.compile would try to compile.
        file = frame.f_code.co_filename
        if file.startswith(source.LIBRARY_STARTS):
            return None
        for part in source.LIBRARY_PARTS:
            if part in file:
                return None
        return self._on_line

    def _on_line(self, frame: FrameType, event: str, argument: object) -> Any:
        running: FrameType | None = frame
        if event == "return":
            running = frame.f_back
            while running and running.f_trace is None:
                running = running.f_back
        now_ns = time.time_ns()
        if running:
            self._lines.append((now_ns, running.f_code.co_filename, running.f_lineno))
        if now_ns > self._until_ns or len(self._lines) > _MOST_LINES:
            compiler = set_eval_frame(None)
            try:
                self.stop()
            finally:
                set_eval_frame(compiler)
            return None
        return self._on_line


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Kineto would write to the program's standard error, if only to say that the recorder holds CUPTI."""
    is_unset = _LOG_VARIABLE not in os.environ
    os.environ.setdefault(_LOG_VARIABLE, "6")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        if is_unset:
            del os.environ[_LOG_VARIABLE]


def _label(name: str, module: Any) -> str:
    path, kind = name.replace("_orig_mod.", ""), type(getattr(module, "_orig_mod", module)).__name__
    # A place in a Sequential says nothing by itself.
    return f"{path}:{kind}" if path.replace(".", "").isdigit() else path or kind

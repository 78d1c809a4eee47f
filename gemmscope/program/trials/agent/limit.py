"""Interrupts a call that compiles for too long."""

from __future__ import annotations

import _thread
import contextlib
import ctypes
import sys
import threading
import time
from collections.abc import Callable, Iterator

_POLL_SECONDS, _SECONDS_BETWEEN_INTERRUPTS, _MOST_INTERRUPTS = 0.1, 3, 20


class TimedOut(BaseException):
    """Not an Exception, which the compiler would catch and wrap."""


class Limit:
    def __init__(self, when_stuck: Callable[[], None]) -> None:
        self._when_stuck = when_stuck
        self._lock = threading.Lock()
        self._thread, self._deadline, self._interrupts = 0, 0.0, 0
        report = sys.unraisablehook
        # An interrupt that lands in a finalizer is lost, and the next one follows.
        sys.unraisablehook = lambda lost: None if lost.exc_type is TimedOut else report(lost)
        # The program does not see this thread in threading.enumerate(), and so cannot wait for it.
        _thread.start_new_thread(self._keep_watch, ())

    @contextlib.contextmanager
    def of(self, seconds: float) -> Iterator[None]:
        self._deadline, self._interrupts = time.monotonic() + seconds, 0
        self._thread = thread = threading.get_ident()
        try:
            yield
        finally:
            with self._lock:
                self._thread = 0
            if self._interrupts:
                _raise_in(thread, None)

    def _keep_watch(self) -> None:
        while self._interrupts <= _MOST_INTERRUPTS:
            time.sleep(_POLL_SECONDS)
            with self._lock:
                if self._thread and time.monotonic() > self._deadline:
                    self._deadline += _SECONDS_BETWEEN_INTERRUPTS
                    self._interrupts += 1
                    _raise_in(self._thread, ctypes.py_object(TimedOut))
        self._when_stuck()


def _raise_in(thread: int, error: object) -> None:
    """None withdraws an error that has not been raised yet."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), error)

"""Tells the recorder in this process, if there is one, which kernels to record."""

from __future__ import annotations

import _thread
import contextlib
import ctypes
import os
import threading
import time

ALL, NONE, SAMPLES = "gemmscope_resume", "gemmscope_pause", "gemmscope_sample"
# After this many steps' time without one, the program has gone on to other work.
_OVERDUE_STEPS, _LEAST_OVERDUE_SECONDS, _POLL_SECONDS = 8, 0.3, 0.05


class Recorder:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._mode, self._until, self._is_watched = SAMPLES, 0.0, False

    def record(self, mode: str) -> None:
        with self._lock:
            self._until = 0.0
            self._set(mode)

    def record_in_the_next_step(self, mode: str, step_ms: float) -> bool:
        """If no step follows, the recorder chooses for itself again. Returns whether the mode has held until now."""
        with self._lock:
            has_held = self._mode == mode
            self._set(mode)
            self._until = time.monotonic() + max(_OVERDUE_STEPS * step_ms / 1e3, _LEAST_OVERDUE_SECONDS)
            if not self._is_watched:
                self._is_watched = True
                # The program does not see this thread in threading.enumerate(), and so cannot wait for it.
                _thread.start_new_thread(self._watch, ())
        return has_held

    def _watch(self) -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            with self._lock:
                if time.monotonic() > self._until:
                    self._is_watched = False
                    if self._until:
                        self._set(SAMPLES)
                    return

    def _set(self, mode: str) -> None:
        if mode != self._mode:
            self._mode = mode
            with contextlib.suppress(KeyError, OSError, AttributeError):
                getattr(ctypes.CDLL(os.environ["CUDA_INJECTION64_PATH"]), mode)()

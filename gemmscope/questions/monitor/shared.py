"""One watcher for all of a server's tabs. It starts with the first and stops with the last."""

import threading
import time
from collections.abc import Callable

from gemmscope.questions.monitor.spec import MonitorSpec
from gemmscope.questions.monitor.watching import Watcher

WINDOW_SECONDS = 600
# A browser lets a hidden tab ask only once a minute.
_PATIENCE_SECONDS = 75


class SharedWatcher:
    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._watcher: Watcher | None = None
        self._viewers: dict[str, tuple[float, Callable[[], bool]]] = {}

    def join(self, viewer: str, is_open: Callable[[], bool]) -> Watcher:
        """A viewer counts while it `is_open` and keeps joining, and until it leaves."""
        with self._guard:
            if self._watcher is None:
                self._watcher = Watcher(MonitorSpec(), WINDOW_SECONDS)
                threading.Thread(target=self._sample, args=(self._watcher,), name="monitor", daemon=True).start()
            self._viewers[viewer] = time.monotonic() + _PATIENCE_SECONDS, is_open
            return self._watcher

    def leave(self, viewer: str) -> None:
        with self._guard:
            self._viewers.pop(viewer, None)

    def _sample(self, watcher: Watcher) -> None:
        try:
            for _ in watcher.samples(self._deserted):
                pass
        finally:
            with self._guard:
                if self._watcher is watcher:
                    self._watcher = None

    def _deserted(self) -> bool:
        with self._guard:
            now = time.monotonic()
            self._viewers = {name: kept for name, kept in self._viewers.items() if now < kept[0] and kept[1]()}
            if not self._viewers:
                self._watcher = None
            return not self._viewers

"""The process that does all GPU work.

A CUDA fault poisons its process, Stop has to kill, and memory has to come back, so none of it runs in the server.
"""

import contextlib
import importlib
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from multiprocessing.connection import Connection, Pipe
from typing import Any

import loky

from gemmscope.core import interruption
from gemmscope.core.base import Fault, MeasurementError, Refusal
from gemmscope.core.conditions import POINT_SECONDS
from gemmscope.core.notation import LOAD_VARIABLE
from gemmscope.runner.lock import Busy, hold_gpu

BACKEND = "gemmscope.runner.backend"
IDLE_SECONDS = 120
_POLL_SECONDS = 0.02

_ENVIRONMENT = {
    # Streams beyond this count share a hardware queue and would run in turn.
    "CUDA_DEVICE_MAX_CONNECTIONS": "32",
    # loky otherwise replaces a worker that has grown by 300 MB, which loading cuBLAS does.
    "LOKY_MAX_MEMORY_LEAK_SIZE": str(2**40),
}


class WorkerFault(MeasurementError):
    """The worker crashed, hung or met an error that may have poisoned it. The next call starts a new one."""


class Abandoned(Exception):
    """The caller gave up on a call, and the worker was killed."""


class Worker:
    def __init__(self) -> None:
        self._executor: loky.ProcessPoolExecutor | None = None
        self._interrupted, self._interrupter = Pipe()

    def call(
        self,
        function: str,
        *arguments: object,
        abandon: Callable[[], bool] = lambda: False,
        lock: tuple[str, str] | None = None,
        interrupt: Callable[[], bool] = lambda: False,
    ) -> Any:
        """Call a function of the backend, or one given as `module:function`, in the worker.

        With `lock`, a GPU's UUID and who asks for it, the worker holds that GPU during the call, or raises Busy.
        Once `interrupt` is true, a measurement raises Interrupted after its next sample. `abandon` kills the worker.
        """
        module, _, name = function.rpartition(":")
        user_file = os.environ.get(LOAD_VARIABLE, "")
        if self._interrupted.poll():
            self._interrupted.recv()
        try:
            future = self._submit(_invoke, module or BACKEND, name, lock, user_file, *arguments)
            return self._wait(future, interrupt, abandon)
        except loky.BrokenProcessPool:
            self.close()
            cause = self._interrupter.recv() if self._interrupter.poll() else "the worker process died"
            raise WorkerFault(f"{cause}; a new worker takes over") from None
        except (WorkerFault, Abandoned, KeyboardInterrupt):
            self.close()
            raise

    def close(self) -> None:
        executor, self._executor = self._executor, None
        if executor:
            # loky leaves this thread to end by itself. An exit that catches it freeing its locks warns of a leak.
            feeder = executor._call_queue._thread
            executor.shutdown(kill_workers=True)
            if feeder:
                feeder.join(timeout=1)

    def _submit(self, *call: Any) -> futures.Future:
        if self._executor:
            try:
                return self._executor.submit(*call)
            except loky.BrokenProcessPool:
                self.close()  # It died while idle, which is no fault of this call.
        self._executor = loky.ProcessPoolExecutor(
            1,
            timeout=IDLE_SECONDS,
            initializer=_follow_parent,
            initargs=(os.getpid(), self._interrupted),
            env=_ENVIRONMENT,
        )
        return self._executor.submit(*call)

    def _wait(self, future: futures.Future, interrupt: Callable[[], bool], abandon: Callable[[], bool]) -> Any:
        # Polls are counted, since a clock would also count the time that this process spent suspended.
        for _ in range(round(POINT_SECONDS / _POLL_SECONDS)):
            if futures.wait([future], timeout=_POLL_SECONDS).done:
                return future.result()
            if interrupt() and not self._interrupted.poll():
                self._interrupter.send(None)
            if abandon():
                raise Abandoned
        raise WorkerFault(f"no result within the limit of {POINT_SECONDS} s, so the worker was replaced")


def _invoke(module: str, name: str, lock: tuple[str, str] | None, user_file: str, *arguments: object) -> Any:
    # A notebook may name its file after the worker has started.
    os.environ[LOAD_VARIABLE] = user_file
    try:
        function = getattr(importlib.import_module(module), name)
        with _holding(*lock) if lock else contextlib.nullcontext():
            return function(*arguments)
    except (Refusal, MeasurementError, Busy, interruption.Interrupted):
        raise
    except Fault as error:
        raise WorkerFault(str(error)) from None
    except Exception as error:
        # As text, because unpickling a CUDA library's exception would import that library in the server.
        raise WorkerFault(f"{type(error).__name__}: {str(error).strip()[:600]}") from None


@contextlib.contextmanager
def _holding(uuid: str, holder: str) -> Iterator[None]:
    """The worker holds the lock, not its parent, so that Ctrl-Z frees the GPU when the point has ended."""
    with hold_gpu(uuid, holder):
        # A suspended parent cannot kill a worker that hangs. The alarm does.
        signal.alarm(POINT_SECONDS + 10)
        try:
            yield
        finally:
            signal.alarm(0)


def _follow_parent(parent: int, interrupted: Connection) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    # A terminal signals the whole process group and a scheduler every process. The parent decides what that means.
    os.setpgid(0, 0)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGTTOU):
        signal.signal(number, signal.SIG_IGN)
    # What the user's code prints must not end up in a CSV.
    os.dup2(2, 1)
    interruption.pipe = interrupted
    threading.Thread(target=watch, daemon=True).start()

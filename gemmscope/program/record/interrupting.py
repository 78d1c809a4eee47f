"""Ends a program as Ctrl-C would, and passes on the signals that gemmscope itself gets."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

# A program may save a checkpoint on Ctrl-C.
_GRACE_SECONDS = 60
_STRAGGLER_SECONDS = 5


class Limit:
    """On the time for which a program is recorded."""

    def __init__(self, process: subprocess.Popen[bytes], seconds: float) -> None:
        self._process, self._seconds = process, seconds
        self._due: float | None = None
        self._signalled: list[int] = []
        # A shell starts a background job with SIGINT ignored, and its children inherit that.
        ignored = signal.getsignal(signal.SIGINT) == signal.SIG_IGN
        self._signals = [signal.SIGTERM] if ignored else [signal.SIGINT, signal.SIGTERM]

    @property
    def reached(self) -> bool:
        return bool(self._signalled)

    def check(self, recording: bool) -> None:
        if self._due is None and recording:
            self._due = time.monotonic() + self._seconds
        if self._due is not None and time.monotonic() >= self._due and self._signals:
            number, self._due = self._signals.pop(0), time.monotonic() + _GRACE_SECONDS
            cause = "it still runs" if self.reached else f"{self._seconds:g} s are recorded"
            print(f"gemmscope: sending the program {number.name}, since {cause}.", file=sys.stderr, flush=True)
            self._signalled = _family(self._process.pid)
            for pid in self._signalled:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.kill(pid, number)

    def wait_for_stragglers(self) -> None:
        """A shell script ends at once, while its children still write their last records."""
        deadline = time.monotonic() + _STRAGGLER_SECONDS
        while any(map(_parent_and_group, self._signalled)) and time.monotonic() < deadline:
            time.sleep(0.05)


def _parent_and_group(pid: int) -> tuple[int, int] | None:
    """None once it has ended."""
    try:
        state, parent, group = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[:3]
    except (OSError, ValueError):
        return None
    return None if state == b"Z" else (int(parent), int(group))


def _family(root: int) -> list[int]:
    """The processes that a terminal would send Ctrl-C. A launcher that starts new groups passes it on by itself."""
    every = {int(path.name): _parent_and_group(int(path.name)) for path in Path("/proc").glob("[0-9]*")}
    family = [root]
    for pid in family:
        family += [child for child, place in every.items() if place == (pid, os.getpgrp())]
    return family


@contextlib.contextmanager
def signals_passed_to(process: subprocess.Popen[bytes]) -> Iterator[set[int]]:
    """The program ends, and what it ran is still shown. A terminal sends Ctrl-C to the program itself."""
    received: set[int] = set()

    def pass_on(number: int, _frame: object) -> None:
        received.add(number)
        if number != signal.SIGINT or not _in_the_foreground():
            process.send_signal(number)

    numbers = [
        number
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(number) != signal.SIG_IGN and threading.current_thread() is threading.main_thread()
    ]
    before = {number: signal.signal(number, pass_on) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _in_the_foreground() -> bool:
    try:
        with Path("/dev/tty").open("rb") as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False

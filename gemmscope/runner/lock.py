"""One measurement per GPU at a time, across every gemmscope process and user of the box."""

import contextlib
import getpass
import os
import time
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from gemmscope.core.wording import printable

WAIT_SECONDS = 0.25
_HOLDER_BYTES = 200


class Busy(Exception):
    """Another process has the GPU. The message says whose it is."""


@contextlib.contextmanager
def hold_gpu(uuid: str, holder: str) -> Iterator[None]:
    """Hold the GPU, and tell waiters that `holder` has it. Raises Busy after a short wait."""
    # A waiter holds the turnstile, so the holder cannot take the GPU again for its next point and starve it.
    turnstile, gpu = (FileLock(_path(name), mode=0o666) for name in (f"{uuid}.next.lock", f"{uuid}.lock"))
    note = _path(f"{uuid}.holder")
    deadline = time.monotonic() + WAIT_SECONDS
    try:
        with turnstile.acquire(timeout=WAIT_SECONDS, poll_interval=0.01):
            gpu.acquire(timeout=max(0, deadline - time.monotonic()), poll_interval=0.005)
    except Timeout:
        raise Busy(_read_holder(note) or "another gemmscope") from None
    try:
        _write_holder(note, holder)
        yield
    finally:
        _write_holder(note, "")
        gpu.release()


def this_process(command: str) -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = str(os.getuid())
    return f"`gemmscope {command}` (user {user}, process {os.getpid()})"


def _path(name: str) -> Path:
    # Not TMPDIR, which often differs from user to user.
    return Path(os.environ.get("GEMMSCOPE_LOCK_DIR", "/tmp")) / f"gemmscope-{name}"


def _open_shared(path: str, flags: int) -> int:
    """Anyone may have put a link or a pipe under this name."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


def _write_holder(note: Path, holder: str) -> None:
    # Made in a step of its own: in /tmp, Linux refuses O_CREAT on another user's file.
    with contextlib.suppress(OSError), open(note, "xb", opener=_open_shared) as file:
        os.fchmod(file.fileno(), 0o666)
    with contextlib.suppress(OSError), open(note, "r+b", opener=_open_shared) as file:
        file.write(holder.encode(errors="replace"))
        file.truncate()


def _read_holder(note: Path) -> str:
    try:
        with open(note, "rb", opener=_open_shared) as file:
            return printable((file.read(_HOLDER_BYTES) or b"").decode(errors="replace"))
    except OSError:
        return ""

"""Runs the user's program as a child process, with a recorder in each of its Python processes."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from gemmscope.core.base import Refusal
from gemmscope.program.read import files
from gemmscope.program.record import tracing
from gemmscope.program.trace.spec import LONGEST_NAME, TraceRun, TraceSpec

_EXECUTABLE_STARTS = (b"\x7fELF", b"#!")


class Ran(NamedTuple):
    spec: TraceSpec
    status: int
    """As a shell gives it."""
    run: TraceRun | None
    log: bytes = b""
    """cuBLASLt's, from the processes that are not Python."""
    why_no_run: str = ""
    terminated: bool = False
    """gemmscope itself was told to end, as by a scheduler. Ctrl-C ends only the program."""


def is_program(word: str) -> bool:
    """False for a file to read, such as a log."""
    path = Path(word)
    if not path.exists():
        return bool(shutil.which(word))
    return path.suffix == ".py" or _start_of(path).startswith(_EXECUTABLE_STARTS)


def run(words: Sequence[str], *, module: bool = False, skip: float = 0, stdout: int | None = None) -> Ran:
    """`stdout` is a file descriptor for the program's output, in place of ours."""
    spec = _spec(words, module, skip, 0)
    command, tracer = _command(words, module), tracing.load_tracer()
    with tempfile.TemporaryDirectory(prefix="gemmscope-trace-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        variables = tracer.environment(folder)
        from_ns = time.time_ns() + round(skip * 1e9)
        process = subprocess.Popen(command, env=os.environ | variables | tracer.starting_at(from_ns), stdout=stdout)
        with _signals_passed_to(process) as received:
            code = process.wait()
        terminated = bool(received - {signal.SIGINT})
        status = code if code >= 0 else 128 - code
        processes = tracer.collect(folder, from_ns)
        if why := tracer.why_nothing(processes):
            skipped = f" after the {skip:g} s that --skip leaves out" if skip else ""
            why = why.replace("recorded", f"recorded{skipped}", 1)
            return Ran(spec, status, None, _logs(tracer.logs(folder)), why, terminated)
        raised = next((recorded.raised for recorded in processes if recorded.pid == process.pid), "")
        trace = tracer.trace_from(processes, _ending(code, raised), unrecorded=len(tracer.logs(folder)))
        conditions = tracer.conditions(trace.streams[trace.stream[0]].device, processes)
    traced = TraceRun(created=datetime.now(UTC), spec=spec, results=(trace,), conditions=conditions, complete=True)
    return Ran(spec, status, traced, terminated=terminated)


def _spec(words: Sequence[str], module: bool, skip: float, duration: float) -> TraceSpec:
    script, *arguments = readable = [os.fsencode(word).decode(errors="replace") for word in words]
    launched = "" if module else _launched(readable)[:LONGEST_NAME]
    given = {"module": module, "skip": skip, "duration": duration, "launched": launched}
    return TraceSpec.model_validate({"script": script, "script_arguments": arguments} | given).safe()


def _launched(words: Sequence[str]) -> str:
    """The module after `python -m`, or the executable that a launcher is given. A Python script tells by its name."""
    if any(word.endswith(".py") for word in words):
        return ""
    for before, word, after in zip(words, words[1:], [*words[2:], ""], strict=False):
        if word == "-m" and Path(before).name.startswith("python"):
            return after
    given = (word for word in words[1:] if os.access(word, os.X_OK))
    return next((Path(word).name for word in given if _start_of(Path(word)).startswith(_EXECUTABLE_STARTS)), "")


def _command(words: Sequence[str], module: bool) -> list[str]:
    path = Path(words[0])
    if module:
        return [sys.executable, "-m", *words]
    if not path.is_file():
        # The environment's own programs, such as torchrun, are found even where it is not activated.
        found = shutil.which(words[0]) or shutil.which(words[0], path=Path(sys.executable).parent)
        if not found:
            raise Refusal(f"there is no file or command {words[0]}")
        return [found, *words[1:]]
    start, executable = _start_of(path), os.access(path, os.X_OK)
    is_python = path.suffix == ".py" or not start.startswith(_EXECUTABLE_STARTS)
    if is_python or (not executable and start.startswith(b"#!") and b"python" in start):
        return [sys.executable, "--", *words]
    if not executable:
        raise Refusal(f"{path} is not executable: run `chmod +x` on it")
    return [str(path.absolute()), *words[1:]]


def _start_of(path: Path) -> bytes:
    # Reading from a pipe would take its first bytes away.
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.readline(200)


@contextlib.contextmanager
def _signals_passed_to(process: subprocess.Popen[bytes]) -> Iterator[set[int]]:
    """The program ends, and what it ran is still shown. A terminal sends Ctrl-C to the program itself."""
    received: set[int] = set()

    def pass_on(number: int, _frame: object) -> None:
        received.add(number)
        if number != signal.SIGINT or not _in_the_foreground():
            process.send_signal(number)

    numbers = [
        number
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(number) != signal.SIG_IGN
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


def _ending(code: int, raised: str) -> str:
    if not code:
        return ""
    return raised[:200] or (f"exit status {code}" if code > 0 else f"signal {-code} ({signal.strsignal(-code)})")


def _logs(paths: Sequence[Path]) -> bytes:
    """Whole lines, as many as a log may have."""
    content = bytearray()
    for path in paths:
        with path.open("rb") as file:
            content += file.read(files.MOST_BYTES - len(content))
        del content[content.rfind(b"\n") + 1 :]
    return bytes(content)

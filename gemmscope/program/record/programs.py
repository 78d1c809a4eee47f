"""Runs the user's program as a child process, with a recorder in each of its processes that starts CUDA."""

import contextlib
import functools
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from gemmscope.core.base import Refusal
from gemmscope.program.record import interrupting, tracing
from gemmscope.program.trace.builder import Timeline
from gemmscope.program.trace.spec import LONGEST_NAME, TraceRun, TraceSpec

_POLL_SECONDS = 0.1
_EXECUTABLE_STARTS = (b"\x7fELF", b"#!")


class Ran(NamedTuple):
    spec: TraceSpec
    status: int
    """As a shell gives it."""
    run: TraceRun | None
    why_no_run: str = ""
    terminated: bool = False
    """gemmscope itself was told to end, as by a scheduler. Ctrl-C ends only the program."""
    out_of_time: bool = False
    """--duration ended it."""


def is_program(word: str) -> bool:
    """False for a file to read, such as a log."""
    path = Path(word)
    if not path.exists():
        return bool(shutil.which(word))
    return path.suffix == ".py" or _start_of(path).startswith(_EXECUTABLE_STARTS)


def run(
    words: Sequence[str],
    *,
    module: bool = False,
    skip: float = 0,
    duration: float = 0,
    sampled: bool = False,
    stdout: int | None = None,
    environment: Mapping[str, str] | None = None,
    while_running: Callable[[subprocess.Popen[bytes], Path], None] | None = None,
    annotate: Callable[[Path, list[Timeline]], list[Timeline]] | None = None,
) -> Ran:
    """With `sampled` the recorder pauses in loops that it would slow. `stdout` is a descriptor, in place of ours.

    The two functions get the folder of the records: `while_running` once more after the program has ended.
    """
    spec = _spec(words, module, skip, duration)
    command, tracer = _command(words, module), tracing.load_tracer()
    with tempfile.TemporaryDirectory(prefix="gemmscope-trace-", ignore_cleanup_errors=True) as name:
        folder = Path(name).absolute()
        variables = os.environ | tracer.environment(folder, sampled=sampled) | dict(environment or {})
        from_ns = time.time_ns() + round(skip * 1e9)
        process = _start(command, variables | {"GEMMSCOPE_TRACE_FROM_NS": str(from_ns)}, stdout)
        limit = interrupting.Limit(process, duration)
        with interrupting.signals_passed_to(process) as received:
            while process.returncode is None:
                limit.check(bool(duration) and tracer.has_begun(folder))
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_SECONDS)
                if while_running:
                    while_running(process, folder)
            limit.wait_for_stragglers()
        ended_at, terminated = time.monotonic(), bool(received - {signal.SIGINT})
        # A program that --duration ends has not failed.
        code = 0 if limit.reached else process.returncode
        status = code if code >= 0 else 128 - code
        processes = tracer.collect(folder, from_ns)
        if why := tracer.why_nothing(processes):
            skipped = f" after the {skip:g} s that --skip leaves out" if skip else ""
            return Ran(spec, status, None, why.replace("recorded", f"recorded{skipped}", 1), terminated, limit.reached)
        trace = tracer.trace_from(processes, _ending(code), annotate and functools.partial(annotate, folder))
        conditions = tracer.conditions(trace.streams[trace.stream[0]].device, processes)
        readings = (tracer.reading(conditions.card, processes, None if terminated else ended_at),)
    traced = TraceRun(
        created=datetime.now(UTC), spec=spec, results=(trace,), conditions=conditions, readings=readings, complete=True
    )
    return Ran(spec, status, traced, terminated=terminated, out_of_time=limit.reached)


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


def _start(command: list[str], variables: Mapping[str, str], stdout: int | None) -> subprocess.Popen[bytes]:
    try:
        # MPI's launchers pass a rank its connection as an open descriptor.
        return subprocess.Popen(command, env=variables, stdout=stdout, close_fds=False)
    except OSError as error:
        raise Refusal(f"cannot start {command[0]}: {error.strerror}") from None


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


def _ending(code: int) -> str:
    if not code:
        return ""
    return f"exit status {code}" if code > 0 else f"signal {-code} ({signal.strsignal(-code)})"

"""The recorder in gemmscope's own process, for `with gemmscope.trace()`."""

import atexit
import contextlib
import ctypes
import functools
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from gemmscope.core.base import MeasurementError
from gemmscope.gpu import cubins, libcupti
from gemmscope.program.record import build, bystanders, recording, tracer
from gemmscope.program.record.recording import Kind, Recording
from gemmscope.program.trace.spec import Trace

_CANNOT_START, _MULTIPLE_SUBSCRIBERS = -1, 39
_recording = False
_subscribed = False

why_nothing, conditions, block_reading = tracer.why_nothing, tracer.conditions, bystanders.after_block


def watch() -> None:
    """Keep the code that is loaded and the graphs that are captured from now on."""
    global _subscribed
    tracer.check_that_tracing_can_work()
    cubins.stop_watching()
    status = _library().gemmscope_watch(bytes(_folder()), os.fsencode(libcupti.path()))
    _subscribed = not status
    if status and not (status == _MULTIPLE_SUBSCRIBERS and _pytorch_has_profiled()):
        _library().gemmscope_stop()
        failure = "the recorder could not start" if status == _CANNOT_START else libcupti.name_of(status)
        raise MeasurementError(f"cannot trace: {tracer.explained(failure)}")


@contextlib.contextmanager
def recorded() -> Iterator[list[Recording]]:
    """Its records are in the list once the block has ended. Leaves CUPTI free for other profilers."""
    global _recording
    if _recording:
        raise MeasurementError("cannot trace: this process is being traced already")
    watch()
    processes: list[Recording] = []
    from_ns, _recording = time.time_ns(), True
    _library().gemmscope_resume()
    try:
        yield processes
    finally:
        try:
            sound = libcupti.synchronize()
        finally:
            _library().gemmscope_stop()
            _recording = False
        processes += recording.read_all(_folder(), from_ns)
        for process in processes:
            process.facts["faulted"] = str(int(not sound))


def trace_from(processes: list[Recording], ending: str) -> Trace:
    cause = "torch.profiler ran first, and keeps the CUPTI callback that shows the code as it is loaded"
    try:
        return tracer.trace_from(processes, ending, why_no_code="" if _subscribed else cause)
    finally:
        for process in processes:
            _clear(process)


def _clear(process: Recording) -> None:
    """All but what a graph needs that was captured in this trace and runs in the next."""
    for name in ("kernels", "copies", "cubins", "facts"):
        (process.folder / name).unlink(missing_ok=True)
    process.calls_of(Kind.GEMM)[: None if len(process.nodes) else 0].tofile(process.folder / "calls")


def _pytorch_has_profiled() -> bool:
    """torch.profiler stays subscribed to CUPTI after its session. Kernels can be recorded without a subscription."""
    profiler = sys.modules.get("torch.autograd.profiler")
    return bool(profiler) and not getattr(profiler, "_is_profiler_enabled", True)


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(str(build.library()))


@functools.cache
def _folder() -> Path:
    folder, owner = tempfile.mkdtemp(prefix="gemmscope-trace-"), os.getpid()

    @atexit.register
    def clean_up() -> None:
        if os.getpid() == owner:
            _library().gemmscope_stop()
            shutil.rmtree(folder, ignore_errors=True)

    return Path(folder)

"""Starts recorders, in this process or in a program's, and makes a trace of what they wrote."""

import atexit
import contextlib
import functools
import importlib.util
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from gemmscope.core.base import MeasurementError
from gemmscope.core.conditions import Conditions
from gemmscope.core.version import __version__
from gemmscope.gpu import cubins, cupti, evidence, libcupti
from gemmscope.program.record import ltlogger, recorder, records
from gemmscope.program.record.digest import trace_of
from gemmscope.program.trace.spec import Function, Trace

_LOG_SUFFIX = ".log"


def watch() -> None:
    """Keep the code that is loaded from now on. What is missing shows here, not after the program has run."""
    if not importlib.util.find_spec("cupy"):
        raise MeasurementError("cannot trace without the CUDA packages: `gemmscope doctor` says how to install them")
    if recorder.FOLDER_VARIABLE in os.environ:
        raise MeasurementError("cannot trace: this process is being traced already")
    cubins.stop_watching()
    with _explained():
        try:
            _own_recorder().watch()
        except cupti.CuptiUnavailable as error:
            if not ("MULTIPLE_SUBSCRIBERS" in str(error) and _held_by_idle_pytorch()):
                raise


def stop_watching() -> None:
    _own_recorder().stop()


@contextlib.contextmanager
def recording_this_process() -> Iterator[list[records.Recorded]]:
    """Its records are in the list once the block has ended. Leaves CUPTI free for other profilers."""
    _start()
    processes: list[records.Recorded] = []
    try:
        yield processes
    finally:
        stop_watching()
        processes.append(records.read(Path(_own_recorder().path), cubins.keep))


def environment(folder: Path) -> dict[str, str]:
    """The variables under which a program records itself into `folder`. It raises where no program could."""
    _start()
    stop_watching()
    startup = Path(__file__).with_name("startup")
    variables = {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(startup), os.environ.get("PYTHONPATH")])),
        libcupti.PATH_VARIABLE: libcupti.path(),
        recorder.FOLDER_VARIABLE: str(folder),
    }
    if any(name in os.environ for name in ltlogger.LOG_VARIABLES):
        return variables
    # For native programs. cuBLASLt puts the process id in place of %i.
    log = dict(zip(ltlogger.LOG_VARIABLES, ("2", f"{folder}/%i{_LOG_SUFFIX}"), strict=True))
    return variables | log | {ltlogger.OUR_LOG_VARIABLE: "1"}


def starting_at(from_ns: int) -> dict[str, str]:
    return {recorder.FROM_VARIABLE: str(from_ns)}


def collect(folder: Path, from_ns: int) -> list[records.Recorded]:
    return [records.read(path, cubins.keep, from_ns) for path in sorted(folder.glob(f"*{recorder.SUFFIX}"))]


def logs(folder: Path) -> list[Path]:
    """One for each process that called cuBLAS and had no recorder."""
    return [path for path in sorted(folder.glob(f"*{_LOG_SUFFIX}")) if path.stat().st_size]


def why_nothing(processes: Sequence[records.Recorded]) -> str:
    """Empty where there is a kernel to make a trace of."""
    if any(len(process.kernels) for process in processes):
        return ""
    if any(process.faulted for process in processes):
        return "No kernel was recorded: a CUDA fault lost the records that CUPTI still held."
    if any(process.taken_over for process in processes):
        return "No kernel was recorded, because another profiler took CUPTI during the trace."
    return "No kernel was recorded."


def trace_from(processes: Sequence[records.Recorded], ending: str, unrecorded: int = 0) -> Trace:
    """`unrecorded` counts the processes that ran GEMMs without a recorder."""
    # These import CuPy, and ask nothing that needs a context, which the program may have left broken.
    import cupy

    from gemmscope.gpu import device

    cards = [device.card(index) for index in range(cupy.cuda.runtime.getDeviceCount())]
    return trace_of(processes, _describe, cards, ending, unrecorded)


def conditions(gpu: int, processes: Sequence[records.Recorded] = ()) -> Conditions:
    from gemmscope.gpu import device, telemetry, versions

    busiest = max(processes, key=lambda process: len(process.kernels), default=records.Recorded())
    return Conditions(
        card=device.card(gpu),
        driver=telemetry.driver_version() or f"that {versions.driver()}",
        versions=busiest.versions | {"gemmscope": __version__},
        environment=device.environment(),
    )


def _start() -> None:
    if _own_recorder().started:
        raise MeasurementError("cannot trace: this process is being traced already")
    watch()
    with _explained():
        try:
            _own_recorder().start()
        except cupti.CuptiUnavailable:
            _own_recorder().stop()
            raise


def _describe(examples: Sequence[cupti.Record]) -> list[Function]:
    evidence.prepare(examples)
    return [
        Function(
            name=evidence.describe(record).name,
            registers=record.registers,
            library=" or ".join(dict.fromkeys(cubin.library for cubin in cubins.holding(record.symbol))),
            tensor=evidence.describe(record).tensor,
            unread=_why_unread(record),
        )
        for record in examples
    ]


def _why_unread(record: cupti.Record) -> str:
    if not cubins.holding(record.symbol) and _held_by_idle_pytorch():
        return "torch.profiler ran first, and keeps the CUPTI callback that shows the code as it is loaded"
    return evidence.why_no_sass(record) or ""


@functools.cache
def _own_recorder() -> recorder.Recorder:
    """One for all traces of this process, since a CUDA graph that one sees captured may run in the next."""
    folder, owner = tempfile.mkdtemp(prefix="gemmscope-trace-"), os.getpid()
    own = recorder.Recorder(folder)
    os.register_at_fork(after_in_child=own.after_fork)

    @atexit.register
    def clean_up() -> None:
        if os.getpid() == owner:
            own.stop()
            shutil.rmtree(folder, ignore_errors=True)

    return own


def _held_by_idle_pytorch() -> bool:
    """torch.profiler stays subscribed to CUPTI after its session. Kernels can be recorded without a subscription."""
    profiler = sys.modules.get("torch.autograd.profiler")
    return bool(profiler) and not getattr(profiler, "_is_profiler_enabled", True) and not _own_recorder().subscribed


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except cupti.CuptiUnavailable as error:
        if "MULTIPLE_SUBSCRIBERS" in str(error):
            cause = "another profiler holds CUPTI, such as Nsight or torch.profiler. Start the process without it"
        else:
            cause = f"{error}. `gemmscope doctor` checks the driver and CUPTI"
        raise MeasurementError(f"cannot trace: {cause}") from None

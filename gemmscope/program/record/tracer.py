"""Has a program load the recorder, and makes a trace of what it wrote."""

import ctypes
import importlib.util
import os
from collections.abc import Callable, Iterator, Sequence
from importlib import metadata
from pathlib import Path

from gemmscope.core.base import MeasurementError
from gemmscope.core.conditions import Card, Conditions, Reading
from gemmscope.core.version import __version__
from gemmscope.core.wording import counted
from gemmscope.gpu import libcupti
from gemmscope.program.record import build, bystanders, cost, functions, recording, timeline
from gemmscope.program.record.recording import Recording
from gemmscope.program.trace import builder
from gemmscope.program.trace.builder import Timeline
from gemmscope.program.trace.spec import Trace

FOLDER_VARIABLE = "GEMMSCOPE_TRACE_FOLDER"
_INJECTION_VARIABLE = "CUDA_INJECTION64_PATH"
_PACKAGES = {"cupy": "CuPy", "torch": "PyTorch", "jaxlib": "JAX"}


def check_that_tracing_can_work() -> None:
    """What is missing shows here, not after the program has run."""
    if not importlib.util.find_spec("cupy"):
        raise MeasurementError("cannot trace without the CUDA packages: `gemmscope doctor` says how to install them")
    if FOLDER_VARIABLE in os.environ:
        raise MeasurementError("cannot trace: this process is being traced already")
    if os.environ.get(_INJECTION_VARIABLE):
        raise MeasurementError(f"cannot trace: {explained('MULTIPLE_SUBSCRIBERS')}")
    try:
        ctypes.CDLL("libcuda.so.1")
        libcupti.path()
    except (OSError, libcupti.CuptiUnavailable) as error:
        raise MeasurementError(f"cannot trace: {explained(str(error))}") from None


def explained(failure: str) -> str:
    if "MULTIPLE_SUBSCRIBERS" in failure:
        return "another profiler holds CUPTI, such as Nsight or torch.profiler. Start the process without it"
    if failure.startswith("disk: "):
        return f"the records could not be written ({failure.removeprefix('disk: ')}). Set TMPDIR to a folder with room"
    return f"{failure.removeprefix('cupti: ')}. `gemmscope doctor` checks the driver and CUPTI"


def environment(folder: Path, *, sampled: bool) -> dict[str, str]:
    """The variables under which any program records itself into `folder`. It raises where none could."""
    check_that_tracing_can_work()
    if ctypes.CDLL("libcuda.so.1").cuInit(0):
        raise MeasurementError("cannot trace: the driver finds no GPU. `gemmscope doctor` says why")
    library = str(build.library())
    return {
        _INJECTION_VARIABLE: library,
        "NVTX_INJECTION64_PATH": os.environ.get("NVTX_INJECTION64_PATH") or library,
        FOLDER_VARIABLE: str(folder),
        # For a program that has loaded none of its own.
        "GEMMSCOPE_TRACE_CUPTI": libcupti.path(),
        "GEMMSCOPE_TRACE_SAMPLED": str(int(sampled)),
    }


def has_begun(folder: Path) -> bool:
    return any(folder.glob(f"{recording.FOLDERS}/kernels"))


def collect(folder: Path, from_ns: int) -> list[Recording]:
    return recording.read_all(folder, from_ns)


def why_nothing(processes: Sequence[Recording]) -> str:
    """Empty where there is a kernel to make a trace of."""
    if any(len(process.kernels) for process in processes):
        return ""
    if failure := next((process.facts["failed"] for process in processes if "failed" in process.facts), ""):
        return f"No kernel was recorded: {explained(failure)}."
    if any(process.flag("faulted") for process in processes):
        return "No kernel was recorded: a CUDA fault lost the records that CUPTI still held."
    if any(process.flag("taken_over") for process in processes):
        return "No kernel was recorded, because another profiler took CUPTI during the trace."
    return "No kernel was recorded."


def trace_from(
    processes: Sequence[Recording],
    ending: str,
    annotate: Callable[[list[Timeline]], list[Timeline]] | None = None,
    why_no_code: str = "",
) -> Trace:
    active = [process for process in processes if len(process.kernels) or len(process.copies)]
    known, cards = functions.described(active, why_no_code), _cards()
    read = [timeline.of(process, known, cards) for process in active]
    timelines = [one for one, _ in read]
    faulted = any(process.flag("faulted") for process in processes)
    dropped = sum(int(process.facts.get("dropped", 0)) + faulted * process.untimed for process in processes)
    # A recorder that has all the kernels that a trace keeps only counts the rest.
    full = [one for process, one in zip(active, timelines, strict=True) if process.flag("full")]
    dropped += sum(pause.launches for one in full for pause in one.pauses[-1:])
    notes = [*_missing(processes, active), *(note for _, notes in read for note in notes)]
    unfinished = sum(process.untimed for process, one in zip(active, timelines, strict=True) if not one.pauses)
    if unfinished and not faulted:
        notes.append(f"Left out: {counted(unfinished, 'kernel')} that had not finished when the recording ended")
    return builder.build(
        annotate(timelines) if annotate else timelines,
        dropped=dropped,
        notes=[*notes, *([] if full else cost.notes(timelines))],
        taken_over=any(process.flag("taken_over") for process in processes),
        faulted=faulted,
        ending=ending,
    )


def conditions(gpu: int, processes: Sequence[Recording]) -> Conditions:
    from gemmscope.gpu import device, telemetry, versions

    busiest = max(processes, key=lambda process: len(process.kernels))
    return Conditions(
        card=device.card(gpu),
        driver=telemetry.driver_version() or f"that {versions.driver()}",
        versions=_versions(busiest) | {"gemmscope": __version__},
        environment=device.environment(),
    )


def reading(card: Card, processes: Sequence[Recording], ended_at: float | None) -> Reading:
    return bystanders.after_program(card, {os.getpid(), *(process.pid for process in processes)}, ended_at)


def _cards() -> list[Card]:
    # These import CuPy, and ask nothing that needs a context, which a traced block may have left broken.
    import cupy

    from gemmscope.gpu import device

    return [device.card(index) for index in range(cupy.cuda.runtime.getDeviceCount())]


def _versions(process: Recording) -> dict[str, str]:
    """Of what the program loaded, which need not be what gemmscope would."""
    found = {"cuBLAS": process.facts.get("cublas", "")}
    folders = {folder for library in process.libraries for folder in library.parents[:2] if folder.name in _PACKAGES}
    for folder in sorted(folders):
        # CuPy's distributions are named for their CUDA version.
        records = (*folder.parent.glob(f"{folder.name}-*-info"), *folder.parent.glob(f"{folder.name}_cuda*-info"))
        found[_PACKAGES[folder.name]] = metadata.PathDistribution(records[0]).version if records else ""
    found["CUPTI API"] = process.facts.get("cupti", "")
    return {name: version for name, version in found.items() if version}


def _missing(processes: Sequence[Recording], active: Sequence[Recording]) -> Iterator[str]:
    for process in processes:
        if "failed" in process.facts:
            yield f"Incomplete: {explained(process.facts['failed']):.380}"
    if count := sum(not process.flag("ended") and "failed" not in process.facts for process in active):
        who = "the process" if len(active) == 1 else f"{count} of {len(active)} processes"
        yield f"Incomplete: {who} crashed, was killed or still ran, which loses the last records"

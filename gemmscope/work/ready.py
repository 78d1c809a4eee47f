"""Work made ready to time: prepared, launched once and checked."""

import importlib
import time
from collections.abc import Iterable
from dataclasses import dataclass

from gemmscope.core.base import Refusal
from gemmscope.core.conditions import MOST_LAUNCHES, POINT_SECONDS
from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import KernelInfo
from gemmscope.core.peaks import rough_seconds
from gemmscope.core.registry import why_unavailable
from gemmscope.core.stream import WorkSpec
from gemmscope.gpu.current import current
from gemmscope.gpu.protocol import Execution, Step, Stream, elapsed
from gemmscope.work.protocol import Work

# Events add microseconds to a lone launch, so short work is repeated for about this long.
_ROUGH_US = 1000
_FEWEST_LAUNCHES = 6
# Without CUPTI the count is unknown; few calls launch more than a GEMM and two helpers.
_USUAL_LAUNCHES = 3
# Half of the time after which the blocking kernel gives up.
_QUEUEING_US = 1e6


@dataclass(frozen=True)
class Checked:
    spec: WorkSpec
    work: Work
    error: float | None
    records: tuple[Execution, ...]
    main_kernel: int
    rough_us: float
    """Per launch, timed once: enough to choose repeat counts."""
    most_queued: int = MOST_LAUNCHES
    """How often it can be launched behind the blocking kernel."""
    host_us: float = 0
    """What a launch costs the host, timed once."""

    def launch(self, stream: Stream) -> None:
        self.work.launch(stream)

    def step(self, stream: Stream, repeat: int = 1) -> Step:
        return Step(stream, self.work.launch, repeat, blocks_host=self.work.blocks_host)

    @property
    def kernels(self) -> tuple[KernelInfo, ...]:
        """Waits for their SASS, which is read in the background: ask after timing."""
        return tuple(map(current().describe, self.records))

    @property
    def launches(self) -> int:
        return len(self.records) or _USUAL_LAUNCHES


# What the last point used stays, so that a Live frame allocates and checks nothing again.
_checked: dict[tuple[WorkSpec, int], Checked] = {}


def keep_only(wanted: Iterable[tuple[WorkSpec, int]]) -> None:
    """Give back the memory of all but this work, each with its slot. Call it first in every point."""
    for key in _checked.keys() - set(wanted):
        del _checked[key]
    current().free_memory()


def prepare(spec: WorkSpec, slot: int) -> Work:
    return importlib.import_module(f"gemmscope.work.{spec.entry.module}").prepare(spec, slot)


def checked(gemm: WorkSpec, slot: int = 0, *, read_sass: bool = True) -> Checked:
    """The work in the slot. Raises Refusal if it cannot run and MeasurementError if its result is wrong."""
    if (gemm, slot) not in _checked:
        gpu = current()
        if isinstance(gemm, Gemm) and (reason := why_unavailable(gemm.kernel, gemm.dtype, gpu.card.capability)):
            raise Refusal(reason)
        work = prepare(gemm, slot)
        require_time(gemm)
        _checked[gemm, slot] = check(gemm, work, gpu.stream(slot), read_sass=read_sass)
    return _checked[gemm, slot]


def check(spec: WorkSpec, work: Work, stream: Stream, *, read_sass: bool = True) -> Checked:
    """The check itself, not cached: also for a build with timestamps, or a stream that has only some SMs.

    Without `read_sass`, the SASS is read only when `kernels` is asked for.
    """
    gpu = current()
    step = Step(stream, work.launch, blocks_host=work.blocks_host)
    work.poison()
    gpu.warm([step])
    error = work.verify()
    host_seconds = []

    def timed_launch(stream: Stream) -> None:
        began = time.perf_counter()
        work.launch(stream)
        host_seconds.append(time.perf_counter() - began)

    records = gpu.trace([step._replace(launch=timed_launch)]) or []
    if read_sass:
        gpu.read_ahead(records)
    host_us = 1e6 * max(host_seconds, default=0)
    slow_host = min(_QUEUEING_US / max(host_us, 1), MOST_LAUNCHES)
    most_queued = max(1, min(MOST_LAUNCHES // (len(records) or _USUAL_LAUNCHES), int(slow_host)))
    durations = [record.end_ns - record.start_ns for record in records]
    rough_us = sum(durations) / 1000 or elapsed(gpu.run([step]))
    if rough_us < _ROUGH_US / 2:
        count = min(int(_ROUGH_US / rough_us), 32, most_queued)
        rough_us = elapsed(gpu.run([step._replace(repeat=count)])) / count
    main_kernel = durations.index(max(durations)) if durations else 0
    return Checked(spec, work, error, tuple(records), main_kernel, rough_us, most_queued, host_us)


def require_time(*gemms: WorkSpec) -> None:
    """Refuse work that one point cannot check and time before it counts as hung."""
    seconds = sum(rough_seconds(current().card, gemm) for gemm in gemms)
    if _FEWEST_LAUNCHES * seconds > POINT_SECONDS:
        work = "one launch" if len(gemms) == 1 else "it and the GEMMs that are timed with it"
        raise Refusal(
            f"{work} would take about {seconds:,.0f} s, and a point, which runs each {_FEWEST_LAUNCHES} times, "
            f"may take {POINT_SECONDS} s"
        )

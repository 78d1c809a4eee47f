"""Sampling the box's GPUs five times a second, in bounded memory. It runs in the caller's process, without CUDA."""

import functools
import operator
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from gemmscope.core.activity import Sample
from gemmscope.core.base import MeasurementError, Refusal
from gemmscope.core.conditions import Conditions
from gemmscope.core.version import __version__
from gemmscope.questions.monitor.spec import (
    INTERVAL_SECONDS,
    MOST_PROCESSES,
    MOST_SAMPLES,
    MonitorRun,
    MonitorSpec,
    SeenProcess,
    Watched,
)

if TYPE_CHECKING:
    from gemmscope.gpu.gpm import Meter

# After a late sample the next is early, but never too close for the counters.
_SHORTEST_WAIT_SECONDS = 0.14
_PROCESSES_EVERY_SECONDS = 1.0


class History:
    """One GPU's samples. With `window_s` the oldest are dropped. Without it all are kept, ever more coarsely."""

    def __init__(self, meter: "Meter", window_s: float | None) -> None:
        self.meter, self._window_s = meter, window_s
        self._samples: list[Sample] = []
        self._pending: list[Sample] = []
        self._merging = 1
        self._processes: dict[tuple[int, str], SeenProcess] = {}

    def add(self, sample: Sample) -> None:
        self._pending.append(sample)
        if len(self._pending) == self._merging:
            self._samples.append(_merged(self._pending))
            self._pending = []
        while self._window_s and self._samples and self._samples[0].time_s <= sample.time_s - self._window_s:
            del self._samples[0]
        if len(self._samples) == MOST_SAMPLES:
            self._samples = [_merged(self._samples[first : first + 2]) for first in range(0, MOST_SAMPLES, 2)]
            self._merging *= 2

    def note_processes(self, time_s: float) -> None:
        for process in self.meter.processes():
            earlier = self._processes.pop((process.pid, process.name), None)
            held = [found.memory_bytes for found in (earlier, process) if found and found.memory_bytes is not None]
            self._processes[process.pid, process.name] = SeenProcess(
                pid=process.pid,
                name=process.name,
                memory_bytes=max(held, default=None),
                from_s=earlier.from_s if earlier else max(0, time_s - _PROCESSES_EVERY_SECONDS),
                until_s=round(time_s + _PROCESSES_EVERY_SECONDS, 3),
            )
        self._processes = dict([*self._processes.items()][-MOST_PROCESSES:])

    def watched(self) -> Watched | None:
        if not (samples := (*self._samples, *([_merged(self._pending)] if self._pending else []))):
            return None
        meter = self.meter
        # The page asks every second, and validating every sample again would be most of its work.
        return Watched.model_construct(
            gpu=meter.index,
            mig_instance=meter.mig_instance,
            max_clock_mhz=meter.max_clock_mhz,
            power_limit_w=meter.power_limit_w,
            missing=meter.missing,
            processes=tuple(found for found in self._processes.values() if found.until_s >= samples[0].time_s),
            samples=samples,
        )


class Watcher:
    """Starts watching as it is made. One thread takes its `samples`, and any may ask for its `run`."""

    def __init__(self, spec: MonitorSpec, window_s: float | None = None) -> None:
        try:
            from gemmscope.gpu import gpm
        except ModuleNotFoundError:
            raise MeasurementError("cannot watch here: nvidia-ml-py is not installed. Run `gemmscope doctor`") from None
        self._spec, self._guard, self._reached_s = spec, threading.Lock(), 0.0
        self.histories = [History(meter, window_s) for meter in gpm.meters(spec.gpu)]
        if not self.histories and spec.gpu is not None:
            raise Refusal(f"there is no GPU {spec.gpu}: `nvidia-smi -L` lists them")
        if not self.histories:
            raise MeasurementError("cannot watch here: NVML sees no GPU. Check `nvidia-smi -L`")
        card = self.histories[0].meter.card
        self._conditions = Conditions(card=card, driver=gpm.driver_version(), versions={"gemmscope": __version__})
        self._began_at = datetime.now(UTC)

    def samples(self, stopped: Callable[[], object] = lambda: False) -> Iterator[list[Sample]]:
        """One for each GPU at a time, until the duration is over or `stopped` says so."""
        try:
            for history in self.histories:
                history.meter.begin()
            began, processes_due_s = time.monotonic(), 0.0
            self._began_at = datetime.now(UTC)
            while not stopped() and not self._finished:
                wait_s = INTERVAL_SECONDS - (time.monotonic() - began) % INTERVAL_SECONDS
                time.sleep(max(wait_s, _SHORTEST_WAIT_SECONDS))
                time_s = round(time.monotonic() - began, 3)
                taken = [history.meter.sample(time_s, round(time_s - self._reached_s, 3)) for history in self.histories]
                with self._guard:
                    for history, sample in zip(self.histories, taken, strict=True):
                        history.add(sample)
                        if time_s >= processes_due_s:
                            history.note_processes(time_s)
                    self._reached_s = time_s
                if time_s >= processes_due_s:
                    processes_due_s = time_s + _PROCESSES_EVERY_SECONDS - INTERVAL_SECONDS / 2
                yield taken
        finally:
            for history in self.histories:
                history.meter.close()

    def run(self) -> MonitorRun:
        with self._guard:
            results = tuple(filter(None, (history.watched() for history in self.histories)))
        created = self._began_at + timedelta(seconds=results[0].span[0] if results else 0)
        run = MonitorRun(created=created, spec=self._spec, conditions=self._conditions)
        return run.model_copy(update={"results": results, "complete": self._finished or not self._spec.duration})

    @property
    def _finished(self) -> bool:
        return self._spec.duration is not None and self._reached_s >= self._spec.duration - INTERVAL_SECONDS / 2


def _merged(samples: Sequence[Sample]) -> Sample:
    if len(samples) == 1:
        return samples[0]
    fields: dict[str, Any] = {"time_s": samples[-1].time_s, "seconds": round(sum(part.seconds for part in samples), 3)}
    for name in Sample._fields[2:]:
        known = [(value, part.seconds) for part in samples if (value := getattr(part, name)) is not None]
        if known and name == "throttle_reasons":
            fields[name] = functools.reduce(operator.or_, (value for value, _ in known))
        elif known:
            fields[name] = round(sum(value * seconds for value, seconds in known) / sum(s for _, s in known), 1)
    return Sample(**fields)

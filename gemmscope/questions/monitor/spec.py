"""A stretch of time in which the box's GPUs were watched."""

from datetime import timedelta
from typing import Annotated, Literal

from pydantic import Field

from gemmscope.core.activity import Process, Sample
from gemmscope.core.base import Frozen
from gemmscope.core.run import Run, Spec

INTERVAL_SECONDS = 0.2
# For each GPU: 20 minutes. A longer run merges neighbours.
MOST_SAMPLES = 6000
MOST_PROCESSES = 64


class MonitorSpec(Spec):
    duration: Annotated[float, Field(ge=INTERVAL_SECONDS, le=1e8)] | None = None
    """In seconds. None watches until it is stopped."""
    gpu: Annotated[int, Field(ge=0)] | None = None
    """As nvidia-smi numbers them. None for all."""

    def arguments(self) -> list[str]:
        duration = ["--duration", f"{self.duration:.10g}"] if self.duration else []
        return [*duration, *([] if self.gpu is None else ["--gpu", str(self.gpu)])]


class SeenProcess(Process):
    """With the most memory that it held."""

    from_s: float
    until_s: float


class Watched(Frozen):
    """One GPU, or under MIG one GPU instance."""

    gpu: int
    mig_instance: int | None = None
    max_clock_mhz: int | None = None
    power_limit_w: float | None = None
    missing: str = Field("", max_length=200)
    """Why samples lack their counters, if any do."""
    processes: Annotated[tuple[SeenProcess, ...], Field(max_length=MOST_PROCESSES)] = ()
    samples: Annotated[tuple[Sample, ...], Field(min_length=1, max_length=MOST_SAMPLES)]

    @property
    def label(self) -> str:
        return f"GPU {self.gpu}" if self.mig_instance is None else f"GPU {self.gpu} MIG instance {self.mig_instance}"

    @property
    def span(self) -> tuple[float, float]:
        return self.samples[0].time_s - self.samples[0].seconds, self.samples[-1].time_s


class MonitorRun(Run[MonitorSpec, Watched]):
    experiment: Literal["monitor"] = "monitor"
    results: Annotated[tuple[Watched, ...], Field(max_length=128)] = ()

    def between(self, start_s: float, end_s: float) -> "MonitorRun":
        """The samples that touch this stretch, as a run of their own. Where none does, the whole."""
        results = []
        for watched in self.results:
            inside = (sample for sample in watched.samples if start_s < sample.time_s < end_s + sample.seconds)
            seen = tuple(found for found in watched.processes if found.from_s <= end_s and found.until_s >= start_s)
            if samples := tuple(inside):
                results.append(watched.model_copy(update={"samples": samples, "processes": seen}))
        if not results:
            return self
        start_s, end_s = results[0].span
        spec = self.spec.model_copy(update={"duration": max(INTERVAL_SECONDS, round(end_s - start_s, 1))})
        created = self.created + timedelta(seconds=start_s - self.results[0].span[0])
        return self.model_copy(update={"results": tuple(results), "spec": spec, "created": created, "name": ""})

"""Does this work run at once on several streams, and does it pay?"""

from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from gemmscope.core.base import Frozen, saved_as
from gemmscope.core.kernel import KernelInfo, Samples
from gemmscope.core.run import Run, Spec
from gemmscope.core.stream import STREAM_NAMES, Bar, StreamSpec, StreamSpecs, Track, WorkSpec
from gemmscope.core.timestamps import StreamTimestamps
from gemmscope.measuring.stream_specs import scaled


class Extra(StrEnum):
    """What a point of its own adds to the first result. It is the subject of that point's failure."""

    SM_VIEW = "the SM view"
    COUNTERS = "counters"


class OverlapSpec(Spec):
    streams: Annotated[StreamSpecs, saved_as("lanes")]
    match: bool = False
    """Raise the repeat counts until the streams are about equally long."""
    curve: bool = False
    """Also measure the same streams at other sizes."""
    rounds: Annotated[int, Field(ge=3, le=50)] = 7
    stamps: bool = False
    """Also run the streams with in-kernel timestamps, for the SM view."""
    counters: bool = False
    """Also run the streams while the hardware counters are sampled."""

    @classmethod
    def parse(cls, workloads: Sequence[str], **settings: Any) -> Self:
        return cls(streams=tuple(map(StreamSpec.parse, workloads)), **settings)

    def arguments(self) -> list[str]:
        flags = [f"--{name}" for name in ("match", "curve", "stamps", "counters") if getattr(self, name)]
        rounds = [] if self.rounds == 7 else ["--rounds", str(self.rounds)]
        return [*map(str, self.streams), *flags, *rounds]


class StreamResult(Frozen):
    spec: Annotated[StreamSpec, saved_as("lane")]
    """As it ran: scaled, and with its repeat count matched."""
    error: float | None = None
    """None for a user's workload, which has no reference."""
    kernels: tuple[KernelInfo, ...]
    whole_kernels: tuple[KernelInfo, ...] | None = None
    """What ran back to back, where the stream's limits make that differ."""
    alone_us: Samples
    together_us: Samples
    """From the start of the concurrent run to this stream's end."""
    fastest: WorkSpec
    """The fastest kernel found for the same work, with no limit set for sharing."""
    granted_sms: PositiveInt | None = None
    """The SMs of its green context, as the driver reports them."""

    def kernels_in(self, run: str) -> tuple[KernelInfo, ...]:
        return self.whole_kernels if run == "serial" and self.whole_kernels is not None else self.kernels


class Timestamps(Frozen):
    """One more concurrent run, with in-kernel timestamps, traced and checked."""

    streams: Annotated[tuple[StreamTimestamps | None, ...], saved_as("lanes")]
    """None for cuBLAS, which writes no timestamps."""
    bars: Annotated[tuple[Bar, ...], Field(min_length=1)]
    """On the same clock as the tiles."""


class Counters(Frozen):
    """One more concurrent run, traced and checked, with the hardware counters sampled."""

    bars: Annotated[tuple[Bar, ...], Field(min_length=1)]
    edges_us: tuple[float, ...]
    """Of the samples, on the bars' clock: one more than there are samples."""
    percent: dict[Track, tuple[float, ...]]
    tensor_alone: tuple[float, ...]
    """For each stream run alone, the tensor pipe's highest sample."""


class OverlapResult(Frozen):
    scale: PositiveFloat
    """1 for the sizes that were asked for."""
    streams: Annotated[tuple[StreamResult, ...], Field(min_length=2, max_length=len(STREAM_NAMES)), saved_as("lanes")]
    serial_us: Samples
    concurrent_us: Samples
    fastest_serial_us: Samples
    eager_serial_us: Samples | None = None
    eager_concurrent_us: Samples | None = None
    """The same two runs, launched by a plain Python loop with nothing queued ahead. None with a delay."""
    source: Literal["cupti", "events"]
    serial: Annotated[tuple[Bar, ...], Field(min_length=1)]
    concurrent: Annotated[tuple[Bar, ...], Field(min_length=1)]
    stamps: Timestamps | None = None
    counters: Counters | None = None

    @model_validator(mode="after")
    def _check_bars(self) -> Self:
        if self.stamps and (len(self.stamps.streams) != len(self.streams) or not any(self.stamps.streams)):
            raise ValueError("the timestamps do not belong to these streams")
        timestamped = self.stamps.bars if self.stamps else ()
        sampled = self.counters.bars if self.counters else ()
        for run, bars in (("serial", self.serial), ("concurrent", self.concurrent + timestamped + sampled)):
            counts = [len(stream.kernels_in(run)) if self.source == "cupti" else 1 for stream in self.streams]
            for bar in bars:
                if bar.stream >= len(counts) or bar.kernel >= counts[bar.stream]:
                    raise ValueError("a bar names a stream or kernel that the run does not have")
                if not 0 <= bar.start < bar.end:
                    raise ValueError("a bar does not end after it starts")
        return self


class OverlapRun(Run[OverlapSpec, OverlapResult]):
    experiment: Literal["overlap"] = "overlap"

    def extended(self, results: tuple[Any, ...]) -> Self:
        """Timestamps and counters come from points of their own, so that the verdict does not wait for them."""
        if results and isinstance(results[0], Timestamps | Counters):
            part = "stamps" if isinstance(results[0], Timestamps) else "counters"
            asked, *others = self.results
            return self.model_copy(update={"results": (asked.model_copy(update={part: results[0]}), *others)})
        return super().extended(results)

    def at(self, chosen: OverlapResult) -> Self:
        """The same measurements, as the run that asks for another size of its curve."""
        if chosen is self.results[0]:
            return self
        streams = tuple(scaled(stream, chosen.scale) for stream in self.spec.streams)
        spec = self.spec.model_copy(update={"streams": streams, "stamps": False, "counters": False})
        results = (
            result.model_copy(update={"scale": result.scale / chosen.scale, "stamps": None, "counters": None})
            for result in sorted(self.results, key=lambda result: result is not chosen)
        )
        return self.model_copy(update={"spec": spec, "results": tuple(results)})

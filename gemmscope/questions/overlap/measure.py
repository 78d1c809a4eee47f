"""The streams as they were asked for, then with in-kernel timestamps, then scaled by powers of two."""

from gemmscope.core.base import Frozen
from gemmscope.core.stream import StreamSpec
from gemmscope.measuring.stream_specs import curve_scales, scaled
from gemmscope.questions.overlap import concurrency, sampling, timestamping
from gemmscope.questions.overlap.spec import Counters, Extra, OverlapResult, OverlapRun, Timestamps


class Point(Frozen):
    streams: tuple[StreamSpec, ...]
    scale: float
    match: bool
    rounds: int

    def __str__(self) -> str:
        return " + ".join(map(str, self.streams))


class TimestampedPoint(Frozen):
    streams: tuple[StreamSpec, ...]

    def __str__(self) -> str:
        return Extra.SM_VIEW.value


class SampledPoint(Frozen):
    streams: tuple[StreamSpec, ...]

    def __str__(self) -> str:
        return Extra.COUNTERS.value


def points(run: OverlapRun) -> list[Point | TimestampedPoint | SampledPoint]:
    spec = run.spec
    # Other sizes are worth measuring only once the user's own have worked.
    scales = [1.0, *(curve_scales(spec.streams) if spec.curve and run.results else [])]
    found: list[Point | TimestampedPoint | SampledPoint] = [
        Point(
            streams=tuple(scaled(stream, scale) for stream in spec.streams),
            scale=scale,
            match=spec.match,
            rounds=spec.rounds,
        )
        for scale in scales
    ]
    if spec.stamps and run.results and any(stream.work.entry.ours for stream in spec.streams):
        found.insert(1, TimestampedPoint(streams=tuple(stream.spec for stream in run.results[0].streams)))
    if spec.counters and run.results:
        found.insert(1, SampledPoint(streams=tuple(stream.spec for stream in run.results[0].streams)))
    return found


def measure(point: Point | TimestampedPoint | SampledPoint) -> list[OverlapResult | Timestamps | Counters]:
    if isinstance(point, SampledPoint):
        return [sampling.measure(point.streams)]
    if isinstance(point, TimestampedPoint):
        return [timestamping.measure(point.streams)]
    return [concurrency.measure(point.streams, scale=point.scale, match=point.match, rounds=point.rounds)]

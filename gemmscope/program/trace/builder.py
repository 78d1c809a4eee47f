"""One trace from the timelines of a program's processes, whether they were recorded or read from a profiler's file."""

import collections
import dataclasses
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from gemmscope.core.kernel import MOST_RECORDS
from gemmscope.program.trace import spec
from gemmscope.program.trace.spec import LONGEST_NAME, NO_GEMM, Function, Pause, Trace, TracedGemm

LAUNCH_CONFIG = ["gx", "gy", "gz", "bx", "by", "bz", "shared"]
# More would push a run file past the size that opens.
_MOST_HOST_EVENTS = 200_000
_MOST_NOTES = _MOST_REMARKS = 12
_NONE = -1
_Value = TypeVar("_Value", bound=Hashable)


def _empty(*columns: str) -> Any:
    return dataclasses.field(
        default_factory=lambda: pd.DataFrame(columns=["start_ns", "end_ns", *columns], dtype="int64")
    )


@dataclasses.dataclass(frozen=True)
class Timeline:
    """One process. Every frame has `start_ns` and `end_ns`, on a clock that all processes share.

    Kernels and copies may have `launched_ns` and `thread`, of the host's call, with 0 for unknown.
    Kernels, copies and waits may have `origin`, which holds an Origin or None.
    """

    functions: Sequence[Function]
    kernels: pd.DataFrame
    """With `function`, `gpu`, `stream` and LAUNCH_CONFIG. Optional are `graphed`, `routine` and `gemm`."""
    gemms: Sequence[TracedGemm] = ()
    """What the kernels' `gemm` counts in, unless it is NO_GEMM."""
    copies: pd.DataFrame = _empty("gpu", "stream", "kind", "bytes", "pageable")  # noqa: RUF009
    waits: pd.DataFrame = _empty("thread", "call")  # noqa: RUF009
    ranges: pd.DataFrame = _empty("thread", "name")  # noqa: RUF009
    steps: pd.DataFrame = _empty("kind")  # noqa: RUF009
    step_name: str = ""
    pauses: Sequence[Pause] = ()
    pid: int = 0
    rank: str = ""


def build(timelines: Sequence[Timeline], *, dropped: int = 0, notes: Iterable[str] = (), **state: Any) -> Trace:
    """At least one timeline has a kernel. `state` holds further fields of the trace, such as its ending."""
    timelines = sorted(
        (timeline for timeline in timelines if len(timeline.kernels) or len(timeline.copies)),
        key=lambda timeline: (int(timeline.rank) if timeline.rank.isdecimal() else -1, timeline.pid),
    )
    kernels = _joined([_with_shared_indices(timelines, index) for index in range(len(timelines))], MOST_RECORDS)
    copies = _joined([timeline.copies for timeline in timelines], MOST_RECORDS)
    zero = int(min([kernels["start_ns"].iloc[0], *copies["start_ns"][:1]]))

    function, functions = _interned(kernels["function"], [one for timeline in timelines for one in timeline.functions])
    kernels["function"] = function
    shape, shapes = _numbered(kernels[["function", *LAUNCH_CONFIG]])
    place, places = _places(kernels, copies)
    gemm, gemms = _gemms(kernels, timelines)
    routine, routines = pd.factorize(_column(kernels, "routine", "").replace("", None))
    waits = _joined([timeline.waits for timeline in timelines], _MOST_HOST_EVENTS)
    origin, origins = _origins(kernels, copies, waits)
    ranges = _joined([timeline.ranges for timeline in timelines], _MOST_HOST_EVENTS)
    steps = _joined([timeline.steps for timeline in timelines], _MOST_HOST_EVENTS)
    return Trace(
        functions=tuple(functions),
        shapes=tuple(spec.LaunchConfig(row[0], row[1:4], row[4:7], row[7]) for row in shapes),
        streams=tuple(spec.Stream(gpu, stream) for _, gpu, stream in places),
        shape=tuple(shape.tolist()),
        stream=tuple(place[0].tolist()),
        start_ns=tuple((kernels["start_ns"] - zero).tolist()),
        duration_ns=tuple(_durations(kernels).tolist()),
        dropped=dropped + sum(len(timeline.kernels) for timeline in timelines) - len(kernels),
        gemms=gemms,
        gemm=_unless_all(gemm, NO_GEMM),
        graphed=_unless_all(_column(kernels, "graphed", False).astype(int), 0),
        queued_ns=_unless_all(_queued(kernels), 0),
        routines=tuple(routines),
        routine=_unless_all(routine, _NONE),
        origins=tuple(origins),
        origin=_unless_all(origin[0], _NONE),
        copies=_rows(
            spec.Copy,
            *(copies["kind"], place[1], copies["start_ns"] - zero, _durations(copies)),
            *(copies["bytes"], copies["pageable"], _queued(copies), origin[1]),
        ),
        waits=_rows(spec.Wait, *_on_host(waits, zero), _names(waits["call"]), origin[2]),
        ranges=_rows(spec.Range, *_on_host(ranges, zero), _names(ranges["name"])),
        steps=_rows(spec.StepMark, *_on_host(steps, zero), steps["kind"]),
        step_name=next((timeline.step_name[:LONGEST_NAME] for timeline in timelines if timeline.step_name), ""),
        pauses=tuple(
            pause._replace(process=index, start_ns=pause.start_ns - zero)
            for index, timeline in enumerate(timelines)
            for pause in timeline.pauses
        ),
        processes=_named(timelines, places),
        notes=tuple(dict.fromkeys(notes))[:_MOST_NOTES],
        **state,
    )


def _with_shared_indices(timelines: Sequence[Timeline], index: int) -> pd.DataFrame:
    """Its kernels, whose functions and GEMMs count on from those of the timelines before it."""
    kernels, before = timelines[index].kernels, timelines[:index]
    gemm = _column(kernels, "gemm", NO_GEMM)
    return kernels.assign(
        function=kernels["function"] + sum(len(timeline.functions) for timeline in before),
        gemm=gemm.where(gemm == NO_GEMM, gemm + sum(len(timeline.gemms) for timeline in before)),
    )


def _joined(frames: Sequence[pd.DataFrame], most: int) -> pd.DataFrame:
    """In the order of their starts, with the column `process`."""
    parts = [frame.assign(process=index) for index, frame in enumerate(frames)]
    rows = pd.concat([part for part in parts if len(part)] or parts[:1])
    return rows.sort_values("start_ns", kind="stable", ignore_index=True)[:most].copy()


def _column(rows: pd.DataFrame, name: str, default: Any) -> pd.Series:
    return rows[name] if name in rows else pd.Series(default, index=rows.index)


def _durations(rows: pd.DataFrame) -> pd.Series:
    return (rows["end_ns"] - rows["start_ns"]).clip(lower=0)


def _queued(rows: pd.DataFrame) -> pd.Series:
    """The two clocks can disagree by more than an idle GPU takes to start a kernel."""
    launched = _column(rows, "launched_ns", 0)
    return (rows["start_ns"] - launched).clip(lower=1).where(launched > 0, 0)


def _on_host(rows: pd.DataFrame, zero: int) -> tuple[pd.Series, ...]:
    return rows["process"], rows["start_ns"] - zero, _durations(rows)


def _names(names: pd.Series) -> pd.Series:
    return names.map(lambda name: name[:LONGEST_NAME])


def _rows(kind: Any, *columns: pd.Series | np.ndarray) -> tuple[Any, ...]:
    return tuple(map(kind, *(column.tolist() for column in columns)))


def _unless_all(column: pd.Series | np.ndarray, default: int) -> tuple[Any, ...]:
    return tuple(column.tolist()) if (column != default).any() else ()


def _interned(indices: pd.Series, values: Sequence[_Value]) -> tuple[np.ndarray, list[_Value]]:
    """The same column as indices into the distinct values that it uses, and those."""
    column, used = pd.factorize(indices)
    distinct: dict[_Value, int] = {}
    new = np.array([distinct.setdefault(values[index], len(distinct)) for index in used], int)
    return new[column], list(distinct)


def _numbered(rows: pd.DataFrame) -> tuple[np.ndarray, list[tuple]]:
    """Each row's index among the distinct rows, and those."""
    distinct = rows.drop_duplicates().itertuples(index=False, name=None)
    return rows.groupby(list(rows), sort=False).ngroup().to_numpy(), list(distinct)


def _places(*frames: pd.DataFrame) -> tuple[list[np.ndarray], list[tuple]]:
    """For each frame the indices of its rows' streams, and the streams as process, GPU and number."""
    numbered = [_numbered(frame[["process", "gpu", "stream"]]) for frame in frames]
    places = sorted({place for _, used in numbered for place in used})
    index_of = {place: index for index, place in enumerate(places)}
    return [np.array([index_of[place] for place in used], int)[column] for column, used in numbered], places


def _origins(*frames: pd.DataFrame) -> tuple[list[np.ndarray], list[spec.Origin]]:
    distinct: dict[spec.Origin, int] = {}

    def index_of(origin: object) -> int:
        return distinct.setdefault(origin, len(distinct)) if isinstance(origin, spec.Origin) else _NONE

    columns = [np.fromiter(map(index_of, _column(frame, "origin", None)), int) for frame in frames]
    return columns, list(distinct)


def _gemms(kernels: pd.DataFrame, timelines: Sequence[Timeline]) -> tuple[np.ndarray, tuple[TracedGemm, ...]]:
    """The processes' GEMMs merged. Where kernels were cut off, executions fall in proportion."""
    every = [traced for timeline in timelines for traced in timeline.gemms]
    recorded = [
        count
        for timeline in timelines
        for count in np.bincount(_column(timeline.kernels, "gemm", NO_GEMM) + 1, minlength=len(timeline.gemms) + 1)[1:]
    ]
    kept = np.bincount(kernels["gemm"] + 1, minlength=len(every) + 1)[1:]
    merged: dict[Hashable, list[int]] = {}
    for index in np.flatnonzero(kept).tolist():
        merged.setdefault((every[index].gemm, every[index].routine), []).append(index)
    # The last place is NO_GEMM's.
    new, gemms = np.full(len(every) + 1, NO_GEMM), []
    for place, members in enumerate(merged.values()):
        new[members] = place
        executions = sum(every[index].executions * kept[index] / recorded[index] for index in members)
        remarks = tuple(dict.fromkeys(remark for index in members for remark in every[index].remarks))
        changes = {"executions": max(1, round(executions)), "remarks": remarks[:_MOST_REMARKS]}
        gemms.append(every[members[0]].model_copy(update=changes))
    return new[kernels["gemm"]], tuple(gemms)


def _named(timelines: Sequence[Timeline], places: Sequence[tuple]) -> tuple[spec.Process, ...]:
    """A rank's own children inherit its number, and are told apart by their process ids."""
    ranks = collections.Counter(timeline.rank for timeline in timelines)
    named = tuple(
        spec.Process(
            name=f"rank {timeline.rank:.20}"
            if timeline.rank and ranks[timeline.rank] == 1
            else f"process {timeline.pid}",
            streams=tuple(stream for stream, place in enumerate(places) if place[0] == index),
        )
        for index, timeline in enumerate(timelines)
    )
    return named if len(named) > 1 else ()

"""A trace's launches and copies as data frames, and the spans in which they ran."""

import functools

import numpy as np
import pandas as pd

from gemmscope.core import intervals
from gemmscope.program.trace.spec import NO_GEMM, Trace


@functools.lru_cache(maxsize=2)
def launches(trace: Trace) -> pd.DataFrame:
    """A row for each launch, with times in microseconds."""
    shape = np.array(trace.shape)
    function = np.array([launch.function for launch in trace.shapes])[shape]
    answers = pd.Categorical([function.tensor.answer for function in trace.functions])
    start, length = np.array(trace.start_ns), np.array(trace.duration_ns)
    columns = {"shape": shape, "function": function, "answer": answers[function], "stream": np.array(trace.stream)}
    columns["gemm"] = np.array(trace.gemm) if trace.gemm else np.full(len(shape), NO_GEMM)
    columns["graphed"] = np.array(trace.graphed, bool) if trace.graphed else np.zeros(len(shape), bool)
    return pd.DataFrame(columns | _times(start, length))


@functools.lru_cache(maxsize=2)
def copies(trace: Trace) -> pd.DataFrame:
    """A row for each memcpy and memset, with times in microseconds."""
    types = {"kind": str, "stream": int, "start_ns": int, "duration_ns": int, "bytes": int, "pageable": bool}
    types |= {"queued_ns": int, "origin": int}
    rows = pd.DataFrame(list(trace.copies), columns=list(types)).astype(types)
    return rows.assign(**_times(rows.pop("start_ns").to_numpy(), rows.pop("duration_ns").to_numpy()))


@functools.lru_cache(maxsize=2)
def activity(trace: Trace) -> pd.DataFrame:
    """The launches, then the copies, whose `answer` is "copy" and whose `shape` is their place among the copies."""
    if not trace.copies:
        return launches(trace)
    moved = copies(trace)[["stream", "start", "end", "length"]]
    moved = moved.assign(shape=moved.index, function=-1, answer="copy", gemm=NO_GEMM, graphed=False)
    return pd.concat([launches(trace), moved], ignore_index=True).astype({"answer": "category"})


def devices(trace: Trace, rows: pd.DataFrame) -> np.ndarray:
    """The GPU of each launch or copy."""
    return np.array([stream.device for stream in trace.streams])[rows["stream"]]


def stream_names(trace: Trace) -> list[tuple[str, str]]:
    """For each stream its process, if there are several, and its GPU."""
    owners = {stream: process.name for process in trace.processes for stream in process.streams}
    return [(owners.get(index, ""), f"GPU {stream.device}") for index, stream in enumerate(trace.streams)]


def busy(rows: pd.DataFrame) -> np.ndarray:
    """The spans in which any of these launches ran, as rows of start and end."""
    return intervals.union(rows["start"].to_numpy(), rows["end"].to_numpy())


@functools.lru_cache(maxsize=2)
def overlapped(trace: Trace) -> np.ndarray:
    """When two streams of one GPU ran kernels or copies at once, as rows of start and end."""
    rows = activity(trace)
    shared = []
    # Processes take turns on a GPU, and a kernel's record includes the turns of the others.
    places = pd.factorize(pd.Series(stream_names(trace)))[0]
    for _, on_device in rows.groupby(places[rows["stream"]]):
        spans = np.vstack([busy(members) for _, members in on_device.groupby("stream")])
        # A stream's own spans never meet, so two streams are busy from a start until the end just before it in rank.
        starts, ends = np.sort(spans[:, 0])[1:], np.sort(spans[:, 1])[:-1]
        shared.append(pd.DataFrame({"start": starts, "end": ends})[starts < ends])
    return busy(pd.concat(shared))


def _times(start_ns: np.ndarray, length_ns: np.ndarray) -> dict[str, np.ndarray]:
    return {"start": start_ns / 1000, "end": (start_ns + length_ns) / 1000, "length": length_ns / 1000}

"""Whether another process took turns on the GPU during a trace.

Processes get the GPU in time slices of about 2 ms. A kernel's record includes the others' slices, and a launch that
comes during one of them waits for its end.
"""

import functools
from typing import NamedTuple

import numpy as np
import pandas as pd

from gemmscope.core.wording import duration, percent
from gemmscope.program.trace import frames
from gemmscope.program.trace.spec import Trace, TraceRun

_SLICE_US = 1000
# A launch stands out if it takes so many times its usual time, among at least so many like it.
_STRETCHED, _UNDISTURBED, _FEWEST_ALIKE = 3, 1.5, 4
# One or two kernels may have more work in some launches. It takes more of them where no other process was seen.
_KERNELS_IF_SEEN, _KERNELS_IF_UNSEEN = 2, 3
_LEAST_STRETCH, _LEAST_HELD, _FEWEST_HELD = 0.05, 0.1, 5
# A longer gap is start-up or a pause of the recorder, and would hide the loop.
_LONGEST_GAP_US = 50_000
_WAITING = r"[nr]ccl|nvshmem|deep_ep|all_?reduce|barrier"


class Stretched(NamedTuple):
    """The launches that took far longer than those like them."""

    launches: int
    added_us: float
    share: float
    """Of the kernels' time."""
    kernels: int
    """The distinct ones among them that were slow between two launches of the usual length."""


class Sharing(NamedTuple):
    is_sure: bool
    """NVML showed the other process."""
    stretched: Stretched

    @property
    def sentence(self) -> str:
        """It opens every verdict. Like the caution, it has no full stop."""
        if self.is_sure:
            return "Another process was busy on the GPU, so these times are too long"
        return "Kernels were held up, as by another process on the GPU, so these times may be too long"

    @property
    def caution(self) -> str:
        launches, added_us, share, _ = self.stretched
        count = f"{launches:,} launches" if launches > 1 else "1 launch"
        cost = f"{count} took {duration(added_us)} more than usual, {percent(share)} of the kernels' time. "
        return (
            f"{cost if share >= _LEAST_STRETCH else ''}For true times, run the program on a GPU that nothing else uses"
        )


def of(run: TraceRun) -> Sharing | None:
    """None where nothing points to another process. One that only has the GPU open does no harm."""
    trace = run.results[0]
    stretched = _stretched(trace)
    kernels = stretched.kernels if stretched.share >= _LEAST_STRETCH else 0
    is_seen = any(reading.other_processes for reading in run.readings)
    if any(reading.contended for reading in run.readings):
        return Sharing(True, stretched)
    if kernels >= (_KERNELS_IF_SEEN if is_seen else _KERNELS_IF_UNSEEN) or _is_held_up(trace):
        return Sharing(is_seen, stretched)
    return None


@functools.lru_cache(maxsize=2)
def _stretched(trace: Trace) -> Stretched:
    """Launches are alike if their neighbours are too, since one persistent kernel may do work of many sizes."""
    rows = frames.launches(trace).sort_values(["stream", "start"], kind="stable")
    length, shape = rows["length"], rows["shape"]
    alike = length.groupby(
        [rows["stream"], shape, rows["gemm"], shape.shift(fill_value=-1), shape.shift(-1, fill_value=-1)]
    )
    usual = alike.transform("median")
    is_long = (length > _STRETCHED * usual) & (length > usual + _SLICE_US) & (alike.transform("size") >= _FEWEST_ALIKE)
    # A first launch may fault its managed memory in.
    long = rows[is_long & rows["function"].duplicated() & ~_collectives(trace)[rows["function"]]]
    long = long[~_beside_own_work(trace, long)]
    is_usual = length < _UNDISTURBED * usual
    stands_alone = is_usual.shift(fill_value=True) & is_usual.shift(-1, fill_value=True)
    added_us = float((length - usual)[long.index].sum())
    kernels = long["function"][stands_alone[long.index]].nunique()
    return Stretched(len(long), added_us, added_us / (length.sum() or 1), kernels)


def _collectives(trace: Trace) -> np.ndarray:
    """For each function, whether it waits for other ranks."""
    return pd.Series([function.name for function in trace.functions]).str.contains(_WAITING, case=False).to_numpy()


def _beside_own_work(trace: Trace, long: pd.DataFrame) -> np.ndarray:
    """Whether another of the program's own streams or ranks ran a kernel on that GPU meanwhile."""
    rows, found = frames.launches(trace), np.zeros(len(long), bool)
    devices = frames.devices(trace, rows)
    for stream in long["stream"].unique():
        others = rows[(devices == trace.streams[stream].device) & (rows["stream"] != stream)]
        if len(others):
            spans = frames.busy(others)
            begun = np.searchsorted(spans[:, 0], long["end"])
            found |= (long["stream"] == stream) & (begun > np.searchsorted(spans[:, 1], long["start"], side="right"))
    return found


@functools.lru_cache(maxsize=2)
def _is_held_up(trace: Trace) -> bool:
    """Whether launched kernels often waited while the program ran nothing. With several GPUs they wait for events."""
    if not trace.queued_ns or trace.processes or len({stream.device for stream in trace.streams}) > 1:
        return False
    # A profiler's file holds one rank of a job, and so only one of its GPUs.
    if _collectives(trace).any():
        return False
    rows = frames.activity(trace)
    # Copies may be staged first, a first launch loads its code, and a large graph is slow to launch.
    queued = np.r_[trace.queued_ns, np.zeros(len(trace.copies))] / 1000
    rows = rows.assign(queued=queued * (rows["function"].duplicated() & ~rows["graphed"])).sort_values("start")
    gaps = (rows["start"] - rows["end"].cummax().shift()).clip(0, _LONGEST_GAP_US).fillna(0)
    held = np.minimum(gaps, rows["queued"])
    held = held[held > _SLICE_US]
    return len(held) >= _FEWEST_HELD and bool(held.sum() >= _LEAST_HELD * (rows["length"].sum() + gaps.sum()))

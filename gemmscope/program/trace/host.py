"""How busy a program kept the GPU once it had warmed up, and what its copies cost."""

import functools
from typing import NamedTuple

import numpy as np
import pandas as pd

from gemmscope.program.trace.spec import NO_GEMM, Trace
from gemmscope.program.trace.verdict import busy, copies, devices, launches

HOST_BOUND_BELOW = 0.7
# Launching a kernel takes less than this. A longer gap is other work on the host.
LONG_GAP_US = 1000
# A long gap is part of the program's loop if this many are at least a quarter as long.
_RECURRING = 4
_FEWEST_LAUNCHES = 30
# The set-up before the first GEMM is left out if it has less than this share of the kernels' time.
_SET_UP = 0.25


class Pace(NamedTuple):
    """After the warm-up, summed over the GPUs. One-off waits, as for loading code or a checkpoint, are left out."""

    busy_us: float
    idle_us: float
    long_gaps_us: float
    """The part of `idle_us` in gaps over LONG_GAP_US."""
    launches: int
    graphed: int
    gemm_launches: int

    @property
    def busy_share(self) -> float:
        return self.busy_us / (self.busy_us + self.idle_us) if self.busy_us else 1.0

    @property
    def known(self) -> bool:
        """A few launches make no loop."""
        return self.launches >= _FEWEST_LAUNCHES

    @property
    def host_bound(self) -> bool:
        return self.known and self.busy_share < HOST_BOUND_BELOW


@functools.lru_cache(maxsize=2)
def pace(trace: Trace) -> Pace:
    rows, moved = _loop(trace), copies(trace)
    parts = [
        _pace_on(kernels, moved[devices(trace, moved) == gpu]) for gpu, kernels in rows.groupby(devices(trace, rows))
    ]
    return Pace(*map(sum, zip(*parts, strict=True)))


@functools.lru_cache(maxsize=2)
def program_us(trace: Trace) -> float:
    """The time that the program's loop takes at its steady pace: what a saving is a share of."""
    rows = pd.concat([_loop(trace)[["stream", "start", "end"]], loop_copies(trace)[["stream", "start", "end"]]])
    busy_us = sum(np.diff(busy(members)).sum() for _, members in rows.groupby(devices(trace, rows)))
    steady = pace(trace)
    return float(busy_us / (steady.busy_share if steady.known else 1)) or 0.001


def warm_up_end_us(trace: Trace) -> float:
    """0 for a program with no loop."""
    return float(_after_warm_up(_loop(trace))["start"].iloc[0]) if pace(trace).known else 0.0


def loop_copies(trace: Trace) -> pd.DataFrame:
    """Without those that load the model before its first GEMM, or save it after its last kernel."""
    rows, moved = _loop(trace), copies(trace)
    return moved[(moved["end"] > rows["start"].min()) & (moved["start"] < rows["end"].max())]


def exposed_us(trace: Trace, moved: pd.DataFrame) -> float:
    """The time in which these copies ran and no kernel did on their GPU."""
    rows, total = launches(trace), 0.0
    for gpu, members in moved.groupby(devices(trace, moved)):
        kernels = rows[devices(trace, rows) == gpu][["start", "end"]]
        total += np.diff(busy(pd.concat([kernels, members[["start", "end"]]]))).sum() - np.diff(busy(kernels)).sum()
    return float(total)


@functools.lru_cache(maxsize=2)
def _loop(trace: Trace) -> pd.DataFrame:
    """`first` marks a process's first launch of a function, which waits for its code to be loaded."""
    rows = launches(trace).sort_values("start", kind="stable")
    process = np.zeros(len(trace.streams), int)
    for index, owner in enumerate(trace.processes):
        process[list(owner.streams)] = index
    rows = rows.assign(first=~rows.assign(process=process[rows["stream"]]).duplicated(["process", "function"]))
    first_gemm = int(np.argmax(rows["gemm"] != NO_GEMM))
    return rows[first_gemm:] if rows["length"][:first_gemm].sum() < _SET_UP * rows["length"].sum() else rows


def _after_warm_up(kernels: pd.DataFrame) -> pd.DataFrame:
    """The warm-up ends with the last new function in the first half of the launches."""
    return kernels[np.flatnonzero(kernels["first"][: len(kernels) // 2]).max(initial=0) :]


def _pace_on(kernels: pd.DataFrame, moved: pd.DataFrame) -> Pace:
    steady = _after_warm_up(kernels)
    moved = moved[moved["start"].between(steady["start"].min(), steady["end"].max())]
    spans = busy(pd.concat([steady[["start", "end"]], moved[["start", "end"]]]))
    gaps = np.sort((spans[1:, 0] - spans[:-1, 1])[~np.isin(spans[1:, 0], steady["start"][steady["first"]])])
    alike = len(gaps) - np.searchsorted(gaps, gaps / 4)
    gaps = gaps[(gaps <= LONG_GAP_US) | (alike >= _RECURRING)]
    return Pace(
        busy_us=float(np.diff(spans).sum()),
        idle_us=float(gaps.sum()),
        long_gaps_us=float(gaps[gaps > LONG_GAP_US].sum()),
        launches=len(steady),
        graphed=int(steady["graphed"].sum()),
        gemm_launches=int((steady["gemm"] != NO_GEMM).sum()),
    )

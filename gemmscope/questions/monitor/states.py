"""What the counters say that a GPU is doing, in one sample and over a stretch."""

import functools
import itertools
import math
from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from gemmscope.core.activity import THROTTLES, Sample
from gemmscope.questions.monitor.spec import Watched

State = Literal["tensor", "cuda", "memory", "mixed", "launch", "waiting", "few_sms", "idle", "unknown"]
Means = Mapping[str, float]
"""By the fields of a Sample. NaN where no sample gave the figure."""

CUDA_CORES = ("fp32", "fp64", "fp16")
_IDLE_BELOW, _KEPT_BUSY_FROM = 2, 70
_FEW_SMS_SHARE = 0.5
_ARITHMETIC_FROM, _MEMORY_FROM = 30, 60
# A kernel with one scalar load a thread, such as CuPy's elementwise ones, waits for DRAM's latency.
# It reaches 50% of an H100's DRAM peak, and 35% of an H200's.
_ONLY_MEMORY_FROM, _ONLY_MEMORY_RATIO = 25, 5
# Its addresses alone keep the integer pipe 35% active.
_INTEGER_WORK_FROM = 60
# A state that lasts less is a part of a step, not a phase of the program.
PHASE_SECONDS = 0.9
_STALL_SHARE, _STEADY_SHARE = 0.25, 0.8
# Gaps that come more often beat against the sampling, and would be given a false period.
_SHORTEST_PERIOD_SAMPLES = 4.5


class Phase(NamedTuple):
    state: State
    start_s: float
    end_s: float


class Stalls(NamedTuple):
    times: int
    seconds: float
    """The median length."""
    period_s: float | None
    """None where they come at no fixed interval."""
    share: float


class Throttling(NamedTuple):
    causes: list[str]
    share: float
    clock_mhz: float


class Activity:
    """One GPU's samples, with all that is derived from them."""

    def __init__(self, watched: Watched) -> None:
        self.watched = watched
        self.frame = pd.DataFrame(np.array(watched.samples, dtype=float), columns=list(Sample._fields))
        self.seconds = float(self.frame["seconds"].sum())
        self.overall = means(self.frame)
        self.counted = self.frame[self.frame[["busy", "sm", "tensor", "dram"]].notna().all(axis=1)]
        self.working = self.counted[self.counted["busy"] >= _IDLE_BELOW]
        self.at_work = means(self.working if len(self.working) else self.counted)
        """Idle time is left out, so that a job that has just started is not taken for a slow one."""
        self.state = state_of(self.at_work)

    def share(self, samples: pd.DataFrame) -> float:
        """Of the time that has counters."""
        return float(samples["seconds"].sum() / self.counted["seconds"].sum()) if len(samples) else 0.0

    @functools.cached_property
    def phases(self) -> list[Phase]:
        """They cover the stretch. Between those that last, what changes quickly is judged by its mean."""
        values, names = self.frame.to_numpy(), list(self.frame.columns)
        states = [state_of(dict(zip(names, row, strict=True))) for row in values.tolist()]
        ends, lengths = values[:, 0], values[:, 1]

        def lasts(state: State, indices: list[int]) -> bool:
            return state in ("idle", "unknown") or lengths[indices].sum() >= PHASE_SECONDS

        runs = [(state, list(found)) for state, found in itertools.groupby(range(len(states)), states.__getitem__)]
        for lasting, group in itertools.groupby(runs, lambda run: lasts(*run)):
            if not lasting:
                indices = [index for _, found in group for index in found]
                first, last = indices[0], indices[-1]
                # A sample on the edge of a phase holds some of it and some of what is next to it.
                beside = [states[i] for i in (first - 1, last + 1) if 0 <= i < len(states) and first == last]
                mean = dict(zip(names, np.average(values[indices], axis=0, weights=lengths[indices]), strict=True))
                state = next((state for state in beside if state not in ("idle", "unknown")), state_of(mean))
                states[first : last + 1] = [state] * len(indices)
        runs = [(state, list(found)) for state, found in itertools.groupby(range(len(states)), states.__getitem__)]
        return [Phase(state, ends[found[0]] - lengths[found[0]], ends[found[-1]]) for state, found in runs]

    @functools.cached_property
    def stalls(self) -> Stalls | None:
        """Three or more times at which a GPU that is otherwise kept busy ran next to nothing."""
        column = "busy" if len(self.counted) else "utilization"
        busy, ends, lengths = (self.frame[name].to_numpy() for name in (column, "time_s", "seconds"))
        level = np.quantile(working, 0.9) if len(working := busy[busy >= _IDLE_BELOW]) else 0
        low = busy < _STALL_SHARE * level
        edges = np.flatnonzero(np.diff(np.r_[False, low, False])).reshape(-1, 2)
        inside = [(first, last) for first, last in edges if first > 0 and last < len(busy)]
        steady = busy[(np.convolve(low, [1, 1, 1])[1:-1] == 0) & ~np.isnan(busy)]
        if len(inside) < 3 or level < 50 or (len(steady) and np.median(steady) < _STEADY_SHARE * level):
            return None
        lost = np.nan_to_num(np.clip(1 - busy / level, 0, 1)) * lengths
        seconds = [lost[first - 1 : last + 1].sum() for first, last in inside]
        starts = np.array([ends[first - 1] - lost[first - 1] for first, _ in inside])
        period_s = float(np.median(gaps := np.diff(starts)))
        if period_s < _SHORTEST_PERIOD_SAMPLES * np.median(lengths):
            return None
        regular = np.mean(np.abs(gaps / period_s - 1) < 0.25) >= 0.75
        # Stalls in one part of a stretch have no period that holds for the whole.
        at_work = ends[busy >= _IDLE_BELOW]
        throughout = starts[-1] - starts[0] + 2 * period_s >= _STEADY_SHARE * (at_work[-1] - at_work[0])
        length_s = float(np.median(seconds))
        if regular and throughout:
            return Stalls(len(inside), length_s, period_s, min(1, length_s / period_s))
        return Stalls(len(inside), length_s, None, sum(seconds) / self.seconds)

    @functools.cached_property
    def throttling(self) -> Throttling | None:
        reasons = self.frame["throttle_reasons"].fillna(0).astype("int64")
        held = self.frame[reasons & sum(THROTTLES) > 0]
        if held.empty:
            return None
        causes = [cause for bits, cause in THROTTLES.items() if (reasons & bits).any()]
        return Throttling(causes, float(held["seconds"].sum()) / self.seconds, means(held)["clock_mhz"])


def means(samples: pd.DataFrame) -> Means:
    values, weights = samples.to_numpy(), samples["seconds"].to_numpy()
    sums, seconds = weights @ np.nan_to_num(values), weights @ ~np.isnan(values)
    found = np.divide(sums, seconds, out=np.full(len(sums), np.nan), where=seconds > 0)
    return dict(zip(samples.columns, found.tolist(), strict=True))


def busiest_cuda_cores(mean: Means) -> str:
    return max(CUDA_CORES, key=lambda name: -1 if math.isnan(mean[name]) else mean[name])


def state_of(mean: Means) -> State:
    busy, sm, tensor, dram = mean["busy"], mean["sm"], mean["tensor"], mean["dram"]
    if math.isnan(busy + sm + tensor + dram):
        return "unknown"
    if busy < _IDLE_BELOW:
        return "idle"
    if busy < _KEPT_BUSY_FROM:
        return "launch" if sm < _FEW_SMS_SHARE * busy else "waiting"
    cuda = mean[busiest_cuda_cores(mean)]
    arithmetic = max(tensor, cuda)
    integer_work = mean["integer"] >= _INTEGER_WORK_FROM
    only_memory = dram >= max(_ONLY_MEMORY_FROM, _ONLY_MEMORY_RATIO * arithmetic) and not integer_work
    if only_memory or dram >= max(_MEMORY_FROM, 2 * arithmetic):
        return "memory"
    if tensor >= _ARITHMETIC_FROM and not cuda > tensor:
        return "tensor"
    if cuda >= _ARITHMETIC_FROM:
        return "cuda"
    return "few_sms" if sm < _FEW_SMS_SHARE * busy else "mixed"

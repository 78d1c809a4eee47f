"""A program's steady steps: by its own marks where it has them, and otherwise by its sequence of kernels."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from gemmscope.program.account import autotuning, repetition
from gemmscope.program.account.kinds import PRODUCTS
from gemmscope.program.account.work import NO_FUNCTION, Place
from gemmscope.program.trace import frames, pauses
from gemmscope.program.trace.spec import Trace

Source = Literal["marks", "ranges", "kernels", "none"]

_STEP_RANGE = re.compile(r"(?<![a-z])(step|iter|iteration|batch)(?![a-z]|_?norm)|Step|Iteration", re.IGNORECASE)
_OPTIMIZER_RANGE, _PROFILER_STEP = "Optimizer.step#", "ProfilerStep"
_NO_STEP = re.compile(r"epoch|warm|^## Call |^Torch-Compiled|^Optimizer\.|DataLoader|[nr]ccl|^cub::|^thrust::", re.I)
# Of the kernels' time, autotuning aside. With less, a loop is only one part of the program.
# A profile has no set-up to allow for.
_LEAST_IN_STEPS, _LEAST_IN_A_PROFILE = 0.7, 0.85
# A step is slow at the first multiple of the median, and stalled at the second.
_SLOW, _STALLED = 1.3, 3
_RECURRING = 3
# Launching a kernel takes less than this. A longer gap is other work on the host.
LONG_GAP_US = 1000


class Steps(NamedTuple):
    source: Source
    name: str
    """What marks a step."""
    windows: np.ndarray
    """For each steady step, its first row and one past its last."""
    spans: np.ndarray
    """For each, from when the GPU ended the step before to when it ended this one, in µs."""
    fixed: bool | None
    """Whether the steps launch the same kernels on the same grids. None for a single step."""
    share: float
    """Of the kernels' time, the part in steps, warm-up steps included and autotuning aside."""
    loading: np.ndarray = np.empty((0, 2))
    """In a program that is one step, the gaps that are left out as set-up, compiling or loading."""

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(self.windows)

    @property
    def repeats(self) -> bool:
        """False where the whole program is one step."""
        return self.source != "none"

    @property
    def times_us(self) -> np.ndarray:
        return np.diff(self.spans).ravel()


class _Found(NamedTuple):
    source: Source
    name: str
    windows: np.ndarray
    on_host: tuple[float, float] | None = None
    """When the host began and ended the first step, in µs."""


def find(trace: Trace, place: Place, rows: pd.DataFrame, *, from_start: bool) -> Steps:
    """`from_start` says that the trace begins with the program, and so holds its warm-up."""
    is_kernel = (rows["function"] != NO_FUNCTION).to_numpy()
    elapsed = np.r_[0, np.cumsum(rows["length"].to_numpy() * is_kernel)]
    rows = rows.assign(tuning=autotuning.is_tuning(trace, rows) & from_start)
    for found in _candidates(trace, place, rows, from_start):
        found = found._replace(windows=_with_work(found.windows, np.r_[0, np.cumsum(is_kernel)]))
        if not len(found.windows):
            continue
        whole_us = elapsed[-1] - (autotuning.time_us(trace, rows, found.windows[0, 0]) if from_start else 0)
        share = float(np.diff(elapsed[found.windows]).sum() / whole_us) if whole_us > 0 else 1.0
        if found.source == "marks" or found.name == _PROFILER_STEP or share >= _LEAST_IN_STEPS:
            spans = _spans(rows, found)
            if (is_whole := ~pauses.interrupt(trace, 1000 * spans, place.process)).any():
                found, spans = found._replace(windows=found.windows[is_whole]), spans[is_whole]
            is_steady = _steady(rows, found, spans, from_start)
            windows = found.windows[is_steady]
            share = 1.0 if found.source == "marks" else min(share, 1.0)
            return Steps(found.source, found.name, windows, spans[is_steady], _fixed(rows, windows), share)
    whole = _Found("none", "", np.array([[0, len(rows)]]))
    steps = Steps("none", "", whole.windows, _spans(rows, whole), None, 1.0)
    return steps._replace(loading=_loading(rows)) if from_start else steps


def _loading(rows: pd.DataFrame) -> np.ndarray:
    """The long gaps before a kernel's first launch, and those of the set-up before the first matrix kernel."""
    busy = frames.busy(rows)
    gaps = np.column_stack([busy[:-1, 1], busy[1:, 0]])
    kernels = rows[rows["function"] != NO_FUNCTION].sort_values("start")
    # A library may clear its workspace between loading a kernel and launching it.
    is_first = np.r_[~kernels["function"].duplicated(), False][np.searchsorted(kernels["start"], gaps[:, 1])]
    is_set_up = gaps[:, 1] <= rows["start"][rows["kind"].isin(PRODUCTS)].min()
    return gaps[(is_first | is_set_up) & (np.diff(gaps).ravel() > LONG_GAP_US)]


def _candidates(trace: Trace, place: Place, rows: pd.DataFrame, from_start: bool) -> Iterator[_Found]:
    launched = rows["launched"].to_numpy()
    for wanted in (("steady",), ("profiled", "disturbed")):
        marks = [mark for mark in trace.steps if mark.process == place.process and mark.kind in wanted]
        marks = [mark for mark in marks if not pauses.is_paused_in(trace, mark)]
        if marks and trace.queued_ns:
            spans = np.array(sorted((mark.start_ns, mark.start_ns + mark.duration_ns) for mark in marks)) / 1000
            # A step in which a pause began lacks its last launches.
            began = np.sort([pause.start_ns / 1000 for pause in pauses.of_process(trace, place.process)])
            spans = spans[np.diff(np.searchsorted(began, spans)).ravel() == 0]
            yield _Found("marks", trace.step_name, np.searchsorted(launched, spans))
    for found in _by_ranges(trace, place, rows):
        # Without launch times a range takes the kernels that ran during it, which shows in uneven steps if it is wrong.
        if trace.queued_ns or len(set(np.diff(found.windows).ravel().tolist()) - {0}) == 1:
            yield found
    places = np.flatnonzero(rows["function"] != NO_FUNCTION)
    kernels = rows.iloc[places]
    tuned_us = autotuning.time_us(trace, kernels, len(kernels)) if from_start else 0
    least = _LEAST_IN_STEPS if from_start else _LEAST_IN_A_PROFILE
    # The guess at autotuning may take in the program's own convolutions, so a loop that needs no guess goes first.
    untuned = kernels.assign(length=kernels["length"].mask(kernels["tuning"], 0))
    for whole_us in dict.fromkeys([untuned["length"].sum(), kernels["length"].sum() - tuned_us]):
        if (windows := repetition.windows(untuned, least * whole_us)) is not None:
            # The copies between two steps load the second one's inputs.
            edges = np.r_[places[0], places + 1]
            yield _Found("kernels", "the repeating sequence of kernels", edges[windows])


def _by_ranges(trace: Trace, place: Place, rows: pd.DataFrame) -> Iterator[_Found]:
    own = [(name, start, start + length) for process, start, length, name in trace.ranges if process == place.process]
    if not own:
        return
    ranges = pd.DataFrame(own, columns=["name", "start", "end"]).sort_values("start")
    ranges[["start", "end"]] /= 1000
    launched, elapsed = rows["launched"].to_numpy(), np.r_[0, np.cumsum(rows["length"])]
    ranges["time"] = np.diff(elapsed[np.searchsorted(launched, ranges[["start", "end"]].to_numpy())]).ravel()
    is_optimizer = ranges["name"].str.startswith(_OPTIMIZER_RANGE)
    others = ranges[[not _NO_STEP.search(name) for name in ranges["name"]]]
    is_step = np.array([bool(_STEP_RANGE.search(name)) for name in others["name"]], bool)
    named = others[is_step].assign(name=others["name"][is_step].str.replace(r"[\s#_:=-]*\d+", "", regex=True))
    for name, members in sorted(
        named.groupby("name"), key=lambda pair: (pair[0] != _PROFILER_STEP, -pair[1].time.sum())
    ):
        if len(members) > 1 or name == _PROFILER_STEP:
            yield _from_starts(str(name), members, launched)
    if is_optimizer.any():
        yield _from_optimizers(ranges[is_optimizer], launched)
    repeated = others[~is_step].groupby("name")["time"].agg(["sum", "size"]).query("size > 1")
    # A range around a small part, such as one layer, can occur many times in a step.
    if len(repeated) and repeated["sum"].max() >= 0.3 * elapsed[-1]:
        name = str(repeated["sum"].idxmax())
        found = _from_starts(name, others[others["name"] == name], launched)
        lengths = np.diff(found.windows).ravel()
        yield found._replace(windows=found.windows[np.abs(lengths / max(np.median(lengths), 1) - 1) <= 0.25])


def _from_starts(name: str, ranges: pd.DataFrame, launched: np.ndarray) -> _Found:
    """A step lasts until the next begins, and the last one as far past its range as the one before."""
    inside = np.searchsorted(launched, ranges[["start", "end"]].to_numpy())
    beyond = max(inside[-1, 0] - inside[-2, 1], 0) if len(inside) > 1 else 0
    edges = np.r_[inside[:, 0], min(inside[-1, 1] + beyond, len(launched))]
    label = name if name == _PROFILER_STEP else f"the range “{name}”"
    return _Found(
        "ranges", label, np.column_stack([edges[:-1], edges[1:]]), (ranges["start"].iloc[0], ranges["end"].iloc[0])
    )


def _from_optimizers(ranges: pd.DataFrame, launched: np.ndarray) -> _Found:
    """A step ends with its last optimizer, as where a GAN has two."""
    edges = np.unique(np.searchsorted(launched, np.r_[np.finfo(float).min, ranges["end"]]))
    lengths = np.diff(edges)
    periods = (period for period in (1, 2, 3) if len(lengths) >= 2 * period)
    period = next((n for n in periods if np.median(np.abs(lengths[n:] / lengths[:-n] - 1)) < 0.1), 1)
    edges = edges[::-1][::period][::-1]
    name = ranges["name"].iloc[-1].removeprefix(_OPTIMIZER_RANGE)
    return _Found("ranges", f"{name}()", np.column_stack([edges[:-1], edges[1:]]))


def _with_work(windows: np.ndarray, kernels_so_far: np.ndarray) -> np.ndarray:
    return windows[np.diff(kernels_so_far[windows]).ravel() > 0]


def _spans(rows: pd.DataFrame, found: _Found) -> np.ndarray:
    starts = np.minimum.accumulate(rows["start"].to_numpy()[::-1])[::-1]
    spans = np.r_[starts[0], np.maximum.accumulate(rows["end"].to_numpy())][found.windows]
    if found.windows[0, 0] == 0 and len(spans) > 1:
        # No step ended before the first, so it gets the gap with which the others begin.
        spans[0, 0] -= max(np.median(starts[found.windows[1:, 0]] - spans[1:, 0]), 0)
    elif len(spans) == 1 and found.on_host and not found.windows[0, 0]:
        began_us, ended_us = found.on_host
        spans[0, 0] = min(spans[0, 0], began_us) - max(ended_us - spans[0, 1], 0)
    return spans


def _steady(rows: pd.DataFrame, found: _Found, spans: np.ndarray, from_start: bool) -> np.ndarray:
    """Leaves out warm-up, compiling and one-off stalls. Stalls that recur, as a data loader's do, are the program."""
    times, launches = np.diff(spans).ravel(), np.diff(found.windows).ravel()
    is_new = np.r_[0, np.cumsum(~rows["function"].duplicated() & (rows["function"] != NO_FUNCTION))]
    loads_code = np.diff(is_new[found.windows]).ravel() > 0
    is_first = np.arange(len(times)) == 0
    usual_us = np.sort(times)[(len(times) - 1) // 2]
    is_slow = times > _SLOW * usual_us
    is_warm_up = np.diff(np.r_[0, np.cumsum(rows["tuning"])][found.windows]).ravel() > 0
    is_warm_up |= is_slow & (loads_code | np.logical_and.accumulate(is_slow))
    if from_start and found.source != "marks":
        is_warm_up |= is_first
    # The recording may begin or end inside a step.
    is_cut = (is_first | is_first[::-1]) & (launches < 0.8 * np.median(launches)) & (found.source != "marks")
    stalls = np.sort(times[~is_warm_up & (times > _STALLED * usual_us)])
    is_one_off = (times > _STALLED * usual_us) & (len(stalls) - np.searchsorted(stalls, times / 4) < _RECURRING)
    is_steady = ~(is_warm_up | is_cut | is_one_off)
    return is_steady if is_steady.any() else times == times.min()


def _fixed(rows: pd.DataFrame, windows: np.ndarray) -> bool | None:
    if len(windows) < 2:
        return None
    hashes = pd.util.hash_pandas_object(rows[["shape", "gemm"]], index=False).to_numpy()
    sums = np.r_[np.uint64(0), np.cumsum(hashes * (rows["function"] != NO_FUNCTION).to_numpy())]
    _, counts = np.unique(np.diff(sums[windows]), return_counts=True)
    # A step that also logs a value does not make the shapes vary.
    return bool(counts.max() > 0.7 * len(windows))

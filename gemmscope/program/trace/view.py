"""A long trace made fit to draw: its warm-up and idle gaps cut out, and its launches summed into time steps."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gemmscope.core.wording import counted, duration, percent
from gemmscope.program.trace.frames import activity, busy, launches, stream_names
from gemmscope.program.trace.spec import NO_GEMM, Trace

_MOST_CUTS = 40
# As shares of the time that stays: a gap is cut when it is longer than the first, and keeps the second.
_LONG_GAP, _KEPT_OF_GAP = 0.05, 0.004
_MOST_ROWS = 16
# A warm-up is cut if it would take more of the axis than the first share, and has less of the work than the second.
_WIDE_WARM_UP, _LIGHT_WARM_UP = 0.2, 0.3
# What precedes the first GEMM is set-up if it has less than this share of the kernels' time.
_SET_UP = 0.25
_FEWEST_IN_A_LOOP = 30


class View(NamedTuple):
    launches: pd.DataFrame
    """Kernels and copies on the drawn time axis, each with its `row` and `true_start`."""
    labels: list[str]
    """Of the rows."""
    gaps: np.ndarray
    """Those that were cut: rows of start and end, in true time."""
    kept_us: float
    warm_up_us: float = 0.0
    """The true time at which the drawn axis starts."""
    warm_up_share: float = 0.0
    """Of the time of all kernels and copies."""

    def drawn(self, true_us: np.ndarray) -> np.ndarray:
        """Where moments outside the cut gaps lie on the drawn axis."""
        removed = np.r_[0, np.cumsum(np.diff(self.gaps).ravel() - self.kept_us)]
        return true_us - self.warm_up_us - removed[np.searchsorted(self.gaps[:, 1], true_us, side="right")]

    @property
    def span_us(self) -> float:
        return max(float(self.launches["end"].max()), 0.001)

    @property
    def cuts(self) -> str:
        """In words; empty if nothing was cut."""
        parts = []
        if self.warm_up_us:
            parts.append(f"{duration(self.warm_up_us)} of warm-up, with {percent(self.warm_up_share)} of the GPU time")
        if len(self.gaps):
            idle = duration(float(np.diff(self.gaps).sum()))
            parts.append(f"{counted(len(self.gaps), 'gap')} with no kernel, {idle} in all")
        return f"Cut out: {', and '.join(parts)}" if parts else ""


def view(trace: Trace, *, cut_idle: bool = True) -> View:
    cut = _cut(trace) if cut_idle else View(activity(trace), [], np.empty((0, 2)), 0.0)
    rows = cut.launches
    labels, row_of_stream = _rows(trace, rows)
    start = cut.drawn(rows["start"].to_numpy())
    return cut._replace(
        labels=labels,
        launches=rows.assign(
            true_start=rows["start"], start=start, end=start + rows["length"], row=row_of_stream[rows["stream"]]
        ),
    )


def _cut(trace: Trace) -> View:
    """A first step waits for each kernel's code in turn, which makes too many gaps to cut one by one."""
    rows = activity(trace)
    whole = View(rows, [], *_long_gaps(busy(rows)))
    steady = rows[rows["end"] >= _warm_up_end_us(trace)]
    begin_us = float(steady["start"].min())
    share = 1 - steady["length"].sum() / (rows["length"].sum() or 1)
    drawn_begin, drawn_end = whole.drawn(np.array([begin_us, rows["end"].max()]))
    shown = set(steady["stream"])
    if (
        drawn_begin > max(_WIDE_WARM_UP, 2 * share) * drawn_end
        and share < _LIGHT_WARM_UP
        and all(shown.intersection(process.streams) for process in trace.processes)
    ):
        return View(steady, [], *_long_gaps(busy(steady), begin_us), begin_us, float(share))
    return whole


def _warm_up_end_us(trace: Trace) -> float:
    """At the last function in the first half of the launches that waits for its code. 0 where there is no loop."""
    rows = launches(trace).sort_values("start", kind="stable")
    process = pd.factorize(pd.Series([name for name, _ in stream_names(trace)]))[0]
    is_new = ~rows.assign(process=process[rows["stream"]]).duplicated(["process", "function"]).to_numpy()
    first = int(np.argmax(rows["gemm"] != NO_GEMM))
    if rows["length"][:first].sum() >= _SET_UP * rows["length"].sum():
        first = 0
    first += np.flatnonzero(is_new[first:][: (len(rows) - first) // 2]).max(initial=0)
    return float(rows["start"].iloc[first]) if len(rows) - first >= _FEWEST_IN_A_LOOP else 0.0


def busy_shares(rows: pd.DataFrame, edges: np.ndarray) -> dict[str, np.ndarray]:
    """For each answer on tensor cores, the share of each step between `edges` in which such a kernel ran.

    Where kernels of one row ran at once, the time goes to the earlier answer, so the shares never pass 1 together.
    """
    shares, answers, covered = {}, [], np.zeros(len(edges) - 1)
    for answer in ("yes", "no", "unknown", "copy"):
        answers.append(answer)
        if (rows["answer"] == answer).any():
            spans = busy(rows[rows["answer"].isin(answers)])
            lengths = np.diff(spans).ravel()
            so_far = np.column_stack([np.cumsum(lengths) - lengths, np.cumsum(lengths)])
            now = np.diff(np.interp(edges, spans.ravel(), so_far.ravel())) / np.diff(edges)
            shares[answer], covered = np.clip(now - covered, 0, 1), now
    return shares


def _long_gaps(spans: np.ndarray, begin_us: float = 0.0) -> tuple[np.ndarray, float]:
    """Start-up, compiling and host work can be a thousand times as long as the kernels between them."""
    gaps = np.column_stack([spans[:-1, 1], spans[1:, 0]])
    longest = np.argsort(-np.diff(gaps).ravel(), kind="stable")[:_MOST_CUTS]
    lengths = np.diff(gaps[longest]).ravel()
    staying = spans[-1, 1] - begin_us - np.cumsum(lengths)
    worth = np.flatnonzero(lengths > _LONG_GAP * staying)
    if not len(worth):
        return np.empty((0, 2)), 0.0
    return gaps[np.sort(longest[: worth[-1] + 1])], _KEPT_OF_GAP * float(staying[worth[-1]])


def _rows(trace: Trace, shown: pd.DataFrame) -> tuple[list[str], np.ndarray]:
    """A row for each stream that has something to show. Where they are too many, the least busy share the last."""
    several = len({stream.device for stream in trace.streams}) > 1
    times = shown.groupby("stream")["length"].sum().sort_values(ascending=False, kind="stable")
    own = np.sort(times.index[: _MOST_ROWS - (len(times) > _MOST_ROWS)])
    places = [" ".join(filter(None, [process, gpu if several else ""])) for process, gpu in stream_names(trace)]
    labels = [f"{places[stream]} stream {trace.streams[stream].number}".strip() for stream in own]
    row_of_stream = np.full(len(trace.streams), len(own))
    row_of_stream[own] = np.arange(len(own))
    if len(times) > len(own):
        labels.append(f"{len(times) - len(own):,} other streams")
    return labels, row_of_stream

"""Why the GPU had nothing to run: each gap in the steady steps gets one cause."""

from typing import Literal

import numpy as np
import pandas as pd

from gemmscope.core import intervals
from gemmscope.program.account import work
from gemmscope.program.account.steps import LONG_GAP_US, Steps
from gemmscope.program.trace import frames
from gemmscope.program.trace.spec import Trace

Cause = Literal["launches", "waits", "data_loading", "host", "queued"]
# The host's clock and the GPU's agree to about this.
_SLACK_US = 5
# Slower than any host copies pageable memory into its staging buffer.
_STAGED_BYTES_PER_US = 1000
_WAIT_KEYS = ["call", "line", "module", "operator"]


def covered_us(spans: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """How much of each interval lies in the spans, which are in order and apart."""
    if not len(spans):
        return np.zeros(len(starts))
    edges, so_far = spans.ravel(), np.r_[0, np.repeat(np.cumsum(np.diff(spans)), 2)[:-1]]
    return np.asarray(np.interp(ends, edges, so_far) - np.interp(starts, edges, so_far))


def explained(
    trace: Trace, place: work.Place, rows: pd.DataFrame, steps: Steps, *, is_shared: bool
) -> tuple[dict[Cause, float], pd.DataFrame]:
    """The idle µs a step by cause, and the waits by their place in the program."""
    gaps, waits = _gaps(trace, rows, steps, is_shared), _waits(trace, place, rows)
    start, end, length = (gaps[name].to_numpy() for name in ("start", "end", "length"))
    queued = np.minimum(gaps["queued"].to_numpy(), length)
    if is_shared and trace.waits:
        # A wait that outlasts the program's own work ends only with the other process's time slice.
        blocked = intervals.union(waits["start"].to_numpy(), waits["end"].to_numpy())
        queued = np.minimum(queued + covered_us(blocked, start, end - queued), length)
    queued = np.where(queued > LONG_GAP_US, queued, 0)
    end, length = end - queued, length - queued
    loading = _loading(trace, place)
    data = np.minimum(covered_us(loading, start, end), length)
    # Without the loader's own marks, a long gap before a copy to the GPU is taken for it.
    is_long = length - data > LONG_GAP_US
    data = np.where(is_long & gaps["before_upload"] & (not len(loading)), length, data)
    # A wait's gap opens while the host still waits, and closes afterwards. Earlier ones lie between queued kernels.
    wait = np.searchsorted(waits["start"].to_numpy(), end) - 1
    waited_until = np.r_[waits["end"], -np.inf][wait]
    is_waiting = (start <= waited_until + _SLACK_US) & (end >= waited_until - _SLACK_US) & ~is_long
    rest = length - data
    idle: dict[Cause, float] = {
        "launches": rest[~is_long & ~is_waiting].sum(),
        "waits": rest[is_waiting].sum(),
        "data_loading": data.sum(),
        "host": rest[is_long].sum(),
        "queued": queued.sum(),
    }
    waits["idle_us"] = np.bincount(wait[is_waiting], rest[is_waiting], len(waits)) / steps.count
    waits["count"] = _in_steps(waits["after"].to_numpy(), steps) / steps.count
    by_place = waits.groupby(_WAIT_KEYS, as_index=False)[["count", "idle_us"]].sum()
    by_place = by_place[by_place["count"] > 0].sort_values(["idle_us", "count"], ascending=False, ignore_index=True)
    return {cause: float(time_us) / steps.count for cause, time_us in idle.items()}, by_place


def _gaps(trace: Trace, rows: pd.DataFrame, steps: Steps, is_shared: bool) -> pd.DataFrame:
    """`length` is the part that lies in the steps, and `queued` how long ago the work that ends it was launched."""
    busy = frames.busy(rows)
    start, end = np.r_[min(steps.spans[0, 0], busy[0, 0]), busy[:-1, 1]], busy[:, 0]
    # A solver that shares its work with the CPU, as MAGMA does, uploads results and not data.
    kinds = rows["kind"].where(rows["function"] != work.NO_FUNCTION)
    in_a_solver = (kinds.ffill() == "solver") & (kinds.bfill() == "solver")
    uploads = rows["start"][(rows["detail"] == "h2d") & ~in_a_solver]
    gaps = pd.DataFrame({"start": start, "end": end, "before_upload": np.isin(end, uploads)})
    gaps["length"] = covered_us(steps.spans, start, end) - covered_us(steps.loading, start, end)
    # A kernel's first launch loads its code, an upload may be staged first, and a large graph is slow to launch.
    is_prompt = rows["function"].duplicated() & (is_shared | (rows["queued"] > _staging_us(trace, rows)))
    following = rows[is_prompt].drop_duplicates("start").set_index("start").reindex(end)
    queued, is_graphed = following["queued"].fillna(0).to_numpy(), following["graphed"].eq(True).to_numpy()
    gaps["queued"] = np.where(is_graphed & (queued < end - start), 0, queued)
    return gaps[gaps["length"] > 1e-6]


def _staging_us(trace: Trace, rows: pd.DataFrame) -> np.ndarray:
    """The longest that the host may take to hand each upload to the GPU, and 0 for the other rows."""
    is_upload, staging_us = (rows["detail"] == "h2d").to_numpy(), np.zeros(len(rows))
    uploads = frames.copies(trace).iloc[rows["shape"][is_upload]]
    staging_us[is_upload] = LONG_GAP_US + uploads["bytes"] * uploads["pageable"] / _STAGED_BYTES_PER_US
    return staging_us


def _waits(trace: Trace, place: work.Place, rows: pd.DataFrame) -> pd.DataFrame:
    """In order of time. `after` is the last row that was launched before the wait ended."""
    if trace.waits:
        own = [wait[1:] for wait in trace.waits if wait.process == place.process]
        types = {"start": float, "length": float, "call": str, "origin": int}
        waits = pd.DataFrame(own, columns=list(types)).astype(types)
        waits = waits.assign(start=waits["start"] / 1000, end=(waits["start"] + waits["length"]) / 1000)
        waits["after"] = np.searchsorted(rows["launched"].to_numpy(), waits["end"].to_numpy()) - 1
    else:
        # The host nearly always waits for what it copies back.
        back = rows[rows["detail"] == "d2h"]
        waits = back[["start", "end", "origin"]].assign(call="a copy to the host", after=back.index)
    origins = work.origins_of(trace, waits["origin"])[_WAIT_KEYS[1:]]
    return pd.concat([waits, origins], axis=1).sort_values("start", ignore_index=True)


def _loading(trace: Trace, place: work.Place) -> np.ndarray:
    spans = [
        (start, start + length)
        for process, start, length, name in trace.ranges
        if process == place.process and "DataLoader" in name
    ]
    return intervals.union(*(np.array(spans, float).reshape(-1, 2).T / 1000))


def _in_steps(row: np.ndarray, steps: Steps) -> np.ndarray:
    step = np.searchsorted(steps.windows[:, 0], row, side="right") - 1
    return (step >= 0) & (row < steps.windows[step, 1])

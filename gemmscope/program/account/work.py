"""The kernels and copies of one process on one GPU, in the order of their launches, each with its kind."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gemmscope.program.account import kinds
from gemmscope.program.trace.frames import activity, copies, devices
from gemmscope.program.trace.spec import NO_GEMM, NO_ORIGIN, NO_ROUTINE, Origin, Trace, shares_an_input

NO_FUNCTION = -1


class Place(NamedTuple):
    process: int
    device: int


def places(trace: Trace) -> pd.Series:
    """The kernels' time in each place, the busiest first."""
    rows = activity(trace)
    times = rows["length"].where(rows["function"] != NO_FUNCTION, 0)
    by_place = times.groupby([_processes(trace)[rows["stream"]], devices(trace, rows)]).sum()
    return by_place.sort_values(ascending=False, kind="stable")


def rows_of(trace: Trace, place: Place) -> pd.DataFrame:
    """`activity`'s rows with `launched`, `origin`, `kind` and `detail`. Times are in µs."""
    rows, moved = activity(trace), copies(trace)
    count = len(trace.shape)
    rows = rows.assign(
        queued=np.r_[trace.queued_ns or np.zeros(count), moved["queued_ns"]] / 1000,
        origin=np.r_[trace.origin or np.full(count, NO_ORIGIN), moved["origin"]],
        routine=np.r_[trace.routine or np.full(count, NO_ROUTINE), np.full(len(moved), NO_ROUTINE)],
    )
    is_here = (_processes(trace)[rows["stream"]] == place.process) & (devices(trace, rows) == place.device)
    rows = rows[is_here].sort_values("start", kind="stable")
    rows = rows.assign(launched=_launched(rows)).sort_values("launched", kind="stable", ignore_index=True)
    return _with_cudnns_own(trace, _with_solvers_own(_classified(trace, rows)))


def origins_of(trace: Trace, indices: pd.Series) -> pd.DataFrame:
    """The parts of each origin as columns, which are empty for NO_ORIGIN."""
    table = pd.DataFrame([*trace.origins, Origin()], columns=Origin._fields)
    return table.iloc[indices.to_numpy()].set_index(indices.index)


def _processes(trace: Trace) -> np.ndarray:
    owners = np.zeros(len(trace.streams), int)
    for index, process in enumerate(trace.processes):
        owners[list(process.streams)] = index
    return owners


def _launched(rows: pd.DataFrame) -> pd.Series:
    """A launch that was not seen goes with the one before it, or was made before the recording began."""
    if not rows["queued"].any():
        return rows["start"]
    # To the nanosecond, since the kernels of one CUDA graph must keep their order.
    known = (rows["start"] - rows["queued"]).round(3).where(rows["queued"] > 0)
    return known.groupby(rows["stream"]).ffill().fillna(known.ffill()).fillna(-np.inf)


def _classified(trace: Trace, rows: pd.DataFrame) -> pd.DataFrame:
    is_copy = rows["function"] == NO_FUNCTION
    origins, routines = (*trace.origins, Origin()), (*trace.routines, "")
    keys = rows[["function", "origin", "routine"]].assign(
        has_shape=rows["gemm"] != NO_GEMM,
        copy=np.array(["", *(copy.kind for copy in trace.copies)])[np.where(is_copy, rows["shape"] + 1, 0)],
    )
    found = []
    for function, origin, routine, has_shape, copy in keys.drop_duplicates().itertuples(index=False):
        if copy:
            found.append((*kinds.of_copy(copy), "copy"))
        else:
            kind, detail = kinds.of_kernel(trace.functions[function], origins[origin], routines[routine], has_shape)
            found.append((kind, detail, kinds.tensor_answer(trace.functions[function], kind)))
    place = keys.groupby(list(keys), sort=False).ngroup().to_numpy()
    columns = np.array(found, dtype=object)[place].T
    return rows.assign(kind=columns[0], detail=columns[1], answer=columns[2])


def _with_cudnns_own(trace: Trace, rows: pd.DataFrame) -> pd.DataFrame:
    """For a trace that names no callers: cuDNN has cuBLASLt run a 1×1 convolution, as a batch over the images."""
    if trace.origins or trace.routines or not (rows["kind"] == "convolution").any():
        return rows
    convolutions = [
        index
        for index, traced in enumerate(trace.gemms)
        if shares_an_input(traced.gemm, traced.remarks) or (traced.gemm.batch > 1 and traced.gemm.compute != "auto")
    ]
    return rows.assign(kind=rows["kind"].mask(rows["gemm"].isin(convolutions), "convolution"))


def _with_solvers_own(rows: pd.DataFrame) -> pd.DataFrame:
    """A factorization launches GEMMs and helpers between its own kernels, which only their place gives away."""
    if not (rows["kind"] == "solver").any():
        return rows
    is_nameless = (rows["origin"] == NO_ORIGIN) & (rows["routine"] < 0) & (rows["gemm"] == NO_GEMM)
    could_be_inside = is_nameless & (
        rows["kind"].isin(["gemm", "other"]) | rows["detail"].isin(["memset", "d2d", "triangular"])
    )
    could_be_inside |= (rows["kind"] == "solver") & (rows["detail"] == "")
    routine = rows["detail"].where(rows["kind"] == "solver", "").mask(could_be_inside)
    before, after = routine.ffill(), routine.bfill()
    is_inside = could_be_inside & (before == after) & (before != "")
    return rows.assign(kind=rows["kind"].mask(is_inside, "solver"), detail=rows["detail"].mask(is_inside, before))

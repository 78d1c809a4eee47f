"""A trace's GEMMs: how long each took, and how much GEMM time has no known shape."""

import functools
from collections.abc import Iterator

import numpy as np
import pandas as pd

from gemmscope.core.wording import duration, percent, some_of
from gemmscope.gpu.names import short_name
from gemmscope.program.trace.frames import launches
from gemmscope.program.trace.gemm_calls import looks_like_a_gemm
from gemmscope.program.trace.spec import NO_GEMM, Trace


@functools.lru_cache(maxsize=2)
def times(trace: Trace) -> pd.DataFrame:
    """A row for each of the trace's GEMMs, in their order.

    `time_us` is one execution, from its kernels' medians. `function` is the kernel that took longest, and
    `in_a_row` how often the GEMM typically ran on a stream before another one did.
    """
    rows = launches(trace)
    rows = rows[rows["gemm"] != NO_GEMM]
    kernels = rows.groupby(["gemm", "function"], as_index=False)["length"].agg(["size", "sum", "median"])
    by_gemm = kernels.assign(typical=kernels["size"] * kernels["median"]).groupby("gemm")
    executions = np.array([traced.executions for traced in trace.gemms])
    main = kernels.loc[by_gemm["sum"].idxmax()].set_index("gemm")["function"]
    kernels_per_call = by_gemm["size"].sum() / executions
    return pd.DataFrame(
        {
            "total_us": by_gemm["sum"].sum(),
            "time_us": by_gemm["typical"].sum() / executions,
            "function": main,
            "kernels": kernels_per_call,
            "in_a_row": _kernels_in_a_row(rows) / kernels_per_call,
        }
    )


def _kernels_in_a_row(rows: pd.DataFrame) -> pd.Series:
    ordered = rows.sort_values("stream", kind="stable")[["stream", "gemm"]]
    series = ordered.ne(ordered.shift()).any(axis=1).cumsum()
    return series.groupby(series).transform("size").groupby(ordered["gemm"]).median()


def unshaped(trace: Trace) -> pd.Series:
    """The time of each function that computes a GEMM, by its name, whose sizes are unknown. The longest first."""
    rows = launches(trace)
    is_gemm = np.array([looks_like_a_gemm(function.name) for function in trace.functions])
    rows = rows[(rows["gemm"] == NO_GEMM) & is_gemm[rows["function"]]]
    return rows.groupby("function")["length"].sum().sort_values(ascending=False)


def unshaped_note(trace: Trace) -> Iterator[str]:
    lengths = unshaped(trace)
    if lengths.sum():
        share = lengths.sum() / launches(trace)["length"].sum()
        names = some_of((short_name(trace.functions[function].name, 40) for function in lengths.index), 2)
        yield f"No shape is known for {names}: {duration(lengths.sum())}, or {percent(share)} of the GPU time"

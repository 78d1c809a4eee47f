"""The kernels that an autotuner ran, which are no part of a program's steps."""

import re

import numpy as np
import pandas as pd

from gemmscope.program.account.work import NO_FUNCTION
from gemmscope.program.trace.spec import Trace

# XLA checks each candidate's buffers, and Triton clears L2 before each timing.
XLA_CHECKS = re.compile(r"redzone|xla_\w*comparison|buffer_comparator|delay_?kernel", re.IGNORECASE)
_L2_FLUSH, _FLUSH_US = re.compile(r"FillFunctor<int>"), 10
TUNING_LAUNCHES, _FEWEST_TUNING_RUNS, _FEWEST_VARIANTS = 8, 20, 60


def is_tuning(trace: Trace, rows: pd.DataFrame) -> np.ndarray:
    """The rows that lie between two nearby kernels of an autotuner."""

    def launches_of(pattern: re.Pattern[str]) -> pd.Series:
        return rows["function"].isin(
            [at for at, function in enumerate(trace.functions) if pattern.search(function.name)]
        )

    signs = np.flatnonzero(launches_of(XLA_CHECKS) | (launches_of(_L2_FLUSH) & (rows["length"] > _FLUSH_US)))
    is_near = np.diff(signs) <= TUNING_LAUNCHES
    if is_near.sum() < _FEWEST_TUNING_RUNS:
        return np.zeros(len(rows), bool)
    edges = np.bincount(signs[:-1][is_near], minlength=len(rows) + 1)
    return np.cumsum(edges - np.bincount(signs[1:][is_near] + 1, minlength=len(rows) + 1))[:-1] > 0


def time_us(trace: Trace, rows: pd.DataFrame, first: int) -> float:
    """The tuners' kernels. Before the row `first`, also all that precedes them, and trial convolutions and GEMMs."""
    place, tuning = np.arange(len(rows)), rows["tuning"].to_numpy()
    is_trial = (rows["kind"] == "convolution") | (rows["detail"] == "layout_conversion")
    is_gemm = rows["kind"] == "gemm"
    before, after = (
        {trace.shapes[shape]._replace(grid=(0, 0, 0)) for shape in rows["shape"][is_gemm & part].unique()}
        for part in (place < first, place >= first)
    )
    # Any tuner shows in the many variants of a GEMM that never run again.
    is_trial |= is_gemm & (len(before - after) >= _FEWEST_VARIANTS)
    is_earlier = place < np.flatnonzero(tuning[:first]).max(initial=0)
    is_left_out = tuning | is_earlier | (is_trial & (place < first))
    return float(rows["length"][is_left_out & (rows["function"] != NO_FUNCTION)].sum())

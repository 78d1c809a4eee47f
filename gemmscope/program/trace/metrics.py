"""A trace's numbers for a comparison: the GPU time of every kernel, and their sum."""

import numpy as np
import pandas as pd

from gemmscope.core.drift import Drift
from gemmscope.gpu.names import short_name
from gemmscope.present.exported import Metric
from gemmscope.program.trace import verdict as analysis
from gemmscope.program.trace.spec import TraceRun

# A program runs once, on cold caches and at whatever clock the GPU had.
_SHARE, _FIXED_US = 0.02, 0.5
# A kernel's time beside another stream's depends on how the two happened to meet.
_SHARE_WHEN_OVERLAPPED = 0.3


def metrics(run: TraceRun) -> list[Metric]:
    """A kernel that B no longer launches is no loss, and the sum covers what took its place."""
    trace = run.results[0]
    launches = analysis.launches(trace)
    names = np.array([function.name for function in trace.functions], dtype=object)[launches["function"]]
    columns = {
        "time_us": launches["length"],
        "launches": 1,
        "overlapped_us": _within(launches, analysis.overlapped(trace)),
    }
    sums = pd.DataFrame(columns).groupby(names).sum().sort_values("time_us", ascending=False)
    kernels = [
        _metric(short_name(name), *row)._replace(full_name=name, required=False) for name, *row in sums.itertuples()
    ]
    return [_metric("all kernels", *sums.sum()), *kernels]


def _metric(label: str, time_us: float, launches: int, overlapped_us: float) -> Metric:
    share = _SHARE + _SHARE_WHEN_OVERLAPPED * overlapped_us / (time_us or 1)
    drift = Drift(time_us / launches, share=share, fixed_us=_FIXED_US)
    return Metric("GPU time", label, "µs", [round(time_us, 3)], higher_is_better=False, drift=drift)


def _within(launches: pd.DataFrame, spans: np.ndarray) -> np.ndarray:
    """How much of each launch lies in the spans, which are in order and apart."""
    if not len(spans):
        return np.zeros(len(launches))
    edges, covered = spans.ravel(), np.r_[0, np.repeat(np.cumsum(np.diff(spans)), 2)[:-1]]
    return np.asarray(np.interp(launches["end"], edges, covered) - np.interp(launches["start"], edges, covered))

"""A program's numbers for a comparison: its step, in all and by kind, and the GPU time of its kernels."""

import math

import numpy as np
import pandas as pd

from gemmscope.core.drift import Drift
from gemmscope.gpu.names import short_name
from gemmscope.present.exported import Metric
from gemmscope.program.account import idle
from gemmscope.program.account.ledger import Account
from gemmscope.program.trace import frames

# A program runs once, on cold caches and at whatever clock the GPU had.
_SHARE, _FIXED_US = 0.02, 0.5
# A kernel's time beside another stream's depends on how the two happened to meet.
_SHARE_WHEN_OVERLAPPED = 0.3
# Steady steps run warm. The host's speed moves more from one process to the next than the GPU's.
_STEP_SHARE, _HOST_SHARE = 0.008, 0.1


def of_step(account: Account) -> list[Metric]:
    """Empty for a program with no repetition."""
    if not account.steps.repeats:
        return []
    times_us = account.steps.times_us
    sampling = float(np.std(times_us) / (np.mean(times_us) or 1) / math.sqrt(len(times_us)))
    share = math.hypot(_STEP_SHARE, _HOST_SHARE * account.share("idle"), sampling)
    whole = _in_ms("all", account.step_us, share)._replace(role="whole")
    kinds = [
        _in_ms(kind, part.us, _HOST_SHARE if kind in ("idle", "communication", "transfer") else _SHARE)
        for kind, part in account.parts.items()
    ]
    return [whole, *(kind._replace(role="part", required=False) for kind in kinds)]


def of_kernels(account: Account) -> list[Metric]:
    """For one step, where there are steps. A kernel that B no longer launches is no loss: the sum covers its place."""
    trace = account.trace
    launches, steps, unit = frames.launches(trace), 1, "µs"
    if account.steps.repeats:
        launches = account.work[(account.work["function"] >= 0) & (account.work["step"] >= 0)]
        steps, unit = account.steps.count, "µs a step"
    names = np.array([function.name for function in trace.functions], dtype=object)[launches["function"]]
    overlapped_us = idle.covered_us(frames.overlapped(trace), launches["start"].to_numpy(), launches["end"].to_numpy())
    columns = {"time_us": launches["length"], "launches": 1, "overlapped_us": overlapped_us}
    sums = pd.DataFrame(columns).groupby(names).sum().sort_values("time_us", ascending=False) / steps
    kernels = [
        _of_kernel(short_name(name), unit, *row)._replace(full_name=name, required=False)
        for name, *row in sums.itertuples()
    ]
    return [_of_kernel("all kernels", unit, *sums.sum())._replace(required=not account.steps.repeats), *kernels]


def _in_ms(label: str, time_us: float, share: float) -> Metric:
    return Metric("Step", label, "ms", [round(time_us / 1000, 6)], higher_is_better=False, drift=Drift(share=share))


def _of_kernel(label: str, unit: str, time_us: float, launches: float, overlapped_us: float) -> Metric:
    share = _SHARE + _SHARE_WHEN_OVERLAPPED * overlapped_us / (time_us or 1)
    drift = Drift(time_us / launches, share=share, fixed_us=_FIXED_US)
    return Metric("GPU time", label, unit, [round(time_us, 3)], higher_is_better=False, drift=drift)

"""From the times of steps to one figure, and whether two figures differ."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

# A smaller saving is not worth a change to the script.
_LEAST_SHARE, _STANDARD_ERRORS = 0.01, 3
# The host's speed wanders by this share, for longer than a trial lasts.
_HOST_DRIFT = 0.05
# A step this many times the median has saved a checkpoint, collected garbage or begun an epoch.
_ONE_OFF = 1.5


class Timing(NamedTuple):
    ms: float
    error_ms: float
    steps: int
    peak_bytes: int = 0


def summarize(samples: Sequence[float], window: int = 1) -> Timing:
    """A DataLoader's workers deliver their batches in bursts, so there a `window` of steps is one sample."""
    means = [statistics.fmean(samples[at : at + window]) for at in range(0, len(samples) - window + 1, window)]
    usual = [mean for mean in means if mean <= _ONE_OFF * statistics.median(means)]
    # What recurs this often is part of the step.
    if len(means) - len(usual) > max(1, len(means) // 10):
        usual = means
    error = statistics.stdev(usual) / math.sqrt(len(usual)) if len(usual) > 1 else 0.0
    return Timing(statistics.fmean(usual), error, len(usual) * window)


def is_precise(timing: Timing) -> bool:
    return _STANDARD_ERRORS * timing.error_ms <= _LEAST_SHARE * timing.ms


def verdict(before: Timing, after: Timing, *, paced_by_the_host: bool = False) -> str:
    saved = before.ms - after.ms
    noise = _STANDARD_ERRORS * math.hypot(before.error_ms, after.error_ms)
    if abs(saved) <= max(noise, (_HOST_DRIFT if paced_by_the_host else _LEAST_SHARE) * before.ms):
        return "no_gain"
    return "kept" if saved > 0 else "slower"


def is_settled(before: Timing, after: Timing) -> bool:
    """More steps would change neither the verdict nor, by much, the figure."""
    return is_precise(after) or (verdict(before, after) != "no_gain" and after.error_ms <= 0.02 * after.ms)

"""How far a quantity may move between two runs on a GPU that has not changed. docs/method.md gives the rule."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gemmscope.core import stats

# No smaller change counts, unless the user says so.
DRIFT = 0.02
# `Drift.share` of streams that run at once: how their blocks interleave differs from process to process.
SHARING = 0.02
# `Drift.fixed_us` of a GEMM that launches several kernels, as split-K does.
SEVERAL_KERNELS_US = 0.3
# For a whole comparison. Its points share it, so more points get wider margins.
_FALSE_ALARMS = 0.005
# Below this time the operands can stay in L2, and where they lie there moves the time by up to 18%.
_PLACEMENT_MATTERS_US = 40
_PLACEMENT_SHARE, _PLACEMENT_US = 0.2, 3
_SHORTEST_LAUNCH_US = 2


class Drift(NamedTuple):
    """What moves a quantity from one process to the next, which the samples of one run do not show."""

    launch_us: float = math.inf
    """The time of one launch of the kernel that it depends on."""
    placements: int = 1
    """The sets of buffers that its samples cover."""
    share: float = 0.008
    """The standard deviation of the relative difference between two runs."""
    fixed_us: float = 0.2
    """The same for the part of a launch's time that does not grow with the kernel."""

    @property
    def common(self) -> float:
        """The most that this part moves the quantity, as a share. It moves all points of a process the same way."""
        return 3 * self.fixed_us / max(self.launch_us, _SHORTEST_LAUNCH_US)


class Side(NamedTuple):
    """A quantity in one run."""

    samples: Sequence[float]
    drift: Drift = Drift()


def margin(a: Side, b: Side, points: int, floor: float) -> float:
    """The logarithm of the largest ratio of their medians that chance explains, in a comparison of `points`."""
    launch_us = max(min(a.drift.launch_us, b.drift.launch_us), _SHORTEST_LAUNCH_US)
    short = launch_us < _PLACEMENT_MATTERS_US
    sampling = math.hypot(*(_standard_error(side, strays_count=short and side.drift.placements > 1) for side in (a, b)))
    # A floor below the default asks for a stricter gate than the assumed drift would give.
    assumed = max(a.drift.share, b.drift.share) * min(1, floor / DRIFT)
    deviations = -statistics.NormalDist().inv_cdf(_FALSE_ALARMS / points)
    chance = deviations * max(assumed, math.hypot(sampling, a.drift.fixed_us / launch_us))
    unseen = short and min(a.drift.placements, b.drift.placements) == 1
    return math.log1p(max(chance, min(_PLACEMENT_SHARE, _PLACEMENT_US / launch_us) if unseen else 0))


def _standard_error(side: Side, *, strays_count: bool) -> float:
    """Of the median, as a share of it, and widened where there are few samples.

    Where each round has its own buffers, a stray sample may be the time that the next run gets in most rounds.
    """
    robust = stats.relative_noise(side.samples) / 1.96
    if not strays_count or len(side.samples) < 2:
        return robust
    return max(robust, float(np.std(side.samples, ddof=1)) / stats.median(side.samples) / 2)

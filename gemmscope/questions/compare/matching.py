"""Matching the quantities of two runs, or of a fleet's, whichever question they answer."""

import collections
import math
from collections.abc import Mapping, Sequence

from gemmscope import catalog
from gemmscope.core import stats
from gemmscope.core.base import Refusal
from gemmscope.core.drift import DRIFT, Side, margin
from gemmscope.core.run import Run
from gemmscope.present.exported import Metric, consistent
from gemmscope.questions.compare.verdict import Comparison, Difference, Fleet, Outcome, Point

_Metrics = dict[tuple[object, ...], Metric]
# Both have the step of a program.
_OF_PROGRAMS = {"trace", "advise"}


def compare(a: Run, b: Run, drift: float = DRIFT) -> Comparison:
    """B against A. Raises Refusal where they are runs of different things."""
    _require_comparable({"A": a, "B": b}, drift)
    first, second = _metrics(a, "A"), _metrics(b, "B")
    # A box that refused or failed every point of the same command has been compared, and has failed.
    if not first.keys() & second.keys() and not (first and a.command == b.command):
        raise Refusal(f"the runs measured nothing in common: A is `{a.command:.150}` and B is `{b.command:.150}`")
    return _judge(a, first, b, second, drift, len(first))


def compare_fleet(runs: Mapping[str, Run], drift: float = DRIFT) -> Fleet:
    """Each run, by its name, against the median of all at every point."""
    _require_comparable(runs, drift)
    measured = {name: _metrics(run, name) for name, run in runs.items()}
    by_point = collections.defaultdict(list)
    for metrics in measured.values():
        for key, metric in metrics.items():
            by_point[key].append(metric)
    # What only a few measured is no standard for the rest.
    median = {key: _median(found) for key, found in by_point.items() if 2 * len(found) > len(runs)}
    if not median:
        raise Refusal("the runs measured nothing in common: compare runs of one command")
    points = len(median) * len(runs)
    return Fleet({name: _judge(run, median, run, measured[name], drift, points) for name, run in runs.items()})


def _require_comparable(runs: Mapping[str, Run], drift: float) -> None:
    if not 0 <= drift < math.inf:
        raise Refusal("the noise must be a number, and not below 0")
    (first_name, first), *others = runs.items()
    for name, run in others:
        if run.experiment != first.experiment and {run.experiment, first.experiment} != _OF_PROGRAMS:
            kinds = f"{first_name} is a run of {first.experiment} and {name} of {run.experiment}"
            raise Refusal(f"{kinds}: compare runs of one command")


def _metrics(run: Run, label: str) -> _Metrics:
    with consistent(f"compare {label}"):
        metrics = catalog.figures_for(run).metrics(run) if run.results else []
    found: _Metrics = {}
    # A quantity that was measured twice is compared twice, in order.
    turns: collections.Counter[tuple[object, ...]] = collections.Counter()
    for metric in metrics:
        if len(metric.samples) and all(map(math.isfinite, metric.samples)):
            key = metric.series, metric.x, metric.unit, metric.full_name
            turns[key] += 1
            found[*key, turns[key]] = metric
    return found


def _median(metrics: list[Metric]) -> Metric:
    """Of two in the middle the better, so that a fleet of which half is slow does not pass."""
    ranked = sorted(metrics, key=lambda metric: stats.median(metric.samples), reverse=not metrics[0].higher_is_better)
    return ranked[len(ranked) // 2]


def _judge(a: Run, first: _Metrics, b: Run, second: _Metrics, drift: float, points: int) -> Comparison:
    differences = [_difference(metric, second[key], drift, points) for key, metric in first.items() if key in second]
    missing = tuple(Point(*metric[:4], metric.required) for key, metric in first.items() if key not in second)
    only_in_b = len(second) - len(differences)
    differences = [found for found in differences if found.role != "part" or any(found.a) or any(found.b)]
    return Comparison(a, b, differences, only_in_b, drift, missing)


def _difference(a: Metric, b: Metric, drift: float, points: int) -> Difference:
    allowed = margin(Side(a.samples, a.drift), Side(b.samples, b.drift), points, drift)
    share, noise = _change(a.samples, b.samples, drift, allowed)
    outcome: Outcome = "inside the noise"
    if abs(share) > noise:
        outcome = "better" if (share > 0) == a.higher_is_better else "worse"
    measured = a.series, a.x, a.unit, a.samples, b.samples
    return Difference(*measured, share, noise, outcome, a.axis, a.higher_is_better, a.role, a.drift.common)


def _change(a: Sequence[float], b: Sequence[float], drift: float, allowed: float) -> tuple[float, float]:
    """The relative change of the median and its noise, which is at least `drift`. From zero, any change is infinite."""
    before, after = stats.median(a), stats.median(b)
    if before == 0:
        return math.copysign(math.inf, after) if after else 0.0, drift
    share = (after - before) / abs(before)
    return share, max(drift, abs(math.expm1(math.copysign(allowed, share))))

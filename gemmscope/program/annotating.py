"""Adds what the agent saw to what was recorded: the steps, and each launch's operator, module and line."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from gemmscope.program.read import operators
from gemmscope.program.trace.builder import LAUNCH_CONFIG, Timeline
from gemmscope.program.trace.spec import Origin
from gemmscope.program.trials import events
from gemmscope.program.trials.events import Event

# For each frame of a timeline: the host's time, what tells one kind of row from another, and what tells sizes apart.
_FRAMES = {
    "kernels": ("launched_ns", "function", LAUNCH_CONFIG),
    "copies": ("launched_ns", "kind", ["bytes"]),
    "waits": ("start_ns", "call", []),
}
# The agent stops marking the steps of a long program.
_MANY_STEPS = 1000


def annotate(folder: Path, timelines: list[Timeline]) -> list[Timeline]:
    reports = events.by_process(folder)
    return [_annotated(timeline, reports.get(timeline.pid, []), folder) for timeline in timelines]


def _annotated(timeline: Timeline, reports: list[Event], folder: Path) -> Timeline:
    if not (found := events.last(reports, "found")):
        return timeline
    ends = [(end_ns, "warm_up") for end_ns in found["ends_ns"]]
    ends += [end for event in events.of_kind(reports, "steps") for end in event["ends"]]
    times, kinds = zip(*ends, strict=True)
    if len(times) < _MANY_STEPS and _were_a_prelude(timeline.kernels, times[0], times[-1]):
        return timeline
    steps = pd.DataFrame({"start_ns": times[:-1], "end_ns": times[1:], "kind": kinds[1:]})
    timeline = dataclasses.replace(timeline, steps=steps, step_name=found["step"])
    if not (profiled := events.last(reports, "profiled")):
        return timeline
    frames = {name: getattr(timeline, name).reset_index(drop=True) for name in _FRAMES}
    frames = {name: rows for name, rows in frames.items() if len(rows) and _FRAMES[name][0] in rows}
    try:
        seen = _profiled_origins(frames, profiled, events.profile(folder, timeline.pid))
    except json.JSONDecodeError:
        # The profiler does not escape every name that a program gives to a range.
        return timeline
    covered = steps.index[(steps["kind"] == "profiled") & (steps["end_ns"] <= profiled["to_ns"])].tolist()
    changes = {
        name: rows.assign(origin=_spread(rows, *_FRAMES[name], seen[name], np.array(times), covered))
        for name, rows in frames.items()
    }
    return dataclasses.replace(timeline, **changes)


def _were_a_prelude(kernels: pd.DataFrame, first_ns: int, last_ns: int) -> bool:
    """Most of the work came after the steps, as where they only warm up what a CUDA graph then replays."""
    lengths, later = kernels["end_ns"] - kernels["start_ns"], kernels["launched_ns"] > last_ns
    within = kernels["launched_ns"].between(first_ns, last_ns)
    return lengths[later].sum() > lengths[within].sum() and kernels["launched_ns"].max() - last_ns > last_ns - first_ns


def _profiled_origins(frames: dict[str, pd.DataFrame], profiled: Event, profile: bytes) -> dict[str, np.ndarray]:
    """A launch belongs to the operator that its thread was in when it was made."""
    launches = pd.concat(
        {
            name: pd.DataFrame({"launched_ns": rows[_FRAMES[name][0]], "thread": rows["thread"]}).assign(
                length=rows["end_ns"] - rows["start_ns"] if name == "kernels" else 0
            )
            for name, rows in frames.items()
        }
    )
    launches = launches[launches["launched_ns"].between(profiled["from_ns"], profiled["to_ns"])]
    found = operators.origins(profile, launches, profiled["lines"], profiled["modules"], profiled["thread"])
    columns = {name: np.full(len(rows), None) for name, rows in frames.items()}
    for (name, row), origin in zip(launches.index, found, strict=True):
        columns[name][row] = origin
    return columns


def _spread(
    rows: pd.DataFrame,
    time: str,
    name: str,
    sizes: list[str],
    origins: np.ndarray,
    bounds_ns: np.ndarray,
    covered: Sequence[int],
) -> np.ndarray:
    """Gives the other steps the origins of the profiled ones, as far as they must be the same."""
    if not covered:
        return origins
    order = np.lexsort((rows["start_ns"], rows[time]))
    steps = np.split(order, np.searchsorted(rows[time].to_numpy()[order], bounds_ns))[1:-1]
    names, launches = pd.factorize(rows[name])[0], rows.groupby([name, *sizes], sort=False).ngroup().to_numpy()
    model = steps[covered[-1]]
    alike = [steps[index] for index in covered if np.array_equal(names[steps[index]], names[model])]
    in_order = _column([_common(origins[list(same)]) for same in zip(*alike, strict=True)])
    in_order_of_any_size = _column([origin and origin._replace(inputs="", flop=0) for origin in in_order])
    profiled = np.concatenate([steps[index] for index in covered])
    by_name = np.full(names.max() + 1, None)
    for code, places in pd.Series(profiled).groupby(names[profiled]):
        origin = _common(origins[places])
        by_name[code] = origin and origin._replace(inputs="", flop=0)
    for index, step in enumerate(steps):
        if index in covered:
            continue
        if np.array_equal(launches[step], launches[model]):
            origins[step] = in_order
        else:
            origins[step] = by_name[names[step]]
            own, models = _matching(names[step], names[model])
            origins[step[own]] = in_order_of_any_size[models]
    return origins


def _matching(names: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places in each of the names that both hold equally often, paired in their order."""
    count = max(names.max(initial=0), others.max(initial=0)) + 1
    is_even = np.bincount(names, minlength=count) == np.bincount(others, minlength=count)
    own, theirs = (np.argsort(side, kind="stable") for side in (names, others))
    return own[is_even[names[own]]], theirs[is_even[others[theirs]]]


def _common(origins: Sequence[Origin | None] | np.ndarray) -> Origin | None:
    """Only the fields in which all agree."""
    first, *others = (origin or Origin() for origin in origins)
    differing = {
        field for other in set(others) for field, a, b in zip(Origin._fields, first, other, strict=True) if a != b
    }
    # Which of an operator's kernels is the longest, and so has its FLOP, can differ between two steps.
    if "inputs" not in differing:
        differing.discard("flop")
    common = first._replace(**{field: Origin._field_defaults[field] for field in differing})
    return common if any(common) else None


def _column(origins: list[Origin | None]) -> np.ndarray:
    return np.fromiter(origins, object, len(origins))

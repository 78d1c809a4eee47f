"""Two runs side by side: each quantity's change against its noise, and what differs in the conditions."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from gemmscope.core import stats
from gemmscope.core.drift import DRIFT
from gemmscope.core.run import Failure, Run
from gemmscope.present.cautions import warnings
from gemmscope.present.exported import Role

Outcome = Literal["better", "worse", "inside the noise"]
# A point with a wider margin than this many floors says little about a small change of the whole GPU.
_STEADY_FLOORS = 2.5


def _label(series: str, x: float | str) -> str:
    return f"{series}, {x}" if isinstance(x, str) else f"{series} at {x:.10g}"


class Point(NamedTuple):
    """A quantity that only A has."""

    series: str
    x: float | str
    unit: str
    a: Sequence[float]
    required: bool

    @property
    def label(self) -> str:
        return _label(self.series, self.x)


class Difference(NamedTuple):
    series: str
    x: float | str
    unit: str
    a: Sequence[float]
    b: Sequence[float]
    change: float
    """From A's median to B's, as a share of A's."""
    noise: float
    """In the same terms."""
    outcome: Outcome
    axis: str
    higher_is_better: bool = True
    role: Role = "point"
    common: float = 0
    """The part of the noise that all points of a run share, which no median over them removes."""

    @property
    def label(self) -> str:
        return _label(self.series, self.x)

    @property
    def loss(self) -> float:
        """The change, with a positive sign where B is worse."""
        return -self.change if self.higher_is_better else self.change


class Overall(NamedTuple):
    """The median loss over the steady points. It shows a GPU that is a little slower everywhere."""

    loss: float
    noise: float
    points: int

    @property
    def outcome(self) -> Outcome:
        return "inside the noise" if abs(self.loss) <= self.noise else "worse" if self.loss > 0 else "better"


class Comparison(NamedTuple):
    a: Run
    b: Run
    differences: list[Difference]
    only_in_b: int
    drift: float
    missing: Sequence[Point] = ()

    @property
    def failures(self) -> list[Failure]:
        return [failure for failure in self.b.failures if not failure.refused]

    @property
    def lacking(self) -> list[Point]:
        """What B should have measured too."""
        return [point for point in self.missing if point.required]

    @property
    def ending(self) -> str:
        """How B's traced program ended, if it failed: half a program takes less time than the whole."""
        return self.b.program_ending

    @property
    def step(self) -> Difference | None:
        """Of two programs that both have steps."""
        return next((found for found in self.differences if found.role == "whole"), None)

    @property
    def overall(self) -> Overall | None:
        if self.step:
            return None
        widest = _STEADY_FLOORS * max(self.drift, DRIFT)
        steady = [found for found in self.differences if found.noise <= widest and math.isfinite(found.change)]
        steady = [found for found in steady if found.common <= max(self.drift, DRIFT)]
        if len(steady) < 2:
            return None
        noise = stats.median([found.noise for found in steady]) / math.sqrt(len(steady))
        return Overall(stats.median([found.loss for found in steady]), max(self.drift, noise), len(steady))

    @property
    def typical_loss(self) -> float:
        """For ranking runs: over the steady points where there are any, and otherwise over all."""
        if self.step:
            return self.step.loss
        losses = [found.loss for found in self.differences if math.isfinite(found.change)]
        return overall.loss if (overall := self.overall) else stats.median(losses or [0])

    @property
    def worse_overall(self) -> bool:
        return (overall := self.overall) is not None and overall.outcome == "worse"

    @property
    def passes(self) -> bool:
        """B is nowhere worse, and measured all that A did."""
        fell_short = not self.b.complete or self.failures or self.lacking or self.ending
        return not (fell_short or self.having("worse") or self.worse_overall)

    def having(self, outcome: str) -> list[Difference]:
        """The largest change first."""
        if outcome == "worse" and self.step and self.step.outcome == "better":
            return []
        found = [found for found in self.differences if found.outcome == outcome and found.role != "part"]
        return sorted(found, key=lambda difference: -abs(difference.change))


class Fleet(NamedTuple):
    members: dict[str, Comparison]
    """By name, each run as B against the fleet's median."""

    @property
    def outliers(self) -> dict[str, Comparison]:
        """Those that fail, the slowest first."""
        failing = {name: member for name, member in self.members.items() if not member.passes}
        return dict(sorted(failing.items(), key=lambda item: -item[1].typical_loss))

    @property
    def passes(self) -> bool:
        return not self.outliers


def differing_conditions(a: Run, b: Run) -> list[tuple[str, str, str]]:
    """What differs, with its value in each run."""
    first, second = conditions_of(a), conditions_of(b)
    rows = [(name, first.get(name, "not set"), second.get(name, "not set")) for name in first | second]
    return [row for row in rows if row[1] != row[2]]


def conditions_of(run: Run) -> dict[str, str]:
    card = run.conditions.card
    return {
        "GPU": card.name,
        "GPU's UUID": card.uuid,
        "compute capability": "{}.{}".format(*card.capability),
        "SMs": str(card.sm_count),
        "maximum clock": f"{card.max_clock_mhz:,} MHz",
        "median clock read": _median_read([reading.clock_mhz for reading in run.readings], "MHz"),
        "power limit": _median_read([reading.power_limit_w for reading in run.readings], "W"),
        "memory": f"{card.memory_bytes / 2**30:,.0f} GiB",
        "memory bandwidth": f"{card.memory_gb_per_s:,.0f} GB/s",
        "L2 cache": f"{card.l2_bytes / 2**20:,.0f} MiB",
        "driver": run.conditions.driver,
        **run.conditions.versions,
        **run.conditions.environment,
        "method": str(getattr(run.spec, "method", "")),
        "command": run.command,
        "warnings": ". ".join(warnings(run)) or "none",
    }


def _median_read(values: Sequence[float | None], unit: str) -> str:
    read = [value for value in values if value is not None]
    return f"{stats.median(read):,.0f} {unit}" if read else "not read"

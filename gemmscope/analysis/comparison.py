"""Two runs side by side: each quantity's change against its noise, and what differs in the conditions."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from gemmscope.analysis import stats
from gemmscope.analysis.conditions import warnings
from gemmscope.model.run import Run

# The samples of a run lie milliseconds apart, so their spread misses the drift from one run to the next.
DRIFT = 0.02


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
    outcome: Literal["better", "worse", "inside the noise"]
    axis: str

    @property
    def label(self) -> str:
        return f"{self.series} at {self.x:.10g}" if not isinstance(self.x, str) else f"{self.series}, {self.x}"


class Comparison(NamedTuple):
    a: Run
    b: Run
    differences: list[Difference]
    only_in_a: int
    only_in_b: int
    drift: float

    @property
    def failed_in_b(self) -> int:
        return sum(not failure.refused for failure in self.b.failures)

    @property
    def passes(self) -> bool:
        """B is nowhere worse, and measured all that it was asked."""
        return self.b.complete and not self.failed_in_b and not self.having("worse")

    def having(self, outcome: str) -> list[Difference]:
        """The largest change first."""
        found = [each for each in self.differences if each.outcome == outcome]
        return sorted(found, key=lambda each: -abs(each.change))


def change(a: Sequence[float], b: Sequence[float], drift: float = DRIFT) -> tuple[float, float]:
    """The relative change of the median and its noise, which is at least `drift`. From zero, any change is infinite."""
    before, after = stats.median(a), stats.median(b)
    if before == 0:
        return math.copysign(math.inf, after) if after else 0.0, drift
    spread = math.hypot(stats.relative_noise(a), stats.relative_noise(b))
    return (after - before) / abs(before), max(drift, spread * abs(after / before))


def differing_conditions(a: Run, b: Run) -> list[tuple[str, str, str]]:
    """What differs, with its value in each run."""
    first, second = _conditions(a), _conditions(b)
    rows = [(name, first.get(name, "not set"), second.get(name, "not set")) for name in first | second]
    return [row for row in rows if row[1] != row[2]]


def _conditions(run: Run) -> dict[str, str]:
    card = run.conditions.card
    return {
        "card": card.name,
        "card's UUID": card.uuid,
        "compute capability": "{}.{}".format(*card.capability),
        "SMs": str(card.sm_count),
        "maximum clock": f"{card.max_clock_mhz:,} MHz",
        "median clock read": _median_read([each.clock_mhz for each in run.readings], "MHz"),
        "power limit": _median_read([each.power_limit_w for each in run.readings], "W"),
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

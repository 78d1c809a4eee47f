"""Two kinds of instruction together: their shares of their own rates, what comes free, and shared pipes."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Literal, NamedTuple

from gemmscope.core.occupancy import SCHEDULERS
from gemmscope.core.stats import median
from gemmscope.questions.pipes.instructions import INSTRUCTIONS, Kind
from gemmscope.questions.pipes.rates import intervals
from gemmscope.questions.pipes.spec import Mixed, PipesRun, Placement

Sharing = Literal["separate", "shared", "inconclusive"]

SEPARATE_FROM, SHARED_UP_TO = 1.15, 1.05
SLOTS_FULL_FROM = 0.9
"""Instructions per clock on a scheduler. The loop's own counter and branch take some of the rest."""
FREE_FROM = 0.97
"""The share of its own rate that an MMA keeps beside FMAs that come free."""


class Mix(NamedTuple):
    result: Mixed
    own: tuple[float, float]
    """Each kind's interval by itself."""

    @property
    def per_clock(self) -> list[float]:
        """Instructions of each kind, on one scheduler."""
        return [count / self.result.counts[0] / median(self.result.clocks) for count in self.result.counts]

    @property
    def shares(self) -> list[float]:
        return [rate * interval for rate, interval in zip(self.per_clock, self.own, strict=True)]

    @property
    def total(self) -> float:
        """1 if the two took turns, and 2 if neither slowed the other."""
        return sum(self.shares)

    @property
    def slots(self) -> float:
        """The share of the scheduler's issue slots that the two fill."""
        return sum(self.per_clock)

    @property
    def flop_per_clock(self) -> list[float]:
        """Of each kind, per SM."""
        flops = (INSTRUCTIONS[kind].flop for kind in self.result.kinds)
        return [SCHEDULERS * flop * rate for flop, rate in zip(flops, self.per_clock, strict=True)]

    def at_issue_limit(self) -> "Mix":
        """The same ratio, were the scheduler to issue an instruction at every clock."""
        clocks = sum(self.result.counts) / self.result.counts[0]
        return self._replace(result=self.result.model_copy(update={"clocks": (clocks,)}))


class Pair(NamedTuple):
    best: Mix
    sharing: Sharing
    reason: str

    @property
    def name(self) -> str:
        return " + ".join(INSTRUCTIONS[kind].name for kind in self.best.result.kinds)


def mixes(run: PipesRun) -> list[Mix]:
    own = intervals(run)
    return [
        Mix(result, (own[result.kinds[0]], own[result.kinds[1]])) for result in run.results if isinstance(result, Mixed)
    ]


def by_placement(run: PipesRun) -> dict[Placement, list[Mix]]:
    """Each in order of rising ratio."""
    found: dict[Placement, list[Mix]] = {}
    for mix in sorted(mixes(run), key=lambda mix: mix.result.counts[1] / mix.result.counts[0]):
        found.setdefault(mix.result.placement, []).append(mix)
    return found


def free_fmas(series: Sequence[Mix]) -> int:
    """Up to how many FMAs the MMA keeps nearly its own rate, and loses under half of what turns would cost.

    A lucky schedule beyond a ratio that costs does not count.
    """
    beside = (mix for mix in series if mix.result.counts[1])
    free = takewhile(lambda mix: mix.shares[0] >= max(FREE_FROM, 1 - mix.shares[1] / 2), beside)
    return max((mix.result.counts[1] for mix in free), default=0)


def pairs(run: PipesRun) -> dict[frozenset[Kind], Pair]:
    grouped: dict[frozenset[Kind], list[Mix]] = {}
    for mix in mixes(run):
        grouped.setdefault(frozenset(mix.result.kinds), []).append(mix)
    return {kinds: judge(tried) for kinds, tried in grouped.items()}


def judge(tried: Sequence[Mix]) -> Pair:
    best = max(tried, key=lambda mix: mix.total)
    # The rule applies to the number that is shown.
    total = round(best.total, 2)
    if total >= SEPARATE_FROM:
        return Pair(best, "separate", f"the best sum is {SEPARATE_FROM} or more")
    if total > SHARED_UP_TO:
        return Pair(best, "inconclusive", f"the best sum lies between {SHARED_UP_TO} and {SEPARATE_FROM}")
    if best.slots >= SLOTS_FULL_FROM:
        return Pair(best, "inconclusive", "the issue slots were full")
    # A starved kind does its work after the other, which also sums to 1. In one warp neither can be left behind.
    if not any(mix.result.placement == "interleaved" for mix in tried):
        return Pair(best, "inconclusive", "one kind may have starved the other")
    return Pair(best, "shared", f"no mix sums to more than {SHARED_UP_TO}, with issue slots to spare")

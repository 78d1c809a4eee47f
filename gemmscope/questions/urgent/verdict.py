"""How long the urgent kernel waited under each policy, and what that cost the large GEMM."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gemmscope.core import stats
from gemmscope.core.gemm import Gemm
from gemmscope.core.run import Failure
from gemmscope.core.wording import duration, listed, series_name
from gemmscope.questions.urgent.spec import RESERVATION, Batch, Policy, Purpose, UrgentRun

# Two events and a launch jitter by a microsecond or two, so a shorter wait is none that can be told.
RESOLUTION_US = 2


class Waits(NamedTuple):
    """All arrivals of one purpose, size and policy."""

    large: Gemm
    policy: Policy
    moments_us: Sequence[float]
    waits_us: Sequence[float]
    """How much later the small kernel ended than it does on an idle GPU."""
    alone_us: float
    """The large GEMM's length."""
    slowdown: stats.Ratio
    """The large GEMM's length under this policy, over that."""

    @property
    def p50(self) -> float:
        return stats.median(self.waits_us)

    @property
    def p99(self) -> float:
        return float(np.percentile(self.waits_us, 99))

    @property
    def cost(self) -> str:
        return f"{self.slowdown.value - 1:+.1%}" if self.slowdown.measurable else "no measurable change"


def waits(run: UrgentRun, purpose: Purpose) -> list[Waits]:
    """By size of the large GEMM, smallest first, then by policy."""
    by_size: dict[Gemm, list[Batch]] = {}
    for batch in sorted(run.results, key=lambda batch: batch.large.flop):
        if batch.purpose == purpose:
            by_size.setdefault(batch.large, []).append(batch)
    pooled = (_pooled(batches, policy) for batches in by_size.values() for policy in batches[0].arrivals)
    return [outcome for outcome in pooled if outcome]


def fill_us(run: UrgentRun) -> float | None:
    """From the large GEMM's first tile until its first wave is complete. None where it wrote no timestamps."""
    times = [time for batch in run.results for time in batch.fill_us]
    return stats.median(times) if times else None


def policy_name(run: UrgentRun, policy: Policy) -> str:
    granted = run.results[0].granted_sms
    return f"{granted[1]} reserved SMs" if policy == "reserved" and granted else f"{policy} priority"


def small_name(run: UrgentRun) -> str:
    small = run.spec.small
    return f"{series_name(small)} {small.size_label}" if small else "a one-warp kernel"


def large_name(run: UrgentRun) -> str:
    return f"{series_name(run.spec.large)} {run.spec.large.size_label}"


def wait_words(wait_us: float) -> str:
    return duration(wait_us) if wait_us >= RESOLUTION_US else f"under {RESOLUTION_US} µs"


def by_policy(run: UrgentRun, found: Sequence[Waits], *, tail: bool = False) -> str:
    """Such as `1.80 ms with equal priority and 470 µs with high priority`."""
    return listed(
        f"{wait_words(outcome.p99 if tail else outcome.p50)} with {policy_name(run, outcome.policy)}"
        for outcome in found
    )


def verdict(run: UrgentRun) -> str:
    chosen = waits(run, "chosen")
    moment_us = stats.median(chosen[0].moments_us)
    when = f"{duration(abs(moment_us))} {'into' if moment_us > 0 else 'before'}" if run.spec.at else "with"
    large = f"{large_name(run)} ({duration(chosen[0].alone_us)})"
    head = f"{_answer(chosen)}: {small_name(run)}, launched {when} {large}, waits {by_policy(run, chosen)} (medians)."
    dearest = _dearest(chosen)
    if dearest is None:
        return f"{head} None of these slows the large GEMM measurably."
    slower = f"{dearest.slowdown.value - 1:.1%} longer"
    return f"{head} With {policy_name(run, dearest.policy)} the large GEMM takes {slower}."


def _answer(chosen: Sequence[Waits]) -> str:
    """By the simplest policy under which the wait is short."""
    answers = {
        "equal": "Yes",
        "high": "Yes, on a high-priority stream",
        "reserved": "Only on SMs reserved in a green context",
    }
    return next((answers[found.policy] for found in chosen if found.p50 <= _short_wait_us(found)), "No")


def _short_wait_us(found: Waits) -> float:
    """A longer wait is for a tile to end, not for the launch itself."""
    return max(5 * RESOLUTION_US, found.alone_us / 20)


def failed_reservations(run: UrgentRun) -> list[Failure]:
    """Empty where SMs were reserved."""
    return [] if run.results[0].granted_sms else [failure for failure in run.failures if failure.subject == RESERVATION]


def cautions(run: UrgentRun) -> list[str]:
    """That the third policy is missing, and why."""
    missing = "No SMs could be reserved, so only the priorities are compared"
    return [f"{missing}: {failure.message}" for failure in failed_reservations(run)[:1]]


def dearest_size(run: UrgentRun, found: Sequence[Waits]) -> str:
    """Where a policy costs the large GEMM most. Empty if it costs nothing that can be measured."""
    dearest = _dearest(found)
    if dearest is None:
        return ""
    longer = f"{dearest.slowdown.value - 1:.0%} longer, at {dearest.large.size_label}"
    return f"With {policy_name(run, dearest.policy)} the large GEMM takes up to {longer}."


def launch_verdict(run: UrgentRun) -> str:
    """How soon after its launch the large GEMM has the GPU."""
    equal = waits(run, "launch")[0]
    long_us = _short_wait_us(equal)
    held = [moment for moment, wait in zip(equal.moments_us, equal.waits_us, strict=True) if wait > long_us]
    if held:
        side = "before" if min(held) < 0 else "after"
        seen = f"a kernel of equal priority sent {duration(abs(min(held)))} {side} its launch already had to wait"
    else:
        seen = "no kernel sent around its launch was held up for long"
    if (fill := fill_us(run)) is not None:
        return f"{large_name(run)} has its first wave on the GPU {duration(fill)} after its first tile; {seen}."
    return f"{large_name(run)} has no in-kernel timestamps, so only arrivals show how fast it fills the GPU: {seen}."


def _dearest(found: Sequence[Waits]) -> Waits | None:
    """The one that slows the large GEMM most, if any does so measurably."""
    slower = (outcome for outcome in found if outcome.slowdown.measurably_above_one)
    return max(slower, key=lambda outcome: outcome.slowdown.value, default=None)


def _pooled(batches: Sequence[Batch], policy: Policy) -> Waits | None:
    idle_us = stats.median([time for batch in batches for time in batch.small_alone_us])
    alone = [time for batch in batches for time in batch.large_alone_us]
    arrivals = [arrival for batch in batches for arrival in batch.arrivals.get(policy, ())]
    if batches[0].purpose == "spread":
        # One that was meant for the GEMM's last microseconds may have missed it.
        arrivals = [arrival for arrival in arrivals if arrival.moment_us < arrival.large_us]
    if not arrivals:
        return None
    return Waits(
        batches[0].large,
        policy,
        [arrival.moment_us for arrival in arrivals],
        [max(0.0, arrival.response_us - idle_us) for arrival in arrivals],
        stats.median(alone),
        stats.ratio([arrival.large_us for arrival in arrivals], alone),
    )

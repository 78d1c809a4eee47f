"""What the routes of a permutation achieve: rates, the best mix of warps, and exactness in words."""

from typing import NamedTuple

from gemmscope.core import stats
from gemmscope.core.occupancy import SCHEDULERS
from gemmscope.core.wording import figures, listed
from gemmscope.probes.spec import Clocked
from gemmscope.questions.shuffle import routes
from gemmscope.questions.shuffle.spec import (
    MMA_ROUTES,
    ROUTE_NAMES,
    TILE_BYTES,
    WARPS,
    Exactness,
    Route,
    Routed,
    Shared,
    ShuffleRun,
)


class BestMix(NamedTuple):
    route: Route
    mma_warps: int
    timed: Clocked
    gain: stats.Ratio
    """Over the faster of the two routes by itself."""


def routed(run: ShuffleRun) -> dict[Route, Routed]:
    return {routed.route: routed for routed in run.results if isinstance(routed, Routed)}


def byte_rates(timed: Clocked) -> list[float]:
    """Useful bytes per clock per SM, for each sample."""
    return [SCHEDULERS * TILE_BYTES / clocks for clocks in timed.clocks]


def byte_rate(timed: Clocked) -> float:
    return stats.median(byte_rates(timed))


def mixes(run: ShuffleRun) -> dict[Route, dict[int, Clocked]]:
    """For each MMA route, by the number of warps that take it: from none to all."""
    alone = routed(run)
    return {
        route: {0: alone["shfl"].interval, **between, WARPS: alone[route].interval}
        for route in MMA_ROUTES
        if (between := {mix.mma_warps: mix for mix in run.results if isinstance(mix, Shared) and mix.route == route})
    }


def best_mixes(run: ShuffleRun) -> list[BestMix]:
    found = []
    for route, series in mixes(run).items():
        warps = max(series.keys() - {0, WARPS}, key=lambda warps: byte_rate(series[warps]))
        pure = max(series[0], series[WARPS], key=byte_rate)
        found.append(BestMix(route, warps, series[warps], stats.ratio(pure.clocks, series[warps].clocks)))
    return found


def is_exact(result: Routed) -> bool:
    return not any(kind.changed or kind.spoiling for kind in result.exactness)


def missing(run: ShuffleRun) -> list[str]:
    """Why a route cannot have a result for this permutation on this GPU."""
    reasons = (routes.why_unavailable(route, run.spec, run.conditions.card.capability) for route in ROUTE_NAMES)
    return [reason for reason in reasons if reason]


def verdict(run: ShuffleRun) -> str:
    results = routed(run)
    mmas = [results[route] for route in MMA_ROUTES if route in results]
    if mmas and "shfl" in results:
        findings = "; ".join(_against_shfl(routed, results["shfl"]) for routed in mmas)
        return f"{_answer(mmas, results['shfl'])}. For {run.spec}, {findings}."
    fastest = max(results.values(), key=lambda routed: byte_rate(routed.interval))
    rate = figures(byte_rate(fastest.interval))
    return f"For {run.spec}, {ROUTE_NAMES[fastest.route]} moves {rate} bytes per clock per SM."


def _answer(mmas: list[Routed], shfl: Routed) -> str:
    faster = [mma for mma in mmas if stats.ratio(shfl.interval.clocks, mma.interval.clocks).measurably_above_one]
    if not faster:
        return "No, shfl.sync is at least as fast"
    if any(map(is_exact, faster)):
        return "Yes"
    harmed = dict.fromkeys(kind.values for mma in faster for kind in mma.exactness if kind.changed or kind.spoiling)
    return f"Faster, but not exact for {listed(harmed)}"


def _against_shfl(mma: Routed, shfl: Routed) -> str:
    ratio = stats.ratio(shfl.interval.clocks, mma.interval.clocks)
    speed = f"has {ratio.value:.2f}× the rate of shfl.sync" if ratio.measurable else "is as fast as shfl.sync"
    in_time = ratio.value * mma.interval.clock_mhz / shfl.interval.clock_mhz
    speed += " per clock" if round(in_time, 2) == round(ratio.value, 2) else f" per clock ({in_time:.2f}× per second)"
    exact = "is exact" if is_exact(mma) else "is not exact"
    layout = "" if mma.came_from == shfl.came_from or mma.route != "mma-f16" else ", on a tile held as operand B,"
    return f"{ROUTE_NAMES[mma.route]}{layout} {speed} and {exact}"


def mix_verdict(run: ShuffleRun) -> str:
    best = max(best_mixes(run), key=lambda mix: byte_rate(mix.timed))
    pays = best.gain.measurably_above_one
    return (
        f"For {run.spec}, mixing {'pays' if pays else 'does not pay'}: the best mix, {best.mma_warps} of {WARPS} warps "
        f"on {ROUTE_NAMES[best.route]}, moves {figures(byte_rate(best.timed))} bytes per clock per SM, "
        f"{best.gain.value:.2f}× the faster of its two methods alone, per clock."
    )


def exactness_verdict(run: ShuffleRun) -> str:
    results = routed(run).values()
    findings = [f"{ROUTE_NAMES[routed.route]} {_harm(routed)}" for routed in results if not is_exact(routed)]
    if exact := [ROUTE_NAMES[routed.route] for routed in results if is_exact(routed)]:
        findings.append(f"{listed(exact)} {'keep' if len(exact) > 1 else 'keeps'} every bit")
    return f"Over all 65,536 16-bit patterns, {'; '.join(findings)}."


def _harm(result: Routed) -> str:
    changed = [kind.values for kind in result.exactness if kind.changed]
    spoiling = [kind.values for kind in result.exactness if kind.spoiling]
    harms = [f"changes {listed(changed)}"] if changed else []
    return ", and ".join(harms + ([f"spoils the neighbours of {listed(spoiling)}"] if spoiling else []))


def fate(outcome: Exactness) -> list[str]:
    """What became of a class of patterns, and of the other values in their tiles."""
    count = "" if outcome.patterns == 1 else f"{outcome.changed:,} "
    own = f"{count}→ {_patterns(outcome.became)}" if outcome.changed else "unchanged"
    others = f"up to {outcome.most_spoiled} others → {_patterns(outcome.spoiled_became)}"
    return [own, others] if outcome.spoiling else [own]


def _patterns(examples: tuple[int, ...]) -> str:
    if len(examples) != 1:
        return "other bits"
    [bits] = examples
    if bits & 0x7FFF > 0x7C00:
        return f"NaN {bits:04X}"
    return {0: "+0", 0x8000: "-0"}.get(bits, f"bits {bits:04X}")

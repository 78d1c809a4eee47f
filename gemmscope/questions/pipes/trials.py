"""The probes that measure an instruction alone, and two together."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from gemmscope.probes.spec import Loop, Probe, Role, Term, Trial
from gemmscope.questions.pipes.instructions import INSTRUCTIONS, Kind
from gemmscope.questions.pipes.spec import MOST_FMAS, Placement

SOURCE = "probes/pipes.cu"
CHAINS = (1, 2, 4, 8)
WARPS = (1, 2, 4)

# A loop of more than about 400 instructions outgrows the scheduler's instruction cache.
_MOST_EVEN = 32
# Every interleaved ratio is a kernel of its own, while different warps only change their trip counts.
_AROUND_EVEN: dict[Placement, tuple[float, ...]] = {
    "interleaved": (0.25, 0.375, 0.5, 0.625, 0.75, 1, 1.5),
    "warps": (0.25, 0.5, 0.75, 1, 1.5, 2, 4),
}


class Blend(NamedTuple):
    kinds: tuple[Kind, Kind]
    counts: tuple[int, int]
    placement: Placement


def alone(kind: Kind, chains: int, warps: int) -> Trial:
    return (Probe((Role(_loop((kind, 1), chains=chains), warps),)),)


def together(blend: Blend) -> Trial:
    """Four warps on each scheduler, or two of each kind. The ratio is one of work, so the slower kind ends last."""
    terms = [(kind, count) for kind, count in zip(blend.kinds, blend.counts, strict=True) if count]
    if blend.placement == "interleaved":
        return (Probe((Role(_loop(*terms), 4),)),)
    loops = [_loop((kind, 1)) for kind, _ in terms]
    rounds = [Fraction(count, loop.groups) for (_, count), loop in zip(terms, loops, strict=True)]
    whole = math.lcm(*(count.denominator for count in rounds))
    roles = tuple(Role(loop, 2, int(count * whole)) for loop, count in zip(loops, rounds, strict=True))
    return (Probe(roles),) if blend.placement == "warps" else tuple(Probe((role,)) for role in roles)


def mix_blends(mma: Kind, fma: Kind, placement: Placement) -> list[Blend]:
    return [Blend((mma, fma), (1, count), placement) for count in range(MOST_FMAS + 1)]


def pair_blends(intervals: dict[Kind, float]) -> list[Blend]:
    """Mixes of two kinds around the one at which both would need the same time alone."""
    slow, fast = sorted(intervals, key=lambda kind: -_octave(intervals[kind]))
    even = min(2 ** (_octave(intervals[slow]) - _octave(intervals[fast])), _MOST_EVEN)
    ratios = {placement: [even * Fraction(step) for step in steps] for placement, steps in _AROUND_EVEN.items()}
    return [
        Blend((slow, fast), (ratio.denominator, ratio.numerator), placement)
        for placement in ratios
        for ratio in ratios[placement]
    ]


def skipped_blends(tried: Sequence[Blend]) -> list[Blend]:
    """The whole ratios in one warp that a pair's mixes passed over. The compiler orders each of them differently."""
    most = max(blend.counts[1] // blend.counts[0] for blend in tried if blend.placement == "interleaved")
    return [blend for blend in mix_blends(*tried[0].kinds, "interleaved")[1 : most + 1] if blend not in tried]


def _octave(value: float) -> int:
    """Rounded, so that noise does not change the probes and miss the compile cache."""
    return round(math.log2(value))


def _loop(*terms: tuple[Kind, int], chains: int | None = None) -> Loop:
    # A multiple of the most chains, so that every chain gets the same work. Rounded up, it would outgrow the cache.
    groups = max(CHAINS) * max(1, min(round(_unrolled(kind) / count / max(CHAINS)) for kind, count in terms))
    return Loop(groups, tuple(Term(kind.replace("-", "_"), chains or _chains(kind), count) for kind, count in terms))


def _unrolled(kind: Kind) -> int:
    """How many it takes to leave the loop's own instructions about 1% of the time."""
    return 8 if kind == "wgmma" else 256 if INSTRUCTIONS[kind].family == "fma" else 64


def _chains(kind: Kind) -> int:
    """Enough for two warps to fill the pipe, and few enough for two kinds to fit in 128 registers."""
    return {"wgmma": 8, "dmma-k8": 2}.get(kind, 4 if INSTRUCTIONS[kind].family == "mma" else 8)

"""Each instruction alone, and then the mixes, whose ratios follow from those rates."""

from collections.abc import Sequence
from itertools import combinations, product
from typing import get_args

from gemmscope.core.base import Frozen, Refusal
from gemmscope.core.wording import listed
from gemmscope.gpu.current import current
from gemmscope.probes.spec import Clocked, Trial
from gemmscope.questions.pipes import trials as pipe_trials
from gemmscope.questions.pipes.instructions import INSTRUCTIONS, Kind
from gemmscope.questions.pipes.mixes import SHARED_UP_TO, mixes
from gemmscope.questions.pipes.rates import intervals
from gemmscope.questions.pipes.spec import PLACEMENT_NAMES, Alone, Mixed, PipesRun, Placement
from gemmscope.questions.pipes.trials import CHAINS, SOURCE, WARPS, Blend

# Compiling one takes a tenth of a second, and other tabs wait for a point.
_MIXES_PER_POINT = 11
# A pair's best sum below this is too near the limit for separate pipes to rest on a few ratios.
_CLEARLY_SEPARATE = 1.2


class Single(Frozen):
    kind: Kind

    def __str__(self) -> str:
        return INSTRUCTIONS[self.kind].name

    def trials(self) -> list[Trial]:
        return [pipe_trials.alone(self.kind, chains, warps) for warps, chains in product(WARPS, CHAINS)]

    def results(self, timings: Sequence[Clocked]) -> list[Alone]:
        return [
            Alone(kind=self.kind, chains=chains, warps=warps, **dict(timed))
            for (warps, chains), timed in zip(product(WARPS, CHAINS), timings, strict=True)
        ]


class Blends(Frozen):
    blends: tuple[Blend, ...]

    def __str__(self) -> str:
        placements = listed(dict.fromkeys(PLACEMENT_NAMES[blend.placement] for blend in self.blends))
        return f"{' + '.join(INSTRUCTIONS[kind].name for kind in self.blends[0].kinds)} {placements}"

    def trials(self) -> list[Trial]:
        return [pipe_trials.together(blend) for blend in self.blends]

    def results(self, timings: Sequence[Clocked]) -> list[Mixed]:
        return [Mixed(**blend._asdict(), **dict(timed)) for blend, timed in zip(self.blends, timings, strict=True)]


def points(run: PipesRun) -> list[Single | Blends]:
    singles: list[Single | Blends] = [Single(kind=kind) for kind in run.spec.kinds]
    own = intervals(run)
    kinds = [kind for kind in run.spec.kinds if kind in own]
    if run.spec.part == "rates" or len(kinds) < 2:
        return singles
    if run.spec.part == "mix":
        placed = (pipe_trials.mix_blends(kinds[0], kinds[1], placement) for placement in get_args(Placement))
        groups = [group for blends in placed for group in _in_points(blends)]
    else:
        groups = [pipe_trials.pair_blends({kind: own[kind] for kind in pair}) for pair in combinations(kinds, 2)]
        groups += [
            group for tried in _undecided(run, groups) for group in _in_points(pipe_trials.skipped_blends(tried))
        ]
    return singles + [Blends(blends=tuple(group)) for group in groups]


def _in_points(blends: list[Blend]) -> list[list[Blend]]:
    return [blends[start : start + _MIXES_PER_POINT] for start in range(0, len(blends), _MIXES_PER_POINT)]


def _undecided(run: PipesRun, groups: list[list[Blend]]) -> list[list[Blend]]:
    """Judged by these mixes alone, so that later results leave the list of points as it is."""
    totals = {Blend(mix.result.kinds, mix.result.counts, mix.result.placement): mix.total for mix in mixes(run)}
    return [
        group for group in groups if SHARED_UP_TO < max(totals.get(blend, 0) for blend in group) < _CLEARLY_SEPARATE
    ]


def measure(point: Single | Blends) -> list[Alone] | list[Mixed]:
    from gemmscope.probes import loops

    if isinstance(point, Single) and (reason := INSTRUCTIONS[point.kind].why_unavailable(current().card.capability)):
        raise Refusal(reason)
    return point.results(loops.measure(SOURCE, point.trials()))

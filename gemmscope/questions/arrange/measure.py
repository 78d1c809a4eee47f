"""A heat for each family of arrangements, then the best one afresh."""

from typing import get_args

from gemmscope.core.base import Frozen
from gemmscope.questions.arrange import arranging
from gemmscope.questions.arrange.spec import ArrangeRun, Heat, Pair, Stage
from gemmscope.questions.arrange.verdict import finalist

_SUBJECTS = {"splits": "SM partitions", "slim": "small-footprint kernels", "final": "the best way afresh"}
_FINAL_ROUNDS_FACTOR = 3


class Point(Frozen):
    stage: Stage
    asked: Pair
    rounds: int
    match: bool = False
    fastest: Pair | None = None
    """The first heat settles this and the repeat counts, so that all heats do the same work."""
    finalist: Pair | None = None

    def __str__(self) -> str:
        return _SUBJECTS.get(self.stage, self.stage) if self.fastest else " + ".join(map(str, self.asked))


def points(run: ArrangeRun) -> list[Point]:
    spec = run.spec
    opening, *families, _ = get_args(Stage)
    found = [Point(stage=opening, asked=spec.streams, rounds=spec.rounds, match=spec.match)]
    if not run.results:
        return found
    asked, fastest = run.results[0].asked.streams, run.results[0].fastest.streams
    found += [Point(stage=stage, asked=asked, fastest=fastest, rounds=spec.rounds) for stage in families]
    # The list is asked for again only when it has run out, so by the second time every family has had its heat.
    if len(run.results) + len(run.failures) >= len(found):
        rounds = _FINAL_ROUNDS_FACTOR * spec.rounds
        found.append(Point(stage="final", asked=asked, fastest=fastest, rounds=rounds, finalist=finalist(run)))
    return found


def measure(point: Point) -> list[Heat]:
    asked, fastest = (point.asked, point.fastest) if point.fastest else arranging.settle(point.asked, point.match)
    pairs = [point.finalist] if point.finalist else arranging.candidates(point.stage, asked, fastest)
    return [arranging.heat(point.stage, asked, fastest, pairs, point.rounds)]

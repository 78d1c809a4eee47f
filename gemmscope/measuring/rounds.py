"""Things that are compared run in turn, so that drift in clock and heat falls on all alike."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from gemmscope.core import interruption
from gemmscope.gpu.current import current
from gemmscope.gpu.protocol import Span, Step, elapsed

_BUDGET_US = 3e6
_LONGEST_REST_US = 1e5

Name = TypeVar("Name")


def interleave(arrangements: Mapping[Name, Sequence[Step]], rounds: int) -> dict[Name, list[list[Span]]]:
    """Run each arrangement of steps once a round, and return every run's spans."""
    for steps in arrangements.values():
        current().warm(steps)
        if any(step.delay_us for step in steps):
            # Each run corrects the delays of the next, so the first does not count.
            rest_after(elapsed(current().run(steps)))
    return take_turns({name: [steps] for name, steps in arrangements.items()}, rounds)


def take_turns(versions: Mapping[Name, Sequence[Sequence[Step]]], rounds: int) -> dict[Name, list[list[Span]]]:
    """Each round runs the next version of each arrangement, in an order that rotates. All must be warm."""
    gpu, names = current(), list(versions)
    runs: dict[Name, list[list[Span]]] = {name: [] for name in names}
    turn = 0
    while names and turn < rounds:
        for place in range(len(names)):
            name = names[(place - turn) % len(names)]
            runs[name].append(gpu.run(versions[name][turn % len(versions[name])]))
            rest_after(elapsed(runs[name][-1]))
        if turn == 0:
            rounds = affordable(rounds, sum(elapsed(first) for first, *_ in runs.values()))
        turn += 1
    return runs


def affordable(rounds: int, round_us: float) -> int:
    return min(rounds, max(3, int(_BUDGET_US / max(round_us, 1))))


def rest_after(busy_us: float) -> None:
    interruption.check()
    current().rest(min(busy_us, _LONGEST_REST_US))

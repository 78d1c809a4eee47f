"""Steps launched as an ordinary Python program launches them: in a loop, with nothing queued ahead."""

from collections.abc import Mapping, Sequence

from gemmscope.gpu.current import current
from gemmscope.gpu.protocol import Launch, Step, Stream
from gemmscope.measuring.rounds import Name, rest_after

# In longer runs the host's jitter no longer shows.
_SHORT_RUN_US = 2000
_FEWEST_ROUNDS = 3
# The host's times scatter far more than the GPU's, so a short run needs this many times the rounds.
_MORE_ROUNDS = 4


def interleave(arrangements: Mapping[Name, Sequence[Step]], rounds: int) -> dict[Name, tuple[float, ...]]:
    """The host's time for each arrangement, once a round. The steps must be warm, and no other thread busy."""
    loops = {name: _loop(steps) for name, steps in arrangements.items()}
    times: dict[Name, list[float]] = {name: [] for name in loops}
    for turn in range(_MORE_ROUNDS * rounds):
        for name in list(loops)[:: -1 if turn % 2 else 1]:
            times[name].append(round(current().run_eagerly(loops[name]), 1))
            # After a short sleep the host would launch more slowly than a running program does.
            if times[name][-1] > _SHORT_RUN_US:
                rest_after(times[name][-1])
        if turn + 1 >= _FEWEST_ROUNDS and min(map(min, times.values())) > _SHORT_RUN_US:
            break
    return {name: tuple(samples) for name, samples in times.items()}


def _loop(steps: Sequence[Step]) -> list[tuple[Launch, Stream]]:
    """Each step's launches spread evenly among the others', so that no stream waits for the host to reach it."""
    turns = sorted((count / step.repeat, index) for index, step in enumerate(steps) for count in range(step.repeat))
    return [(steps[index].launch, steps[index].stream) for _, index in turns]

"""Each replay against the time that its GEMM took in the trace, and what a remedy saves."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gemmscope.core import stats
from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import Timing
from gemmscope.program.advise.spec import Replayed
from gemmscope.program.trace.called import Called

TOLERANCE = 0.15
# A replay's time includes the gap from one kernel to the next, and a trace's does not.
_LAUNCH_GAP_US = 1.2


class Replay(NamedTuple):
    """A GEMM's replay under the conditions that come closest to the trace."""

    call: Called
    replayed: Replayed
    cold: bool

    @property
    def time_us(self) -> float:
        return stats.median(self.samples(self.replayed.timing))

    @property
    def deviation(self) -> float:
        """As a share of the time in the trace. 0 without a trace."""
        if self.call.traced_us is None:
            return 0.0
        over_us = self.time_us - self.call.traced_us
        gaps_us = _LAUNCH_GAP_US * max(1, len(self.replayed.timing.kernels))
        return (over_us - min(max(over_us, 0), gaps_us)) / self.call.traced_us

    @property
    def matches(self) -> bool:
        return abs(self.deviation) <= TOLERANCE

    @property
    def total_us(self) -> float:
        """Of all its calls in the steady steps."""
        return self.call.calls * (self.call.traced_us or self.time_us)

    @property
    def conditions(self) -> str:
        return f"{self.replayed.method.pace}, {'cold' if self.cold else 'warm'} L2"

    def samples(self, timing: Timing) -> Sequence[float]:
        return (self.cold and timing.other_l2_us) or timing.samples_us

    def variant(self, gemm: Gemm) -> Timing | None:
        return next((timing for timing in self.replayed.variants if timing.gemm == gemm), None)


class Saving(NamedTuple):
    """In one step."""

    saved_us: float
    noise_us: float
    before_us: float
    pairs: list[tuple[Replay, Timing]]
    """Each with its variant."""


class Measured(NamedTuple):
    """What the replays gave. All is empty before there are any."""

    results: Sequence[object]
    replays: dict[Called, Replay]
    steps: int
    whole_us: float
    """The step. For a log, the time of the GEMMs that were replayed."""

    def saving(self, variants: Mapping[Called, Gemm], *, matching: bool = True) -> Saving:
        """The replay gives the share that a variant saves, and the trace the time of which that is a share.

        Without `matching` it covers the GEMMs whose replay does not match, and is no promise.
        """
        saved_us, before_us, noises, pairs = 0.0, 0.0, [], []
        for call, gemm in variants.items():
            replay = self.replays.get(call)
            if replay and replay.matches == matching and (timing := replay.variant(gemm)):
                left = stats.ratio(replay.samples(timing), replay.samples(replay.replayed.timing))
                step_us, calls_in_one = replay.total_us / self.steps, gemm.batch / call.gemm.batch
                saved_us += step_us * (1 - left.value / calls_in_one)
                before_us += step_us
                noises.append(step_us * left.noise / calls_in_one)
                pairs.append((replay, timing))
        return Saving(saved_us, math.hypot(*noises), before_us, pairs)

    def timing(self, gemm: Gemm) -> Timing | None:
        """Of a GEMM that was replayed by itself."""
        timings = (result.timing for result in self.results if isinstance(result, Replayed))
        return next((timing for timing in timings if timing.gemm == gemm), None)


def closest(called: Sequence[Called], results: Sequence[object]) -> dict[Called, Replay]:
    calls = {call.gemm: call for call in called}
    found: dict[Called, Replay] = {}
    for result in results:
        if isinstance(result, Replayed) and (call := calls.get(result.timing.gemm)):
            options = [Replay(call, result, cold=False), *([found[call]] if call in found else [])]
            options += [Replay(call, result, cold=True)] if result.timing.other_l2_us else []
            found[call] = min(options, key=lambda replay: abs(replay.deviation))
    return found

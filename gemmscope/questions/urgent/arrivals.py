"""Urgent kernel: a small kernel sent into a large GEMM, under each policy."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from gemmscope.core import stats
from gemmscope.core.base import Refusal
from gemmscope.core.gemm import Gemm
from gemmscope.core.run import Failure
from gemmscope.core.stream import LONGEST_DELAY_US, StreamSpec
from gemmscope.core.timestamps import MOST_TILES
from gemmscope.core.wording import duration
from gemmscope.gpu.current import current
from gemmscope.gpu.protocol import Step, elapsed
from gemmscope.measuring import streams, timestamps
from gemmscope.measuring.residency import fill_ns
from gemmscope.measuring.rounds import interleave
from gemmscope.questions.urgent.spec import RESERVATION, Arrival, Batch, Policy, Purpose
from gemmscope.work.protocol import Timestamped
from gemmscope.work.ready import Checked

_ROUNDS_ALONE = 5


class _Setup(NamedTuple):
    large: Step
    small: Step


def measure(
    purpose: Purpose, large: Gemm, small: Gemm | None, reserve: int | None, moments: Sequence[float]
) -> list[Batch | Failure]:
    # The one-warp kernel needs a place too, so a GEMM that is never launched stands in for it.
    first, second = (StreamSpec(work=gemm) for gemm in (large, small or large))
    pairs: dict[Policy, tuple[StreamSpec, StreamSpec]] = {
        "equal": (first, second),
        "high": (first, second.replace(priority="high")),
    }
    failures, granted = [], None
    if reserve:
        try:
            rest, own = streams.places((first, second.replace(green=reserve)))
            pairs["reserved"], granted = (first, second.replace(green=reserve)), (rest.granted_sms, own.granted_sms)
        except Refusal as error:
            failures.append(Failure(subject=RESERVATION, message=str(error), refused=True))
    streams.keep_for(*pairs.values())
    setups = {policy: _setup(pair, has_gemm=small is not None) for policy, pair in pairs.items()}
    (whole,) = streams.ready([first], streams.places([first]))
    if whole.rough_us > LONGEST_DELAY_US:
        raise Refusal(f"it takes {duration(whole.rough_us)}, and arrivals reach {duration(LONGEST_DELAY_US)} at most")
    alone = interleave({at: [step] for at, step in enumerate(setups["equal"])}, _ROUNDS_ALONE)
    large_us, small_us = ([round(elapsed(spans), 2) for spans in runs] for runs in alone.values())
    if purpose != "launch":
        moments = [_less_lag(share * stats.median(large_us)) for share in moments]
    rounds = [[_arrive(setup, moment) for setup in setups.values()] for moment in moments]
    batch = Batch(
        purpose=purpose,
        large=large,
        small_alone_us=tuple(small_us),
        large_alone_us=tuple(large_us),
        arrivals=dict(zip(setups, zip(*rounds, strict=True), strict=True)),
        granted_sms=granted,
        fill_us=_fill_times(whole) if purpose == "launch" else (),
    )
    return [batch, *failures]


def _setup(pair: tuple[StreamSpec, StreamSpec], *, has_gemm: bool) -> _Setup:
    where = streams.places(pair)
    launches = [work.launch for work in streams.ready(pair[: 1 + has_gemm], where)]
    setup = _Setup(Step(where[0].stream, launches[0]), Step(where[1].stream, [*launches, current().spin(0)][1]))
    current().warm(setup)
    return setup


def _less_lag(moment_us: float) -> float:
    """What to ask for, so that the arrival comes at this moment or as near to it as can be."""
    return math.copysign(max(abs(moment_us) - _lag_us(), 1), moment_us) if moment_us else 0


@functools.cache
def _lag_us() -> float:
    """How late even the shortest delay ends."""
    first, second = (Step(current().stream(slot), current().spin(0)) for slot in range(2))
    runs = interleave({"lag": [first, second._replace(delay_us=1, follows=True)]}, _ROUNDS_ALONE)["lag"]
    return stats.median([late.start - early.start - 1 for early, late in runs])


def _arrive(setup: _Setup, moment_us: float) -> Arrival:
    if moment_us < 0:
        small, large = current().run([setup.small, setup.large._replace(delay_us=-moment_us, follows=True)])
    else:
        large, small = current().run([setup.large, setup.small._replace(delay_us=moment_us, follows=True)])
    # Without a rest, a row of runs would reach the power limit.
    current().rest(large.end - large.start)
    times = small.start - large.start, small.end - small.start, large.end - large.start
    return Arrival(*(round(time_us, 1) for time_us in times))


def _fill_times(large: Checked) -> tuple[float, ...]:
    if not isinstance(large.work, Timestamped) or large.work.tiles > MOST_TILES:
        return ()
    place = streams.Place(current().stream(0))
    build = timestamps.with_timestamps(large, 1, place)
    times = []
    for _ in range(_ROUNDS_ALONE):
        current().run([Step(place.stream, build.launch)])
        times += [fill_ns(tiles) / 1000 for tiles in timestamps.read([build]) if tiles]
    return tuple(times)

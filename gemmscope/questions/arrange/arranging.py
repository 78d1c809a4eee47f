"""Arrange: ways to run a pair together, timed against back to back."""

from collections.abc import Sequence

from gemmscope.core.base import Refusal
from gemmscope.gpu.current import current
from gemmscope.gpu.protocol import Step, elapsed
from gemmscope.measuring import eager, streams
from gemmscope.measuring.rounds import interleave
from gemmscope.questions.arrange import arrangements
from gemmscope.questions.arrange.spec import Heat, Pair, Stage, Trial
from gemmscope.work.ready import checked

# Of each arrangement: one to check, and three rounds.
_FEWEST_RUNS = 4


def settle(asked: Pair, match: bool) -> tuple[Pair, Pair]:
    """The pair with its repeat counts, and the same work in the fastest kernels."""
    _, own = streams.prepare(asked)
    fastest = [streams.fastest_like(work, index) for index, work in enumerate(own)]
    repeats = streams.repeat_counts(asked, (own, fastest), match=match)
    a, b, fast_a, fast_b = (
        stream.replace(work=work.spec, repeat=repeat)
        for gemms in (own, fastest)
        for stream, work, repeat in zip(asked, gemms, repeats, strict=True)
    )
    return (a, b), (fast_a, fast_b)


def candidates(stage: Stage, asked: Pair, fastest: Pair) -> list[Pair]:
    if stage == "streams":
        return arrangements.streams(asked, fastest)
    if stage == "priorities":
        return arrangements.priorities(asked, fastest)
    if stage == "slim":
        return arrangements.slim(asked, current().card.capability)
    a_us, b_us = (
        work.rough_us * stream.repeat for work, stream in zip(streams.prepare(fastest)[1], fastest, strict=True)
    )
    return _launchable(
        arrangements.splits(fastest, a_us / (a_us + b_us), current().partition_sizes(), current().card.sm_count)
    )


def heat(stage: Stage, asked: Pair, fastest: Pair, pairs: Sequence[Pair], rounds: int) -> Heat:
    streams.keep_for(asked, fastest, *pairs)
    steps: dict[tuple[Pair, bool], list[Step]] = {}
    for pair in (asked, fastest):
        steps[pair, False] = streams.back_to_back(pair, [checked(spec.work, at) for at, spec in enumerate(pair)])
    for pair in pairs:
        where = streams.places(pair)
        gemms = streams.ready(pair, where)
        streams.repeat_counts(pair, [gemms], match=False, runs=_FEWEST_RUNS * (len(pairs) + 2))
        steps[pair, True] = streams.together(pair, where, gemms)
        current().warm(steps[pair, True])
        with streams.verifying(gemms):
            current().run(steps[pair, True])
    runs = interleave(steps, rounds)
    eagerly = eager.interleave(steps, rounds) if stage == "final" else {}

    def trial(pair: Pair, *, together: bool) -> Trial:
        a_sms, b_sms = (place.granted_sms for place in streams.places(pair))
        samples = tuple(round(elapsed(spans), 3) for spans in runs[pair, together])
        granted = (a_sms, b_sms) if a_sms and b_sms else None
        return Trial(streams=pair, samples_us=samples, granted_sms=granted, eager_us=eagerly.get((pair, together)))

    return Heat(
        stage=stage,
        asked=trial(asked, together=False),
        fastest=trial(fastest, together=False),
        trials=tuple(trial(pair, together=True) for pair in pairs),
    )


def _launchable(splits: Sequence[Pair]) -> list[Pair]:
    """Without the splits that leave a kernel too few SMs. Raises Refusal if that is all of them."""
    found, refusals = [], []
    for pair in splits:
        try:
            streams.ready(pair, streams.places(pair))
            found.append(pair)
        except Refusal as refusal:
            refusals.append(refusal)
    if not found:
        raise refusals[0]
    return found

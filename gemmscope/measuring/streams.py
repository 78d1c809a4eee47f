"""Work put where its controls say: on which stream, on which SMs, in which order and when."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gemmscope.core.base import MeasurementError, Refusal
from gemmscope.core.conditions import MOST_LAUNCHES, POINT_SECONDS
from gemmscope.core.stream import STREAM_NAMES, Bar, StreamSpec, launch_order
from gemmscope.gpu.current import current
from gemmscope.gpu.protocol import Partition, Step, Stream
from gemmscope.measuring import timeline
from gemmscope.measuring.stream_specs import matched_repeats, rivals
from gemmscope.work.ready import Checked, check, checked, keep_only

# A rival must win by more than one rough timing can be off.
_CLEAR_WIN = 0.99
_HOST_COPIES = {"h2d", "d2h"}


class Place(NamedTuple):
    stream: Stream
    granted_sms: int | None = None


def places(specs: Sequence[StreamSpec]) -> list[Place]:
    gpu = current()
    blocking = any(spec.stream == "legacy" for spec in specs)

    def place(slot: int, spec: StreamSpec, partition: Partition | None) -> Place:
        if spec.stream == "legacy":
            return Place(gpu.legacy_stream())
        stream = gpu.stream(slot, high_priority=spec.priority == "high", blocking=blocking, partition=partition)
        return Place(stream, partition.sms if partition else None)

    return [place(slot, *pair) for slot, pair in enumerate(zip(specs, _partitions(specs), strict=True))]


def keep_for(*arrangements: Sequence[StreamSpec]) -> None:
    """Give back the memory of all work but that of these streams and their baselines."""
    keep_only(
        (work, slot)
        for specs in arrangements
        for slot, (spec, place) in enumerate(zip(specs, places(specs), strict=True))
        for work in (spec.work.confined(place.granted_sms), *rivals(spec.work, current().card.capability))
    )


def ready(specs: Sequence[StreamSpec], where: Sequence[Place]) -> list[Checked]:
    """Each stream's work, checked on the SMs that it will have: cuBLAS may choose other kernels there."""
    found = []
    for slot, (spec, place) in enumerate(zip(specs, where, strict=False)):
        whole = checked(spec.work.confined(place.granted_sms), slot)
        found.append(_checked_on(whole, place) if place.granted_sms else whole)
    return found


def prepare(specs: Sequence[StreamSpec]) -> tuple[list[Place], list[Checked]]:
    """What a point with one arrangement starts with."""
    keep_for(specs)
    where = places(specs)
    return where, ready(specs, where)


def fastest_like(own: Checked, slot: int) -> Checked:
    """The fastest kernel for the same work."""
    found = [own]
    for rival in rivals(own.spec, current().card.capability):
        with contextlib.suppress(Refusal):
            # Its kernels are seldom shown, and an eager loop would wait for their SASS.
            found.append(checked(rival, slot, read_sass=False))
    best = min(found, key=lambda rival: rival.rough_us)
    return best if best.rough_us < _CLEAR_WIN * own.rough_us else own


def repeat_counts(
    specs: Sequence[StreamSpec], versions: Sequence[Sequence[Checked]], *, match: bool, runs: int = 1
) -> list[int]:
    """Matched on the first version. Raises Refusal for too many launches, or if so many runs would take too long."""
    launches = [max(work.launches for work in stream) for stream in zip(*versions, strict=True)]
    repeats = [spec.repeat for spec in specs]
    if match:
        repeats = matched_repeats([work.rough_us for work in versions[0]], repeats, launches)
    total = sum(count * repeat for count, repeat in zip(launches, repeats, strict=True))
    if total > MOST_LAUNCHES:
        raise Refusal(f"these repeat counts make {total} kernel launches, and the limit is {MOST_LAUNCHES}")
    seconds = sum(work.rough_us * repeat for work, repeat in zip(versions[0], repeats, strict=True)) / 1e6
    if runs * seconds > POINT_SECONDS:
        raise Refusal(
            f"with these repeat counts one run takes {seconds:,.1f} s, and a point, which makes {runs} runs, "
            f"may take {POINT_SECONDS} s"
        )
    return repeats


def together(specs: Sequence[StreamSpec], where: Sequence[Place], gemms: Sequence[Checked]) -> list[Step]:
    """A step for each stream, in launch order. Raises Refusal for a delay that nothing is free to time."""
    last = max(spec.delay for spec in specs)
    meanwhile = {spec.kernel for spec in specs if spec.delay < last}
    if meanwhile & _HOST_COPIES and meanwhile - _HOST_COPIES:
        raise Refusal(
            f"delay={last} cannot be timed while both a host copy and work on the GPU run, since timing it would "
            "slow one of them. Give one of them the same delay"
        )
    return [
        gemms[slot]
        .step(where[slot].stream, specs[slot].repeat)
        ._replace(delay_us=specs[slot].delay, follows=turn > 0, host_copy=specs[slot].kernel in _HOST_COPIES)
        for turn, slot in enumerate(launch_order(specs))
    ]


def back_to_back(specs: Sequence[StreamSpec], gemms: Sequence[Checked]) -> list[Step]:
    """On one plain stream, with none of the controls."""
    # Not one of theirs: after another's copy, a stream's next start would queue behind that copy engine's work.
    stream = current().stream(len(specs))
    return [work.step(stream, spec.repeat) for spec, work in zip(specs, gemms, strict=True)]


@contextlib.contextmanager
def verifying(gemms: Sequence[Checked]) -> Iterator[None]:
    """Check the results that the work leaves when it runs inside the block. Raises MeasurementError."""
    checkable = [gemm.work for gemm in gemms if gemm.work.idempotent]
    for work in checkable:
        work.poison()
    yield
    for work in checkable:
        work.verify()


def traced(
    specs: Sequence[StreamSpec], steps: Sequence[Step], gemms: Sequence[Checked], tries: int = 1
) -> tuple[timeline.Source, tuple[Bar, ...]]:
    """The timeline of the steps that `together` gave."""
    order = launch_order(specs)
    source, bars = timeline.record(steps, [gemms[slot].launches for slot in order], tries)
    return source, tuple(bar._replace(stream=order[bar.stream]) for bar in bars)


def _checked_on(whole: Checked, partition: Place) -> Checked:
    try:
        return check(whole.spec, whole.work, partition.stream)
    except (Refusal, MeasurementError):
        raise
    except Exception as error:
        # This raises again after a real fault. A launch that was turned down leaves the GPU sound.
        current().warm([Step(partition.stream, current().spin(0))])
        raise Refusal(
            f"{whole.spec} runs on the whole GPU but cannot be launched on these {partition.granted_sms} SMs "
            f"({error}); a small partition may have no room for its clusters of blocks"
        ) from None


def _partitions(specs: Sequence[StreamSpec]) -> Sequence[Partition | None]:
    counts = tuple(spec.green for spec in specs if spec.green)
    if not counts:
        return [None] * len(specs)
    partitions = current().partitions(counts)
    without = [name for name, spec in zip(STREAM_NAMES, specs, strict=False) if not spec.green]
    if without and len(partitions) == len(counts):
        raise Refusal(f"the green contexts take every SM and leave none for stream {without[0]}")
    own = iter(partitions)
    return [next(own) if spec.green else partitions[-1] for spec in specs]

"""The changes around a program's kernels: launching them, and the copies between host and GPU."""

from collections.abc import Iterator, Sequence

import pandas as pd

from gemmscope.core import stats
from gemmscope.core.wording import duration, figures, percent
from gemmscope.program.advise.remedies.candidates import LEAST_SHARE
from gemmscope.program.advise.remedies.change import Change
from gemmscope.program.advise.remedies.replays import TOLERANCE
from gemmscope.program.advise.spec import ReplayedCopy
from gemmscope.program.trace import host
from gemmscope.program.trace.host import HOST_BOUND_BELOW, LONG_GAP_US
from gemmscope.program.trace.spec import Trace, TraceRun
from gemmscope.program.trace.verdict import launches

# The most that recording adds on the host, in µs for each launch and for each GEMM besides: see docs/trace.md.
_OUR_COST, _PROFILER_COST = (10.0, 20.0), (15.0, 0.0)
_MOST_REPLAYED_COPIES = 4
# A smaller copy is mostly latency, which a replay's time includes and a trace's does not.
_SMALLEST_REPLAYED_COPY = 2**18
_OVERLAP_WORTH_SHARE, _MOSTLY_EXPOSED = 0.05, 0.9


def host_bound(run: TraceRun) -> Iterator[Change]:
    pace = host.pace(run.results[0])
    if not pace.host_bound:
        return
    busy = f"{duration(pace.busy_us)} of {duration(pace.busy_us + pace.idle_us)} ({percent(pace.busy_share)})"
    why = f"After the warm-up the GPU was busy for {busy}, so faster kernels would hardly shorten the program."
    why += recording_effect(run)
    if pace.long_gaps_us > pace.idle_us / 2 or pace.graphed > pace.launches / 2:
        gaps = (
            f" Most of the waiting is in gaps of over {duration(LONG_GAP_US)}."
            if pace.long_gaps_us > pace.idle_us / 2
            else ""
        )
        price = "Load data in other processes, and wait for the GPU less often, as .item() and .cpu() do."
        yield Change("host", "Bound by the host: shorten its work between launches", why + gaps, price)
    else:
        price = 'Fixed shapes and addresses. In PyTorch: torch.cuda.graph, or torch.compile(mode="reduce-overhead").'
        yield Change("host", "Bound by the host: launch the kernels from CUDA graphs", why, price)


def recording_effect(run: TraceRun) -> str:
    """A sentence, with a space before it, where the program might not be bound by the host without recording."""
    pace = host.pace(run.results[0])
    per_launch_us, per_gemm_us = _PROFILER_COST if run.spec.profile else _OUR_COST
    eager_share = 1 - pace.graphed / pace.launches
    added_us = eager_share * (per_launch_us * pace.launches + per_gemm_us * pace.gemm_launches)
    without = pace._replace(idle_us=max(0.0, pace.idle_us - added_us))
    if without.busy_share < HOST_BOUND_BELOW:
        return ""
    return (
        f" Recording may be the cause: it adds up to {duration(added_us)} on the host, "
        f"without which the GPU would be {percent(without.busy_share)} busy."
    )


def copies_to_replay(trace: Trace) -> list[tuple[str, int]]:
    """The kind and size of the costliest pageable copies."""
    moved = _pageable(trace)
    times = moved[moved["bytes"] >= _SMALLEST_REPLAYED_COPY].groupby(["kind", "bytes"])["length"].sum()
    return times.nlargest(_MOST_REPLAYED_COPIES).index.tolist()


def pinning(trace: Trace, results: Sequence[object]) -> Iterator[Change]:
    moved, whole_us = _pageable(trace), host.program_us(trace)
    if moved.empty:
        return
    total_us = float(moved["length"].sum())
    why = f"{_amount(moved)} use pageable host memory, at {figures(moved['bytes'].sum() / total_us / 1000)} GB/s."
    price = "Pinned memory cannot be swapped out. In PyTorch: DataLoader(pin_memory=True), or tensor.pin_memory() once."
    change = Change("pin", "Pin the host memory of the copies", why, price, at_stake_us=total_us)
    saved_us, matched, doubt = 0.0, False, ""
    for result, lengths in _replayed(moved, results):
        traced_us, replay_us = stats.median(lengths.tolist()), stats.median(result.pageable_us)
        if abs(replay_us - traced_us) <= TOLERANCE * traced_us:
            left, matched = stats.ratio(result.pinned_us, result.pageable_us), True
            saved_us += len(lengths) * traced_us * (1 - left.value) if left.measurable else 0
        else:
            doubt = doubt or (
                f" No saving is promised for a copy whose replay takes {duration(replay_us)} against "
                f"{duration(traced_us)} in the trace. Pinned, it takes {duration(stats.median(result.pinned_us))}."
            )
    if saved_us >= LEAST_SHARE * whole_us:
        yield change._replace(detail=why + doubt, saved_us=saved_us, whole_us=whole_us)
    elif doubt or not matched:
        yield change._replace(detail=why + doubt)


def overlapping(trace: Trace, results: Sequence[object] = ()) -> Iterator[Change]:
    """Overlap needs pinned memory, so the time that pinning takes off the copies is not counted again."""
    moved, pageable = _over_the_host_link(trace), _pageable(trace)
    exposed_us, total_us = host.exposed_us(trace, moved), moved["length"].sum()
    pinning_us = sum(
        max(0.0, lengths.sum() - len(lengths) * stats.median(result.pinned_us))
        for result, lengths in _replayed(pageable, results)
    )
    most_us = min(exposed_us - pinning_us, float(launches(trace)["length"].sum()))
    worth_us = _OVERLAP_WORTH_SHARE * host.program_us(trace)
    if len(moved) < 2 or most_us < worth_us or exposed_us < _MOSTLY_EXPOSED * total_us:
        return
    how_often = "never" if exposed_us >= 0.999 * total_us else "hardly ever"
    gain = f"Overlap can hide at most {duration(most_us)} of that."
    if pinning_us:
        gain = f"Once they are pinned, overlap can hide at most {duration(most_us)} more."
    elif not pageable.empty:
        gain += " Pinning comes first, and saves part of the same time."
    yield Change(
        "overlap",
        "Overlap the copies with compute",
        f"{_amount(moved)} {how_often} run beside a kernel. {gain}",
        "A second stream, pinned memory, and a second buffer for the next batch.",
        # Never more than pinning's, so that it ranks behind it.
        at_stake_us=most_us if pageable.empty else min(most_us, float(pageable["length"].sum())),
    )


def _replayed(moved: pd.DataFrame, results: Sequence[object]) -> Iterator[tuple[ReplayedCopy, pd.Series]]:
    """Each replayed copy, with the times of its like in the trace."""
    for result in results:
        if isinstance(result, ReplayedCopy):
            yield result, moved["length"][(moved["kind"] == result.kind) & (moved["bytes"] == result.size)]


def _over_the_host_link(trace: Trace) -> pd.DataFrame:
    moved = host.loop_copies(trace)
    return moved[moved["kind"].isin(("h2d", "d2h"))]


def _pageable(trace: Trace) -> pd.DataFrame:
    """Empty where they are too short to matter."""
    moved = _over_the_host_link(trace)
    moved = moved[moved["pageable"]]
    return moved if moved["length"].sum() >= LEAST_SHARE * host.program_us(trace) else moved[:0]


def _amount(moved: pd.DataFrame) -> str:
    return f"Copies of {figures(moved['bytes'].sum() / 1e6)} MB in all, which take {duration(moved['length'].sum())},"

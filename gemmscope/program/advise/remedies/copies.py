"""The copies between host and GPU."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from gemmscope.core import stats
from gemmscope.core.wording import duration, figures
from gemmscope.program.account.kinds import PRODUCTS
from gemmscope.program.advise.change import Change
from gemmscope.program.advise.examined import LEAST_SHARE, Program, places
from gemmscope.program.advise.remedies.remedy import Remedy
from gemmscope.program.advise.replays import TOLERANCE, Measured
from gemmscope.program.advise.spec import ReplayedCopy
from gemmscope.program.trace.frames import copies

_MOST_REPLAYED = 4
# A smaller copy is mostly latency, which a replay's time includes and a trace's does not.
_SMALLEST_REPLAYED = 2**18
_OVERLAP_WORTH_SHARE, _MOSTLY_EXPOSED = 0.05, 0.9


class Pin(Remedy):
    key, needs_nvidia = "pin", False

    def copies_to_replay(self, program: Program) -> Iterator[tuple[str, int]]:
        moved = _pageable(program)
        times = moved[moved["bytes"] >= _SMALLEST_REPLAYED].groupby(["detail", "bytes"])["us"].sum()
        return iter(times.nlargest(_MOST_REPLAYED).index.tolist() if program.nvidia else ())

    def changes(self, program: Program, measured: Measured) -> Iterator[Change]:
        moved = _pageable(program)
        if moved.empty:
            return
        rate = figures(moved["bytes"].sum() / moved["length"].sum() / 1000)
        why = f"{_amount(moved, program)} use pageable host memory, at {rate} GB/s."
        saved_us, matched, doubt = 0.0, False, ""
        for result, rows in _replayed(moved, measured):
            traced_us, replay_us = rows["length"].median(), stats.median(result.pageable_us)
            if abs(replay_us - traced_us) <= TOLERANCE * traced_us:
                left, matched = stats.ratio(result.pinned_us, result.pageable_us), True
                saved_us += rows["us"].sum() * (1 - left.value) if left.measurable else 0
            else:
                doubt = doubt or (
                    f" No saving is promised for a copy whose replay takes {duration(replay_us)} against "
                    f"{duration(traced_us)} in the trace. Pinned, it takes {duration(stats.median(result.pinned_us))}."
                )
        change = Change(
            self.key,
            "pin the host memory of the copies",
            why + doubt,
            "Pinned memory cannot be swapped out.",
            program.advice_for(
                PyTorch="DataLoader(pin_memory=True), or tensor.pin_memory() once.",
                CuPy="Allocate the host's arrays with cupyx.empty_pinned.",
                other="Allocate the host's buffers with cudaMallocHost.",
            ),
            where=places(moved),
            at_stake_us=float(moved["us"].sum()),
            cause="copies of pageable memory",
            rank_us=0.6 * float(moved["us"].sum()),
        )
        if saved_us >= LEAST_SHARE * program.step_us:
            yield replace(change, evidence="replay", saved_us=float(saved_us), rank_us=float(saved_us))
        elif doubt or not matched:
            yield change


class Overlap(Remedy):
    key, needs_nvidia = "overlap", False

    def changes(self, program: Program, measured: Measured) -> Iterator[Change]:
        """Overlap needs pinned memory, so the time that pinning takes off the copies is not counted again."""
        moved, pageable = _over_the_host_link(program), _pageable(program)
        exposed_us, total_us = float(moved["us"].sum()), moved["length"].sum() / program.steps
        pinning_us = sum(
            max(0.0, rows["us"].sum() - len(rows) * stats.median(result.pinned_us) / program.steps)
            for result, rows in _replayed(pageable, measured)
        )
        most_us = min(exposed_us - pinning_us, program.step_us - program.idle_us - exposed_us)
        if (
            len(moved) < 2
            or most_us < _OVERLAP_WORTH_SHARE * program.step_us
            or exposed_us < _MOSTLY_EXPOSED * total_us
        ):
            return
        how_often = "never" if exposed_us >= 0.999 * total_us else "hardly ever"
        gain = f"Overlap can hide at most {duration(most_us)} of that."
        if pinning_us:
            gain = f"Once they are pinned, overlap can hide at most {duration(most_us)} more."
        elif not pageable.empty:
            gain += " Pinning comes first, and saves part of the same time."
        yield Change(
            self.key,
            "overlap the copies with compute",
            f"{_amount(moved, program)} {how_often} run beside a kernel. {gain}",
            "A second stream, pinned memory, and a second buffer for the next batch.",
            at_stake_us=most_us,
            cause="copies that nothing hides",
            rank_us=(0.9 if pageable.empty else 0.3) * most_us,
        )


def _replayed(moved: pd.DataFrame, measured: Measured) -> Iterator[tuple[ReplayedCopy, pd.DataFrame]]:
    """Each replayed copy, with its like in the steps."""
    for result in measured.results:
        if isinstance(result, ReplayedCopy):
            rows = moved[(moved["detail"] == result.kind) & (moved["bytes"] == result.size)]
            if len(rows):
                yield result, rows


def _over_the_host_link(program: Program) -> pd.DataFrame:
    """In a program that runs once, without those that load the model before its first GEMM or save it at the end."""
    rows, products = program.of_kind("transfer"), program.of_kind(*PRODUCTS)
    if not program.account.steps.repeats and len(products):
        rows = rows[rows["start"].between(products["start"].min(), products["end"].max())]
    rows = rows[rows["detail"].isin(("h2d", "d2h"))]
    return rows.join(copies(program.trace)[["bytes", "pageable"]], on="shape")


def _pageable(program: Program) -> pd.DataFrame:
    """Empty where they are too short to matter."""
    moved = _over_the_host_link(program)
    moved = moved[moved["pageable"].astype(bool)]
    return moved if moved["us"].sum() >= LEAST_SHARE * program.step_us else moved[:0]


def _amount(moved: pd.DataFrame, program: Program) -> str:
    size, time_us = moved["bytes"].sum() / program.steps / 1e6, moved["length"].sum() / program.steps
    return f"Copies of {figures(size)} MB, which take {duration(time_us)},"

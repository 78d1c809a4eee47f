"""The largest differences among timed GEMMs, with which a verdict leads."""

import collections
import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gemmscope.core import stats
from gemmscope.core.conditions import Card
from gemmscope.core.kernel import Timing
from gemmscope.core.wording import figures, percent, series_name
from gemmscope.present.throughput import cublas_for, limit_of, rate, rate_ratio, rate_with_limit

_FAR_BEHIND = 1.25
# From this ratio on, a factor reads better than a percentage.
_TIMES = 1.5


class Gap(NamedTuple):
    slow: Timing
    fast: Timing
    ratio: stats.Ratio

    @property
    def at_least(self) -> float:
        return self.ratio.value - self.ratio.noise


def among(timings: Sequence[Timing], card: Card) -> str:
    """The verdict on a list of GEMMs."""
    groups, best = _by_size(timings), max(timings, key=rate)
    # A GEMM with no other of its size can be held only against the fastest.
    lone = _largest(Gap(only, best, rate_ratio(best, only)) for only, *others in groups if not others)
    found = [(gap, _within_size([gap], card)) for gap in filter(None, [_widest(groups)])]
    found += [(gap, _between_sizes(gap, card)) for gap in filter(None, [lone])]
    # That a tiny GEMM is slower than a large one is no news.
    found.sort(key=lambda told: (told[0] is lone and limit_of(card, lone.slow).by_latency, -told[0].at_least))
    return _told(found, timings, card, behind=timings)


def along(series: Sequence[Sequence[Timing]], largest: Sequence[Timing], card: Card) -> str:
    """The verdict on some series, each in order of size. `largest` are their points at the largest size."""
    timings = [*itertools.chain(*series)]
    found = [(gap, _within_size(_stretch(gap, series), card)) for gap in filter(None, [_widest(_by_size(timings))])]
    # Among gemmscope's own kernels are some that are meant to be slow.
    return _told(found, largest, card, behind=[timing for timing in timings if not timing.gemm.entry.ours])


def _told(found: list[tuple[Gap, str]], ranked: Sequence[Timing], card: Card, behind: Sequence[Timing]) -> str:
    """Each gap's sentence, and the fastest of `ranked`. No pair is told twice."""
    best, *others = sorted(ranked, key=rate, reverse=True)
    rival = next((other for other in others if other.gemm.extents == best.gemm.extents), None)
    sentences = [text for _, text in found]
    same = [index for index, (gap, _) in enumerate(found) if gap.fast is best and gap.slow is rival]
    if same:
        sentences[same[0]] = _fastest(best, rival, card)
    else:
        fallback = others[-1] if others and not found else None
        sentences.append(_fastest(best, rival or fallback, card, elsewhere=bool(found)))
    lagging = _furthest_behind_cublas(behind, best)
    if lagging and not any(gap.slow is lagging.slow and gap.fast is lagging.fast for gap, _ in found):
        sentences.append(
            f"{series_name(lagging.slow.gemm)} is furthest behind cuBLAS at {lagging.slow.gemm.size_label}, "
            f"where it takes {figures(lagging.ratio.value)}× as long{_cause([lagging], card)}."
        )
    return " ".join(sentences)


def _fastest(best: Timing, other: Timing | None, card: Card, *, elsewhere: bool = False) -> str:
    """`elsewhere` says that there are differences, even if there is none between these two."""
    head = f"{_named(best)} reaches {rate_with_limit(best, limit_of(card, best))}"
    if other is None:
        return f"{head}."
    name = series_name(other.gemm) if other.gemm.size_label == best.gemm.size_label else _named(other)
    lead = rate_ratio(best, other)
    if not lead.measurable:
        return f"{head}: no measurable difference from {name}{' at that size' if elsewhere else ''}."
    return f"{head}, {lead} the rate of {name}{', which runs on CUDA cores' if _lacks_tensor(other, best) else ''}."


def _within_size(gaps: Sequence[Gap], card: Card) -> str:
    """Of one pair of series, at one size or at neighbouring ones."""
    first, last = gaps[0].slow.gemm.size_label, gaps[-1].slow.gemm.size_label
    ends = min(gap.ratio.value for gap in gaps), max(gap.ratio.value for gap in gaps)
    if ends[1] >= _TIMES:
        amount = f"{' to '.join(dict.fromkeys(map(figures, ends)))}× as long as"
    else:
        shares = (f"{100 * (end - 1):.{1 if ends[0] < 1.02 else 0}f}" for end in ends)
        amount = f"{' to '.join(dict.fromkeys(shares))}% longer than"
    where = f"at {first}" if len(gaps) == 1 else f"from {first} to {last}"
    slow, fast = series_name(gaps[0].slow.gemm), series_name(gaps[0].fast.gemm)
    cause = _cause(gaps, card)
    return f"{slow}{cause}{cause and ','} takes {amount} {fast} {where}."


def _between_sizes(gap: Gap, card: Card) -> str:
    speed = rate_with_limit(gap.slow, limit_of(card, gap.slow))
    cause = " on CUDA cores" if _lacks_tensor(gap.slow, gap.fast) else ""
    share = percent(1 / gap.ratio.value)
    return f"{_named(gap.slow)} reaches {speed}{cause}, {share} of the rate of {_named(gap.fast)}."


def _cause(gaps: Sequence[Gap], card: Card) -> str:
    """Only what holds at each of them."""
    if all(_lacks_tensor(gap.slow, gap.fast) for gap in gaps):
        return ", on CUDA cores"
    few_blocks, *differing = {limit_of(card, gap.slow).few_blocks for gap in gaps}
    shared = any(limit_of(card, gap.fast).few_blocks for gap in gaps)
    return f", with only {few_blocks}" if few_blocks and not differing and not shared else ""


def _lacks_tensor(slow: Timing, fast: Timing) -> bool:
    return (slow.tensor.answer, fast.tensor.answer) == ("no", "yes")


def _named(timing: Timing) -> str:
    return f"{series_name(timing.gemm)} at {timing.gemm.size_label}"


def _by_size(timings: Sequence[Timing]) -> list[list[Timing]]:
    groups = collections.defaultdict(list)
    for timing in timings:
        groups[timing.gemm.extents].append(timing)
    return list(groups.values())


def _gap(slow: Timing, fast: Timing) -> Gap:
    return Gap(slow, fast, stats.ratio(slow.samples_us, fast.samples_us))


def _largest(gaps: Iterable[Gap]) -> Gap | None:
    """By what is left of each beyond its noise."""
    return max((gap for gap in gaps if gap.ratio.measurably_above_one), key=lambda gap: gap.at_least, default=None)


def _widest(groups: Sequence[Sequence[Timing]]) -> Gap | None:
    fastest = (min(group, key=lambda timing: stats.median(timing.samples_us)) for group in groups)
    return _largest(_gap(timing, fast) for group, fast in zip(groups, fastest, strict=True) for timing in group)


def _stretch(peak: Gap, series: Sequence[Sequence[Timing]]) -> list[Gap]:
    """The sizes around the peak at which the same two series are at least half as far apart."""
    slow, fast = (next(points for points in series if timing in points) for timing in (peak.slow, peak.fast))
    rivals = {timing.gemm.extents: timing for timing in fast}
    gaps = [_gap(timing, rivals[timing.gemm.extents]) for timing in slow if timing.gemm.extents in rivals]
    least = (1 + peak.ratio.value) / 2
    runs = (
        list(run) for _, run in itertools.groupby(gaps, lambda gap: gap.ratio.measurable and gap.ratio.value >= least)
    )
    return next(run for run in runs if peak in run)


def _furthest_behind_cublas(timings: Sequence[Timing], named: Timing) -> Gap | None:
    """Only if it is much further behind than any kernel is at the size of `named`."""
    pairs = ((timing, cublas_for(timing, timings)) for timing in timings if timing.gemm.kernel != "cublas")
    gaps = [_gap(timing, cublas) for timing, cublas in pairs if cublas]
    usual = max([1, *(gap.ratio.value for gap in gaps if gap.slow.gemm.extents == named.gemm.extents)])
    return _largest(gap for gap in gaps if gap.ratio.value >= _FAR_BEHIND * usual)

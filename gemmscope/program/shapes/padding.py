"""Which padded sizes are worth trying for a GEMM, which one to take, and why it is faster."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gemmscope.core import stats
from gemmscope.core.conditions import Card
from gemmscope.core.gemm import MAX_DIMENSION, Gemm
from gemmscope.core.integers import rounded_up
from gemmscope.core.kernel import Timing
from gemmscope.core.occupancy import Block, most_blocks
from gemmscope.core.wording import listed

# cuBLAS's fast kernels need every stored row to start and to end on such a boundary.
ALIGNMENT_BYTES = 16
_CACHE_LINE_BYTES = 128
_TILE_EDGES = (64, 128, 256)
# A multiple of this is left alone.
_WHOLE_TILES = 128
_MOST_GROWTH = 1 / 8
# Whole tiles at this price are taken at once, since they suit every GPU and every GEMM of that size.
_FREE_GROWTH = 0.01
# Less than this is not worth changing a model for.
LEAST_GAIN = 1.05
# A larger padding must beat a smaller one by this much to be advised in its place.
_CLEARLY_FASTER = 1.02
_STRIDES = ("lda", "ldb", "ldc")
_OFFSETS = ("offset", "offsetb", "offsetc")
_BY_COLUMNS = {"M": "N", "N": "M", "lda": "ldb", "ldb": "lda"}


class Padding(NamedTuple):
    padded: Timing
    gain: stats.Ratio
    """The time of a call over that of a padded one, which does more work."""
    saved_us: float
    cause: str


def neighbours(gemm: Gemm) -> list[Gemm]:
    """The smallest padding that aligns every row, then sizes in whole tiles. None for a shape that has both."""
    aligned = {name: getattr(gemm, name) for name in "mnk"}
    for name, step in zip(_row_lengths(gemm), _steps(gemm), strict=True):
        aligned[name] = rounded_up(aligned[name], step)
    candidates = [aligned]
    ladders = {name: _whole_tiles(getattr(gemm, name), aligned[name]) for name in _paddable(gemm)}
    for place in range(len(_TILE_EDGES)):
        candidates.append(candidates[-1] | {name: sizes[place] for name, sizes in ladders.items() if sizes[place:]})
    resized = (_resized(gemm, sizes) for sizes in candidates)
    return [neighbour for neighbour in dict.fromkeys(resized) if neighbour and neighbour != gemm]


def sizes_of(gemm: Gemm) -> set[int]:
    """Those that can be padded."""
    return {getattr(gemm, name) for name in _paddable(gemm)}


def odd_sizes(gemm: Gemm) -> set[int]:
    """The lengths of its stored rows that are not aligned. A vector has no second row to misalign."""
    matrices = zip(gemm.storage, _steps(gemm), strict=True)
    return {length for (rows, length, _), step in matrices if length % step and min(rows, length) > 1}


def misalignments(gemm: Gemm) -> list[str]:
    """Its pointers and leading dimensions that are not aligned, in words."""
    faults = []
    for matrix, offset, stride, step, (rows, *_) in zip(
        "ABC", _OFFSETS, _STRIDES, _steps(gemm), gemm.storage, strict=True
    ):
        if getattr(gemm, offset) % step:
            faults.append(f"the pointer to {matrix}")
        if (getattr(gemm, stride) or 0) % step and rows > 1:
            faults.append(f"{matrix}'s leading dimension of {getattr(gemm, stride)}")
    return faults


def is_aligned(gemm: Gemm) -> bool:
    return not (odd_sizes(gemm) or misalignments(gemm))


def realigned(gemm: Gemm) -> Gemm | None:
    return with_sizes(gemm, {})


def with_sizes(gemm: Gemm, new: Mapping[int, int]) -> Gemm | None:
    """With each size replaced by its new one, in arrays of their own, which are aligned."""
    resized = _resized(gemm, {name: new.get(getattr(gemm, name), getattr(gemm, name)) for name in _paddable(gemm)})
    return resized and resized.replace(**dict.fromkeys(_OFFSETS, 0))


def step_of(gemm: Gemm, size: int) -> int:
    """What a size must be a multiple of, for the rows of that length to be aligned."""
    return math.lcm(*(step for (_, length, _), step in zip(gemm.storage, _steps(gemm), strict=True) if length == size))


def targets(size: int, step: int) -> list[int]:
    """What one size of a whole model could be padded to, the likeliest first."""
    if size == 1 or size % _WHOLE_TILES == 0:
        return []
    aligned = rounded_up(size, step)
    whole = _whole_tiles(size, aligned)
    smallest = [] if whole and whole[0] <= (1 + _FREE_GROWTH) * size else [aligned]
    return [target for target in dict.fromkeys([*smallest, *whole]) if target != size]


def change(gemm: Gemm, padded: Gemm, *, column_major: bool = False) -> str:
    """Such as `N to 50304`. With `column_major` the letters are those of cuBLAS's own arguments."""
    if column_major:
        swapped = re.sub(r"\b(M|N|lda|ldb)\b", lambda name: _BY_COLUMNS[name[0]], change(gemm, padded))
        return f"{swapped} (column-major)"
    sizes = [
        f"{name.upper()} to {getattr(padded, name)}" for name in "mnk" if getattr(padded, name) != getattr(gemm, name)
    ]
    strides = zip(_STRIDES, gemm.storage, padded.storage, strict=True)
    return listed(
        sizes + [f"{name} to {new[2]}" for name, old, new in strides if getattr(gemm, name) and old[2] != new[2]]
    )


def advise(
    timing: Timing, padded: Sequence[Timing], card: Card, among: Sequence[Timing] | None = None
) -> Padding | None:
    """The smallest padding that gives about all there is to gain, or None where none is measurably worth it.

    As in `targets`, whole tiles come first where they cost next to nothing.
    """
    gains = [
        (candidate, stats.ratio(timing.samples_us, candidate.samples_us))
        for candidate in (padded if among is None else among)
    ]
    gains = [(candidate, gain) for candidate, gain in gains if gain.measurable and gain.value >= LEAST_GAIN]
    if not gains:
        return None
    most = max(gain.value for _, gain in gains)
    about_as_good = [(candidate, gain) for candidate, gain in gains if gain.value * _CLEARLY_FASTER >= most]
    free = (pair for pair in about_as_good if _in_whole_tiles_for_free(timing.gemm, pair[0].gemm))
    best, gain = next(free, about_as_good[0])
    return Padding(best, gain, _saved_us(timing, best), _cause(timing, best, padded, card))


def waves(timing: Timing, card: Card) -> float | None:
    """The main kernel's tiles over those that the GPU runs at once. None where its record does not tell."""
    if timing.main_kernel >= len(timing.kernels) or timing.gemm.groups:
        return None
    kernel, gemm = timing.kernels[timing.main_kernel], timing.gemm
    tiles, at_once = math.prod(kernel.grid), card.sm_count * most_blocks(Block.of(kernel, card), card)
    # cuBLAS's kernels for Hopper and later loop over their tiles, so only the name tells how many there are.
    if tile := re.search(r"(?:^nvjet_\w*?_|sm(?:9|1\d)\d_xmma_\w*?_tilesize)([1-9]\d*)x([1-9]\d*)", kernel.name):
        named = math.ceil(gemm.n / int(tile[1])) * math.ceil(gemm.m / int(tile[2])) * gemm.batch
        tiles = named if tiles <= at_once < named else tiles
    return tiles / at_once if tiles else None


def _paddable(gemm: Gemm) -> str:
    """More rows in all would put none of a grouped GEMM's groups into whole tiles."""
    return "nk" if gemm.groups else "mnk"


def _whole_tiles(size: int, aligned: int) -> list[int]:
    """The size in ever larger whole tiles, as far as that adds little to its aligned size."""
    rounded = (rounded_up(size, edge) for edge in _TILE_EDGES if size % _WHOLE_TILES)
    return [whole for whole in rounded if whole <= (1 + _MOST_GROWTH) * aligned]


def _cause(timing: Timing, best: Timing, padded: Sequence[Timing], card: Card) -> str:
    """Each cause is named only if it accounts for at least half of the saving."""
    half_us = _saved_us(timing, best) / 2
    if _alignment(timing.gemm) < ALIGNMENT_BYTES and _saved_us(timing, padded[0]) >= half_us:
        return "alignment"
    before, after = waves(timing, card), waves(best, card)
    if before and after and before > 1:
        filled_before, filled_after = before / math.ceil(before), after / math.ceil(after)
        if stats.median(timing.samples_us) * (1 - filled_before / filled_after) >= half_us:
            return "a last partial wave"
    if not (timing.kernels and best.kernels):
        return "unknown"
    if timing.kernel_name != best.kernel_name:
        return "a change of kernel"
    return "alignment or partial tiles" if _alignment(best.gemm) > _alignment(timing.gemm) else "partial tiles"


def _in_whole_tiles_for_free(gemm: Gemm, padded: Gemm) -> bool:
    sizes = [(getattr(gemm, name), getattr(padded, name)) for name in "mnk"]
    return all(new == old or (new % _TILE_EDGES[0] == 0 and new <= (1 + _FREE_GROWTH) * old) for old, new in sizes)


def _saved_us(timing: Timing, padded: Timing) -> float:
    return stats.median(timing.samples_us) - stats.median(padded.samples_us)


def _resized(gemm: Gemm, sizes: dict[str, int]) -> Gemm | None:
    """A leading dimension stays if it is aligned and long enough."""
    strides: dict[str, int | None] = {}
    for name, length, step in zip(_STRIDES, _row_lengths(gemm), _steps(gemm), strict=True):
        stride = rounded_up(getattr(gemm, name) or 0, step)
        strides[name] = stride if stride > sizes[length] else None
    if max(*sizes.values(), *(stride or 0 for stride in strides.values())) > MAX_DIMENSION:
        return None
    return gemm.replace(**sizes, **strides)


def _row_lengths(gemm: Gemm) -> tuple[str, str, str]:
    """Which of m, n and k is the length of a stored row of A, B and C."""
    return "k" if gemm.layout[0] == "N" else "m", "n" if gemm.layout[1] == "N" else "k", "n"


def _steps(gemm: Gemm) -> list[int]:
    return [ALIGNMENT_BYTES // width for width in gemm.widths]


def _alignment(gemm: Gemm) -> int:
    """The largest power of two, up to a cache line, at whose multiples every row starts and ends."""
    rows = zip(gemm.storage, gemm.widths, strict=True)
    return math.gcd(_CACHE_LINE_BYTES, *(math.gcd(length, stride) * width for (_, length, stride), width in rows))

"""The choice among the ways to run a GEMM with one of our kernels, by the estimates of cost.py."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterable, Iterator
from typing import get_args

from gemmscope.core.base import Refusal
from gemmscope.core.conditions import Card
from gemmscope.core.gemm import Gemm, Layout
from gemmscope.core.registry import Capability, why_unavailable
from gemmscope.gpu.protocol import Build
from gemmscope.library.cost import estimated_us
from gemmscope.library.families import FAMILIES
from gemmscope.library.schedule import Plan, split, streamed, transposed, whole
from gemmscope.library.variants import Variant, compensated_variants, grouped_variants, variants

_MAX_TILES = 2**31 - 1
_MAX_PARTIAL_BYTES = 48 * 2**20
# Past this many waves, an unfilled last one costs less than stream-K does.
_MOST_STREAMED_WAVES = 8
_MOST_SHARES_PER_LAST_TILE = 4
# One block adds up a tile's shares, so split-K takes over from there.
_MOST_SHARES_PER_F64_TILE = 8
# Tiles of 256 rows do not overlap their stores with the next main loop, and gained nothing over more waves.
_HIGHEST_TILE, _MOST_WAVES_OF_HIGHEST = 256, 4
# By the blocks in a cluster. The GPCs differ from one H100 to the next, so these are on the safe side.
_SMS_LEFT_BY_CLUSTERS = {4: 12, 8: 20}
# With groups. In so few waves the blocks cannot drift far apart, and a call needs no counter.
_MOST_WAVES_IN_TURNS = 2
_LEAST_TRANSPOSED_SIDE = 128
# With a shorter K SGEMM rounds too seldom for the parts to match it, and a longer one overflows an int as parts.
_HYBRID_DEPTHS = range(128, 2**29)
# On fewer rows or columns cuBLAS adds in a tree, which the tensor cores' truncation cannot match.
_HYBRID_LEAST_SIDE = 64
# Below this many elements of C cuBLAS splits K: see kernels/common/compensated.cuh.
_COMPENSATED_ELEMENTS = 2**20
# From this many terms in all, its pieces of K are mostly too long to be more accurate than hybrid's runs.
LARGE_HYBRID_TERMS = 2**30
# Below this K, SGEMM rounds so seldom that hybrid's runs have to be compensated whatever the size of C.
LARGE_HYBRID_K = 256
# Their FP16 tensor cores have 16 times the FP32 rate. Most others have 2 to 4 times, and hybrid needs three products.
HYBRID_FASTER_ON = ((8, 0), (9, 0))


@functools.lru_cache(maxsize=4096)
def plan(gemm: Gemm, sm_count: int, capability: Capability) -> Plan:
    """The option that should finish first on a GPU with that many SMs."""
    if gemm.kernel == "cublas":
        raise Refusal("cuBLAS chooses its own kernels, so gemmscope has no plan for it")
    if reason := why_unavailable(gemm.kernel, gemm.dtype, capability):
        raise Refusal(reason)
    if gemm.sms and gemm.sms > sm_count:
        raise Refusal(f"sms={gemm.sms} is more than the {sm_count} SMs of this GPU")
    best = min(options(gemm, gemm.sms or sm_count, capability), key=estimated_us, default=None)
    if not best:
        raise Refusal(f"this GPU has too little shared memory for a small-footprint {gemm.kernel} {gemm.dtype} kernel")
    if best.tiles > _MAX_TILES:
        raise Refusal(f"{gemm} has {best.tiles:,} tiles, and a kernel takes at most {_MAX_TILES:,}")
    return best


def builds(gemms: Iterable[Gemm], card: Card) -> list[Build]:
    """The kernels that these GEMMs would launch."""
    needed: dict[Variant, None] = {}
    for gemm in gemms:
        with contextlib.suppress(Refusal):
            chosen = plan(gemm, card.sm_count, card.capability)
            needed |= dict.fromkeys(part.variant for part in (chosen, chosen.fallback) if part)
    return [Build(variant.source, variant.entry, variant.defines()) for variant in needed]


def without_tensor_cores(gemm: Gemm, sms: int, capability: Capability, fallback: bool = False) -> Plan:
    """hybrid's plain FP32: for the whole GEMM, or as the `fallback` for the elements that need it."""
    as_sgemm = fallback and not _is_compensated(gemm)
    plain = _sgemm_variants(gemm.layout, capability) if as_sgemm else compensated_variants(gemm.layout)
    short_runs = gemm.k < _HYBRID_DEPTHS.start
    builds = (dataclasses.replace(variant, fallback=fallback, short_runs=short_runs) for variant in plain)
    return min((option for build in builds for option in _schedules(gemm, build, sms, capability)), key=estimated_us)


def large_hybrid_variants(capability: Capability) -> list[Variant]:
    """Every build that hybrid's plans use, fallbacks included, from LARGE_HYBRID_TERMS and LARGE_HYBRID_K on."""
    builds = variants("hybrid", "f32", "NT", capability)
    for layout in get_args(Layout):
        for variant in _sgemm_variants(layout, capability):
            alignments = (True,) if all(variant.k_major) else (True, False)
            builds += [dataclasses.replace(variant, fallback=True, inputs_aligned=aligned) for aligned in alignments]
    return builds + [dataclasses.replace(build, stream_k=True) for build in builds if "stream" in build.tiling.cuts]


def _sgemm_variants(layout: Layout, capability: Capability) -> list[Variant]:
    """simt's fastest tiling, and its fastest with stream-K. With more, `use_hybrid` would take longer to start."""
    return variants("simt", "f32", layout, capability)[:2]


def _is_compensated(gemm: Gemm) -> bool:
    elements = gemm.m * gemm.n * gemm.batch
    return elements < _COMPENSATED_ELEMENTS and elements * gemm.k < LARGE_HYBRID_TERMS


def options(gemm: Gemm, sms: int, capability: Capability) -> Iterator[Plan]:
    """Every way that is worth an estimate."""
    if gemm.groups:
        grouped = grouped_variants(gemm.kernel, gemm.dtype, gemm.layout, capability)
        for build in grouped:
            if sms % build.tiling.cluster_blocks == 0:
                in_turns = whole(gemm, build, sms, capability)
                yield dataclasses.replace(in_turns, claims=in_turns.tiles > _MOST_WAVES_IN_TURNS * sms)
        return
    fitting = variants(gemm.kernel, gemm.dtype, gemm.layout, capability, gemm.slim)
    family = FAMILIES[gemm.kernel]
    if not family.in_parts:
        for variant in fitting:
            yield from _schedules(gemm, variant, sms, capability)
        if family.tma_stores:
            yield from _transposed_schedules(gemm, sms, capability)
    elif gemm.k not in _HYBRID_DEPTHS or min(gemm.m, gemm.n) < _HYBRID_LEAST_SIDE:
        yield without_tensor_cores(gemm, sms, capability)
    else:
        if _is_compensated(gemm) or gemm.k < LARGE_HYBRID_K:
            fitting = [dataclasses.replace(variant, compensated=True) for variant in fitting if variant.tiling.n <= 64]
        fallback = without_tensor_cores(gemm, sms, capability, fallback=True)
        for variant in fitting:
            for option in _schedules(gemm, variant, sms, capability):
                yield dataclasses.replace(option, fallback=fallback)


def _transposed_schedules(gemm: Gemm, sms: int, capability: Capability) -> Iterator[Plan]:
    """Tiles are 64, 128 or more rows by any multiple of 16 columns, so C's transpose may fill the waves better."""
    if gemm.slim or gemm.dtype == "fp8" or gemm.m == gemm.n or min(gemm.m, gemm.n) <= _LEAST_TRANSPOSED_SIDE:
        return
    for variant in variants(gemm.kernel, gemm.dtype, transposed(gemm).layout, capability):
        if variant.tiling.m >= _LEAST_TRANSPOSED_SIDE:
            turned = _schedules(gemm, dataclasses.replace(variant, transposed=True), sms, capability)
            # Only TMA's stores can transpose.
            yield from (option for option in turned if option.variant.c_aligned)


def _schedules(gemm: Gemm, variant: Variant, sms: int, capability: Capability) -> Iterator[Plan]:
    """The variant with K whole and, where that leaves SMs idle, with K cut up to fill them."""
    tiling = variant.tiling
    unsplit = whole(gemm, variant, sms, capability)
    if tiling.cluster > 1 and unsplit.oriented.m <= tiling.m:
        return
    if tiling.cluster_blocks in _SMS_LEFT_BY_CLUSTERS:
        if _suits_large_clusters(unsplit):
            yield unsplit
        return
    if sms % tiling.cluster_blocks or (tiling.tma_source and gemm.blocks):
        return
    if tiling.m == _HIGHEST_TILE and not _suits_highest_tiles(unsplit):
        return
    yield unsplit
    if variant.kernel == "wgmma":
        yield from _with_whole_lines(unsplit)
    # hybrid's launches finish C themselves, and its fallback writes only some of it.
    if "split" in tiling.cuts and not variant.family.in_parts and not variant.fallback:
        yield from _split_k(unsplit)
    # A stream that shares the GPU keeps whole tiles, which is what its timestamps are read as.
    if "stream" in tiling.cuts and not (gemm.blocks or gemm.slim):
        yield from _stream_k(unsplit)


def _suits_large_clusters(unsplit: Plan) -> bool:
    """A cluster lies within one GPC, so large ones leave SMs over. They are for a single wave on the whole GPU."""
    room = unsplit.sms - _SMS_LEFT_BY_CLUSTERS[unsplit.variant.tiling.cluster_blocks]
    straddled = any(x and not copied for x, copied in zip(_straddles(unsplit.oriented), unsplit.repacked, strict=True))
    return straddled and not unsplit.gemm.sms and unsplit.tiles <= room


def _suits_highest_tiles(unsplit: Plan) -> bool:
    """They load least for their arithmetic, which pays where loads are slow."""
    return any(_straddles(unsplit.oriented)) and unsplit.tiles <= _MOST_WAVES_OF_HIGHEST * unsplit.sms


def _straddles(gemm: Gemm) -> list[bool]:
    """For A and B, whether their long rows straddle cache lines."""
    return [stride * gemm.widths[0] % 128 > 0 and columns >= 512 for _, columns, stride in gemm.storage[:2]]


def _with_whole_lines(unsplit: Plan) -> Iterator[Plan]:
    """TMA loads rows that straddle cache lines at half the rate, so a copy of the smaller input or both may pay."""
    gemm = unsplit.oriented
    straddles = _straddles(gemm)
    for wanted in ((True, True), (gemm.m <= gemm.n, gemm.m > gemm.n)):
        a, b = (needed or (x and y) for needed, x, y in zip(unsplit.repacked, wanted, straddles, strict=True))
        if (a, b) != unsplit.repacked:
            yield dataclasses.replace(unsplit, repacked=(a, b))


def _split_k(unsplit: Plan) -> Iterator[Plan]:
    for blocks in range(1, unsplit.blocks_per_sm + 1):
        splits = min(unsplit.sms * blocks // unsplit.tiles, unsplit.k_tiles)
        if splits > 1 and (option := split(unsplit, splits)).partial_bytes <= _MAX_PARTIAL_BYTES:
            yield option


def _stream_k(unsplit: Plan) -> Iterator[Plan]:
    tiles, sms = unsplit.tiles, unsplit.sms
    wave = sms * (1 if unsplit.gemm.sms else unsplit.blocks_per_sm)
    waves, rest = divmod(tiles, wave)
    if not rest or waves >= _MOST_STREAMED_WAVES:
        return
    if waves:
        most = _MOST_SHARES_PER_LAST_TILE * rest
        cuts = [(rest + wave, wave), (rest, min(wave, most)), (rest, min(wave // rest * rest, most))]
    else:
        # A whole number of shares to a tile keeps the blocks in step along K, so they share their loads in L2.
        cuts = [(tiles, shares) for shares in (wave, sms, 2 * tiles, wave // tiles * tiles, sms // tiles * tiles)]
    if unsplit.variant.tiling.tma_source:
        cuts = [(count, min(shares, _MOST_SHARES_PER_F64_TILE * count)) for count, shares in cuts]
    for count, shares in dict.fromkeys(cuts):
        if 0 < shares <= wave and (count < shares or count > wave) and count * unsplit.k_tiles <= _MAX_TILES // 2:
            option = streamed(unsplit, count, shares)
            if 2 <= option.share_length != option.k_tiles:
                yield option

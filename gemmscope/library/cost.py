"""A model of the GPU: how long a plan takes. It only weighs plans against each other, and is never shown.

The busiest SM works through its K tiles at the pace of whichever is slowest: the arithmetic, the loads from L2, or
their latency. The whole can be no faster than DRAM. Starting, storing and adding up the pieces of K come on top.
The constants are a least-squares fit to timings on Hopper: tests/library/fit_costs.py has the method.
"""

import math
from typing import NamedTuple

from gemmscope.core.integers import ceil_div, rounded_up
from gemmscope.core.registry import INPUT_BYTES
from gemmscope.library.schedule import Plan

_LINE_BYTES, _SECTOR_BYTES = 128, 32
_MEGA = 1e6
_HALF_MISSED_BYTES = 30 * _MEGA
# Where no group has more rows than this, DRAM gives B about 4% slower to tiles of 256 columns than to narrow ones.
_DECODE_ROWS, _DRAM_LOSS_PER_COLUMN = 64, 0.04 / 256


class TmaCosts(NamedTuple):
    """In microseconds. An area is in tiles of 128×128, and a row is 128 bytes of a K tile."""

    launch: float = 2
    cluster_launch: float = 0.0944
    k_tile_per_area: float = 0.189
    power: float = 0.283
    """How much slower the clock is when all SMs multiply."""
    shared_memory_row: float = 0.00053
    loaded_row: float = 0.00013
    crowded_row: float = 0.00046
    """More for each row when all SMs load."""
    received_row: float = 0.000296
    straddled_line: float = 1.28
    straddled_sector: float = 1.7
    """Both as a share of a row's time."""
    latency: float = 0.965
    cluster_latency: float = 0.158
    issue: float = 0.082
    energy_row: float = 5.02e-05
    """Loads draw power too, which lowers the clock."""
    third_consumer: float = 0.0181
    next_tile: float = 0.419
    next_tile_per_area: float = 0.377
    last_tile_per_area: float = 1.01
    dram_megabyte: float = 0.319
    stream_k: float = 1.16
    stream_k_per_area: float = 2.04
    contributor: float = 0.349
    contributor_per_area: float = 0.461
    out_of_step_megabyte: float = 0.317
    split_k: float = 2.14
    partial_megabyte: float = 0.217
    copy: float = 1.78
    copied_megabyte: float = 0.669
    sharpness: float = 11.5
    dram_sharpness: float = 3.6
    large_cluster_launch: float = 0.161
    far_megabyte: float = 0.034
    reread_megabyte: float = 0.337
    transposed_megabyte: float = 0.115
    undeferred_per_area: float = 0.33


class PipelineCosts(NamedTuple):
    """In microseconds, as above."""

    launch: float = 1.68
    next_tile: float = 0
    next_tile_per_area: float = 3.3
    loaded_row: float = 0.0008
    straddled_line: float = 0.02
    straddled_sector: float = 2.4
    latency: float = 0.35
    dram_megabyte: float = 0.7
    out_of_step_megabyte: float = 0.1
    sharpness: float = 2.5
    stream_k_slowdown: float = 0.025
    stream_k: float = 0.4
    stream_k_per_area: float = 6
    contributor: float = 0.3
    contributor_per_area: float = 2
    split_k: float = 2.1
    partial_megabyte: float = 0.24
    copy: float = 1
    copied_megabyte: float = 0.6
    crowded_row: float = 0
    odd_megabyte: float = 0


_WGMMA = TmaCosts()
# Tiles that load much for their arithmetic lose more with groups than without, and finding a tile takes longer.
_GROUPED = _WGMMA._replace(crowded_row=0.0008, next_tile=1)
_HYBRID = TmaCosts(
    launch=3.11, cluster_launch=0.24, k_tile_per_area=0.38, power=0.264, shared_memory_row=0.00104,
    loaded_row=0.00125, crowded_row=0, received_row=0.000329, latency=1.18, cluster_latency=0.777,
    energy_row=0.0003, third_consumer=0, next_tile=0.324, next_tile_per_area=0.2, last_tile_per_area=0.867,
    dram_megabyte=0.326, stream_k=1.3, stream_k_per_area=3.18, contributor=0.157, contributor_per_area=0.0365,
    out_of_step_megabyte=0.0373, copy=4.91, copied_megabyte=0.526, sharpness=24, dram_sharpness=1.12,
    straddled_line=0, straddled_sector=0, issue=0.0877, far_megabyte=0, reread_megabyte=0,
)  # fmt: skip
_PIPELINE = PipelineCosts()
_MMA_F64 = PipelineCosts(
    launch=2.88, next_tile_per_area=1.77, loaded_row=0.00137, straddled_line=0.0497, straddled_sector=1.96,
    latency=0.61, dram_megabyte=0.596, out_of_step_megabyte=0.272, sharpness=5.01, stream_k_slowdown=0.0327,
    stream_k=0.356, stream_k_per_area=9.68, contributor=0.25, contributor_per_area=0.933, split_k=1.65,
    partial_megabyte=0.323, copy=1.04, copied_megabyte=0.749, crowded_row=0.000545, odd_megabyte=0.482,
)  # fmt: skip
_MMA_F64_TMA = _MMA_F64._replace(
    launch=3.72, next_tile_per_area=0.738, loaded_row=0.00074, straddled_sector=1.44, latency=0.759,
    dram_megabyte=0.33, out_of_step_megabyte=0.139, sharpness=2.36, stream_k_slowdown=0, stream_k=0.183,
    stream_k_per_area=6.15, contributor=0.172, contributor_per_area=0.763, copy=0.815, copied_megabyte=0.725,
    crowded_row=0.00034, odd_megabyte=0.255,
)  # fmt: skip
_BY_SOURCE = {"mma_f64.cu": _MMA_F64, "mma_f64_tma.cu": _MMA_F64_TMA}
_SIMT_F32 = PipelineCosts(
    launch=1.86, next_tile_per_area=3.52, loaded_row=0.00016, straddled_sector=2.19, latency=0.221,
    dram_megabyte=0.818, out_of_step_megabyte=0.0837, sharpness=2.14, stream_k_slowdown=0.0174,
    stream_k_per_area=2.34, contributor=0.381, contributor_per_area=2.92, split_k=2.22, partial_megabyte=0.268,
)  # fmt: skip
_CLOCKS_PER_US = 1980


class Demand(NamedTuple):
    """What a plan asks of the GPU. Counts are for the busiest SM."""

    whole_tiles: float
    shares: float
    k_tiles: float
    resident: float
    """Blocks at a time."""
    busy: float
    """The share of all SMs' time that they have work."""
    area: float
    consumers: float
    stages: float
    clustered: float
    large_cluster: float
    """1 for four blocks, and 2 for eight."""
    shared_memory_rows: float
    received_rows: float
    loaded_rows: float
    straddled_lines: float
    straddled_sectors: float
    """Those four for one K tile."""
    dram_megabytes: float
    out_of_step_megabytes: float
    """Loads of stream-K's shares, which lie at different K and so find little of each other's in L2."""
    far_megabytes: float
    """Loads that several blocks want from DRAM at once are slower, unless those blocks are neighbours."""
    reread_megabytes: float
    """What later waves load that earlier ones have loaded too."""
    transposed_megabytes: float
    """Of C, in stores of only 32 bytes."""
    undeferred_area: float
    """Of the tiles that are too high for their stores to wait for the next one's main loop."""
    odd_megabytes: float
    """Of C, where an odd leading dimension halves its stores and no other block on the SM hides them."""
    contributors: float
    """To one of stream-K's tiles."""
    splits: float
    partial_megabytes: float
    copies: float
    copied_megabytes: float
    arithmetic_us: float
    """For the kernels without wgmma, at their tiling's rates."""


def estimated_us(plan: Plan) -> float:
    return time_us(demand(plan), costs_of(plan))


def costs_of(plan: Plan) -> TmaCosts | PipelineCosts:
    if plan.variant.grouped:
        return _GROUPED
    if plan.variant.source in _BY_SOURCE:
        return _BY_SOURCE[plan.variant.source]
    if plan.variant.tma:
        return _HYBRID if plan.fallback else _WGMMA
    return _SIMT_F32 if (plan.gemm.kernel, plan.gemm.dtype) == ("simt", "f32") else _PIPELINE


def time_us(d: Demand, cost: TmaCosts | PipelineCosts) -> float:
    return _tma_us(d, cost) if isinstance(cost, TmaCosts) else _pipeline_us(d, cost)


def _tma_us(d: Demand, cost: TmaCosts) -> float:
    rows = _weighted_rows(d, cost)
    arithmetic = cost.k_tile_per_area * d.area * (1 + cost.power * d.busy + cost.third_consumer * (d.consumers > 2))
    k_tile = _slowest(
        cost.sharpness,
        arithmetic + cost.energy_row * rows * d.busy,
        cost.shared_memory_row * d.shared_memory_rows,
        (cost.loaded_row + cost.crowded_row * d.busy) * rows + cost.received_row * d.received_rows,
        (cost.latency + cost.cluster_latency * d.clustered) / (d.stages - 1),
        cost.issue,
    )
    main_loop = d.k_tiles * k_tile + (d.whole_tiles + d.shares) * (cost.next_tile + cost.next_tile_per_area * d.area)
    launch = cost.launch + cost.cluster_launch * d.clustered + cost.large_cluster_launch * d.large_cluster
    ends = launch + cost.last_tile_per_area * d.area
    stalls = cost.far_megabyte * d.far_megabytes + cost.reread_megabyte * d.reread_megabytes
    stalls += cost.transposed_megabyte * d.transposed_megabytes + cost.undeferred_per_area * d.undeferred_area
    return _slowest(cost.dram_sharpness, main_loop, _dram_us(d, cost)) + ends + stalls + _other_steps_us(d, cost)


def _pipeline_us(d: Demand, cost: PipelineCosts) -> float:
    arithmetic = d.arithmetic_us * (1 + cost.stream_k_slowdown * (d.shares > 0))
    loads = (cost.loaded_row + cost.crowded_row * d.busy**4) * _weighted_rows(d, cost) * d.k_tiles
    latency = cost.latency / (d.stages - 1) * d.k_tiles / d.resident
    main_loop = _slowest(cost.sharpness, arithmetic, loads, latency, _dram_us(d, cost))
    tiles = (d.whole_tiles + d.shares) * (cost.next_tile + cost.next_tile_per_area * d.area)
    return cost.launch + main_loop + tiles + cost.odd_megabyte * d.odd_megabytes + _other_steps_us(d, cost)


def demand(plan: Plan) -> Demand:
    gemm, variant, tiling = plan.oriented, plan.variant, plan.variant.tiling
    whole, shares, k_tiles_each = plan.whole_tiles, plan.shares, plan.k_tiles
    own_whole, own_shares = ceil_div(whole, plan.sms), ceil_div(shares, plan.sms)
    k_tiles = own_whole * k_tiles_each + own_shares * plan.share_length

    rows_per_line = tiling.k * INPUT_BYTES[variant.element] / _LINE_BYTES
    rows_of_a = gemm.m / plan.tiles_of_c[0] if gemm.groups else min(gemm.m, tiling.m)
    received = rows_of_a * rows_per_line, min(gemm.n, tiling.n) * rows_per_line
    if variant.tma and not variant.k_major[1]:
        received = received[0], rounded_up(tiling.n, tiling.k)
    loaded = received[0] / tiling.cluster_n, received[1] / tiling.cluster
    pitches = [
        _LINE_BYTES if repacked or plan.fallback else stride * gemm.widths[0]
        for (_, _, stride), repacked in zip(gemm.storage, plan.repacked, strict=False)
    ]

    def straddling(size: int) -> float:
        return sum(rows * (1 - math.gcd(pitch, size) / size) for rows, pitch in zip(loaded, pitches, strict=True))

    in_step = not shares or k_tiles_each % plan.share_length < 2 or -k_tiles_each % plan.share_length < 4
    contributors = ceil_div(k_tiles_each, plan.share_length) + (not in_step) if shares else 0
    copied, area = sum(plan.repacked_bytes), tiling.m * tiling.n / 128**2
    dram_loss = _DRAM_LOSS_PER_COLUMN * tiling.n if gemm.groups and max(gemm.group_sizes) <= _DECODE_ROWS else 0
    return Demand(
        whole_tiles=own_whole,
        shares=own_shares,
        k_tiles=k_tiles,
        resident=min(plan.blocks_per_sm, ceil_div(plan.grid, plan.sms)),
        busy=(whole + plan.streamed_tiles) * k_tiles_each / (k_tiles * plan.sms),
        area=area,
        consumers=tiling.m / 64,
        stages=tiling.stages,
        clustered=tiling.cluster_blocks > 1,
        large_cluster=max(0, math.log2(tiling.cluster_blocks) - 1),
        shared_memory_rows=tiling.m / 64 * (64 + tiling.n),
        received_rows=sum(received),
        loaded_rows=sum(loaded),
        straddled_lines=straddling(_LINE_BYTES),
        straddled_sectors=straddling(_SECTOR_BYTES),
        dram_megabytes=gemm.moved_bytes * (1 + dram_loss) / _MEGA,
        out_of_step_megabytes=0 if in_step else _out_of_step_bytes(plan, loaded) / _MEGA,
        far_megabytes=0 if gemm.groups else _far_bytes(plan) / _MEGA,
        reread_megabytes=0 if gemm.groups else _reread_bytes(plan) / _MEGA,
        transposed_megabytes=variant.transposed * gemm.operand_bytes[2] / _MEGA,
        undeferred_area=(tiling.m > 16 * tiling.warps_m) * own_whole * area,
        odd_megabytes=gemm.storage[2][2] % 2 * (plan.blocks_per_sm == 1) * gemm.operand_bytes[2] / _MEGA,
        contributors=contributors,
        splits=variant.split_k,
        partial_megabytes=plan.partial_bytes / _MEGA if variant.split_k else 0,
        copies=copied > 0,
        copied_megabytes=copied / _MEGA,
        arithmetic_us=_arithmetic_us(plan, own_whole, own_shares),
    )


def _out_of_step_bytes(plan: Plan, loaded_rows: tuple[float, float]) -> float:
    """Beyond the first reading of each input, and only as far as that input outgrows L2."""
    total = 0.0
    for size, rows in zip(plan.oriented.operand_bytes[:2], loaded_rows, strict=True):
        again = plan.streamed_tiles * plan.k_tiles * rows * _LINE_BYTES - size * plan.streamed_tiles / (
            plan.whole_tiles + plan.streamed_tiles
        )
        total += max(0, again) * size**2 / (size**2 + _HALF_MISSED_BYTES**2)
    return total


def _far_bytes(plan: Plan) -> float:
    """Each input, once for every doubling of its readers. Those of B are neighbours, unless clusters lie along N."""
    gemm, tiling = plan.oriented, plan.variant.tiling
    readers_of_a = ceil_div(gemm.n, tiling.n) / tiling.cluster_n
    readers_of_b = ceil_div(gemm.m, tiling.m) / tiling.cluster if tiling.cluster_n > 1 else 1
    inputs = zip(gemm.operand_bytes, (readers_of_a, readers_of_b), plan.repacked, strict=False)
    return sum(size * math.log2(max(1, readers)) for size, readers, copied in inputs if not copied)


def _reread_bytes(plan: Plan) -> float:
    """A wave is a patch of C, as `locate_tile` in kernels/common/problem.cuh lays it out."""
    (rows, columns), tiling, grid = plan.tiles_of_c, plan.variant.tiling, plan.grid
    waves = (plan.whole_tiles + plan.streamed_tiles) / plan.splits / grid
    height = min(rows, tiling.band * tiling.cluster)
    a, b, _ = plan.oriented.operand_bytes
    a_share, b_share = height / rows, min(1, grid / height / columns)
    # A wave that is larger than one matrix of a batch reads each input once.
    return max(0, waves / plan.gemm.batch * (a * a_share + b * b_share) - a - b)


def _arithmetic_us(plan: Plan, whole_tiles: int, shares: int) -> float:
    tiling, resident = plan.variant.tiling, 1 if plan.grid <= plan.sms else plan.blocks_per_sm
    k_tile_flop = 2 * tiling.m * tiling.n * tiling.k
    clocks = 0.0
    for blocks, k_tiles in ((whole_tiles, plan.k_tiles), (shares, plan.share_length)):
        # The last block may have the SM to itself, and too few warps to hide their waits.
        lone = blocks if resident == 1 else int(blocks % resident == 1)
        clocks += k_tiles * k_tile_flop * ((blocks - lone) / tiling.rate + lone / (tiling.lone_rate or tiling.rate))
    return clocks / _CLOCKS_PER_US


def _weighted_rows(d: Demand, cost: TmaCosts | PipelineCosts) -> float:
    return d.loaded_rows + cost.straddled_line * d.straddled_lines + cost.straddled_sector * d.straddled_sectors


def _dram_us(d: Demand, cost: TmaCosts | PipelineCosts) -> float:
    return cost.dram_megabyte * d.dram_megabytes + cost.out_of_step_megabyte * d.out_of_step_megabytes


def _other_steps_us(d: Demand, cost: TmaCosts | PipelineCosts) -> float:
    """Copying the inputs, and adding up the pieces of K."""
    stream_k = (d.shares > 0) * (cost.stream_k + cost.stream_k_per_area * d.area)
    stream_k += d.contributors * (cost.contributor + cost.contributor_per_area * d.area)
    split_k = d.splits * cost.split_k + cost.partial_megabyte * d.partial_megabytes
    return stream_k + split_k + d.copies * cost.copy + cost.copied_megabyte * d.copied_megabytes


def _slowest(sharpness: float, *times: float) -> float:
    """A maximum with a soft corner: two limits that are close do not overlap perfectly."""
    return sum(time**sharpness for time in times) ** (1 / sharpness)

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gemmscope.core.base import Refusal
from gemmscope.core.gemm import Gemm
from gemmscope.core.registry import INPUT_BYTES, KERNELS, why_unavailable
from gemmscope.library.plan import LARGE_HYBRID_K, LARGE_HYBRID_TERMS, large_hybrid_variants, plan
from gemmscope.library.variants import shared_limit, variants

HOPPER = (9, 0)
RUNNABLE = [
    (kernel, dtype, capability)
    for kernel, entry in KERNELS.items()
    for dtype in entry.oldest
    for capability in [(7, 0), (7, 5), (8, 0), (8, 6), (8, 9), HOPPER, (10, 0), (12, 0)]
    if kernel != "cublas" and not why_unavailable(kernel, dtype, capability)
]
sizes = st.integers(1, 300) | st.integers(1, 100_000)


def on_h100(notation):
    return plan(Gemm.parse(notation), 132, HOPPER)


@given(
    st.sampled_from(RUNNABLE),
    st.tuples(sizes, sizes, sizes),
    st.sampled_from(["NN", "NT", "TN", "TT"]),
    st.integers(1, 9),
    st.integers(1, 200),
)
def test_every_plan_covers_the_problem_and_fits_the_gpu(runnable, size, layout, batch, sm_count):
    (kernel, dtype, capability), (m, n, k) = runnable, size
    gemm = Gemm(kernel=kernel, dtype=dtype, m=m, n=n, k=k, layout="NT" if dtype == "fp8" else layout, batch=batch)
    chosen = plan(gemm, sm_count, capability)
    tiling = chosen.variant.tiling

    assert chosen.variant.shared_bytes <= shared_limit(capability)
    assert (chosen.whole_tiles + chosen.streamed_tiles) * tiling.m * tiling.n >= batch * m * n * chosen.splits
    assert chosen.shares * chosen.share_length >= chosen.streamed_tiles * chosen.k_tiles
    assert 1 <= chosen.grid <= chosen.tiles
    assert chosen.grid % tiling.cluster_blocks == chosen.tiles % tiling.cluster_blocks == 0
    assert (chosen.splits - 1) * chosen.split_length < chosen.depth <= chosen.splits * chosen.split_length
    assert chosen.split_length % tiling.k == 0
    assert chosen.variant.split_k == (chosen.splits > 1)

    width = INPUT_BYTES[dtype]
    for (_, columns, stride), repacked in zip(chosen.oriented.storage[:2], chosen.repacked_strides, strict=True):
        assert (repacked or stride) >= columns
        assert (repacked or stride) * width % 16 == 0 or kernel in ("naive", "simt", "hybrid")
    padded_copy = sum(batch * rows * (columns * width + 127) for rows, columns, _ in gemm.storage[:2])
    # hybrid also surveys each 1024 values of a line, and lists the doubts of each tile.
    notes = batch * ((m + n + 64) * (k // 1024 + 1) * 16 + (m // 64 + 1) * (n // 64 + 1) * 64) if chosen.fallback else 0
    assert chosen.scratch_bytes < padded_copy + notes + batch * (m + n) * 144 + 64e6


@pytest.mark.parametrize(
    ("notation", "entry", "launches"),
    [
        ("wgmma:bf16:8192", "wgmma_bf16_128x256", 1),
        ("wgmma:fp8:8192:scaling=block", "wgmma_fp8_128x256_by_block", 1),
        ("wgmma:bf16:3940x6144x16384:groups=8", "wgmma_bf16_128x256_grouped", 1),
        ("wgmma:bf16:5964x5120x8192:groups=16", "wgmma_bf16_128x256_grouped", 1),
        ("wgmma:bf16:712x3072x4096:groups=128:skew=1", "wgmma_bf16_64x64_grouped", 1),
        ("wgmma:f16:4095", "wgmma_f16_128x256", 2),
        ("wgmma:bf16:8192x50257x768", "wgmma_bf16_128x256", 1),
        ("simt:f32:4096:slim=yes", "simt_f32_128x64_slim", 1),
        ("simt:f32:2048", "simt_f32_128x128", 1),
        # Each of these would leave blocks of the largest tiling alone on their SMs.
        ("simt:f32:1024", "simt_f32_64x128", 1),
        ("simt:f32:2304", "simt_f32_128x64", 1),
        ("simt:f32:4096:sms=66", "simt_f32_64x128", 1),
        # 400 tiles are just over three waves.
        ("mma:f64:2560", "mma_f64_128x128_tma_streamk", 1),
        ("mma:f64:2560:blocks=1", "mma_f64_128x64", 1),
        ("wgmma:f16:4096:blocks=1", "wgmma_f16_128x256", 1),
        # Each fills one wave, where the next smaller tiles need two.
        ("wgmma:bf16:5600x848x2376", "wgmma_bf16_256x144", 1),
        ("mma:f64:1032x744x880", "mma_f64_96x64_tma", 1),
        ("simt:f32:354x2085x738", "simt_f32_64x96", 1),
        ("naive:f32:5x9x500000", "naive_f32_8x32", 1),
        ("hybrid:f32:5x9x500000", "simt_f32_64x64_splitk", 2),
        ("mma:f64:64x64x500000", "mma_f64_64x64_splitk", 2),
        ("mma:f64:64x64x500001", "mma_f64_64x64_splitk", 3),
    ],
)
def test_choices(notation, entry, launches):
    chosen = on_h100(notation)
    assert (chosen.variant.entry, chosen.launches) == (entry, launches)


@pytest.mark.parametrize(
    ("layout", "uneven"), [("NT", {(64, 96), (48, 128)}), ("NN", {(48, 128)}), ("TT", {(64, 96)}), ("TN", set())]
)
def test_without_tma_only_a_k_major_input_takes_a_side_that_is_no_power_of_two(layout, uneven):
    tiles = {(variant.tiling.m, variant.tiling.n) for variant in variants("simt", "f32", layout, HOPPER)}
    assert {(m, n) for m, n in tiles if (m * n).bit_count() > 1} == uneven


@pytest.mark.parametrize("capability", [(8, 0), HOPPER, (10, 0)])
def test_f64_loads_through_tma_on_hopper_alone(capability):
    assert plan(Gemm.parse("mma:f64:2560"), 132, capability).variant.tma == (capability == HOPPER)


@pytest.mark.parametrize("kernel", ["mma:f64", "wgmma:bf16", "hybrid:f32"])
def test_a_persistent_kernel_in_an_sm_partition_has_no_more_blocks_than_sms(kernel):
    gemm = Gemm.parse(f"{kernel}:4096").confined(64)
    assert plan(gemm, gemm.sms or 132, HOPPER).grid <= 64


@pytest.mark.parametrize("kernel", ["mma:f16", "mma:tf32", "simt:f64"])
def test_a_kernel_with_a_block_for_each_tile_is_not_told_of_an_sm_partition(kernel):
    assert Gemm.parse(f"{kernel}:4096").confined(64).sms is None


@pytest.mark.parametrize("sm_count", [20, 46, 108, 132, 170])
def test_a_long_k_fills_any_gpu(sm_count):
    assert plan(Gemm.parse("simt:f32:64x64x500000"), sm_count, (8, 6)).grid >= 0.95 * sm_count


@pytest.mark.parametrize(
    ("size", "by_copy_engine"),
    [("1008x64", True), ("1001x64", False), ("1001x64:ldc=1008", False), ("1008x64:ldc=1009", False)],
)
def test_the_copy_engine_writes_only_rows_of_whole_vectors(size, by_copy_engine):
    assert on_h100(f"wgmma:f16:4096x{size}").variant.c_aligned == by_copy_engine


@pytest.mark.parametrize(
    ("notation", "grid"),
    [
        ("simt:f32:4096:sms=66", 66),
        ("simt:f32:4096:blocks=2", 264),
        ("simt:f32:4096:sms=10:blocks=3", 30),
        ("simt:f32:4096:slim=yes", 132),
        ("wgmma:f16:4096:slim=yes", 132),
        ("wgmma:f16:4096:sms=33", 33),
        ("wgmma:f16:4096:sms=132", 132),
    ],
)
def test_limits_on_the_grid(notation, grid):
    assert on_h100(notation).grid == grid


@pytest.mark.parametrize("layout", ["NN", "NT", "TN", "TT"])
@pytest.mark.parametrize(
    "pair",
    [("wgmma:bf16", "simt:f32"), ("wgmma:f16", "simt:f32"), ("mma:f64", "simt:f32"), ("mma:f64", "simt:f64")],
)
def test_slim_pairs_fit_one_sm(pair, layout):
    both = [on_h100(f"{family}:4096:slim=yes:layout={layout}").variant for family in pair]
    warps_per_scheduler = [-(-variant.threads // 128) for variant in both]
    granted = [-(-variant.tiling.registers // 8) * 8 for variant in both]
    assert sum(warps * registers for warps, registers in zip(warps_per_scheduler, granted, strict=True)) <= 512
    assert sum(variant.shared_bytes + 1024 for variant in both) <= 228 * 1024


@pytest.mark.parametrize(
    ("notation", "capability", "cause"),
    [
        ("wgmma:f16:64", (8, 0), "compute capability 9.0"),
        ("simt:f32:64:sms=133", HOPPER, "132 SMs"),
        ("cublas:f32:64", HOPPER, "cuBLAS"),
        ("wgmma:fp8:64:layout=NN", HOPPER, "only the layout NT"),
        ("wgmma:fp8:64:slim=yes", HOPPER, "takes no slim in fp8"),
        ("wgmma:bf16:64:out=f32", HOPPER, "takes no out, which is a setting of cublas"),
        ("wmma:f16:64:slim=yes", (7, 5), "shared memory"),
        ("simt:f32:2147483647x2147483647x1", HOPPER, "tiles"),
    ],
)
def test_refusals(notation, capability, cause):
    with pytest.raises(Refusal, match=cause):
        plan(Gemm.parse(notation), 132, capability)


@pytest.mark.parametrize(
    ("capability", "blocks"), [((7, 0), 1), ((7, 5), 1), ((8, 0), 2), ((8, 6), 1), (HOPPER, 2), ((12, 0), 1)]
)
def test_shared_memory_limits_the_resident_blocks(capability, blocks):
    """The registers would allow two of these blocks everywhere, and each takes 49.5 KiB."""
    assert variants("simt", "f32", "NT", capability)[0].blocks_per_sm(capability) == blocks


@pytest.mark.parametrize("capability", [(8, 0), (9, 0)])
def test_use_hybrid_compiles_every_kernel_that_a_large_gemm_can_get(capability):
    compiled, rng = set(large_hybrid_variants(capability)), random.Random(0)
    for _ in range(100):
        m, n = (round(2 ** rng.uniform(6, 14)) for _ in "mn")
        k = max(LARGE_HYBRID_K, -(-LARGE_HYBRID_TERMS // (m * n))) + rng.choice([0, 1, 5000])
        gemm = Gemm(kernel="hybrid", dtype="f32", m=m, n=n, k=k, layout=rng.choice(["NN", "NT", "TN", "TT"]))
        chosen = plan(gemm, 132, capability)
        assert {chosen.variant, chosen.fallback.variant} <= compiled, gemm


@given(st.tuples(sizes, sizes, sizes), st.sampled_from(["NN", "NT"]), st.integers(1, 1024), st.integers(1, 200))
def test_a_grouped_plan_fits_the_gpu_and_leaves_no_sm_without_a_block(size, layout, groups, sm_count):
    m, n, k = size
    chosen = plan(Gemm(kernel="wgmma", dtype="bf16", m=m, n=n, k=k, layout=layout, groups=groups), sm_count, HOPPER)
    assert chosen.variant.grouped and chosen.splits == 1 and not chosen.shares
    assert chosen.variant.shared_bytes + 1024 <= shared_limit(HOPPER)
    assert min(chosen.tiles, sm_count) <= chosen.grid <= sm_count
    assert chosen.grid % chosen.variant.tiling.cluster_blocks == 0
    assert chosen.repacked_bytes[1] == 0 or chosen.repacked_bytes[1] >= groups * n * k * 2


def test_only_tma_reads_in_place_a_row_that_ends_inside_a_vector():
    ragged = "67x67x128:layout=TN:lda=72:ldb=72"
    assert on_h100(f"wgmma:f16:{ragged}").repacked == (False, False)
    assert on_h100(f"mma:f16:{ragged}").repacked == (True, True)
    assert not on_h100(f"simt:f32:{ragged}").variant.inputs_aligned
    assert not on_h100(f"hybrid:f32:{ragged}").fallback.variant.inputs_aligned


def test_only_a_layer_of_several_waves_needs_a_counter_for_its_claims():
    few, many = (on_h100(f"wgmma:bf16:{rows}x4096x4096:groups=8") for rows in (2, 32768))
    assert (few.claims, few.counter_bytes, many.claims, many.counter_bytes) == (False, 0, True, 4)


def test_experts_get_low_tiles_in_decode_and_large_ones_in_training():
    decode, training = (on_h100(f"wgmma:bf16:{rows}x4096x4096:groups=8").variant.tiling for rows in (16, 32768))
    assert (decode.m, training.m * training.n) == (64, 128 * 256)

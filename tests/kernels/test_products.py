"""Our kernels on the GPU, against NumPy in FP64."""

import os
import random
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from gemmscope.core.gemm import Gemm
from gemmscope.core.registry import KERNELS, OWN_KERNELS, why_unavailable
from gemmscope.library.plan import options, plan

pytestmark = pytest.mark.gpu

# FP8 has one layout and its scale factors, and so tests of its own.
OWN = [(kernel, dtype) for kernel in OWN_KERNELS for dtype in KERNELS[kernel].oldest if dtype != "fp8"]
LAYOUTS = ["NN", "NT", "TN", "TT"]
OLDER_CARDS = [(7, 0), (7, 5), (8, 0), (8, 6)]
STORED_AS = {"f64": np.float64, "f32": np.float32, "tf32": np.float32, "f16": np.float16, "bf16": np.uint16}
# The most that one element may be off, relative to its own size plus the typical one.
ROUNDING = {"f64": 1e-13, "f32": 2e-5, "tf32": 3e-3, "f16": 1e-3, "bf16": 5e-3}
GUARD_BYTES = 512


@pytest.fixture(autouse=True)
def exact_allocations():
    """Without CuPy's pool around them, compute-sanitizer sees where the arrays end."""
    import cupy

    with cupy.cuda.using_allocator(None):
        yield


@pytest.fixture(params=OWN, ids="_".join)
def family(request):
    from gemmscope.gpu.loader import capability

    kernel, dtype = request.param
    if reason := why_unavailable(kernel, dtype, capability()):
        pytest.skip(reason)
    return f"{kernel}:{dtype}"


def encode(values, dtype):
    if dtype == "bf16":
        return (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    return values.astype(STORED_AS[dtype])


def decode(stored, dtype):
    return ((stored.astype(np.uint32) << 16).view(np.float32) if dtype == "bf16" else stored).astype(float)


def assert_right(gemm, launches=1, **options):
    """Every element of C is right, and nothing else is written. The inputs' padding is NaN."""
    import cupy

    from gemmscope.work.own_gemm import OwnGemm

    rng = np.random.default_rng(gemm.flop)
    stored, exact = [], []
    for (rows, columns, stride), letter in zip(gemm.storage[:2], gemm.layout, strict=True):
        values = rng.standard_normal((gemm.batch, rows, stride))
        values[..., columns:] = np.nan
        stored.append(encode(values, gemm.dtype))
        matrices = decode(stored[-1], gemm.dtype)[..., :columns]
        exact.append(np.ascontiguousarray(matrices.mT if letter == "T" else matrices))
    blank = np.full(gemm.operand_bytes[2] + GUARD_BYTES, 0xFF, np.uint8)
    # BLAS does not promise padding after the last row.
    stored = [x.ravel()[: x.size - ld + columns] for x, (_, columns, ld) in zip(stored, gemm.storage, strict=False)]
    offsets = (elements * gemm.widths[0] for elements in (gemm.offset, gemm.offsetb, gemm.offsetc))
    a, b, c = (
        cupy.asarray(np.pad(array.ravel().view(np.uint8), (offset, 0)))[offset:]
        for array, offset in zip((*stored, blank), offsets, strict=True)
    )
    own = OwnGemm(gemm, SimpleNamespace(a=a, b=b, c=c), **options)
    for _ in range(launches):
        own.launch(cupy.cuda.Stream.null)

    result = c.get()
    rows = result[:-GUARD_BYTES].view(STORED_AS[gemm.dtype]).reshape(gemm.batch, gemm.m, -1)
    expected = exact[0] @ exact[1]
    error = np.abs(decode(rows[..., : gemm.n], gemm.dtype) - expected) / (np.abs(expected) + gemm.k**0.5)
    wrong = np.argwhere(~(error <= ROUNDING[gemm.dtype]))
    assert not len(wrong), f"{gemm} by {own.plan.variant.entry}: {len(wrong)} wrong, from {wrong[0]}"
    assert (rows[..., gemm.n :].copy().view(np.uint8) == 0xFF).all(), f"{gemm} wrote between the rows of C"
    assert (result[-GUARD_BYTES:] == 0xFF).all(), f"{gemm} wrote past the end of C"
    return own


def planned(gemm):
    from gemmscope.gpu.loader import capability, sm_count

    return plan(gemm, sm_count(), capability())


def compile_all(plans):
    """Fills the cache on every core: compiling takes far longer than these products do."""
    from gemmscope.gpu.compiler import architecture, compile_source
    from gemmscope.gpu.loader import capability

    arch = architecture(capability())
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        builds = {part.variant for chosen in plans for part in (chosen, chosen.fallback) if part}
        list(pool.map(lambda variant: compile_source(variant.source, variant.defines(), arch), builds))


def assert_all_right(plans):
    compile_all(plans)
    for chosen in plans:
        with mock.patch("gemmscope.work.own_gemm.plan", return_value=chosen):
            assert_right(chosen.gemm, launches=2)


def random_gemm(rng, family, layout):
    sizes = (rng.choice([1, rng.randint(2, 70), rng.randint(71, 600), 8 * rng.randint(1, 70)]) for _ in "mnk")
    gemm = Gemm.parse("{}:{}x{}x{}".format(family, *sizes))
    gemm = gemm.replace(layout=layout, batch=rng.choice([1, 1, 2, 5]), sms=rng.choice([None, 1, 2, 7]))
    strides = (columns + rng.choice([0, 0, 3, -columns % 8]) for _, columns, _ in gemm.storage)
    return gemm.replace(**dict(zip(("lda", "ldb", "ldc"), strides, strict=True)))


def test_random_shapes(family):
    rng = random.Random(family)
    gemms = [random_gemm(rng, family, layout) for layout in LAYOUTS for _ in range(4)]
    gemms += [Gemm.parse(f"{family}:{size}") for size in ("1", "1x70x70", "70x1x70", "70x70x1")]
    assert_all_right(list(map(planned, gemms)))


def test_every_tiling(family):
    """With K whole and cut up, and with ragged edges. The layouts, and C's rows aligned or not, take turns."""
    from gemmscope.gpu.loader import capability, sm_count

    kernel = family.partition(":")[0]
    # On few SMs each block takes several tiles; on more, K is cut up. The last is large enough for all of hybrid.
    cases = ["392x520x648:sms=4", "391x517x327:sms=4", "200x264x1160:sms=14", "130x136x1160:sms=64"]
    cases += ["248x264x648:sms=2:slim=yes"] if "slim" in KERNELS[kernel].keys else []
    cases += ["1030x1027x300:sms=14"] if kernel == "hybrid" else []
    # Large clusters need the whole GPU, and rows that straddle cache lines.
    cases += ["200x264x1160", "391x517x1032"] if kernel == "wgmma" else []
    found = {}
    for case in cases:
        for layout in LAYOUTS:
            gemm = Gemm.parse(f"{family}:{case}:layout={layout}")
            for option in options(gemm, gemm.sms or sm_count(), capability()):
                variant = option.variant
                kind = variant.entry, variant.tiling.cluster, variant.tiling.cluster_n, variant.compensated
                found.setdefault(kind, []).append(option)
    rng = random.Random(family)
    assert_all_right([rng.choice(same) for same in found.values()])


@pytest.mark.gpu(only=(9, 0))
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_cluster_whose_last_tile_lies_outside_c(layout):
    gemm = Gemm.parse(f"wgmma:bf16:264x264x200:layout={layout}")
    tilings = {(option.variant.tiling, option) for option in options(gemm, 132, (9, 0))}
    clustered = [option for tiling, option in tilings if tiling.cluster_blocks == 2 and tiling.m == tiling.n == 128]
    assert {option.tiles_of_c for option in clustered} == {(3, 4), (4, 3)}
    assert_all_right(clustered)


@pytest.mark.gpu(only=(9, 0))
@pytest.mark.parametrize("layout", LAYOUTS)
def test_transposed_tiles_with_a_batch_padded_rows_and_an_unaligned_input(layout):
    gemm = Gemm.parse(f"wgmma:f16:333x520x1160:layout={layout}:batch=2:ldc=544:offset=1:sms=14")
    turned = [option for option in options(gemm, 14, (9, 0)) if option.variant.transposed]
    chosen = [next(option for option in turned if option.variant.stream_k == cut) for cut in (False, True)]
    assert all(option.repacked[1] for option in chosen)
    assert_all_right(chosen)


def test_unaligned_addresses(family):
    for layout in ("NT", "TN"):
        assert_right(Gemm.parse(f"{family}:136x200x264:layout={layout}:offset=1:offsetb=3:offsetc=1"))


def test_several_bands_of_tiles(family):
    """The last band is lower than the others."""
    assert_right(Gemm.parse(f"{family}:4500x270x24:batch=2"))


def test_long_k_is_split(family):
    """naive keeps one running sum, whose rounding errors grow with K."""
    splits = not family.startswith("naive")
    chosen = assert_right(Gemm.parse(f"{family}:5x9x{500_000 if splits else 5000}")).plan
    assert (chosen.tiles > 1) == splits


def test_code_for_older_gpus(family):
    """Built as PTX for their architecture, with their tilings, and translated for this GPU by the driver."""
    from cuda.bindings import nvrtc

    from gemmscope.gpu.loader import capability

    known = nvrtc.nvrtcGetSupportedArchs()[1]
    cards = [card for card in OLDER_CARDS if card < capability() and 10 * card[0] + card[1] in known]
    cards = [card for card in cards if not why_unavailable(*family.split(":"), card)]
    if not cards:
        pytest.skip("not offered on older cards")
    # The driver takes a second over each, so the GPUs share the cases between them.
    sizes = ("503x517x331:sms=2:layout=NN", "65x69x5001:layout=TT", "503x517x331:sms=2:layout=TT", "70x70x170")
    for card, size in zip(cards, sizes, strict=False):
        assert_right(Gemm.parse(f"{family}:{size}"), ptx_for=card)


@pytest.mark.xdist_group("18 GB each")
@pytest.mark.parametrize("size", ["46400x46400x8", "46401x46401x3", "70000x8x32768", "64x70001x32768:layout=NN"])
def test_arrays_past_2_to_the_31_elements(family, size):
    import cupy

    from gemmscope.work.operands import Operands
    from gemmscope.work.own_gemm import OwnGemm

    gemm = Gemm.parse(f"{family}:{size}")
    assert max(rows * columns for rows, columns, _ in gemm.storage) > 2**31
    if sum(gemm.operand_bytes) + planned(gemm).scratch_bytes > 0.9 * cupy.cuda.runtime.memGetInfo()[0]:
        pytest.skip("too little GPU memory")
    operands = Operands(gemm)
    own = OwnGemm(gemm, operands)
    own.launch(cupy.cuda.Stream.null)
    assert operands.verify(gemm) < ROUNDING[gemm.dtype]


def test_timestamps_record_every_tile_of_every_launch(family):
    own = assert_right(Gemm.parse(f"{family}:1000x760x200:sms=4"), launches=2, stamps=True, stamped_launches=3)
    timestamps = own.read_stamps()
    first, second = (timestamps[timestamps["launch"] == launch] for launch in (0, 1))
    assert len(first) == len(second) == own.plan.tiles == len(timestamps) / 2
    assert set(first["block"]) == set(range(4))
    assert len(set(first["sm"])) == 4
    assert (timestamps["cycles"] > 0).all()
    assert (timestamps["start_ns"] <= timestamps["end_ns"]).all()
    assert first["end_ns"].max() <= second["start_ns"].min()


@pytest.mark.alone
@pytest.mark.gpu(only=(9, 0))
@pytest.mark.parametrize(
    "pair", [("wgmma:bf16", "simt:f32"), ("mma:f64", "simt:f32"), ("mma:f64", "simt:f64")], ids="+".join
)
def test_slim_kernels_share_sms(pair):
    from gemmscope.gpu import timer
    from gemmscope.gpu.loader import sm_count
    from gemmscope.work.operands import Operands
    from gemmscope.work.own_gemm import OwnGemm

    gemms = [Gemm.parse(f"{family}:4096:slim=yes") for family in pair]
    streams = [OwnGemm(gemm, Operands(gemm), stamps=True) for gemm in gemms]
    steps = [timer.Step(timer.plain_stream(index), stream.launch) for index, stream in enumerate(streams)]
    timer.warm(steps)
    for stream in streams:
        stream.operands.poison()
    timer.run(steps)

    for gemm, stream in zip(gemms, streams, strict=True):
        stream.operands.verify(gemm)
    timestamps = [stream.read_stamps() for stream in streams]
    for sm in range(sm_count()):
        here = [tiles[tiles["sm"] == sm] for tiles in timestamps]
        assert max(tiles["start_ns"].min() for tiles in here) < min(tiles["end_ns"].max() for tiles in here)

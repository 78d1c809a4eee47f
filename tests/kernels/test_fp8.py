"""wgmma's FP8 on the GPU, against NumPy in FP64."""

import random
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from gemmscope.core.gemm import Gemm
from gemmscope.library.plan import options
from tests.kernels.test_products import GUARD_BYTES, STORED_AS, compile_all, decode, exact_allocations, planned

pytestmark = [pytest.mark.gpu(only=(9, 0)), pytest.mark.usefixtures(exact_allocations.__name__)]

SCALINGS = ["none", "tensor", "row", "block"]
# Relative to an element's size plus that of its terms. In f32 the tensor cores' 14 bits are what is left.
ROUNDING = {"bf16": 5e-3, "f16": 3e-3, "f32": 2.5e-3}
_CODES = np.arange(256)
_EXPONENTS, _MANTISSAS = _CODES >> 3 & 15, _CODES & 7
E4M3 = np.where(_CODES < 128, 1, -1) * (_MANTISSAS / 8 + (_EXPONENTS > 0)) * 2.0 ** (np.maximum(_EXPONENTS, 1) - 7)
NAN = 0x7F


def inputs(gemm):
    """For A and B: the stored bytes, the factors, and the values that they stand for. The padding is NaN."""
    rng = np.random.default_rng(gemm.flop)
    for count, (lines, k, stride), layout in zip(gemm.matrix_counts, gemm.storage, gemm.scale_layouts, strict=False):
        stored = rng.integers(0x20, 0x48, (count, lines, stride), np.uint8)
        stored |= rng.integers(0, 2, stored.shape, np.uint8) << 7
        stored[..., k:] = NAN
        factors = 2 ** rng.uniform(-2, 2, (count, layout.size)).astype(np.float32)
        places = np.arange(lines)[:, None] // layout.lines_per_factor * layout.line_step
        places = places + np.arange(k) // 128 * layout.k_step
        yield stored, factors, E4M3[stored[..., :k]] * (1 if gemm.scaling == "none" else factors[:, places])


def product(gemm, a, b):
    if not gemm.groups:
        return a @ b.mT
    return np.concatenate([rows @ w.T for rows, w in zip(np.split(a[0], gemm.group_ends[:-1]), b, strict=True)])[None]


def assert_right(chosen):
    """Every element of C is right, and nothing else is written."""
    import cupy

    from gemmscope.work.own_gemm import OwnGemm

    gemm = chosen.gemm
    stored, factors, exact = zip(*inputs(gemm), strict=True)
    blank = np.full(gemm.operand_bytes[2] + GUARD_BYTES, 0xFF, np.uint8)
    offsets = gemm.offset, gemm.offsetb, gemm.offsetc * gemm.widths[2]
    a, b, c = (
        cupy.asarray(np.pad(array.ravel(), (offset, 0)))[offset:]
        for array, offset in zip((*stored, blank), offsets, strict=True)
    )
    scales = None if gemm.scaling == "none" else [cupy.asarray(of_one) for of_one in factors]
    operands = SimpleNamespace(a=a, b=b, c=c, scales=scales, ends=cupy.asarray(np.array(gemm.group_ends, np.int32)))
    with mock.patch("gemmscope.work.own_gemm.plan", return_value=chosen):
        own = OwnGemm(gemm, operands)
    for _ in range(2):
        own.launch(cupy.cuda.Stream.null)

    result = c.get()
    rows = result[:-GUARD_BYTES].view(STORED_AS[gemm.output_type]).reshape(gemm.batch, gemm.m, -1)
    expected, terms = product(gemm, *exact), np.sqrt(product(gemm, *map(np.square, exact)))
    error = np.abs(decode(rows[..., : gemm.n], gemm.output_type) - expected) / (np.abs(expected) + terms)
    wrong = np.argwhere(~(error <= ROUNDING[gemm.output_type]))
    where = len(wrong) and f"from {wrong.min(0)} to {wrong.max(0)}, by up to {np.nan_to_num(error).max():.2g}"
    name = f"{chosen.variant.entry} in {chosen.variant.tiling.cluster}x{chosen.variant.tiling.cluster_n} clusters"
    assert not len(wrong), f"{gemm} by {name}: {len(wrong)} wrong, {np.isnan(error).sum()} NaN, {where}"
    assert (rows[..., gemm.n :].copy().view(np.uint8) == 0xFF).all(), f"{gemm} wrote between the rows of C"
    assert (result[-GUARD_BYTES:] == 0xFF).all(), f"{gemm} wrote past the end of C"


def assert_all_right(plans):
    compile_all(plans)
    failures = []
    for chosen in plans:
        try:
            assert_right(chosen)
        except AssertionError as failure:
            failures.append(str(failure).splitlines()[0])
    assert not failures, "\n".join([f"{len(failures)} of {len(plans)} plans failed", *failures])


def every_tiling(cases, scaling):
    """With K whole and cut up. On few SMs each block takes several tiles, and on more K is cut up."""
    found = {}
    for case in cases:
        gemm = Gemm.parse(f"wgmma:fp8:{case}:scaling={scaling}")
        for option in options(gemm, gemm.sms, (9, 0)):
            found.setdefault((option.variant.entry, option.variant.tiling), []).append(option)
    rng = random.Random(scaling)
    return [rng.choice(same) for same in found.values()]


DENSE = ["392x520x1296:sms=4", "391x517x327:sms=4", "200x264x2320:sms=14", "130x136x2320:sms=64", "600x600x64:sms=2"]
GROUPED = ["1000x520x400:groups=7:skew=1:sms=4", "333x517x1296:groups=40:skew=2:sms=6"]


def test_every_tiling_by_block():
    assert_all_right(every_tiling(DENSE + GROUPED, "block"))


@pytest.mark.parametrize("scaling", SCALINGS[:-1])
def test_some_tilings_of_the_other_scalings(scaling):
    assert_all_right(every_tiling(DENSE + GROUPED, scaling)[SCALINGS.index(scaling) :: 7])


CALLS = [
    *("1", "1x70x70", "70x1x70", "70x70x1", "5x9x500000", "4500x270x32:batch=2"),
    *("136x200x264:offset=1:offsetb=3:offsetc=1", "333x200x520:batch=3:lda=528:ldb=531:ldc=203:sms=2"),
    *("300x264x640:out=f16", "300x263x640:out=f32", "16x136x8192:out=f16", "300x264x640:groups=5:out=f32"),
]


@pytest.mark.parametrize("scaling", ["row", "block"])
def test_odd_sizes_batches_strides_and_outputs(scaling):
    assert_all_right([planned(Gemm.parse(f"wgmma:fp8:{call}:scaling={scaling}")) for call in CALLS])


def test_stream_k_with_an_f32_output():
    assert_all_right([plan for plan in every_tiling([f"{DENSE[2]}:out=f32"], "block") if plan.variant.stream_k][:2])


def test_the_error_is_no_larger_than_cublas_s():
    from gemmscope.work import ready

    ready.keep_only(())
    ours, theirs = (
        ready.checked(Gemm.parse(f"{kernel}:fp8:1024x1024x4096:out=f32:scaling=block")).error
        for kernel in ("wgmma", "cublas")
    )
    # Both add the same runs in FP32, though not in the same order.
    assert ours <= 1.02 * theirs

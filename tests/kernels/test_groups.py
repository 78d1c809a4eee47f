"""Grouped GEMMs on the GPU, against NumPy in FP64."""

import dataclasses
import random
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from gemmscope.core.gemm import Gemm
from gemmscope.library.plan import options
from tests.kernels.test_products import (  # noqa: F401
    GUARD_BYTES,
    ROUNDING,
    STORED_AS,
    compile_all,
    decode,
    encode,
    exact_allocations,
    planned,
)

pytestmark = pytest.mark.gpu(only=(9, 0))

# Ends inside a box of rows, on the edges of boxes and tiles, and just past them.
RAGGED = (0, 1, 7, 0, 0, 8, 9, 16, 17, 63, 64, 65, 128, 129, 193, 300, 3, 0)


def launch(plan, ends):
    """A, each B, and C as two launches leave it. The inputs' padding is NaN, and nothing but C may be written."""
    import cupy

    from gemmscope.work.own_gemm import OwnGemm

    gemm, rng = plan.gemm, np.random.default_rng(0)
    stored, exact = [], []
    for count, (rows, columns, stride), letter in zip(gemm.matrix_counts, gemm.storage, gemm.layout, strict=False):
        values = rng.standard_normal((count, rows, stride))
        values[..., columns:] = np.nan
        stored.append(encode(values, gemm.dtype))
        matrices = decode(stored[-1], gemm.dtype)[..., :columns]
        exact.append(matrices.mT if letter == "T" else matrices)
    c = cupy.asarray(np.full(gemm.operand_bytes[2] + GUARD_BYTES, 0xFF, np.uint8))
    a, b = (cupy.asarray(array.ravel().view(np.uint8)) for array in stored)
    with mock.patch("gemmscope.work.own_gemm.plan", return_value=plan):
        own = OwnGemm(gemm, SimpleNamespace(a=a, b=b, c=c, ends=cupy.asarray(np.array(ends, np.int32))))
    for _ in range(2):
        own.launch(cupy.cuda.Stream.null)
    result = c.get()
    rows = result[:-GUARD_BYTES].view(STORED_AS[gemm.dtype]).reshape(gemm.m, -1)
    assert (rows[:, gemm.n :].copy().view(np.uint8) == 0xFF).all(), f"{gemm} wrote between the rows of C"
    assert (result[-GUARD_BYTES:] == 0xFF).all(), f"{gemm} wrote past the end of C"
    return exact[0][0], exact[1], decode(rows[:, : gemm.n], gemm.dtype)


def assert_right(plan, sizes=None):
    gemm = plan.gemm
    ends = np.cumsum(gemm.group_sizes if sizes is None else sizes)
    a, b, found = launch(plan, ends)
    expected = np.zeros_like(found)
    for group, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
        expected[start:end] = a[start:end] @ b[group]
    error = np.abs(found - expected) / (np.abs(expected) + gemm.k**0.5)
    rows, columns = np.nonzero(~(error <= ROUNDING[gemm.dtype]))
    assert not len(rows), (
        f"{gemm} by {plan.variant.entry}, {plan.variant.tiling}: {len(rows)} wrong, {np.isnan(found).sum()} NaN, "
        f"in rows {np.unique(rows)[:40]} and columns {columns.min()} to {columns.max()}. The groups end at {ends[:40]}"
    )
    assert not found[ends[-1] :].any()


def every_plan(notation):
    from gemmscope.gpu.loader import sm_count

    gemm = Gemm.parse(notation)
    plans = list(options(gemm, gemm.sms or sm_count(), (9, 0)))
    compile_all(plans)
    return plans


@pytest.mark.parametrize(
    "case", ["bf16:1040x520x328:sms=4", "bf16:1003x264x72", "f16:1003x523x131:layout=NN:sms=6:ldc=531"]
)
def test_every_tiling_with_ragged_and_empty_groups(case):
    """The first has rows past the last offset, and the last has unaligned rows in A, B and C."""
    for plan in every_plan(f"wgmma:{case}:groups={len(RAGGED)}"):
        assert_right(plan, RAGGED)


def test_a_group_of_several_bands():
    for plan in every_plan("wgmma:bf16:7000x520x24:groups=3:sms=10"):
        assert_right(plan, (5, 4500, 2495))


@pytest.mark.parametrize("groups", [1, 2, 31, 32, 33, 100, 256, 1000, 1024])
def test_any_number_of_groups(groups):
    rng = random.Random(groups)
    for rows in (1, 40, 3000):
        gemm = Gemm.parse(f"wgmma:bf16:{rows}x72x40:groups={groups}:skew={rng.choice([0, 1, 4])}")
        assert_right(planned(gemm))


def test_the_offsets_need_not_be_those_that_were_planned_for():
    plan = planned(Gemm.parse("wgmma:bf16:900x264x136:groups=70"))
    for sizes in ([0] * 70, [900] + [0] * 69, [0] * 69 + [900], [1] * 70):
        for claims in (False, True):
            assert_right(dataclasses.replace(plan, claims=claims), sizes)


@pytest.mark.parametrize("ends", [(300, 100, 250, 0), (-5, 2**31 - 1, -(2**31), 400), (301, 302, 9999, 10**9)])
def test_offsets_that_make_no_sense_stay_inside_the_arrays(ends):
    for claims in (False, True):
        plan = dataclasses.replace(planned(Gemm.parse("wgmma:bf16:300x264x136:groups=4")), claims=claims)
        assert not np.isnan(launch(plan, ends)[2]).any()


def test_timestamps_record_every_tile():
    import cupy

    from gemmscope.work.operands import Operands
    from gemmscope.work.own_gemm import OwnGemm

    gemm = Gemm.parse("wgmma:bf16:3000x760x200:groups=9:sms=4")
    own = OwnGemm(gemm, Operands(gemm), stamps=True)
    own.launch(cupy.cuda.Stream.null)
    own.operands.verify(gemm)
    timestamps = own.read_stamps()
    assert set(timestamps["block"]) == set(range(4))
    assert (timestamps["cycles"] > 0).all()
    assert np.ptp(timestamps["start_ns"]) < 10**9


@pytest.mark.parametrize(
    "notation",
    [
        "wgmma:bf16:1003x520x328",
        "cublas:bf16:1003x520x328",
        "cublas:f16:1003x523x131:layout=NN:beta=1",
        "cublas:f32:1003x520x328",
        "cublas:f64:1003x520x328",
        "cublas:bf16:1003x520x328:loop=yes:streams=3",
        "cublas:bf16:1003x520x328:epilogue=bias-gelu",
        "cublas:bf16:1003x520x328:offset=1",
        "cublas:fp8:1003x512x384:scaling=tensor",
        "cublas:fp8:1003x512x384:scaling=block",
    ],
)
def test_the_measured_kinds_pass_their_check_and_can_be_queued_ahead(notation):
    from gemmscope.work.ready import checked

    assert checked(Gemm.parse(f"{notation}:groups=40:skew=2"), read_sass=False).error < 0.01


@pytest.mark.parametrize("kind", ["bf16:1003x512x384", "fp8:1003x512x384:scaling=block"])
def test_every_way_to_run_the_experts_passes_its_check(kind):
    from gemmscope.core.base import Refusal
    from gemmscope.questions.experts.spec import ExpertsSpec
    from gemmscope.work.ready import checked

    spec, refused = ExpertsSpec.parse(f"cublas:{kind}:groups=8", 4, torch=True), {}
    for _, gemm in spec.ways((9, 0)):
        try:
            assert checked(gemm, read_sass=False).error < 0.01
        except Refusal as reason:
            refused[str(gemm)] = str(reason)
    expected = "needs PyTorch", "needs one stream", "no batched kernel"
    assert not [(gemm, reason) for gemm, reason in refused.items() if not any(cause in reason for cause in expected)]


def test_the_check_notices_a_row_that_got_its_neighbours_b():
    import cupy

    from gemmscope.core.base import MeasurementError
    from gemmscope.work.operands import Operands
    from gemmscope.work.own_gemm import OwnGemm

    gemm = Gemm.parse("wgmma:bf16:20000x520x328:groups=40")
    operands = Operands(gemm)
    operands.ends[17] += 1
    OwnGemm(gemm, operands).launch(cupy.cuda.Stream.null)
    with pytest.raises(MeasurementError, match=f"in rows {gemm.group_ends[17]} to {gemm.group_ends[17]} "):
        operands.verify(gemm)

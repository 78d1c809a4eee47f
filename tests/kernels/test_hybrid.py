"""hybrid keeps its accuracy rule on any input, and leaves ordinary and real ones to the tensor cores."""

from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

from gemmscope.core.gemm import Gemm
from tests.kernels.hard_inputs import hostile, ordinary, selecting, within_range
from tests.kernels.real_operands import LINES, real

pytestmark = pytest.mark.gpu(at_least=(8, 0))

LAYOUTS = ("NN", "NT", "TN", "TT")
OUTPUT_LAYERS = ("gpt2 lm_head:dw", "bert-base-uncased predictions.decoder:dw")


class Result(NamedTuple):
    c: np.ndarray
    fallback_share: float


@pytest.fixture(params=[None, (8, 0)], ids=["native", "mma.sync"])
def hybrid(request):
    import cupy

    from gemmscope.work.own_gemm import OwnGemm

    def multiply(a, b, layout="NN", fallback=True, sms=None):
        gemm = Gemm(kernel="hybrid", dtype="f32", m=len(a), n=b.shape[1], k=len(b), layout=layout, sms=sms)
        stored = (
            cupy.asarray(x.T if letter == "T" else x, order="C") for x, letter in zip((a, b), layout, strict=True)
        )
        operands = SimpleNamespace(a=next(stored), b=next(stored), c=cupy.full((gemm.m, gemm.n), np.nan, "f4"))
        own = OwnGemm(gemm, operands, ptx_for=request.param)
        if not fallback:
            own._product._launches.pop()
        own.launch(cupy.cuda.Stream.null)
        return Result(operands.c.get(), own.fallback_share())

    return multiply


def sgemm(a, b):
    import cupy

    return (cupy.asarray(a) @ cupy.asarray(b)).get()


def summed_in_order(a, b):
    """By one FMA after another."""
    c = np.zeros((len(a), b.shape[1]), "f4")
    for column, row in zip(a.T.astype(float), b.astype(float), strict=True):
        c = (c + np.outer(column, row)).astype("f4")
    return c


def errors(a, b, *results):
    """Of each element, over |A| |B|."""
    import cupy

    a, b = (cupy.asarray(x.astype(float)) for x in (a, b))
    exact, scale = (a @ b).get(), (abs(a) @ abs(b)).get() + 1e-300
    return [abs(c - exact) / scale for c in results]


@pytest.mark.parametrize(
    "size", [(300, 260, 40), (256, 256, 128), (520, 390, 300), (256, 384, 4096), (1100, 1030, 1025), (130, 200, 9001)]
)
def test_the_worst_error_is_within_twice_sgemms_or_2_to_the_minus_19(hybrid, size):
    worse = {}
    for turn, (name, (a, b)) in enumerate((ordinary(*size) | hostile(*size)).items()):
        ours, theirs = map(np.max, errors(a, b, hybrid(a, b, LAYOUTS[turn % 4]).c, sgemm(a, b)))
        if not ours <= max(2 * theirs, 2**-19):
            worse[name] = float(ours), float(theirs)
    assert not worse


@pytest.mark.parametrize("size", [(384, 384), (2048, 1536)])
def test_real_operands_stay_on_the_tensor_cores_and_are_as_accurate_as_by_sgemm(hybrid, size):
    """But for an output layer's weight gradient, which is only as accurate as by an SGEMM that keeps K whole.

    There a few large terms stand among many small ones. The tensor cores truncate the rest of a run against a large
    term, and an SGEMM that cuts K into pieces rounds only the rest of a piece against it.
    """
    worse = {}
    for turn, (name, (a, b)) in enumerate(real(*size).items()):
        result = hybrid(a, b, LAYOUTS[turn % 4])
        in_order = summed_in_order(a[:LINES], b[:, :LINES])[np.ix_(*(np.arange(side) % LINES for side in size))]
        ours, by_cublas, unsplit = map(np.linalg.norm, errors(a, b, result.c, sgemm(a, b), in_order))
        limit = unsplit if name in OUTPUT_LAYERS else by_cublas
        if result.fallback_share or not ours <= limit:
            worse[name] = result.fallback_share, float(ours / limit)
    assert not worse


@pytest.mark.gpu(only=(9, 0))
@pytest.mark.parametrize("hybrid", [None], indirect=True)
@pytest.mark.parametrize(("k", "sms"), [(1024, None), (4096, 4)], ids=["short", "paced"])
def test_random_products_come_out_neither_too_small_nor_too_large(hybrid, k, sms):
    """Truncation alone takes 9e-8 of them."""
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((1100, k), "f4"), rng.standard_normal((k, 1030), "f4")
    exact = a.astype(float) @ b.astype(float)
    error = hybrid(a, b, sms=sms).c - exact
    assert np.linalg.norm(error) < 3e-7 * np.linalg.norm(exact)
    assert abs(np.vdot(error, exact)) < 1.5e-8 * np.vdot(exact, exact)


@pytest.mark.parametrize("k", [256, 4096])
def test_only_a_failing_range_falls_back(hybrid, k):
    pairs = ordinary(256, 256, k) | within_range(256, 256, k)
    assert not [name for name, (a, b) in pairs.items() if hybrid(a, b).fallback_share]


@pytest.mark.parametrize("size", [(300, 260, 500), (1100, 1030, 1025)])
def test_a_product_that_selects_is_exact(hybrid, size):
    for turn, (name, (a, b)) in enumerate(selecting(*size).items()):
        assert np.array_equal(hybrid(a, b, LAYOUTS[turn % 4]).c, a.astype(float) @ b.astype(float)), name


@pytest.mark.parametrize(("most_in_a", "most_in_b"), [(1, 1), (100, 100), (2**16, 1), (1, 2**16)])
def test_whole_numbers_stay_exact(hybrid, most_in_a, most_in_b):
    """What makes up for truncation must leave them alone."""
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-most, most + 1, (1100, 1025)).astype("f4") for most in (most_in_a, most_in_b))
    assert np.array_equal(hybrid(a, b.T).c, a.astype(float) @ b.T.astype(float))


def test_only_the_tiles_of_a_bad_row_are_computed_again(hybrid):
    a, b = ordinary(512, 256, 512)["normal"]
    a[511] *= 1e20
    result = hybrid(a, b)
    again = np.flatnonzero((result.c != hybrid(a, b, fallback=False).c).any(axis=1))
    assert again[0] >= 384 and again[-1] == 511
    assert 0 < result.fallback_share <= 0.25


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_few_elements_out_of_range_are_computed_one_by_one(hybrid, layout):
    """Their rows' one large value meets a zero, and all that is left of them underflows."""
    a, b = ordinary(1100, 1030, 1025)["normal"]
    rows, columns = [0, 5, 700, 1099], [1, 129, 1029]
    a[rows, 17], b[17, columns] = 2.0**45, 0
    result, without = hybrid(a, b, layout), hybrid(a, b, layout, fallback=False)
    ours, unaided = errors(a, b, result.c, without.c)
    assert ours.max() < 2**-19 < unaided.max()
    assert result.fallback_share == 0
    assert (result.c != without.c).sum() == len(rows) * len(columns)


@pytest.mark.parametrize("layout", ["NT", "TN"])
@pytest.mark.parametrize("size", [(700, 600, 500), (1700, 1600, 500)])
def test_inf_and_nan_come_out_where_sgemm_puts_them(hybrid, layout, size):
    a, b = ordinary(*size)["normal"]
    a[3, 7], a[200, 499], a[699, 0], b[7, 5], b[250, 300], b[499, 599] = np.inf, np.nan, -np.inf, 0, np.inf, np.nan
    a[400], a[450, 9], b[9, 130] = 0, 1e30, -1e30
    ours, theirs = hybrid(a, b, layout).c, sgemm(a, b)
    assert theirs[450, 130] == -np.inf and np.isnan(theirs[400, 300])
    for kind in (np.isnan, np.isposinf, np.isneginf):
        assert np.array_equal(kind(ours), kind(theirs))

"""hybrid is never silently worse than SGEMM, and leaves ordinary inputs to the tensor cores."""

from types import SimpleNamespace

import numpy as np
import pytest

from gemmscope.core.gemm import Gemm
from tests.kernels.hard_inputs import hostile, ordinary

pytestmark = pytest.mark.gpu


@pytest.fixture(params=[None, (8, 0)], ids=["native", "mma.sync"])
def hybrid(request):
    import cupy

    from gemmscope.gpu.loader import capability
    from gemmscope.work.own_gemm import OwnGemm

    if capability() < (8, 0):
        pytest.skip("hybrid needs compute capability 8.0")

    def multiply(a, b, layout="NN", fallback=True):
        gemm = Gemm(kernel="hybrid", dtype="f32", m=len(a), n=b.shape[1], k=len(b), layout=layout)
        stored = (
            cupy.asarray(x.T if letter == "T" else x, order="C") for x, letter in zip((a, b), layout, strict=True)
        )
        operands = SimpleNamespace(a=next(stored), b=next(stored), c=cupy.empty((gemm.m, gemm.n), "f4"))
        own = OwnGemm(gemm, operands, ptx_for=request.param)
        if not fallback:
            own._product._launches.pop()
        own.launch(cupy.cuda.Stream.null)
        return operands.c.get()

    return multiply


def sgemm(a, b):
    import cupy

    return (cupy.asarray(a) @ cupy.asarray(b)).get()


@pytest.mark.parametrize(
    "size", [(300, 260, 40), (256, 256, 128), (520, 390, 300), (256, 384, 4096), (1100, 1030, 1025)]
)
def test_the_worst_error_is_within_twice_sgemms(hybrid, size):
    worse = {}
    for turn, (name, (a, b)) in enumerate((ordinary(*size) | hostile(*size)).items()):
        exact, scale = a.astype(float) @ b.astype(float), abs(a).astype(float) @ abs(b).astype(float) + 1e-300
        results = hybrid(a, b, ("NN", "NT", "TN", "TT")[turn % 4]), sgemm(a, b)
        ours, theirs = (np.max(abs(c - exact) / scale) for c in results)
        if not ours <= 2 * theirs:
            worse[name] = float(ours), float(theirs)
    assert not worse


@pytest.mark.parametrize("k", [256, 4096])
def test_ordinary_inputs_stay_on_the_tensor_cores(hybrid, k):
    for name, (a, b) in ordinary(256, 256, k).items():
        assert np.array_equal(hybrid(a, b), hybrid(a, b, fallback=False)), name


def test_only_the_tiles_of_a_bad_row_are_computed_again(hybrid):
    a, b = hostile(512, 256, 512)["one wide row"]
    again = np.flatnonzero((hybrid(a, b) != hybrid(a, b, fallback=False)).any(axis=1))
    assert again[0] >= 384 and again[-1] == 511


@pytest.mark.parametrize("layout", ["NT", "TN"])
def test_inf_and_nan_come_out_where_sgemm_puts_them(hybrid, layout):
    a, b = ordinary(700, 600, 500)["normal"]
    a[3, 7], a[200, 499], a[699, 0], b[7, 5], b[250, 300], b[499, 599] = np.inf, np.nan, -np.inf, 0, np.inf, np.nan
    a[400], a[450, 9], b[9, 130] = 0, 1e30, -1e30
    ours, theirs = hybrid(a, b, layout), sgemm(a, b)
    assert theirs[450, 130] == -np.inf and np.isnan(theirs[400, 300])
    for kind in (np.isnan, np.isposinf, np.isneginf):
        assert np.array_equal(kind(ours), kind(theirs))

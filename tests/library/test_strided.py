"""The GEMM that stands for a @ b, run here by NumPy on the same memory."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from gemmscope.core.base import Refusal
from gemmscope.library.strided import Strided, gemm_of, product_shape


def numbers(*shape):
    return np.random.default_rng(0).standard_normal(shape)


def gemm_for(a, b, c):
    named = zip(("a", "b", "out"), (a, b, c), strict=True)
    views = (Strided(name, x.shape, tuple(step // 8 for step in x.strides), x.ctypes.data) for name, x in named)
    return gemm_of("simt", "f64", *views)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (numbers(3, 4), numbers(4, 5)),
        (numbers(4, 3).T, numbers(5, 4).T),
        (numbers(9, 9)[1:4, 3:7], numbers(8, 7)[::2, 1:]),
        (numbers(2, 6, 3, 4), numbers(5, 4).T),
        (numbers(2, 6, 3, 4), numbers(2, 6, 5, 4).mT),
        (numbers(2, 3, 9)[..., :4], numbers(2, 4, 1)),
        (numbers(2, 7, 4)[:, -1:], numbers(4, 5)),
        (numbers(2, 7, 4)[:, -1:], numbers(2, 4, 5)),
        (numbers(1, 4, 3).mT, numbers(1, 4, 5)),
        (numbers(4), numbers(4, 5)),
        (numbers(8)[::2], numbers(12)[::3]),
        (numbers(2, 3, 4), numbers(4)),
        (numbers(3, 1), numbers(1, 1)),
    ],
)
def test_the_gemm_gives_numpys_product(a, b):
    expected = a @ b
    assert product_shape(a.shape, b.shape) == expected.shape
    out = np.empty(expected.shape)
    gemm = gemm_for(a, b, out)
    x, y, z = (
        as_strided(array, (gemm.batch, rows, columns), (8 * rows * stride, 8 * stride, 8))
        for array, (rows, columns, stride) in zip((a, b, out), gemm.storage, strict=True)
    )
    z[:] = (x.mT if gemm.layout[0] == "T" else x) @ (y.mT if gemm.layout[1] == "T" else y)
    assert out == pytest.approx(expected)
    assert gemm.offset == a.ctypes.data % 16 // 8


@pytest.mark.parametrize(
    ("a", "b", "out", "culprit"),
    [
        (numbers(3, 8)[:, ::2], numbers(4, 5), numbers(3, 5), "a"),
        (numbers(3, 4)[::-1], numbers(4, 5), numbers(3, 5), "a"),
        (numbers(3, 4), np.broadcast_to(numbers(5), (4, 5)), numbers(3, 5), "b"),
        (numbers(2, 3, 4), np.broadcast_to(numbers(4, 5), (2, 4, 5)), numbers(2, 3, 5), "b"),
        (numbers(2, 5, 4)[:, :3], numbers(4, 5), numbers(2, 3, 5), "a"),
        (numbers(3, 4), numbers(4, 5), numbers(5, 3).T, "out"),
    ],
)
def test_what_would_need_a_copy_is_refused(a, b, out, culprit):
    with pytest.raises(Refusal, match=f"make {culprit} contiguous"):
        gemm_for(a, b, out)


@pytest.mark.parametrize(
    ("a", "b", "cause"),
    [((), (3,), "scalars"), ((3, 4), (5, 3), "K is 4 in a and 5 in b"), ((3, 4), (2, 4, 5), "different batches")],
)
def test_shapes_that_do_not_multiply(a, b, cause):
    with pytest.raises(Refusal, match=cause):
        product_shape(a, b)

"""The user's matrices in every precision, against the same rounding in NumPy."""

import itertools

import numpy as np
import pytest

from gemmscope.core.conditions import Method
from gemmscope.core.gemm import Gemm
from gemmscope.core.matrices import Matrices
from gemmscope.gpu.current import current
from gemmscope.gpu.protocol import Step
from gemmscope.measuring import timing
from gemmscope.questions.modes import precisions
from gemmscope.questions.modes.ladder import bits
from gemmscope.work import ready

pytestmark = pytest.mark.gpu

# Every E4M3 value from zero up, in the order of its bits.
E4M3 = np.array([(code % 8 + 8 * (code > 7)) * 2.0 ** (max(code // 8, 1) - 10) for code in range(127)])
GROUPS = {"tensor": [(2**30, 2**30)] * 2, "row": [(1, 2**30)] * 2, "block": [(1, 128), (128, 128)]}


def uneven(m=203, n=300, k=1000):
    """No size is one that FP8 takes, and the values span more than FP8 and FP16 do."""
    random = np.random.default_rng(0)
    a, b = (random.standard_normal(shape) * np.exp2(3 * random.standard_normal(shape)) for shape in ((m, k), (k, n)))
    return (a * 1e-3).astype(np.float32), (b * 1e-2).astype(np.float32)


def in_fp8(values):
    above = np.searchsorted(E4M3, np.abs(values)).clip(1, 126)
    middle = (E4M3[above - 1] + E4M3[above]) / 2
    down = (np.abs(values) < middle) | ((np.abs(values) == middle) & (above % 2 == 1))
    return np.sign(values) * E4M3[above - down]


def quantized(lines, group):
    found = np.empty(lines.shape)
    for row in range(0, len(lines), group[0]):
        for column in range(0, lines.shape[1], group[1]):
            part = np.s_[row : row + group[0], column : column + group[1]]
            scale = np.abs(lines[part]).max() / np.float32(448)
            found[part] = scale * in_fp8(lines[part] * (1 / scale))
    return found


def setting(matrices, name):
    return next(gemm for gemm in precisions.settings(matrices) if precisions.name(gemm) == name)


def measured(a, b, name):
    matrices = Matrices.read(a, b)
    (found,) = timing.measure([setting(matrices, name)], Method(fill="own"), rounds=1, matrices=matrices)
    return found


def error(a, b, rounded_a, rounded_b):
    exact = a.astype(np.float64) @ b
    return np.linalg.norm(rounded_a.astype(np.float64) @ rounded_b - exact) / np.linalg.norm(exact)


@pytest.mark.gpu(only=(9, 0))
@pytest.mark.parametrize("scaling", ["none", *GROUPS])
def test_fp8_loses_what_it_does_in_numpy(scaling):
    a, b = uneven()
    a[5, 7] = 500
    found = measured(a, b, "FP8 unscaled" if scaling == "none" else f"FP8 by {scaling}")
    rounded = [*map(in_fp8, (a, b.T))] if scaling == "none" else [*map(quantized, (a, b.T), GROUPS[scaling])]
    # A few elements make up most of the norm, so their rounding to BF16 does not average out.
    product = (rounded[0] @ rounded[1].T).astype(np.float32)
    product = ((product.view(np.uint32) + 0x8000) & 0xFFFF0000).view(np.float32)
    exact = a.astype(np.float64) @ b
    assert found.error == pytest.approx(np.linalg.norm(product - exact) / np.linalg.norm(exact), rel=0.03)
    assert [losses.flushed for losses in found.accuracy.inputs] == [np.count_nonzero(side == 0) for side in rounded]
    assert found.accuracy.inputs[0].overflowed == (scaling == "none")
    assert sum(found.accuracy.decades) == 203 * 300 and found.quantizing_us


def test_fp16_names_what_it_flushes_and_what_overflows():
    a, b = uneven()
    found = measured(a, b, "FP16, FP32 output")
    assert found.error == pytest.approx(error(a, b, a.astype(np.float16), b.astype(np.float16)), rel=0.03)
    assert found.accuracy.inputs[0].flushed == np.count_nonzero(a.astype(np.float16) == 0) > 0
    a[3, 4] = 1e5
    found = measured(a, b, "FP16").accuracy
    assert (found.inputs[0].overflowed, found.inputs[1].overflowed, found.not_finite) == (1, 0, 300)
    assert measured(np.full((8, 16), 1e-4), np.full((16, 8), 1e-5), "FP16").accuracy.flushed == 64
    assert measured(np.full((8, 16), 1e3), np.full((16, 8), 1e3), "FP16").accuracy.not_finite == 64


@pytest.mark.gpu(at_least=(8, 0))
def test_the_changed_bits_are_those_that_numpy_counts():
    random = np.random.default_rng(0)
    a, b = (random.standard_normal(shape, np.float32) for shape in ((256, 2048), (2048, 96)))
    gemm = Gemm.parse("cublas:f32:256x96x2048")

    def product(rows):
        work = ready.prepare(gemm.replace(m=rows), 0)
        work.fill(Matrices.read(np.resize(a, (rows, 2048)), b))
        current().warm([Step(current().stream(0), work.launch)])
        return work.operands.c.get().view(np.uint32)

    (found,) = bits.measure(bits.BitsPoint(gemms=(gemm,), matrices=Matrices.read(a, b)))
    products = [product(batch.rows) for batch in found.batches]
    counted = [np.count_nonzero(few != many[: len(few)]) for few, many in itertools.pairwise(products)]
    assert [batch.changed for batch in found.batches[1:]] == counted and any(counted)
    assert found.between_runs == 0


def test_a_kernel_that_adds_in_one_order_keeps_its_bits():
    point = bits.BitsPoint(gemms=(Gemm.parse("naive:f32:203x300x1000"),), matrices=Matrices.read(*uneven()))
    (found,) = bits.measure(point)
    assert found.between_runs == found.when_moved == sum(batch.changed for batch in found.batches) == 0

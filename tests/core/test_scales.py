import pytest

from gemmscope.core.base import Refusal
from gemmscope.core.gemm import Gemm


def places(layout, lines, k):
    return [
        [line // layout.lines_per_factor * layout.line_step + block * layout.k_step for block in range(k)]
        for line in lines
    ]


def test_block_factors_lie_as_cublaslt_documents_them():
    of_a, of_b = Gemm.parse("cublas:fp8:8x260x300:scaling=block").scale_layouts
    assert places(of_a, (0, 1, 7), 3) == [[0, 8, 16], [1, 9, 17], [7, 15, 23]]
    assert places(of_b, (0, 127, 128, 259), 3) == [[0, 1, 2], [0, 1, 2], [4, 5, 6], [8, 9, 10]]
    assert (of_a.size, of_b.size) == (24, 12)


def test_row_and_tensor_factors_hold_along_k():
    rows, columns = Gemm.parse("cublas:fp8:8x260x300:scaling=row").scale_layouts
    assert (places(rows, (0, 7), 2), rows.size, columns.size) == ([[0, 0], [7, 7]], 8, 260)
    one, _ = Gemm.parse("cublas:fp8:8x260x300:scaling=tensor").scale_layouts
    assert (places(one, (0, 7), 2), one.size) == ([[0, 0], [0, 0]], 1)


def test_block_scaling_has_no_fast_accumulation():
    with pytest.raises(Refusal, match="takes no fastaccum"):
        Gemm.parse("cublas:fp8:256:scaling=block:fastaccum=yes")

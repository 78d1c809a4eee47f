import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gemmscope.core.base import Refusal
from gemmscope.core.gemm import MAX_DIMENSION, Gemm
from gemmscope.core.groups import group_sizes
from gemmscope.core.wording import groups_of
from gemmscope.work.accuracy import group_of, sampled_elements


@given(st.integers(1, MAX_DIMENSION), st.integers(1, 300), st.floats(0, 4))
def test_the_groups_hold_every_row_once(rows, groups, skew):
    sizes = group_sizes(rows, groups, skew)
    assert (len(sizes), sum(sizes)) == (groups, rows)
    assert min(sizes) >= 0


def test_skew_is_the_spread_of_the_logarithms():
    assert set(group_sizes(4096, 64, 0)) == {64}
    assert np.log(group_sizes(2**24, 256, 1)).std() == pytest.approx(1, abs=0.01)


def test_saved_runs_keep_their_sizes():
    assert group_sizes(100, 8, 0.5) == (12, 9, 24, 5, 15, 10, 7, 18)


def test_an_empty_group_takes_memory_and_is_not_read():
    gemm = Gemm.parse("wgmma:bf16:4x32x16:groups=8:skew=0")
    assert (gemm.flop, gemm.filled_groups) == (2 * 4 * 32 * 16, 4)
    assert gemm.moved_bytes == 2 * (4 * 16 + 4 * 32 * 16 + 4 * 32)
    assert gemm.operand_bytes[1] == 2 * 8 * 32 * 16
    assert groups_of(gemm) == "8 groups of 1 row (4 empty)"
    assert str(gemm.on("cublas")) == "cublas:bf16:4x32x16:groups=8:skew=0"


def test_the_check_covers_the_first_and_last_row_of_every_group():
    gemm = Gemm.parse("wgmma:bf16:20000x1536x2048:groups=256:skew=3")
    places = sampled_elements(gemm)
    owners = np.repeat(np.arange(256), gemm.group_sizes)
    assert (group_of(gemm, places[:, 1]) == owners[places[:, 1]]).all()
    changes = np.flatnonzero(np.diff(owners))
    assert {*changes, *changes + 1} <= set(places[:, 1])
    assert {0, 1535} <= set(places[:, 2])


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("simt:f32:64:groups=4", "a setting of wgmma, cublas"),
        ("wgmma:f16:64:skew=1", "need groups"),
        ("wgmma:f16:64:groups=0", "greater than or equal to 1"),
        ("wgmma:f16:64:groups=4:batch=2", "not both"),
        ("wgmma:f16:64:groups=4:layout=TN", "NT or NN"),
        ("cublas:f16:64:groups=4:streams=2", "loop=yes"),
    ],
)
def test_refusals(typed, cause):
    with pytest.raises(Refusal, match=cause):
        Gemm.parse(typed)

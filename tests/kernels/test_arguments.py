"""The host's side of the kernels' arguments."""

from hypothesis import example, given
from hypothesis import strategies as st

from gemmscope.library.arguments import bands, divisor

LARGEST = 2**31 - 1


@given(st.integers(1, 5000) | st.integers(1, LARGEST), st.integers(0, LARGEST))
@example(1, LARGEST)
@example(LARGEST, LARGEST - 1)
@example(2**30 + 1, LARGEST)
def test_a_divisor_divides_exactly_in_32_bit_fields(value, x):
    _, multiplier, shift = divisor(value)
    assert multiplier < 2**32
    assert shift < 64
    for dividend in (x, max(x // value * value - 1, 0), LARGEST):
        assert dividend * multiplier >> shift == dividend // value


def test_the_last_band_has_the_rows_that_are_left():
    assert bands(36, 3, 16) == (3, 2, divisor(108), divisor(48), divisor(4))
    assert bands(32, 3, 16) == (3, 1, divisor(96), divisor(48), divisor(16))


def test_one_long_row_of_tiles_fits_the_fields():
    assert bands(1, LARGEST, 16) == (LARGEST, 0, divisor(LARGEST), divisor(LARGEST), divisor(1))

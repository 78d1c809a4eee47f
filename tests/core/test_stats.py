import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gemmscope.core import peaks, stats
from gemmscope.core.gemm import Gemm
from gemmscope.core.wording import duration, figures
from gemmscope.work import accuracy
from tests.fakes import made_up

samples = st.lists(st.floats(1, 1e6), min_size=1, max_size=20)


@given(samples, st.floats(0.1, 10))
def test_a_ratio_follows_the_scale_and_is_never_free_of_noise(times, factor):
    ratio = stats.ratio([time * factor for time in times], times)
    assert ratio.value == pytest.approx(factor)
    assert ratio.noise >= 0.99 * stats.NOISE_FLOOR * factor
    assert not stats.ratio(times, times).measurable


def test_pure_noise_is_seldom_called_a_difference_and_a_real_one_is():
    dice = np.random.default_rng(0)

    def found(gain):
        return np.mean(
            [stats.ratio(dice.normal(gain, 0.02, 7), dice.normal(1, 0.02, 7)).measurable for _ in range(400)]
        )

    assert found(1) < 0.07
    assert found(1.1) > 0.97


def test_one_stray_sample_does_not_hide_a_difference():
    assert stats.ratio([110] * 6 + [900], [100] * 7).measurable


@pytest.mark.parametrize(
    ("notation", "tensor", "changes", "peak"),
    [
        ("cublas:bf16:64", True, {}, 1070.5),
        ("cublas:f64:64", True, {}, 66.9),
        ("simt:f64:64", False, {}, 33.5),
        ("cublas:tf32:64", True, {}, 535.3),
        ("cublas:f64:64:mode=emulated", True, {}, None),
        # cuBLAS may answer these with TF32 or with 16-bit instructions, so the unit is not known.
        ("cublas:f32:64:compute=32f-fast-16f", True, {}, None),
        ("mma:tf32:64", True, {"capability": (12, 0)}, None),
        ("mma:f16:64", True, {"capability": (8, 9), "name": "NVIDIA GeForce RTX 4090"}, 133.8),
        ("simt:f32:64", False, {"capability": (13, 0)}, None),
    ],
)
def test_peaks(notation, tensor, changes, peak):
    found = peaks.peak_tflops(made_up.card(**changes), Gemm.parse(notation), tensor=tensor)
    assert found == (peak and pytest.approx(peak, abs=0.1))


@given(st.integers(1, 2**31 - 1), st.integers(1, 99999), st.integers(1, 10**6), st.integers(1, 2**20))
def test_the_check_always_takes_the_first_and_last_elements(m, n, k, batch):
    picked = accuracy.sampled_elements(Gemm(kernel="cublas", dtype="f32", m=m, n=n, k=k, batch=batch))
    assert len(picked) <= 2**16
    assert picked.min(axis=0).tolist() == picked[0].tolist() == [0, 0, 0]
    assert picked.max(axis=0).tolist() == picked[-1].tolist() == [batch - 1, m - 1, n - 1]


def test_a_small_result_is_checked_whole():
    picked = accuracy.sampled_elements(Gemm.parse("simt:f32:3x1000x64:batch=5"))
    assert len(np.unique(picked, axis=0)) == 15000


def test_tf32_cannot_pass_for_fp32():
    typical_tf32_error = 3e-4
    assert accuracy.tolerance(Gemm.parse("cublas:f32:4096")) < typical_tf32_error
    assert accuracy.tolerance(Gemm.parse("cublas:tf32:4096")) > 10 * typical_tf32_error


def test_numbers_in_words():
    assert [figures(value) for value in (0.01234, 9.996, 99.96, 1457.9)] == ["0.0123", "10.0", "100", "1,458"]
    assert [duration(value) for value in (3.767, 999.7, 2.5e6)] == ["3.77 µs", "1.00 ms", "2.50 s"]


@pytest.mark.parametrize(
    ("value", "noise", "text"),
    [(1.007, 0.005, "1.007× ± 0.005"), (1.004, 0.005, "1.00× ± 0.01"), (1.3, 0.012, "1.30× ± 0.02")],
)
def test_a_measurable_difference_does_not_look_like_noise(value, noise, text):
    assert str(stats.Ratio(value, noise)) == text

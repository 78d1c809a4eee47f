"""A verdict leads with the largest difference, and a terminal's table keeps the columns that explain it."""

import pytest

from gemmscope import catalog
from gemmscope.present.tables import TERMINAL_COLUMNS
from gemmscope.questions.gemm.spec import GemmListSpec
from gemmscope.questions.sweep.spec import SweepSpec, parse_series
from tests.fakes.made_up import run, timing


def listed(*timings):
    return catalog.summary(run(GemmListSpec(gemms=[measured.gemm for measured in timings]), timings))


def swept(slowdowns):
    series = "cublas:bf16:1x4096x14336", "cublas:bf16:1x4096x14336:workspace=0"
    spec = SweepSpec(series=tuple(map(parse_series, series)), sizes=tuple(slowdowns), axis="m")
    results = [
        timing(gemm, min(2.5 * size, 700) / factor)
        for size, slowdown in slowdowns.items()
        for gemm, factor in zip(spec.gemms_at(size), (1, slowdown), strict=True)
    ]
    return catalog.summary(run(spec, results)).verdict


def test_a_list_leads_with_its_slowest_gemm_and_why():
    verdict = listed(
        timing("cublas:f32:8192x256x7168", 50, tensor="no"),
        timing("cublas:tf32:8192x256x7168", 275),
        timing("cublas:bf16:8192x256x7168:out=f32", 550),
    ).verdict
    assert verdict.startswith(
        "cuBLAS f32, on CUDA cores, takes 11.0× as long as cuBLAS bf16 out=f32 at 8192×256×7168. "
        "cuBLAS bf16 out=f32 at 8192×256×7168 reaches 550 TFLOP/s"
    )


def test_two_gemms_need_one_sentence():
    verdict = listed(timing("cublas:f32:4096", 50, tensor="no"), timing("cublas:f16:4096", 700)).verdict
    assert verdict == (
        "cuBLAS f16 at 4096³ reaches 700 TFLOP/s (65% of peak), 14.00× ± 0.08 the rate of cuBLAS f32, "
        "which runs on CUDA cores."
    )


def test_a_slow_size_is_not_hidden_by_two_that_tie():
    rates = {4096: 750, 8192: 750, 4095: 125}
    verdict = listed(*(timing(f"cublas:f16:{size}", rate) for size, rate in rates.items())).verdict
    assert verdict.startswith("cuBLAS f16 at 4095³ reaches 125 TFLOP/s (12% of peak), 17% of the rate of cuBLAS f16 at")
    assert "no measurable" not in verdict


def test_a_tiny_gemm_does_not_lead_for_being_tiny():
    rates = {"cublas:f16:64": 0.2, "cublas:f16:4096": 750, "mma:f16:4096": 500, "wgmma:f16:4096": 760}
    assert listed(*(timing(*measured) for measured in rates.items())).verdict.startswith("mma f16 takes 1.52× as long")


def test_a_sweep_leads_with_the_sizes_that_differ():
    verdict = swept({1: 1.06, 8: 1.09, 64: 1.07, 128: 1.01, 256: 1, 1024: 1})
    assert verdict.startswith(
        "cuBLAS bf16 workspace=0B takes 6 to 9% longer than cuBLAS bf16 from 1×4096×14336 to 64×4096×14336."
    )
    assert verdict.endswith("no measurable difference from cuBLAS bf16 workspace=0B at that size.")


def test_a_sweep_finds_no_difference_only_where_no_size_has_one():
    assert swept({1: 1.002, 64: 0.998, 1024: 1}).endswith("no measurable difference from cuBLAS bf16 workspace=0B.")


@pytest.mark.parametrize("options", ["reduction=full", "reduction=full:workspace=0:lda=14400:ldb=14400:beta=0.5"])
def test_a_terminal_drops_other_columns_before_the_error_and_tensor_cores(options):
    gemms = "cublas:bf16:64x4096x14336", f"cublas:bf16:64x4096x14336:{options}"
    timings = [timing(gemm, 150, error=error) for gemm, error in zip(gemms, (2.6e-3, 1.7e-3), strict=True)]
    timings = [measured.model_copy(update={"other_l2_us": measured.samples_us}) for measured in timings]
    header, *rows = listed(*timings).table().text().splitlines()
    assert all(column in header for column in ("Time (µs)", "Tensor cores", "Rel. error"))
    assert "2.6e-03" in rows[0] and "1.7e-03" in rows[1]
    assert max(map(len, [header, *rows])) <= TERMINAL_COLUMNS

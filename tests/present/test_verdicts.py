import pytest

from gemmscope.core.conditions import Reading
from gemmscope.core.gemm import Gemm
from gemmscope.present.cautions import warnings
from gemmscope.questions.gemm import figures as gemm_list
from gemmscope.questions.gemm.spec import GemmListSpec
from gemmscope.questions.modes import figures as modes_figures
from gemmscope.questions.modes import verdict as modes
from gemmscope.questions.modes.spec import ModesSpec
from gemmscope.questions.sweep import verdict as sweep
from gemmscope.questions.sweep.spec import SweepSpec, parse_series
from tests.fakes.made_up import conditions, run, timing


def modes_run(dtype, *results, **changes):
    return run(ModesSpec(gemm=Gemm.parse(f"cublas:{dtype}:64")), results, **changes)


def test_dgemm_stays_on_tensor_cores_unless_masked():
    measured = modes_run(
        "f64",
        timing("cublas:f64:64", 60),
        timing("cublas:f64:64:mode=tf32", 60),
        timing("cublas:f64:64:mode=pedantic", 50, name="slower"),
        timing("cublas:f64:64:mode=no-tensor", 11, name="plain", tensor="no"),
        timing("simt:f64:64", 28, tensor="no"),
    )
    assert modes.verdict(measured) == (
        "By default cuBLAS runs f64 64³ on tensor cores (going by the kernel's name), at 60.0 TFLOP/s. "
        "Only cuBLASLt's implementation mask (mode=no-tensor, not a math mode) "
        "moved it to CUDA cores, at 11.0 TFLOP/s, where our SIMT kernel reaches 28.0 TFLOP/s. "
        "1 of 3 settings changed nothing."
    )


def test_tf32_is_weighed_against_its_error():
    measured = modes_run(
        "f32",
        timing("cublas:f32:64", 50, tensor="no"),
        timing("cublas:f32:64:mode=tf32", 400, error=3e-4, name="fast"),
    )
    assert "With mode=tf32 it uses tensor cores: 400 TFLOP/s with 300× the error." in modes.verdict(measured)


def test_errors_and_speeds_that_hardly_differ_name_no_winner():
    def title(*results):
        chart = modes_figures.summary(modes_run("f32", *results)).figures()["speed-against-error"]
        return next(note.text for note in chart.layout.annotations if note.name == "title").replace("<br>", " ")

    default = timing("cublas:f32:64", 50, error=1.1501e-6)
    twin = timing("cublas:f32:64:mode=pedantic", 50.1, error=1.1497e-6, name="other")
    fast = timing("cublas:f32:64:mode=tf32", 400, error=3e-4, name="fast")
    assert "nothing is clearly faster or more accurate than the default" in title(default, twin)
    assert "more accurate than the default" in title(default, twin, fast)
    assert "the fastest is mode=tf32" in title(default, twin, fast)


def test_an_unknown_kernel_is_not_counted_for_either_side():
    measured = modes_run(
        "f64", timing("cublas:f64:64", 60), timing("cublas:f64:64:mode=no-tensor", 9, tensor="unknown")
    )
    assert "unknown for mode=no-tensor" in modes.verdict(measured)


def test_a_sweep_names_the_leader_the_cliff_and_the_change_of_kernel():
    spec = SweepSpec(series=(parse_series("cublas:f16"), parse_series("wgmma:f16")), sizes=(4088, 4095, 4096))
    rates = {4088: (750, 740), 4095: (125, 600), 4096: (757, 758)}
    results = [
        timing(gemm, rate, name="old" if rate < 200 else "new")
        for size in spec.sizes
        for gemm, rate in zip(spec.gemms_at(size), rates[size], strict=True)
    ]
    assert sweep.verdict(run(spec, results)) == (
        "cuBLAS f16 takes 4.80× as long as wgmma f16 at 4095³. "
        "wgmma f16 at 4096³ reaches 758 TFLOP/s (71% of peak): no measurable difference from cuBLAS f16 at that size. "
        "The steepest cliff: cuBLAS f16 falls from 750 at 4088 to 125 at 4095."
    )
    assert [timing.gemm.m for timing in sweep.kernel_changes(results[::2])] == [4095, 4096]


def test_warnings_name_what_may_have_changed_the_result():
    troubled = modes_run(
        "f32",
        conditions=conditions(environment={"NVIDIA_TF32_OVERRIDE": "0"}),
        readings=(Reading(throttles=("heat",)), Reading(other_processes=1, contended=True)),
        complete=False,
    )
    assert [text.split(",")[0] for text in warnings(troubled)] == [
        "NVIDIA_TF32_OVERRIDE=0 is set and changes what cuBLAS runs",
        "The GPU was throttled by heat in 1 of 2 readings",
        "Another process was busy on the GPU",
        "Unfinished: only the points measured so far are shown",
    ]
    assert warnings(modes_run("f32", readings=(Reading(other_processes=0),))) == []


@pytest.mark.parametrize(
    ("small_tflops", "ending"),
    [
        (20, "mma f16 is furthest behind cuBLAS at 256×256×32768, where it takes 15.0× as long."),
        (190, "the rate of mma f16."),
    ],
)
def test_a_list_names_the_size_at_which_a_kernel_is_furthest_behind_cublas(small_tflops, ending):
    rates = {"mma:f16:4096": 500, "mma:f16:256x256x32768": small_tflops, "cublas:f16:4096": 750}
    rates["cublas:f64:4096"] = 30
    timings = [timing(gemm, tflops) for gemm, tflops in (rates | {"cublas:f16:256x256x32768": 300}).items()]
    listed = run(GemmListSpec(gemms=[measured.gemm for measured in timings]), timings)
    assert gemm_list.verdict(listed).endswith(ending)
    labels = gemm_list.summary(listed).figures()["throughput"].layout.yaxis.ticktext
    assert ["4096" in label for label in labels] == [True, True, True, False, False]

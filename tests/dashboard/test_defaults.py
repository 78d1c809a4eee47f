import pytest

from dashboard import defaults
from gemmscope.core import peaks
from gemmscope.core.gemm import Gemm
from gemmscope.core.stream import StreamSpec
from gemmscope.gpu.names import tensor_use_by_name
from gemmscope.present import cautions
from gemmscope.questions.gemm.spec import GemmListSpec
from tests.fakes import made_up
from tests.fakes.cards import CARDS


@pytest.mark.parametrize(
    ("gpu", "kernel", "modes", "two_on_one_sm"),
    [
        ("V100", "wmma", "f64:2048", True),
        ("T4", "wmma", "f32:2048", False),
        ("A100", "mma", "f64:2048", True),
        ("L4", "mma", "f32:2048", False),
        ("RTX 4090", "mma", "f32:4096", False),
        ("H20", "wgmma", "f32:2048", True),
        ("B200", "cublas", "f64:4096", True),
        ("RTX 5090", "mma", "f32:4096", False),
    ],
)
def test_defaults_suit_the_gpu(gpu, kernel, modes, two_on_one_sm):
    card = CARDS[gpu]
    assert (defaults.tensor_kernel(card, "f16"), str(defaults.modes_gemm(card))) == (kernel, f"cublas:{modes}")
    pair = [f"{kernel.replace('cublas', 'mma')}:f16:4096:slim=yes", "simt:f32:4096:slim=yes"]
    assert defaults.runs_on(card, [*map(StreamSpec.parse, pair)]) == two_on_one_sm


def test_the_h100_opens_on_fp64_at_4096():
    assert str(defaults.modes_gemm(made_up.card())) == "cublas:f64:4096"


@pytest.mark.parametrize(
    ("name", "capability", "sms", "mhz", "dtype", "data_sheet"),
    [
        ("NVIDIA L40S", (8, 9), 142, 2520, "bf16", 362),
        ("NVIDIA L40", (8, 9), 142, 2490, "bf16", 181),
        ("NVIDIA L20", (8, 9), 92, 2520, "bf16", 119.5),
        ("NVIDIA L20", (8, 9), 92, 2520, "fp8", 239),
        ("NVIDIA L4", (8, 9), 58, 2040, "tf32", 60),
        ("NVIDIA A10", (8, 6), 72, 1695, "f16", 125),
        ("NVIDIA A10G", (8, 6), 80, 1710, "f16", 70),
        ("NVIDIA GeForce RTX 4090", (8, 9), 128, 2520, "bf16", 165),
        ("NVIDIA GeForce RTX 4090", (8, 9), 128, 2520, "tf32", 82.6),
        ("NVIDIA GeForce GTX 1660 Ti", (7, 5), 24, 1770, "f16", None),
        ("NVIDIA GeForce RTX 5090 D", (12, 0), 170, 2407, "f16", None),
        ("NVIDIA H20-3e", (9, 0), 78, 1830, "bf16", 148),
        ("NVIDIA H20", (9, 0), 78, 1830, "f64", None),
        ("NVIDIA H800", (9, 0), 132, 1830, "f64", None),
        ("NVIDIA H200", (9, 0), 132, 1830, "bf16", 989),
        ("NVIDIA B300", (10, 3), 148, 1860, "bf16", 2250),
    ],
)
def test_a_cut_down_gpu_has_its_own_peak_or_none(name, capability, sms, mhz, dtype, data_sheet):
    card = made_up.card(name=name, capability=capability, sm_count=sms, max_clock_mhz=mhz)
    found = peaks.peak_tflops(card, Gemm.parse(f"cublas:{dtype}:64"), tensor=True)
    assert found == (data_sheet and pytest.approx(data_sheet, rel=0.02))


@pytest.mark.parametrize(
    ("gpu", "gemm", "said"), [("B200", "mma:f16", 1), ("B200", "cublas:f16", 0), ("A100", "mma:f16", 0)]
)
def test_our_kernel_is_flagged_where_it_is_far_behind(gpu, gemm, said):
    spec = GemmListSpec(gemms=(Gemm.parse(f"{gemm}:64"),))
    run = made_up.run(spec, [], conditions=made_up.conditions(card=CARDS[gpu]))
    assert sum("tcgen05" in caution for caution in cautions.cautions(run)) == said


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("volta_h884gemm_256x128_ldg8_nn", "yes"),
        ("volta_fp16_s884cudnn_fp16_256x128_ldg8_relu_f2f_exp_small_nhwc_tn_v1", "yes"),
        ("volta_sgemm_128x64_nn", "no"),
        ("volta_dgemm_64x64_nt", "no"),
        ("volta_fp16_sgemm_fp16_128x64_tn", "no"),
        ("volta_gcgemm_32x32_nt", "no"),
        ("volta_hgemm_128x128_nn", "no"),
    ],
)
def test_the_v100s_kernel_names_are_known(name, answer):
    assert tensor_use_by_name(name).answer == answer

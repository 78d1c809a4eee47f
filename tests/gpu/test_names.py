import pytest

from gemmscope.gpu.names import short_name, tensor_use_by_name

XMMA = (
    "sm90_xmma_gemm_f64f64_f64f64_f64_tn_n_tilesize64x128x16_stage3"
    "_warpsize2x2x1_tensor16x8x8_execute_kernel__5x_cublas"
)


@pytest.mark.parametrize(
    ("name", "width", "short"),
    [
        (XMMA, 60, "sm90_xmma_gemm_f64f64_f64f64_f64_tn_n_64x128x16_tensor16x8x8"),
        (XMMA, 40, "sm90_xmma_gemm_f64f6…128x16_tensor16x8x8"),
        ("cutlass::Kernel2<emu::cutlass_80_d884gemm>(emu::Params)", 60, "emu::cutlass_80_d884gemm"),
        ("at::native::(anonymous namespace)::norm<float>(int, float)", 60, "norm<float>"),
        ("trsm<(cublasOperation_t)1, (bool)0>(double*)", 60, "trsm<1, 0>"),
        (
            "_ZN7cutlass6KernelINS_4gemm6kernel11GemmBatchedINS1_11threadblock",
            60,
            "cutlass::Kernel::gemm::kernel::GemmBatched",
        ),
    ],
)
def test_short_names_keep_both_ends(name, width, short):
    assert short_name(name, width) == short


@pytest.mark.parametrize(
    ("name", "use"),
    [
        (XMMA, "yes (from the name)"),
        ("volta_fp16_s884gemm_fp16_128x128_ldg8_f2f_nn", "yes (from the name)"),
        ("sm80_xmma_gemm_f32f32_f32f32_f32_tn_n_tilesize128x128x8_ffma", "no (from the name)"),
        ("nvjet_sm90_hsh_128x256_64x4_2x1_v_bz_coopA_TNN", "unknown"),
    ],
)
def test_a_name_is_named_as_the_evidence(name, use):
    assert str(tensor_use_by_name(name)) == use

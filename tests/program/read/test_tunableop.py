import pytest

from tests.program.read.writing import counts, read

SIZES = "tn_96_64_32_ld_32_32_96"
SCALED = "ScaledGemmTunableOp_Float8_e4m3fn_Float8_e4m3fn_{0}_TN," + SIZES
SCALED += "_a_Float8_e4m3fn_b_Float8_e4m3fn_c_{0}_as_Float_bs_Float_ast_{1}_bst_{2}_dscale_0_fast_{3}_bias_{4}"


def test_the_joined_files_of_several_gpus():
    lines = [
        "Validator,PT_VERSION,2.11.0",
        "GemmAndBiasTunableOp_Half_TN,tn_96_64_32_ld_40_32_96,Default,0.01",
        "GemmStridedBatchedTunableOp_float_NT,nt_96_64_32_B_7_ld_96_64_96,Default,0.01",
        "ScaledGemmTunableOp_Float8_e4m3fn_Float8_e4m3fn_BFloat16_TN,tn_96_64_32_ld_32_32_96_rw_1_bias_None",
    ]
    gemms = "f16:64x96x32:ldb=40:epilogue=bias", "f32:64x96x32:layout=TN:batch=7", "fp8:64x96x32:scaling=row"
    assert counts("\r\n".join(lines * 2)) == {f"cublas:{gemm}": 1 for gemm in gemms}
    assert [skipped.line for skipped in read("\n".join([*lines, "Gemm,tn_8_8_8_ld_8_8_8,Default,1"])).skipped] == [5]


@pytest.mark.parametrize(
    ("line", "dtype", "options"),
    [
        (SCALED.format("BFloat16", 0, 0, 1, "None"), "fp8", "fastaccum=yes:scaling=tensor"),
        (SCALED.format("Half", 1, 1, 0, "Half"), "fp8", "out=f16:epilogue=bias:scaling=row"),
        (f"GemmAndBiasTunableOp_Half_TN,{SIZES}_act_GELU", "f16", "epilogue=bias-gelu"),
        (f"GemmAndBiasTunableOp_Half_TN,{SIZES}_bias_None", "f16", "beta=1"),
        (f"GemmAndBiasTunableOp_Half_TN,{SIZES}_act_RELU_bias_None", "f16", "beta=1:epilogue=relu"),
        (f"GemmTunableOp_bfx9_TN,{SIZES}_compute_bf16x9_r", "f32", "compute=32f-emulated"),
        (f"GemmTunableOp_tf32_TN,{SIZES}", "f32", "mode=tf32"),
    ],
)
def test_the_lines_of_pytorch_2_16(line, dtype, options):
    assert counts(f"{line},Default,0.01") == {f"cublas:{dtype}:64x96x32:{options}": 1}


def test_block_scaling_is_replayed_and_other_blocks_are_noted():
    line = SCALED.format("BFloat16", 5, 4, 0, "None") + "_swz_NO_SWIZZLE_SWIZZLE_MN_K4"
    assert counts(line) == {"cublas:fp8:64x96x32:scaling=block": 1}
    assert not any("Scaling" in note for note in read(line).notes)
    notes = read(SCALED.format("BFloat16", 3, 3, 0, "None")).notes
    assert "Scaling of A by 1×32 and of B by 1×32 is measured as scaling=tensor (1 row)" in notes


def test_a_wildcard_is_no_gemm_of_its_own():
    understood = read(
        f"GemmTunableOp_Half_TN,{SIZES},Default,1\nGemmTunableOp_Half_TN,tn_96_*_32_ld_32_32_96,Default,1"
    )
    assert (len(understood.shapes), understood.skipped) == (1, ())

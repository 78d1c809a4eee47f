"""How a program gets each setting, in PyTorch and in cuBLAS."""

from gemmscope.core.gemm import Gemm

_FLAGS = "torch.backends.cuda.matmul"
_CASTS = {"f64": "double", "f32": "float", "f16": "half", "bf16": "bfloat16"}
_AUTOCAST = {"f16": "float16", "bf16": "bfloat16"}
_DATA_TYPES = {
    "f64": "CUDA_R_64F",
    "f32": "CUDA_R_32F",
    "f16": "CUDA_R_16F",
    "bf16": "CUDA_R_16BF",
    "fp8": "CUDA_R_8F_E4M3",
}
# torch._scaled_mm tells the scaling by these shapes.
_SCALES = {
    "none": "both scales are torch.ones((), device=a8.device)",
    "tensor": "the scales are FP32 scalars",
    "row": "the scales are FP32, M×1 and 1×N",
    # cuBLAS needs a multiple of four scales in each column of B's.
    "block": "the scales are FP32, M×K/128 and K/128×N/128, both column-major. Pad K to a multiple of 512",
}
_SCALE_MODES = {
    "tensor": "a scale pointer for each input",
    "row": "CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F for both inputs",
    "block": "CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F for the activations, "
    "CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F for the weight",
}


def pytorch_line(gemm: Gemm) -> str:
    """Python that sets `c`, from `a` and `b`, or for FP8 from `a8`, `b8` and their scales."""
    return _after_its_settings(gemm, f"c = {_product(gemm)}")


def for_a_model(gemm: Gemm) -> str:
    """The same for a model, whose layers do the multiplying. Empty where the line's settings suffice, or none would."""
    if gemm.kernel == "hybrid":
        return "gemmscope.use_hybrid()"
    if gemm.dtype in _AUTOCAST and gemm.out != "f32":
        return _after_its_settings(gemm, f'c = torch.autocast("cuda", torch.{_AUTOCAST[gemm.dtype]})(model)(a)')
    return ""


def pytorch_remarks(gemm: Gemm) -> list[str]:
    """What the line does not say, in sentences."""
    said = []
    if gemm.dtype == "fp8":
        said.append(f"a8 and b8 are float8_e4m3fn, b8 is column-major, and {_SCALES[gemm.scaling]}.")
    if gemm.dtype in _AUTOCAST:
        said.append("The casts are not timed.")
    if gemm.dtype in _AUTOCAST and gemm.out == "f32":
        said.append("That call has no backward pass.")
    if gemm.workspace == 0:
        said.append("Set the variables before the first GEMM.")
    return said


def cublas_call(gemm: Gemm) -> str:
    """Empty for our own kernel."""
    if gemm.kernel != "cublas":
        return ""
    compute = "64F" if gemm.dtype == "f64" else "16F" if gemm.compute == "16f" else "32F"
    types = f"{_DATA_TYPES[gemm.dtype]} in, {_DATA_TYPES[gemm.output_type]} out, CUBLAS_COMPUTE_{compute}"
    if gemm.dtype == "fp8":
        attributes = {
            _SCALE_MODES.get(gemm.scaling, ""): gemm.scaling != "none",
            "CUBLASLT_MATMUL_DESC_FAST_ACCUM": gemm.fastaccum,
            "CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES of 0": gemm.workspace == 0,
        }
        return ", ".join([f"cublasLtMatmul with {types}", *(name for name, applies in attributes.items() if applies)])
    calls = {
        "cublasSetMathMode(handle, CUBLAS_TF32_TENSOR_OP_MATH)": gemm.mode == "tf32",
        "cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION)": gemm.reduction == "full",
        "cublasSetWorkspace(handle, NULL, 0) after cublasSetStream": gemm.workspace == 0,
    }
    return ", then ".join([*(call for call, applies in calls.items() if applies), f"cublasGemmEx with {types}"])


def _after_its_settings(gemm: Gemm, statement: str) -> str:
    sixteen_bits = "fp16" if gemm.dtype == "f16" else "bf16"
    switches = {
        'os.environ.update(CUBLAS_WORKSPACE_CONFIG=":0:0", CUBLASLT_WORKSPACE_SIZE="0")': gemm.workspace == 0,
        f"{_FLAGS}.allow_tf32 = True": gemm.mode == "tf32",
        f"{_FLAGS}.allow_{sixteen_bits}_reduced_precision_reduction = False": gemm.reduction == "full",
        f"{_FLAGS}.allow_fp16_accumulation = True": gemm.compute == "16f",
    }
    return "; ".join([*(switch for switch, applies in switches.items() if applies), statement])


def _product(gemm: Gemm) -> str:
    if gemm.dtype == "fp8":
        fast = ", use_fast_accum=True" if gemm.fastaccum else ""
        return f"torch._scaled_mm(a8, b8, scale_a, scale_b, out_dtype=torch.bfloat16{fast})"
    a, b = (f"{matrix}.{_CASTS[gemm.dtype]}()" for matrix in "ab")
    if gemm.kernel == "hybrid":
        return f'gemmscope.matmul({a}, {b}, kernel="hybrid")'
    return f"torch.mm({a}, {b}, out_dtype=torch.float32)" if gemm.out == "f32" else f"{a} @ {b}"

"""Made-up records in the two log formats, and short ways to read them."""

from gemmscope.program.read import files
from gemmscope.program.shapes.spec import FileSource


def read(content, **source):
    return files.read(content.encode() if isinstance(content, str) else content, FileSource(file="f", **source))


def counts(content, **source):
    return {str(shape.gemm): shape.count for shape in read(content, **source).shapes}


def api_call(function="Sgemm_v2", m=64, n=96, k=32, trans="TN", mode="DEFAULT_MATH", **more):
    """In cuBLAS's own terms. A value of None leaves its line out."""
    values = {
        "handle": "POINTER (IN HEX:0x0x2d147bf0)",
        "transa": f"CUBLAS_OP_{trans[0]}({'NTC'.index(trans[0])})",
        "transb": f"CUBLAS_OP_{trans[1]}({'NTC'.index(trans[1])})",
        "m": m,
        "n": n,
        "k": k,
        **dict.fromkeys(("alpha", "A", "B", "beta", "C"), "POINTER (IN HEX:0x0x7fa435e05000)"),
        "lda": m if trans[0] == "N" else k,
        "ldb": k if trans[1] == "N" else n,
        "ldc": m,
    }
    lines = [
        f"I! cuBLAS (v13.1.0) function cublasStatus_t cublas{function}(cublasHandle_t, int, int, int) called:",
        *(f"i!  {name}: type=SOME TYPE; val={value}" for name, value in (values | more).items() if value is not None),
        "i! Time: 2026-01-02T03:04:05 elapsed from start 0.016667 minutes or 1.000000 seconds",
        f"i!Process=1; Thread=2; GPU=0; Handle=POINTER (IN HEX:0x0x2d147bf0); MathMode=CUBLAS_{mode}",
    ]
    return "\n".join(lines) + "\n"


def typed(inputs="16BF", output=None, compute="32F"):
    """The further values of an Ex call."""
    types = {"Atype": inputs, "Btype": inputs, "Ctype": output or inputs}
    return {name: f"CUDA_R_{kind}(0)" for name, kind in types.items()} | {
        "computeType": f"CUBLAS_COMPUTE_{compute}(68)"
    }


def lt_call(
    a="32 64 32", b="32 96 32", d="64 96 64", operation="transa=OP_T", attributes="", name="Matmul", level="Trace"
):
    """A matrix is "rows columns ld". `attributes` go into every matrix's descriptor."""
    matrices = {"A": a, "B": b, "C": d, "D": d}
    described = (
        "{0}=0X7F80 {0}desc=[type=R_16BF rows={1} cols={2} ld={3} {4}]".format(letter, *sizes.split(), attributes)
        for letter, sizes in matrices.items()
    )
    return (
        f"[2026-01-02 03:04:05][cublasLt][7][{level}][cublasLt{name}] {' '.join(described)} "
        f"computeDesc=[computeType=COMPUTE_32F scaleType=R_32F {operation}] algo=[algoId=66] beta=0 stream=0X0\n"
    )

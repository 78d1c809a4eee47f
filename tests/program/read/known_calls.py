"""Makes each of these calls once, for cuBLAS and cuBLASLt to log: `python -m tests.program.read.known_calls`."""

from gemmscope.core.gemm import Gemm

THROUGH_CUBLAS = [
    "cublas:f32:96x64x32:layout=NN",
    "cublas:f64:96x64x32:layout=TN",
    "cublas:f32:96x64x32:layout=TT:batch=3",
    "cublas:f32:96x64x32:mode=tf32",
    "cublas:f16:96x64x32:compute=16f",
    "cublas:bf16:96x61x32:ldc=64",
    "cublas:bf16:96x64x32:layout=NN:batch=5:lda=40:ldb=72:ldc=80",
    "cublas:i8:96x64x32",
    "cublas:f32:96x64x32:batch=3:broadcast=a",
    "cublas:bf16:96x64x32:batch=3:broadcast=b",
    "cublas:bf16:96x64x32:batched=yes",
]
THROUGH_CUBLASLT = [
    "cublas:f32:48x64x32:layout=NN",
    "cublas:f64:48x64x32:layout=TN:batch=3:lda=104:ldb=72:ldc=80",
    "cublas:f16:48x64x32:batch=3:broadcast=b",
    "cublas:f16:48x64x32:batched=yes",
]
# cuBLAS scales by block only on Hopper.
BY_BLOCK = "cublas:fp8:256x384x512:scaling=block"


def through_cublaslt():
    from gemmscope.gpu.loader import capability

    return [*THROUGH_CUBLASLT, BY_BLOCK] if capability() == (9, 0) else THROUGH_CUBLASLT


if __name__ == "__main__":
    import cupy

    from gemmscope.work.cublas import CublasGemm
    from gemmscope.work.cublaslt import CublasLtGemm
    from gemmscope.work.operands import Operands

    for implementation, calls in ((CublasGemm, THROUGH_CUBLAS), (CublasLtGemm, through_cublaslt())):
        for gemm in map(Gemm.parse, calls):
            call = implementation(gemm, Operands(gemm))
            call.launch(cupy.cuda.Stream.null)
            cupy.cuda.runtime.deviceSynchronize()

"""Made-up replays: 500 TFLOP/s, a fifth of that unaligned, a tenth in FP32, and 400 when sustained."""

from gemmscope.core.gemm import Gemm
from tests.fakes import made_up


def time_us(gemm, pace="burst"):
    gemm = Gemm.parse(gemm) if isinstance(gemm, str) else gemm
    tflops = 500 if pace == "burst" else 400
    if any(stride % 8 for _, _, stride in gemm.storage) or gemm.offset:
        tflops = 100
    elif gemm.dtype == "f32":
        tflops = 250 if gemm.trades_accuracy else 50 if gemm.kernel == "cublas" else 150
    return max(3, gemm.flop / tflops / 1e6, gemm.moved_bytes / 2.5e6)


def cost(spec, pace):
    if isinstance(spec, Gemm):
        return made_up.kernel(), time_us(spec, pace)
    return made_up.kernel("copy"), spec.size / (1e4 if spec.host == "pageable" else 5e4)

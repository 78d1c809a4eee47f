"""What a page opens on: kernels and sizes that suit the GPU, and presets that it can run."""

from collections.abc import Iterable, Sequence

from gemmscope.core.base import Refusal
from gemmscope.core.conditions import Card
from gemmscope.core.gemm import Gemm
from gemmscope.core.peaks import needs_tcgen05, rough_seconds
from gemmscope.core.registry import KERNELS, Dtype, Kernel, fastest_tensor_kernel, why_unavailable
from gemmscope.core.stream import StreamSpec
from gemmscope.library.plan import plan
from gemmscope.questions.modes.spec import ModesSpec

# Checking and timing take some twenty launches of each GEMM, and as long again in rests.
_QUICK_LAUNCH_SECONDS = 0.06
_SMALLEST = 256


def tensor_kernel(card: Card, dtype: Dtype) -> Kernel:
    """Our fastest tensor-core kernel, or cuBLAS where the GPU runs none or ours would be far behind."""
    return "cublas" if needs_tcgen05(card) and dtype != "f64" else fastest_tensor_kernel(dtype, card.capability)


def size(card: Card, gemms: Iterable[Gemm], largest: int = 4096) -> int:
    """`largest`, halved until square GEMMs of these kinds are quick together and take at most half of the memory."""
    kinds = list(gemms)
    while largest > _SMALLEST:
        sized = [gemm.replace(m=largest, n=largest, k=largest) for gemm in kinds]
        quick = sum(rough_seconds(card, gemm) for gemm in sized) <= _QUICK_LAUNCH_SECONDS
        if quick and sum(sum(gemm.operand_bytes) for gemm in sized) <= card.memory_bytes / 2:
            break
        largest //= 2
    return largest


def modes_gemm(card: Card) -> Gemm:
    """FP64 where the GPU is built for it, and otherwise FP32, at a size that answers in a few seconds."""
    double, single = (rough_seconds(card, Gemm.parse(f"simt:{name}:4096")) for name in ("f64", "f32"))
    dtype = "f64" if double <= 4 * single else "f32"
    gemm = Gemm.parse(f"cublas:{dtype}:4096")
    side = size(card, ModesSpec(gemm=gemm).variants())
    return gemm.replace(m=side, n=side, k=side)


def runs_on(card: Card, specs: Sequence[StreamSpec]) -> bool:
    """Whether the GPU has each kernel and room for it. Two small-footprint kernels that plan also fit on one SM."""
    gemms = [stream.work for stream in specs if isinstance(stream.work, Gemm)]
    if any(why_unavailable(gemm.kernel, gemm.dtype, card.capability) for gemm in gemms):
        return False
    try:
        for gemm in gemms:
            if gemm.kernel in KERNELS and gemm.kernel != "cublas":
                plan(gemm, card.sm_count, card.capability)
    except Refusal:
        return False
    return sum(sum(gemm.operand_bytes) for gemm in gemms) <= card.memory_bytes / 2

"""The ways to run a pair together that are worth trying."""

from collections.abc import Sequence

from gemmscope.core.base import Refusal
from gemmscope.core.registry import Capability, fastest_tensor_kernel
from gemmscope.questions.arrange.spec import Pair
from gemmscope.questions.overlap.spec import StreamSpec

_SPLITS_TRIED = 5


def streams(*pairs: Pair) -> list[Pair]:
    """Each pair on plain streams, in both orders."""
    return [pair for a, b in dict.fromkeys(pairs) for pair in ((a, b), (a, b.replace(order=1)))]


def priorities(*pairs: Pair) -> list[Pair]:
    return [
        pair
        for a, b in dict.fromkeys(pairs)
        for pair in ((a.replace(priority="high"), b), (a, b.replace(priority="high")))
    ]


def splits(pair: Pair, share: float, sizes: Sequence[int], sm_count: int) -> list[Pair]:
    """The SM partitions nearest to the one that gives A its `share`, at which both streams would end together."""
    nearest = sorted(sizes, key=lambda size: abs(size - share * sm_count))[:_SPLITS_TRIED]
    return [(pair[0].replace(green=size), pair[1]) for size in sorted(nearest)]


def slim(pair: Pair, capability: Capability) -> list[Pair]:
    """Our small-footprint kernels for the same work, in both orders."""
    a, b = (_slim(stream, capability) for stream in pair)
    if a.gemm.dtype == b.gemm.dtype == "f64" and "simt" not in (a.kernel, b.kernel):
        b = b.replace(kernel="simt")
    return streams((a, b))


def _slim(stream: StreamSpec, capability: Capability) -> StreamSpec:
    gemm = stream.gemm
    if "slim" in gemm.entry.keys_in(gemm.dtype):
        return stream.replace(slim=True)
    dtype = gemm.precision
    kernel = fastest_tensor_kernel(dtype, capability)
    if kernel == "cublas":
        kernel = "simt"
    if not (ours := gemm.on(kernel, dtype=dtype, slim=True)):
        raise Refusal(f"gemmscope has no small-footprint {dtype} kernel of its own for {gemm} on this GPU")
    return stream.replace(work=ours)

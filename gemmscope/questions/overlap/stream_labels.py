"""How the charts of an overlap run name and colour its streams."""

from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import tensor_use_of
from gemmscope.core.wording import listed, precision_name, series_name, shape_of
from gemmscope.present.style import BLUE, BROWN, GREEN, GREY, ORANGE, PURPLE, VERMILION, YELLOW, kernel_colour
from gemmscope.questions.overlap import verdict as overlap
from gemmscope.questions.overlap.spec import STREAM_NAMES, OverlapResult, StreamResult

# One for each stream. Sky blue is kept for time that streams have in common.
_COLOURS = (PURPLE, ORANGE, VERMILION, GREEN, BLUE, YELLOW, GREY, BROWN)


def stream_label(result: OverlapResult, index: int) -> str:
    stream = result.streams[index].spec
    work = stream.work.unlimited()
    name = series_name(work.replace(lda=None, ldb=None, ldc=None, layout="NT") if isinstance(work, Gemm) else work)
    times = f", {stream.repeat}\N{NO-BREAK SPACE}times" if stream.repeat > 1 else ""
    return f"{STREAM_NAMES[index]}: {name} {stream.size_label}".rstrip() + times


def workload_kind(result: StreamResult) -> str:
    """Such as `FP16 tensor` or `cuBLAS FP32 SIMT`."""
    if not isinstance(result.spec.work, Gemm):
        return series_name(result.spec.work)
    cores = {"yes": "tensor", "no": "SIMT", "unknown": "GEMM"}[tensor_use_of(result.kernels).answer]
    library = "cuBLAS " if result.spec.kernel == "cublas" else ""
    return f"{library}{precision_name(result.spec.work)} {cores}"


def stream_colours(result: OverlapResult) -> list[str]:
    """Each stream's kernel's colour, unless an earlier stream has it."""
    usual = [kernel_colour(stream.spec.kernel) for stream in result.streams]
    spare = (colour for colour in _COLOURS if colour not in usual)
    return [next(spare) if colour in usual[:index] else colour for index, colour in enumerate(usual)]


def details(result: OverlapResult) -> list[str]:
    """The footer's lines on shapes, modes and method."""
    shapes = [shape_of(stream.spec.work) for stream in result.streams]
    streams = [
        f"{name}: {series_name(stream.spec)}" + (f" on {stream.granted_sms} granted SMs" if stream.granted_sms else "")
        for name, stream in zip(STREAM_NAMES, result.streams, strict=False)
    ]
    if len(set(shapes)) == 1:
        work = f"{'; '.join(streams)}; each {shapes[0]}"
    else:
        work = "; ".join(f"{spec}, {shape}" for spec, shape in zip(streams, shapes, strict=True))
    unchecked = any(stream.error is None for stream in result.streams)
    checked = "Your own workload is not checked" if unchecked else "Checked results"
    found = [
        work,
        f"{checked}; medians of {len(result.serial_us)} runs",
    ]
    if any(stream.spec != stream.spec.bare for stream in result.streams):
        found.append("Back to back and alone, each kernel has the whole GPU, without its stream's limits")
    if result.source == "cupti" and (idle := overlap.idle_share(result)) >= 0.1:
        gaps = f"{idle:.0%} of the time lies in the gaps between {len(result.serial)} launches"
        found.append(f"Back to back, {gaps}: filling those gains time without any overlap")
    if overlap.has_faster_kernels(result):
        kernels = listed(series_name(stream.fastest) for stream in result.streams)
        found.append(f"Against the fastest kernels ({kernels}) back to back: {overlap.speedup_over_fastest(result)}")
    return found

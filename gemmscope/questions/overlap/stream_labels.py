"""How the charts of an overlap run name and colour its streams."""

from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import tensor_use_of
from gemmscope.core.wording import layout_of, listed, precision_name, qualifiers, series_name, workload_name
from gemmscope.measuring.stream_specs import is_copy
from gemmscope.present.style import BLUE, BROWN, GREEN, GREY, ORANGE, PURPLE, VERMILION, YELLOW, kernel_colour
from gemmscope.questions.overlap import verdict as overlap
from gemmscope.questions.overlap.spec import STREAM_NAMES, OverlapResult, StreamResult

# One for each stream. Sky blue is kept for time that streams have in common.
_COLOURS = (PURPLE, ORANGE, VERMILION, GREEN, BLUE, YELLOW, GREY, BROWN)


def stream_label(result: OverlapResult, index: int) -> str:
    return ", ".join(label_parts(result, index))


def label_parts(result: OverlapResult, index: int, *, bare: bool = False) -> list[str]:
    """A stream's work, and then how it ran, unless that is plain. `bare` is as it ran back to back."""
    stream = result.streams[index]
    spec = stream.spec.bare if bare else stream.spec
    remarks = qualifiers(spec)
    if stream.granted_sms and stream.granted_sms != spec.green and not (bare or is_copy(spec)):
        remarks.append(f"on {stream.granted_sms} SMs")
    name = f"{STREAM_NAMES[index]}: {workload_name(spec)} {spec.size_label}".rstrip()
    return [name, ", ".join(remarks)] if remarks else [name]


def workload_kind(result: StreamResult) -> str:
    """Such as `FP16 tensor` or `cuBLAS FP32 SIMT`."""
    if not isinstance(result.spec.work, Gemm):
        return workload_name(result.spec)
    cores = {"yes": "tensor", "no": "SIMT", "unknown": "GEMM"}[tensor_use_of(result.kernels).answer]
    library = "cuBLAS " if result.spec.kernel == "cublas" else ""
    settings = workload_name(result.spec).split()[2:]
    return " ".join([f"{library}{precision_name(result.spec.work)} {cores}", *settings])


def stream_colours(result: OverlapResult) -> list[str]:
    """Each stream's kernel's colour, unless an earlier stream has it."""
    usual = [kernel_colour(stream.spec.kernel) for stream in result.streams]
    spare = (colour for colour in _COLOURS if colour not in usual)
    return [next(spare) if colour in usual[:index] else colour for index, colour in enumerate(usual)]


def workloads(result: OverlapResult) -> str:
    """A note for a chart that does not label its streams."""
    return "; ".join(stream_label(result, index) for index in range(len(result.streams)))


def details(result: OverlapResult) -> list[str]:
    """The footer's lines on layouts and method."""
    gemms = [stream.spec.work for stream in result.streams if isinstance(stream.spec.work, Gemm)]
    layouts = listed(dict.fromkeys(map(layout_of, gemms))) if gemms else ""
    unchecked = any(stream.error is None for stream in result.streams)
    checked = "Your own workload is not checked" if unchecked else "Checked results"
    found = [
        *([f"Sizes are M×N×K, row-major {layouts}"] if gemms else []),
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

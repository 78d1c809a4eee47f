"""Numbers and names as they stand in verdicts, charts and tables."""

import collections
import re
from collections.abc import Iterable, Sequence

from gemmscope.core.conditions import Card, Method
from gemmscope.core.gemm import Gemm
from gemmscope.core.operation import Operation
from gemmscope.core.stream import StreamSpec, WorkSpec

# A key that is not here stands in a name as key=value, so none is ever dropped.
_KEYS_IN_WORDS = {
    "slim": "small-footprint",
    "sms": "sized for {} SMs",
    "blocks": "blocks per SM: {}",
    "host": "{} memory",
    "repeat": "{} times",
    "priority": "{} priority",
    "order": "launch order {}",
    "delay": "{} µs later",
    "green": "SM partition of {}",
    "stream": "{} stream",
}
_METHOD_IN_WORDS = {"sustained": "sustained load", "cold": "a cold L2", "zeros": "zero inputs"}


def figures(value: float) -> str:
    """Three significant digits, and never an exponent for a large value."""
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"


def percent(share: float) -> str:
    """Neither a little nor nearly all is rounded to none or all."""
    return "under 1%" if 0 < share < 0.005 else "over 99%" if 0.995 <= share < 1 - 1e-12 else f"{share:.0%}"


def fine_percent(share: float) -> str:
    """With a decimal below 10%."""
    return f"{share:.0%}" if share >= 0.095 else f"{share:.1%}" if share >= 0.0005 else "under 0.1%"


def duration(microseconds: float) -> str:
    if microseconds >= 999_500:
        return f"{figures(microseconds / 1e6)} s"
    return f"{figures(microseconds / 1000)} ms" if microseconds >= 999.5 else f"{figures(microseconds)} µs"


def rate_unit(gemms: Iterable[WorkSpec]) -> str:
    """Integer products are operations, not floating-point ones. A user's workload has only its calls to count."""

    def unit(work: WorkSpec) -> str:
        if isinstance(work, Operation):
            return "GB/s" if work.moved_bytes else "calls/s"
        return "TOP/s" if work.dtype == "i8" else "TFLOP/s"

    return " or ".join(sorted(set(map(unit, gemms)))) or "TFLOP/s"


def kernel_name(kernel: str) -> str:
    return {"cublas": "cuBLAS", "torch": "torch._grouped_mm"}.get(kernel, kernel)


def series_name(gemm: WorkSpec | StreamSpec) -> str:
    """Work without its size, such as `cuBLAS f32 mode=tf32`."""
    work = gemm.work if isinstance(gemm, StreamSpec) else gemm
    dtype = [work.dtype] if isinstance(work, Gemm) else []
    return " ".join([kernel_name(work.kernel), *dtype, *gemm.options])


def workload_name(stream: StreamSpec) -> str:
    """A stream's work without its size and its `qualifiers`."""
    return " ".join(word for word in series_name(stream).split() if word.partition("=")[0] not in _KEYS_IN_WORDS)


def qualifiers(stream: StreamSpec) -> list[str]:
    """How a stream runs its work, where that is not plain: such as `5 times` and `SM partition of 32`."""
    options = (option.partition("=") for option in stream.options)
    return [_KEYS_IN_WORDS[key].format(value) for key, _, value in options if key in _KEYS_IN_WORDS]


def qualified(name: str, remarks: Iterable[str]) -> str:
    return f"{name} ({within})" if (within := ", ".join(remarks)) else name


def streams_name(streams: Sequence[StreamSpec]) -> str:
    """With every key that they have, such as `wgmma f16 (15 times) and simt f32 at 4096³`."""
    sizes = {stream.size_label for stream in streams}
    common = sizes.pop() if len(sizes) == 1 else ""
    names = [
        qualified(f"{workload_name(stream)} {'' if common else stream.size_label}".strip(), qualifiers(stream))
        for stream in streams
    ]
    several = collections.Counter(names)
    together = listed(name if count == 1 else f"{count} × {name}" for name, count in several.items())
    return f"{together} at {common}" if common else together


def unusual(method: Method) -> list[str]:
    """Where a method is not the usual one. The user's own matrices are named by their files."""
    chosen = method.model_dump(exclude_defaults=True).items()
    return [_METHOD_IN_WORDS.get(value, f"{key}={value}") for key, value in chosen if value != "own"]


def with_method(verdict: str, method: Method) -> str:
    return f"{verdict} Measured with {listed(special)}." if (special := unusual(method)) else verdict


def shape_of(gemm: WorkSpec) -> str:
    if isinstance(gemm, Operation):
        return gemm.size_label or "your workload"
    batch = f", batch {gemm.batch}" if gemm.batch > 1 else ""
    groups = f", {groups_of(gemm)}" if gemm.groups else ""
    return f"M×N×K {gemm.m}×{gemm.n}×{gemm.k}, row-major {layout_of(gemm)}{batch}{groups}"


def groups_of(gemm: Gemm) -> str:
    """Such as `128 groups of 1 to 9 rows (24 empty)`."""
    sizes = gemm.group_sizes
    filled = [size for size in sizes if size]
    fewest = f"{min(filled):,} to " if min(filled) < max(filled) else ""
    empty = [f"{sizes.count(0):,} empty"] if 0 in sizes else []
    return qualified(f"{counted(len(sizes), 'group')} of {fewest}{counted(max(filled), 'row')}", empty)


def layout_of(gemm: Gemm) -> str:
    return f"{gemm.layout} (cuBLAS's {gemm.layout[::-1]})"


def listed(items: Iterable[str]) -> str:
    """`a`, `a and b`, `a, b and c`."""
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def layer_name(names: str, length: int) -> str:
    """One or several, with commas between. A long one keeps its end, since the layers of a model start alike."""
    if len(names) <= length:
        return names
    first, several, _ = names.partition(", ")
    kept = f"{first}, …" if several else first
    return kept if len(kept) <= length else f"…{kept[1 - length :]}"


def printable(text: str) -> str:
    """Without the control characters by which a file's text could command a terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text)


def capitalised(text: str) -> str:
    """Not µs, whose capital reads as Ms."""
    return text[:1].upper() + text[1:] if text[:1].isascii() else text


def precision_name(gemm: Gemm) -> str:
    """As NVIDIA writes it, such as FP16."""
    return re.sub(r"^I(?=\d)", "INT", re.sub(r"^F(?=\d)", "FP", dtype_label(gemm).upper()))


def gpu_name(card: Card) -> str:
    """Without its maker, memory and form, such as H100."""
    model = re.sub(r"NVIDIA |GeForce |Tesla |[ -](\d+GB|SXM|PCIE).*", "", card.name, flags=re.IGNORECASE)
    return shortened(model, 30)


def run_title(card: Card, *parts: str) -> str:
    return ", ".join([*(shortened(part, 70) for part in parts if part), gpu_name(card)])


def some_of(names: Iterable[str], most: int = 3) -> str:
    """The distinct names, or the first few and a count of the rest."""
    distinct = list(dict.fromkeys(names))
    return listed(distinct if len(distinct) <= most else [*distinct[: most - 1], f"{len(distinct) - most + 1} more"])


def dtype_label(gemm: Gemm) -> str:
    return "tf32" if (gemm.dtype, gemm.mode) == ("f32", "tf32") else gemm.dtype


def call_label(gemm: Gemm) -> str:
    """Such as `bf16 8192×768×768 NT epilogue=bias`. Every call has a workspace, so that is left out."""
    options = [option for option in gemm.options if not option.startswith(("layout=", "workspace=", "mode=tf32"))]
    return " ".join([dtype_label(gemm), gemm.size_label, gemm.layout, *options])

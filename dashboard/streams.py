"""The streams of the Overlap page, and its presets."""

import functools
from collections.abc import Sequence

import streamlit as st

from dashboard import controls, defaults, own_code, settings, widgets
from dashboard.controls import Fields
from dashboard.text import plain, setting_in_words
from gemmscope.core.conditions import Card
from gemmscope.core.gemm import Gemm
from gemmscope.core.notation import format_bytes
from gemmscope.core.peaks import peak_tflops, rough_seconds
from gemmscope.core.registry import OPERATIONS, entry_of, fastest_tensor_kernel
from gemmscope.core.stream import STREAM_NAMES, StreamSpec
from gemmscope.core.wording import series_name
from gemmscope.measuring.stream_specs import COPIES
from gemmscope.questions.sweep.spec import parse_series

_USUAL = "FP16 tensor + FP32 SIMT"
_F64, _F16 = map(parse_series, ("cublas:f64", "cublas:f16"))
_MEANINGS = {
    "priority": "A high-priority stream's blocks get the next free place on an SM. They preempt nothing.",
    "stream": "Work on the legacy default stream waits for all blocking streams, and they wait for it.",
    "order": "Its place in the launch order: 1 is first.",
    "delay": "From the common start to this stream's launch, timed on the GPU.",
    "sms": "Our kernels size their grid for this many SMs. cuBLAS takes it as a hint.",
    "green": "SMs of its own, in a green context. Streams without any share the rest.",
    "blocks": "A persistent kernel with this many blocks for each SM.",
    "slim": "Takes few enough registers and shared memory to leave room for a block of another such kernel.",
}


@functools.cache
def presets(card: Card) -> dict[str, tuple[StreamSpec, ...]]:
    """Those that this GPU runs, at sizes that suit it. The first is what the page opens on."""

    def pair(*kinds: str) -> list[str]:
        gemms = [*map(parse_series, kinds)]
        side = defaults.size(card, gemms)
        return [str(gemm.replace(m=side, n=side, k=side)) for gemm in gemms]

    f64, f16 = (defaults.tensor_kernel(card, dtype) for dtype in ("f64", "f16"))
    own = fastest_tensor_kernel("f16", card.capability)
    work = {
        _USUAL: pair(f"{f16}:f16", "simt:f32"),
        "FP64 tensor + FP64 SIMT": pair(f"{f64}:f64", "simt:f64") if peak_tflops(card, _F64, tensor=True) else [],
        "A small pair": ["cublas:f64:128x128x512", "cublas:f32:128x128x512"],
        "Two on one SM": pair(f"{own}:f16:slim=yes", "simt:f32:slim=yes"),
        "Copy in, GEMM, copy out": ["h2d:64MiB", f"cublas:f16:{defaults.size(card, [_F16], 8192)}", "d2h:64MiB"],
    }
    parsed = {name: tuple(map(StreamSpec.parse, notations)) for name, notations in work.items() if notations}
    return {name: streams for name, streams in parsed.items() if name == _USUAL or defaults.runs_on(card, streams)}


def named(specs: Sequence[StreamSpec]) -> str:
    """How an address names a recorded pair."""
    sizes = " and ".join(dict.fromkeys(stream.size_label for stream in specs))
    return f"{' + '.join(map(series_name, specs))}, {sizes}"


def run_seconds(card: Card, specs: Sequence[StreamSpec], *, match: bool) -> float:
    """A guess at one run of the streams back to back."""
    lengths = [rough_seconds(card, stream.work) * stream.repeat for stream in specs]
    return max(lengths) * len(lengths) if match else sum(lengths)


def choose(card: Card, *, pair_only: bool = False) -> tuple[list[Fields], bool]:
    """Each stream's fields, not yet validated, and whether to match their lengths.

    With `pair_only`, two streams without the controls on sharing the GPU.
    """
    offered = presets(card)
    usual = [stream.gemm for stream in offered[_USUAL]]
    with st.container(key="presets", horizontal=True, gap="xxsmall"):
        for name, streams in offered.items():
            st.button(name, on_click=apply, args=(streams,))
    size_place, streams_place = st.container(), st.container()
    left, right = st.columns([3, 2], vertical_alignment="center", gap="xsmall")
    with left:
        one_size = widgets.toggle("One size", "one_size", True, help="All GEMMs have the same M, N and K.")
    with right:
        count = widgets.number("Streams", "lanes", 2, (2, len(STREAM_NAMES)), disabled=pair_only)
    _carry_size(one_size, usual[0].m)
    with size_place:
        common = widgets.size("", usual[0].m) if one_size else None
    with streams_place:
        names = STREAM_NAMES[: 2 if pair_only else count]
        fields = [_stream(name, usual[index % 2], common, pair_only) for index, name in enumerate(names)]
    with left:
        meaning = "Repeat each stream's work until all are about equally long, and at least 0.3 ms."
        # With a copy, the question is how much of it this much work hides.
        has_copy = any(stream["kernel"] in COPIES for stream in fields)
        match = widgets.toggle("Match lengths", "match", not has_copy, help=meaning)
    controls.explain_kernels(card, OPERATIONS | own_code.workloads())
    return fields, match


def apply(specs: Sequence[StreamSpec], *, match: bool | None = None) -> None:
    """Set the controls to these streams."""
    sizes = [stream.work.model_dump(include=set("mnk")) for stream in specs if isinstance(stream.work, Gemm)]
    one_size = all(size == sizes[0] for size in sizes)
    settings.put(lanes=len(specs), one_size=one_size, match=match, **sizes[0] if sizes else {})
    unset = dict.fromkeys([*Gemm.model_fields, *StreamSpec.notation_keys(), "host", "bytes"])
    for name, stream in zip(STREAM_NAMES.lower(), specs, strict=False):
        fields = unset | stream.model_dump(exclude_defaults=True)
        if size := fields.pop("size", None):
            fields["bytes"] = format_bytes(size)
        settings.put(**{f"{name}_{field}": value for field, value in fields.items()})


def _carry_size(one_size: bool, default: int) -> None:
    """When One size is switched, the size controls that appear start from the size that was set."""
    # A preset or an address sets the sizes too, and gives the switch a new key.
    key = settings.key_for(["one_size"])
    if st.session_state.get("one-size") == (key, not one_size):
        own = [f"{name}_" for name in STREAM_NAMES.lower()]
        sizeless = OPERATIONS | own_code.workloads()
        first_gemm = next((prefix for prefix in own if settings.peek(f"{prefix}kernel") not in sizeless), "")
        sizes = widgets.last_size(first_gemm if one_size else "", default)
        prefixes = [""] if one_size else own
        settings.put(**{prefix + axis: size for prefix in prefixes for axis, size in sizes.items()})
    st.session_state["one-size"] = key, one_size


def _stream(name: str, default: Gemm, common_size: Fields | None, bare: bool) -> Fields:
    prefix = f"{name.lower()}_"
    with st.container(border=True, key=f"stream-{name}"):
        fields = controls.kernel_and_precision(f"**Stream {name}**", prefix, default, OPERATIONS | own_code.workloads())
        if is_gemm := "dtype" in fields:
            fields |= common_size or widgets.size(prefix, default.m)
        with st.expander("More", type="compact"), settings.noting() as hidden:
            if is_gemm:
                fields |= controls.more_of_a_gemm(prefix, fields)
            if "host" in entry_of(fields["kernel"]).keys:
                fields["host"] = widgets.radio("Host memory", f"{prefix}host", ["pinned", "pageable"])
            fields["repeat"] = widgets.number("Repeat", f"{prefix}repeat", 1)
            fields |= {} if bare else _sharing(prefix, entry_of(fields["kernel"]).keys_in(fields.get("dtype")))
        if hidden:
            # More is closed at first, and the winner's timeline or a link may have set what it holds.
            what = ", ".join(setting_in_words(name.removeprefix(prefix), value[-1]) for name, value in hidden.items())
            reset = dict.fromkeys(hidden)
            st.button(
                f"Reset {plain(what)}",
                f"reset-{name}",
                on_click=settings.put,
                kwargs=reset,
                type="tertiary",
                icon=":material/close:",
            )
    return fields


def _sharing(prefix: str, keys: Sequence[str]) -> Fields:
    def optional(label: str, field: str, placeholder: str) -> str | None:
        return widgets.text(label, prefix + field, placeholder=placeholder, help=_MEANINGS[field]).strip() or None

    fields: Fields = {}
    left, right = st.columns(2, gap="xsmall")
    with left:
        fields["priority"] = widgets.choice(
            "Priority", f"{prefix}priority", ["normal", "high"], help=_MEANINGS["priority"]
        )
        fields["order"] = optional("Launch order", "order", "as listed")
        fields["green"] = optional("SM partition", "green", "none")
    with right:
        fields["stream"] = widgets.choice("Stream", f"{prefix}stream", ["own", "legacy"], help=_MEANINGS["stream"])
        fields["delay"] = widgets.number("Delay (µs)", f"{prefix}delay", 0, step=100, help=_MEANINGS["delay"])
        if "sms" in keys:
            fields["sms"] = optional("SMs", "sms", "all")
    if "blocks" in keys:
        fields["blocks"] = optional("Blocks per SM", "blocks", "as many as fit")
    if "slim" in keys:
        fields["slim"] = widgets.toggle("Small-footprint variant", f"{prefix}slim", help=_MEANINGS["slim"])
    return fields

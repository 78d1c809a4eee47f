"""The Throughput page."""

from typing import get_args

import streamlit as st

from dashboard import controls, page, results, shapes
from dashboard.controls import IN_URL
from dashboard.measuring import Request, timing_seconds
from gemmscope.figures.sweep import Quantity
from gemmscope.model.base import Refusal
from gemmscope.model.conditions import Card
from gemmscope.model.gemm import Mode
from gemmscope.model.registry import KERNELS, fastest_tensor_kernel
from gemmscope.model.run import Run
from gemmscope.model.sweep import MOST_SERIES, SweepSpec, parse_series, parse_sizes

_AXES = {"M = N = K": "square", "M": "m", "N": "n", "K": "k"}
_VIEWS = ("Sweep", "Own shapes")
_SPACINGS = ("Powers of two", "Fine steps", "A list")


def show() -> None:
    if linked := st.query_params.get("run"):
        own_shapes = linked.startswith("shapes-")
    else:
        view = st.sidebar.radio("View", _VIEWS, horizontal=True, key="view", label_visibility="collapsed", **IN_URL)
        own_shapes = view == "Own shapes"
    if own_shapes:
        shapes.show()
    else:
        page.show("How fast is each kernel against problem size?", "sweep", _controls, _draw)


def _draw(run: Run) -> None:
    if results.headline(run):
        quantity = st.radio(
            "Show", get_args(Quantity), horizontal=True, key="show", label_visibility="collapsed", **IN_URL
        )
        results.charts(run, quantity=quantity)
    results.detail(run)


def _controls(card: Card) -> Request:
    plain = [f"{kernel}:{dtype}" for kernel, entry in KERNELS.items() for dtype in entry.oldest]
    modes = [f"cublas:{dtype}:mode={mode}" for dtype in ("f64", "f32", "f16") for mode in get_args(Mode)[1:]]
    default = dict.fromkeys([f"{fastest_tensor_kernel('f16', card.capability)}:f16", "cublas:f16", "simt:f32"])
    names = st.multiselect(
        "Kernels, precisions and modes",
        plain + modes,
        list(default),
        max_selections=MOST_SERIES,
        accept_new_options=True,
        help="Choose, or type any other, such as `cublas:f16:compute=16f`.",
        key="series",
        **IN_URL,
    )
    controls.unavailable_kernels(card)
    axis = _AXES[st.radio("Vary", list(_AXES), horizontal=True, key="vary", **IN_URL)]
    varied = "mnk" if axis == "square" else axis
    held = [name for name in "mnk" if name not in varied]
    fixed = {
        name: column.number_input(name.upper(), value=4096, step=1, key=name, **IN_URL)
        for name, column in zip(held, st.columns(2, gap="xsmall"), strict=False)
    }
    sizes = _sizes()
    common = controls.layout_and_batch()
    method = controls.method()
    if not names:
        raise Refusal("Choose at least one kernel.")
    # A size or key that was typed into a series wins over the page's.
    size = "x".join(str(fixed.get(name, 4096)) for name in "mnk")
    series = [
        gemm.replace(**{key: value for key, value in common.items() if key not in gemm.model_fields_set})
        for gemm in (parse_series(name, size) for name in names)
    ]
    spec = SweepSpec.model_validate({"series": series, "axis": axis, "sizes": parse_sizes(sizes), "method": method})
    gemms = [gemm for size in spec.sizes for gemm in spec.gemms_at(size)]
    return Request(spec, timing_seconds(card, gemms, method))


def _sizes() -> str:
    spacing = st.radio("Sizes", _SPACINGS, horizontal=True, key="spacing", **IN_URL)
    if spacing == "Powers of two":
        powers = [2**power for power in range(18)]
        first, last = st.select_slider("From and to", powers, (128, 8192), key="range", **IN_URL)
        return f"{first}..{last}"
    if spacing == "A list":
        meaning = "Sizes, `FIRST..LAST` (doubling) or `FIRST..LAST+STEP`, with commas between."
        return st.text_input("List", "4088..4104+4, 4095, 4097", max_chars=4000, key="sizes", help=meaning, **IN_URL)
    entries = zip(("From", "To", "Step"), (256, 5120, 256), st.columns(3, gap="xsmall"), strict=True)
    first, last, step = (
        column.number_input(label, value=value, step=1, key=label.lower(), **IN_URL) for label, value, column in entries
    )
    return f"{first}..{last}+{step}"

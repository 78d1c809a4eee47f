"""The Throughput page."""

from typing import get_args

import streamlit as st
from pydantic import ValidationError

from dashboard import controls, defaults, measuring, own_code, page, results, settings, shapes, widgets
from dashboard.measuring import Request, timing_seconds
from dashboard.screen import Screen
from gemmscope.core.base import Refusal
from gemmscope.core.conditions import Card
from gemmscope.core.gemm import Gemm, Mode
from gemmscope.core.registry import why_unavailable
from gemmscope.core.run import Run
from gemmscope.core.wording import precision_name
from gemmscope.questions.sweep.figures import QUESTION
from gemmscope.questions.sweep.spec import MOST_SERIES, SweepSpec, parse_series, parse_sizes

_AXES = {"M = N = K": "square", "M": "m", "N": "n", "K": "k"}
_SPACINGS = ("Powers of two", "Fine steps", "A list")


def show() -> None:
    view = "Sweep"
    if not settings.peek("run"):
        with st.sidebar:
            view = widgets.radio("View", "view", ("Sweep", "Own shapes"), label_visibility="collapsed")
    measuring.drop("shapes" if view == "Sweep" else "sweep")
    if view == "Sweep":
        page.show(QUESTION, "sweep", _controls, draw=_draw)
    else:
        shapes.show()


def _draw(screen: Screen, run: Run, origin: results.Origin) -> None:
    slot = measuring.slot_of("sweep")
    previous = slot and slot.previous
    results.show(
        screen, run, origin, previous=previous if previous and previous is not run and origin != "recorded" else None
    )


def _controls(card: Card, screen: Screen) -> Request:
    names = _series(card)
    axis = _AXES[widgets.radio("Vary", "vary", list(_AXES))]
    fixed = dict.fromkeys("mnk", 4096)
    if axis != "square":
        for name, column in zip("mnk".replace(axis, ""), st.columns(2, gap="xsmall"), strict=True):
            with column:
                fixed[name] = widgets.number(name.upper(), name, 4096)
    ours = [gemm for gemm in map(parse_series, _usual_series(card)) if gemm.kernel != "cublas"]
    sizes = _sizes(defaults.size(card, ours, 8192))
    with st.expander("More"):
        method = controls.method()
        common = controls.layout_and_batch()
        st.caption("For each series whose kernel and precision take them:")
        call = controls.call_keys("", "cublas", None)
    controls.explain_kernels(card)
    if not names:
        raise Refusal("Choose at least one kernel.")
    size = "x".join(map(str, fixed.values()))
    series = [_with(parse_series(name, size), common, call) for name in names]
    if settings.peek("show") == "Ratio to cuBLAS":
        series = _with_peers(series)
    spec = SweepSpec.model_validate({"series": series, "axis": axis, "sizes": parse_sizes(sizes), "method": method})
    gemms = [gemm for size in spec.sizes for gemm in spec.gemms_at(size)]
    return Request(spec, timing_seconds(card, gemms, method))


def _usual_series(card: Card) -> list[str]:
    """With a file of the user's, its kernels in their first precision, beside cuBLAS."""
    if own := {name: next(iter(entry.oldest)) for name, entry in own_code.kernels().items()}:
        series = [f"{name}:{dtype}" for name, dtype in own.items()][: MOST_SERIES // 2]
        return [*series, *dict.fromkeys(f"cublas:{name.partition(':')[2]}" for name in series)]
    hybrid = [] if why_unavailable("hybrid", "f32", card.capability) else ["hybrid:f32"]
    f16 = dict.fromkeys([f"{defaults.tensor_kernel(card, 'f16')}:f16", "cublas:f16"])
    return [*f16, *hybrid, "cublas:f32", "simt:f32"]


def _series(card: Card) -> list[str]:
    plain = [f"{kernel}:{dtype}" for kernel, entry in controls.kernels().items() for dtype in entry.oldest]
    modes = [f"cublas:{dtype}:mode={mode}" for dtype in ("f64", "f32", "f16") for mode in get_args(Mode)[1:]]
    return widgets.several(
        "Kernels, precisions and modes",
        "series",
        plain + modes,
        _usual_series(card),
        max_selections=MOST_SERIES,
        accept_new_options=True,
        help="Choose, or type any other, such as `cublas:f16:compute=16f`.",
    )


def _with(gemm: Gemm, common: controls.Fields, call: controls.Fields) -> Gemm:
    """A key that was typed into a series wins over the page's."""

    def takes(key: str) -> bool:
        try:
            gemm.replace(**{name: call[name] for name in ((key, "groups") if key == "skew" else (key,))})
        except ValidationError as error:
            # A value that no series could take is an error for the page to show.
            return any(problem["loc"] for problem in error.errors())
        return True

    taken = common | {key: value for key, value in call.items() if takes(key)}
    return gemm.replace(**{key: value for key, value in taken.items() if key not in gemm.model_fields_set})


def _with_peers(series: list[Gemm]) -> list[Gemm]:
    """And cuBLAS for each precision and size that lacks it, as far as a sweep has room."""

    def work(gemm: Gemm) -> tuple[object, ...]:
        return precision_name(gemm), gemm.extents

    present = {work(gemm) for gemm in series if gemm.kernel == "cublas"}
    peers = {work(gemm): gemm.on("cublas") for gemm in series if work(gemm) not in present}
    return [*series, *filter(None, peers.values())][:MOST_SERIES]


def _sizes(largest: int) -> str:
    spacing = widgets.radio("Sizes", "spacing", _SPACINGS)
    if spacing == "Powers of two":
        first, last = widgets.span("From and to", "range", [2**power for power in range(18)], (128, largest))
        return f"{first}..{last}"
    if spacing == "A list":
        meaning = "Sizes, `FIRST..LAST` (doubling) or `FIRST..LAST+STEP`, with commas between."
        return widgets.text("List", "sizes", "4088..4104+4, 4095, 4097", max_chars=4000, help=meaning)
    steps = []
    for (label, default), column in zip(
        {"From": 256, "To": 5120, "Step": 256}.items(), st.columns(3, gap="xsmall"), strict=True
    ):
        with column:
            steps.append(widgets.number(label, label.lower(), default))
    return "{}..{}+{}".format(*steps)

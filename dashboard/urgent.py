"""The Urgent kernel page."""

import streamlit as st

from dashboard import controls, defaults, page, widgets
from dashboard.controls import Fields
from dashboard.measuring import Request
from dashboard.screen import Screen
from gemmscope.core.conditions import Card
from gemmscope.core.gemm import Gemm
from gemmscope.core.peaks import rough_seconds
from gemmscope.questions.urgent.figures import QUESTION
from gemmscope.questions.urgent.spec import UrgentSpec

_LARGE, _SMALL = Gemm.parse("simt:f32:4096"), Gemm.parse("cublas:f16:256")


def show() -> None:
    page.show(QUESTION, "urgent", _controls)


def _gemm(label: str, prefix: str, default: Gemm) -> Fields:
    fields = controls.kernel_and_precision(label, prefix, default) | widgets.size(prefix, default.m)
    with st.expander("More", type="compact"):
        return fields | controls.more_of_a_gemm(prefix, fields)


def _controls(card: Card, screen: Screen) -> Request:
    fields: Fields = {}
    with st.container(border=True, key="stream-large"):
        side = defaults.size(card, [_LARGE])
        fields["large"] = _gemm("**Large GEMM**", "large_", _LARGE.replace(m=side, n=side, k=side))
    with st.container(border=True, key="stream-small"):
        if widgets.radio("**Urgent kernel**", "small", ["one warp", "a GEMM"]) == "a GEMM":
            fields["small"] = _gemm("Kernel", "small_", _SMALL)
    meaning = "In percent of the large GEMM's length. At 0 both are launched together; below 0 the urgent one is first."
    fields["at"] = widgets.number("Arrival (%)", "at", 10, (-50, 100), widget=st.slider, help=meaning)
    left, right = st.columns(2, gap="xsmall")
    with left:
        meaning = "A green context sets these aside for the urgent kernel."
        fields["reserve"] = widgets.number("Reserved SMs", "reserve", 8, step=8, help=meaning)
    with right:
        fields["arrivals"] = widgets.number("Arrivals", "arrivals", 100, step=10, help="For each policy.")
    controls.explain_kernels(card)
    spec = UrgentSpec(**fields)
    # Three policies, each followed by a rest: at the chosen moment, at any, and about as long again at smaller sizes.
    one_run = sum(rough_seconds(card, gemm) for gemm in (spec.large, spec.small) if gemm)
    return Request(spec, seconds=12 * spec.arrivals * one_run)

"""The Experts page."""

import importlib.util

import streamlit as st

from dashboard import controls, page, widgets
from dashboard.measuring import Request, timing_seconds
from dashboard.screen import Screen
from gemmscope.core.conditions import Card
from gemmscope.core.gemm import MOST_LOOP_STREAMS, Gemm
from gemmscope.core.registry import why_unavailable
from gemmscope.questions.experts.spec import METHOD, USUAL_STREAMS, ExpertsSpec

_USUAL = ExpertsSpec().gemm
_EXPERTS = [2, 4, 8, 16, 32, 48, 60, 64, 96, 128, 160, 192, 256, 384, 512]
_ROWS = [2**power for power in range(1, 19)]


def show() -> None:
    page.show("How should my experts run?", "experts", _controls)


def _controls(card: Card, screen: Screen) -> Request:
    dtypes = [dtype for dtype in ("bf16", "f16", "fp8", "f32") if not why_unavailable("cublas", dtype, card.capability)]
    fields: controls.Fields = {"kernel": "cublas", "dtype": widgets.radio("Precision", "dtype", dtypes)}
    fields["groups"] = widgets.choice("Experts", "groups", _EXPERTS, _USUAL.groups, widget=st.select_slider)
    meaning = "Tokens × experts per token. A few hundred is decode, and tens of thousands are training."
    fields["m"] = widgets.choice("Rows (M)", "m", _ROWS, _USUAL.m, widget=st.select_slider, help=meaning)
    fields["skew"] = controls.skew()
    for axis, column in zip("nk", st.columns(2, gap="xsmall"), strict=True):
        with column:
            fields[axis] = widgets.number(axis.upper(), axis, getattr(_USUAL, axis), step=64)
    streams = widgets.number("Streams", "streams", USUAL_STREAMS, (2, MOST_LOOP_STREAMS), widget=st.slider)
    if fields["dtype"] == "fp8":
        fields["scaling"] = widgets.choice("FP8 scaling", "scaling", ("tensor", "row", "block"))
    has_torch = fields["dtype"] == "bf16" and importlib.util.find_spec("torch")
    torch = bool(has_torch) and widgets.toggle("Also time torch._grouped_mm", "torch")
    spec = ExpertsSpec(gemm=Gemm(**fields), streams=streams, torch=torch)
    # Each way runs about as often again from a Python loop.
    return Request(spec, 2 * timing_seconds(card, (gemm for _, gemm in spec.ways(card.capability)), METHOD))

"""The Math modes page."""

from collections.abc import Mapping

import streamlit as st

from dashboard import controls, defaults, page, uploads, widgets
from dashboard.measuring import Request, timing_seconds
from dashboard.screen import Screen
from gemmscope.core.conditions import Card
from gemmscope.core.gemm import COMPUTE_TYPES, Gemm
from gemmscope.core.matrices import MOST_ELEMENTS, Matrices
from gemmscope.core.run import Run
from gemmscope.questions.modes.spec import ModesSpec


def show() -> None:
    question = "What does each cuBLAS math mode really run, how fast, and how accurately?"
    page.show(question, "modes", _controls, _pick_recorded)


def _controls(card: Card, screen: Screen) -> Request | None:
    if widgets.radio("Matrices", "inputs", {"random": "Random", "own": "My own (.npy)"}) == "own":
        return _on_own_matrices(card, screen)
    usual = defaults.modes_gemm(card)
    dtype = widgets.radio("Precision", "dtype", list(COMPUTE_TYPES), usual.dtype)
    fields: controls.Fields = widgets.size("", usual.m)
    with st.expander("More"):
        method = controls.method()
        fields |= controls.layout_and_batch() | controls.call_keys("", "cublas", dtype)
    spec = ModesSpec(gemm=Gemm(kernel="cublas", dtype=dtype, **fields), method=method)
    return Request(spec, timing_seconds(card, spec.variants(), method))


def _on_own_matrices(card: Card, screen: Screen) -> Request | None:
    a, b = (uploads.chooser(label, slot, type="npy") for slot, label in (("a", "A, M×K"), ("b", "B, K×N")))
    if not (a and b):
        screen.notices.info(
            f"Choose two files from `numpy.save`, each of up to {MOST_ELEMENTS:,} elements. Their values are not saved."
        )
        return None
    if st.session_state.get("matrices", (None,))[0] != (a.id, b.id):
        st.session_state["matrices"] = (a.id, b.id), Matrices.read(a.content, b.content, (a.name, b.name))
    matrices = st.session_state["matrices"][1]
    dtype = widgets.radio("Precision", "dtype", ("f64", "f32", "f16", "bf16"), matrices.dtype)
    # Checking the values' range takes a pass over them.
    if st.session_state.get("matrices-spec", (None,))[0] != (a.id, b.id, dtype):
        st.session_state["matrices-spec"] = (a.id, b.id, dtype), ModesSpec.on_matrices(matrices, dtype)
    spec = st.session_state["matrices-spec"][1]
    return Request(spec, timing_seconds(card, spec.variants(), spec.method))


def _pick_recorded(runs: Mapping[str, Run], screen: Screen) -> Run:
    own = widgets.radio("Matrices", "inputs", {"random": "Random", "own": "Built to cancel"}) == "own"
    recorded = [run for run in runs.values() if bool(run.spec.matrices) == own]
    recorded.sort(key=lambda run: run.spec.gemm.flop)
    dtypes = [dtype for dtype in COMPUTE_TYPES if any(run.spec.gemm.dtype == dtype for run in recorded)]
    dtype = widgets.radio("Precision", "dtype", dtypes)
    by_size = {run.spec.gemm.size_label: run for run in recorded if run.spec.gemm.dtype == dtype}
    if len(by_size) == 1:
        return next(iter(by_size.values()))
    return by_size[widgets.choice("Size", "at", list(by_size), "4096³", widget=st.select_slider)]

"""The Math modes page."""

from collections.abc import Mapping

import streamlit as st

from dashboard import controls, defaults, page, results, uploads, widgets
from dashboard.measuring import Request, timing_seconds
from dashboard.screen import Screen
from gemmscope.core.base import Refusal
from gemmscope.core.conditions import Card
from gemmscope.core.gemm import COMPUTE_TYPES, Gemm
from gemmscope.core.matrices import MOST_ELEMENTS, Matrices
from gemmscope.core.run import Run
from gemmscope.questions.modes.spec import ModesSpec

_TOLERANCE = "modes-tolerance"


def show() -> None:
    question = "What does each cuBLAS math mode really run, how fast, and how accurately?"
    st.session_state.pop(_TOLERANCE, None)
    page.show(question, "modes", _controls, _pick_recorded, _draw)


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
    dtype = widgets.radio("Precision", "dtype", ("all", "f64", "f32", "f16", "bf16"))
    # Checking the values' range takes a pass over them.
    if st.session_state.get("matrices-spec", (None,))[0] != (a.id, b.id, dtype):
        spec = ModesSpec.on_matrices(matrices, None if dtype == "all" else dtype)
        st.session_state["matrices-spec"] = (a.id, b.id, dtype), spec
    spec = st.session_state["matrices-spec"][1]
    _ask_tolerance()
    return Request(spec, timing_seconds(card, spec.variants(), spec.method))


def _pick_recorded(runs: Mapping[str, Run], screen: Screen) -> Run:
    ladders = [run for run in runs.values() if run.spec.ladder]
    kinds = {"random": "Random", **({"layer": "A layer of GPT-2"} if ladders else {}), "own": "Built to cancel"}
    kind = widgets.radio("Matrices", "inputs", kinds)
    if kind == "layer":
        _ask_tolerance(ladders[0].spec.tolerance)
        return ladders[0]
    recorded = [run for run in runs.values() if bool(run.spec.matrices) == (kind == "own") and not run.spec.ladder]
    recorded.sort(key=lambda run: run.spec.gemm.flop)
    dtypes = [dtype for dtype in COMPUTE_TYPES if any(run.spec.gemm.dtype == dtype for run in recorded)]
    dtype = widgets.radio("Precision", "dtype", dtypes)
    by_size = {run.spec.gemm.size_label: run for run in recorded if run.spec.gemm.dtype == dtype}
    if len(by_size) == 1:
        return next(iter(by_size.values()))
    return by_size[widgets.choice("Size", "at", list(by_size), "4096³", widget=st.select_slider)]


def _ask_tolerance(usual: float | None = None) -> None:
    about = "The largest relative error in norm that you accept. The verdict names the fastest setting within it."
    typed = widgets.text("Tolerance", "tolerance", f"{usual:g}" if usual else "", placeholder="1e-3", help=about)
    try:
        tolerance = float(typed) if typed.strip() else None
    except ValueError:
        tolerance = 0
    if tolerance is not None and not 0 < tolerance < 1:
        raise Refusal("the tolerance is a relative error between 0 and 1, such as 1e-3")
    st.session_state[_TOLERANCE] = tolerance


def _draw(screen: Screen, run: Run, origin: results.Origin) -> None:
    """A tolerance changes only the verdict, so a new one measures nothing again."""
    tolerance = st.session_state.get(_TOLERANCE, run.spec.tolerance)
    if tolerance != run.spec.tolerance:
        judged = st.session_state.get("modes-judged")
        # The page's caches know a run by its identity.
        if not judged or judged[0] is not run or judged[1].spec.tolerance != tolerance:
            spec = run.spec.model_copy(update={"tolerance": tolerance})
            judged = st.session_state["modes-judged"] = run, run.model_copy(update={"spec": spec})
        run = judged[1]
    results.show(screen, run, origin)

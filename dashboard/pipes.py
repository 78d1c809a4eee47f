"""The Pipes page."""

import math
from collections.abc import Iterable, Mapping

import streamlit as st

from dashboard import page, widgets
from dashboard.measuring import Request
from dashboard.screen import Screen
from gemmscope import catalog
from gemmscope.core.base import Refusal
from gemmscope.core.conditions import Card
from gemmscope.core.run import Run
from gemmscope.questions.pipes.instructions import INSTRUCTIONS, Kind, kinds_of
from gemmscope.questions.pipes.spec import DEFAULT_KINDS, Part, PipesSpec

_PARTS: dict[Part, str] = {
    "rates": "Latency and issue rate of each instruction",
    "mix": "How many FMAs fit beside one MMA",
    "pairs": "Which instructions share a pipe",
}
_SECONDS_PER_POINT = 0.08


def show() -> None:
    page.show("How fast does each instruction issue, and which run together?", "pipes", _controls, _pick_recorded)


def _part(parts: list[Part]) -> Part:
    return widgets.radio("Measurement", "part", {part: _PARTS[part] for part in parts}, horizontal=False)


def _runnable(kinds: Iterable[Kind], card: Card) -> list[Kind]:
    return [kind for kind in kinds if not INSTRUCTIONS[kind].why_unavailable(card.capability)]


def _choose(family: str, card: Card) -> Kind:
    kinds = kinds_of(family)
    return widgets.choice(family.upper(), family, kinds, _runnable(kinds, card)[0])


def _controls(card: Card, screen: Screen) -> Request:
    part = _part([part for part in _PARTS if part != "mix" or _runnable(kinds_of("mma"), card)])
    kinds: list[str]
    if part == "mix":
        kinds = [_choose(family, card) for family in ("mma", "fma")]
    else:
        kinds = widgets.several("Instructions", part, list(INSTRUCTIONS), _runnable(DEFAULT_KINDS[part], card))
    with st.expander("What the names stand for"):
        st.markdown("\n".join(f"- `{kind}`: {instruction}" for kind, instruction in INSTRUCTIONS.items()))
    if not kinds:
        raise Refusal("Choose at least one instruction.")
    points = len(kinds) + (math.comb(len(kinds), 2) if part == "pairs" else 0)
    return Request(PipesSpec.model_validate({"part": part, "kinds": kinds}), points * _SECONDS_PER_POINT)


def _pick_recorded(runs: Mapping[str, Run], screen: Screen) -> Run:
    part = _part([part for part in _PARTS if any(run.spec.part == part for run in runs.values())])
    usual_first = sorted(runs.values(), key=lambda run: run.spec.kinds != DEFAULT_KINDS[part])
    by_kinds = {" + ".join(run.spec.kinds): run for run in usual_first if run.spec.part == part}
    if len(by_kinds) == 1:
        return next(iter(by_kinds.values()))
    titles = {kinds: catalog.title(run) for kinds, run in by_kinds.items()}
    return by_kinds[widgets.radio("Recorded run", "recorded", titles, horizontal=False)]

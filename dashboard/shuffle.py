"""The Shuffle page."""

from collections.abc import Mapping
from typing import get_args

from dashboard import page, widgets
from dashboard.controls import Fields
from dashboard.measuring import Request
from dashboard.screen import Screen
from gemmscope import catalog
from gemmscope.core.conditions import Card
from gemmscope.core.run import Run
from gemmscope.questions.shuffle.figures import QUESTION
from gemmscope.questions.shuffle.spec import MOST_SEED, Axis, Permutation, ShuffleSpec

_SECONDS = 2


def show() -> None:
    page.show(QUESTION, "shuffle", _controls, _pick_recorded)


def _controls(card: Card, screen: Screen) -> Request:
    fields: Fields = {
        "permutation": widgets.radio("Permutation", "permutation", get_args(Permutation), horizontal=False)
    }
    if fields["permutation"] != "transpose":
        meaning = "A warp holds a tile of 16 rows and 8 columns of 16-bit values."
        fields["axis"] = widgets.radio("What moves", "axis", get_args(Axis), help=meaning)
    if fields["permutation"] == "random":
        fields["seed"] = widgets.number("Seed", "seed", 0, (0, MOST_SEED))
    return Request(ShuffleSpec(**fields), _SECONDS)


def _pick_recorded(runs: Mapping[str, Run], screen: Screen) -> Run:
    by_name = {name: run for name in get_args(Permutation) for run in runs.values() if run.spec.permutation == name}
    titles = {name: catalog.title(run) for name, run in by_name.items()}
    return by_name[widgets.radio("Recorded run", "permutation", titles, horizontal=False)]

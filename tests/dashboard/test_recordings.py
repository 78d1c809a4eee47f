"""Without a GPU, each recording can be reached and says what it is."""

import pytest

from dashboard import page, results, streams, widgets
from dashboard.screen import Screen
from gemmscope.core.gemm import Gemm
from gemmscope.runs import store
from tests.dashboard.driving import button, command, control, open_page, open_tab, sent_to, tabs, verdict, words


def reached(module, monkeypatch, **query):
    """The command of every recording that some setting of the page's choices leads to."""
    offered, shown, choice = {}, set(), widgets.choice

    def noting(label, name, options, *arguments, **more):
        offered[name] = list(options)
        return choice(label, name, options, *arguments, **more)

    def visit(chosen):
        offered.clear()
        open_page(module, **query, **chosen)
        for name in [name for name in offered if name not in {*chosen, *query}][:1]:
            for option in [*offered[name]]:
                visit(chosen | {name: option})

    monkeypatch.setattr(widgets, "choice", noting)
    monkeypatch.setattr(Screen, "say_recorded", lambda screen, run: shown.add(run.command))
    # Drawing the answer would take most of the time.
    monkeypatch.setattr(results, "show", lambda *arguments, **more: None)
    monkeypatch.setattr(page.show, "__defaults__", (page.show.__defaults__[0], results.show))
    visit({})
    return shown


@pytest.mark.parametrize(
    ("experiment", "module", "query"),
    [
        ("overlap", "overlap", {}),
        ("arrange", "overlap", {"view": "best"}),
        ("sweep", "throughput", {"view": "Sweep"}),
        ("shapes", "throughput", {"view": "Own shapes", "origin": "Preset"}),
        *((name, name, {}) for name in ("modes", "urgent", "pipes", "shuffle")),
    ],
)
def test_every_recording_can_be_reached(no_gpu, monkeypatch, experiment, module, query):
    assert reached(module, monkeypatch, **query) >= {run.command for run in store.recorded(experiment).values()}


def test_math_modes_shows_the_ordinary_run_first_and_labels_the_other(no_gpu):
    app = open_page("modes", dtype="f32")
    assert command(app) == "gemmscope modes cublas:f32:4096" and not app.warning
    control(app, "inputs").set_value("own").run()
    image = sent_to(app, "summary")
    assert "built so that their products cancel" in image["warnings"] and "your own" not in image["conditions"]


def test_a_step_of_the_slider_has_its_size_in_the_pictures_name_and_command(no_gpu):
    image = sent_to(open_page("overlap", at="256³"), "summary")
    assert image["command"] == "gemmscope overlap wgmma:f16:256 simt:f32:256 --match --curve"
    assert "-256-" in image["file"] and "4096" not in image["file"]


@pytest.mark.parametrize(
    "name", [name for name, run in store.recorded("overlap").items() if len(run.spec.streams) == 2]
)
def test_find_the_best_is_offered_for_each_recorded_pair_of_gemms_and_has_its_answer(no_gpu, name):
    pair = store.recorded("overlap")[name].spec.streams
    app = open_page("overlap", pair=streams.named(pair))
    if "Find the best" not in tabs(app):
        assert not all(isinstance(stream.work, Gemm) for stream in pair)
        return
    open_tab(app, "Find the best")
    assert all(f" {stream.work.unlimited()}" in command(app) for stream in pair)
    assert verdict(app).startswith("Run ") and "address" not in words(app.warning)


def test_leaving_find_the_best_leaves_nothing_in_the_address_unused(no_gpu):
    app = open_page("overlap", view="best", arranged="cuBLAS f64 + cuBLAS f32, 4096³")
    assert not button(app, "Back to the timeline").click().run().warning

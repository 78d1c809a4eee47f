import json

import pytest

from gemmscope.program.advise.spec import AdviseSpec
from gemmscope.program.trace.spec import Process
from gemmscope.runs import saved, store
from tests.dashboard.driving import (
    SlowLine,
    control,
    open_page,
    open_tab,
    sent_to,
    verdict,
    wait_until_drawn,
    words,
)
from tests.example_runs import released
from tests.fakes import made_up, traces


def test_it_opens_on_the_users_newest_trace():
    saved.keep(traces.run(traces.loop(2), script="mine.py"))
    assert verdict(open_page("trace")).startswith("mine.py takes 6.00 µs: 50% in GEMMs")


def test_a_native_programs_gemms_come_with_their_cublas_arguments():
    saved.keep(traces.program([("cublas:f32:1024x2048x512:layout=NN", 50)]))
    assert "m=2048, n=1024, k=512" in words(open_tab(open_page("trace"), "GEMMs by shape").caption)


def test_a_data_folder_that_cannot_be_listed_leaves_the_recorded_traces(user_data_dir):
    user_data_dir.write_text("a file in the folder's place")
    app = open_page("trace")
    assert "cannot list" in words(app.warning) and verdict(app).startswith("resnet.py: a step goes from")


def test_a_link_opens_its_trace_and_an_unknown_one_says_so():
    run_id = saved.keep(traces.run(traces.loop(1), script="other.py"))
    assert verdict(open_page("trace", run=run_id)).startswith("other.py takes 4.00 µs")
    assert "does not open" in words(open_page("trace", run="../nothing").error)


def test_a_trace_that_does_not_exist_shows_no_other():
    app = open_page("trace", trace="gone")
    assert "there is no run 'gone'" in words(app.error) and not verdict(app)


def test_an_upload_that_the_server_no_longer_holds_shows_no_other_trace():
    app = open_page("trace", upload="gone")
    assert "upload it again" in words(app.error) and not verdict(app)


def test_it_opens_on_the_account_beside_the_savings_and_has_a_tab_for_one_step():
    files = [chart["file"] for chart in sent_to(open_page("trace"), "charts")["charts"]]
    assert files == ["gemmscope-account", "gemmscope-savings"]
    (step,) = sent_to(open_page("trace", tab="step"), "charts")["charts"]
    assert step["title"].startswith("One step of") and step["reportZoom"]


def test_traces_are_listed_by_name():
    saved.keep(traces.run(traces.loop(1)).model_copy(update={"name": "before the change"}))
    assert any(label.startswith("before the change") for label in control(open_page("trace"), "trace").options)


def test_advice_on_two_processes_shows_them_together_and_apart():
    ranks = [Process(name=f"rank {rank}", streams=[rank]) for rank in (0, 1)]
    saved.keep(made_up.run(AdviseSpec.of_trace(traces.run(traces.loop(2), processes=ranks)), []))
    assert control(open_page("trace"), "process").options == ["All", "rank 0", "rank 1"]
    assert verdict(open_page("trace", process="1")).startswith("train.py takes 4.00 µs: 100% in other kernels. Tensor")


def test_with_gaps_cut_out_hover_gives_the_time_in_the_program():
    run_id = saved.keep(traces.run([("yes", 0, 0, 100), ("yes", 0, 500_000, 500_100)]))
    (bars, *_) = json.loads(sent_to(open_page("trace", run=run_id, tab="timeline"), "charts")["charts"][0]["figure"])[
        "data"
    ]
    assert bars["base"][1] < 1000 and bars["hovertext"][1].endswith("100 µs, from 500.0000 ms")


def test_a_long_trace_is_drawn_finer_on_the_runs_page_too():
    app = open_page("runs", run=saved.keep(traces.run(traces.loop(20_000))), tab="timeline")
    (coarse,) = sent_to(app, "charts")["charts"]
    assert coarse["reportZoom"] and "Height is the share" in coarse["notes"]


@pytest.mark.browser
def test_an_uploaded_long_trace_zooms_to_single_kernels_and_back(tab, recorded_server):
    def choose(name, content):
        tab.set_input_files("input[type=file]", {"name": name, "mimeType": "application/json", "buffer": content})

    line = SlowLine(tab)
    tab.goto(f"{recorded_server}/trace")
    wait_until_drawn(tab)
    with line.stalled(lambda: choose("long.json", store.dumps(traces.run(traces.loop(20_000)))), at="Remove long"):
        # This is still the bar of the recorded trace, which has other tabs.
        tab.get_by_role("tab", name="Whole trace").click()
    tab.get_by_text("Height is the share").wait_for()
    wait_until_drawn(tab)
    area = tab.locator(".js-plotly-plot .nsewdrag").first
    box = area.bounding_box()
    tab.mouse.move(box["x"] + 300, box["y"] + 30)
    tab.mouse.down()
    tab.mouse.move(box["x"] + 330, box["y"] + 30, steps=4)
    tab.mouse.up()
    tab.get_by_text("Zoomed to").wait_for()
    wait_until_drawn(tab)
    first, last = tab.evaluate("document.querySelector('.js-plotly-plot')._fullLayout.xaxis.range")
    assert 20 < first < last < first + 10
    # Plotly times the two clicks as it handles them, which a busy machine can do far apart.
    tab.locator(".js-plotly-plot").evaluate("plot => (plot._mouseDownTime = 0, plot._context.doubleClickDelay = 1e6)")
    area.dblclick()
    tab.get_by_text("Zoomed to").wait_for(state="detached")
    tab.wait_for_function("document.querySelector('.js-plotly-plot')._fullLayout.xaxis.range[1] >= 99")
    tab.reload()
    tab.get_by_text("Close the uploaded trace").wait_for()
    tab.get_by_text("Height is the share").wait_for()
    assert "its 10.0 µs step" in tab.locator("h4").inner_text()
    choose("script.json", b"import os")
    tab.get_by_text("No trace to show").wait_for()
    tab.locator("h4").wait_for(state="detached")


def test_a_table_has_room_for_text_that_only_some_rows_have(no_gpu):
    app = open_page("trace", run=saved.keep(released("advise-train")))
    open_tab(app, "Operators")
    widths = {header: column.get("width") for header, column in json.loads(app.dataframe[0].proto.columns).items()}
    assert widths["Shapes"] > 6 * app.dataframe[0].value["Shapes"].str.len().max() and not widths.get("Tensor cores")

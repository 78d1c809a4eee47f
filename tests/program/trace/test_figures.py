import json

import numpy as np
import pytest

from gemmscope.program.advise import text as advice_text
from gemmscope.program.advise import verdict as advice
from gemmscope.program.trace import figures
from gemmscope.questions.compare import matching
from gemmscope.runs import perfetto
from tests.fakes import traces

PAIR = [("yes", 0, 0, 300), ("no", 1, 200, 300)]


def test_a_long_trace_is_drawn_small_and_zooms_to_single_kernels():
    run = traces.run(traces.loop(100_000))
    whole = figures.whole_timeline(run)
    assert len(whole.to_json()) < 300_000 and {part.type for part in whole.data} == {"scatter"}
    near = figures.whole_timeline(run, zoom=(100.0, 100.099))
    assert [len(part.x) for part in near.data if part.type == "bar"] == [10, 10]
    # A picture saved from it would otherwise show an idle GPU on both sides.
    assert near.layout.xaxis.range == (100.0, 100.099) and "Zoomed to 99.0 µs of 500 ms" in near.layout.meta["notes"]


def test_tiny_copies_are_drawn_no_larger_than_their_time():
    run = traces.program([(None, 1000)], steps=70, copies=[("d2d", 8, 1)] * 3, start_up_us=1)
    kernels, copies = figures.whole_timeline(run).data
    assert (kernels.type, copies.type) == ("bar", "scatter")
    x, y = np.nan_to_num(copies.x), np.nan_to_num(copies.y)
    area_ms = abs(np.trapezoid(y[:-1], x[:-1])) / kernels.width
    assert area_ms == pytest.approx(70 * 3 / 1000, rel=0.02)


def test_the_table_sums_by_name():
    rows = figures.table(traces.run([*PAIR, ("no", 1, 300, 700)]))
    assert rows[["kernel_name", "launches", "time_us", "percent", "tensor_cores"]].to_numpy().tolist() == [
        ["add", 2, 500, 62.5, "no"],
        ["gemm<half>", 1, 300, 37.5, "yes"],
    ]


def test_names_stay_text_in_the_charts():
    hostile = traces.FUNCTIONS["no"].model_copy(update={"name": "<a href='x'>", "library": "<a href='y'>"})
    run = traces.run([("no", 0, 0, 1)], script="<a href='z'>.py", functions=[hostile])
    charts = figures.whole_timeline(run), figures.by_kernel(run)
    assert all("<a " not in json.dumps(json.loads(chart.to_json())) for chart in charts)


def test_exports_and_comparison():
    events = json.loads(perfetto.to_trace(traces.run(PAIR)))["traceEvents"]
    assert [(event["ts"], event["dur"]) for event in events if event["ph"] == "X"] == [(0, 300), (200, 100)]
    assert matching.compare(traces.run(PAIR), traces.run([("yes", 0, 0, 600), PAIR[1]]), 0.03).having("worse")


@pytest.mark.parametrize(("script", "name"), [("", "a traced block"), ("The model.py", "The model.py")])
def test_the_title_names_the_program_as_it_is_spelled(script, name):
    assert figures.title(traces.run(PAIR, script=script)).startswith(f"Trace of {name}, ")


def test_a_native_program_is_shown_its_own_cublas_arguments():
    run = traces.program([("cublas:f32:2048:layout=NN", 900), ("cublas:f64:1024x2048x512:layout=NT", 50)])
    note = "1024×2048×512 NT is a call with transa=T, transb=N, m=2048, n=1024, k=512."
    for versions, is_shown in (({}, True), ({"PyTorch": "2.11"}, False)):
        run = run.model_copy(update={"conditions": run.conditions.model_copy(update={"versions": versions})})
        assert (note in figures.as_text(run)) == (note in advice_text.as_text(advice.of_run(run))) == is_shown


def test_gemms_without_a_shape_get_the_share_that_the_kernel_table_gives_them():
    run = traces.run([("yes", 0, 0, 30), ("no", 0, 30, 100)])
    assert "No shape is known for gemm<half>: 30.0 µs, or 30% of the GPU time" in figures.as_text(run)

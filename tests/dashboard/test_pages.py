"""Overlap, Throughput and Math modes, driven with AppTest."""

import time

import pytest

from gemmscope import kept, store
from tests.dashboard.driving import button, jobs, open_page, settle, verdict, words
from tests.fakes.group import HANGS, REFUSED, SLOW


def lanes_of(app):
    return [str(lane) for lane in jobs(app)[0].spec.lanes]


@pytest.mark.parametrize("module", ["overlap", "throughput", "modes"])
def test_without_a_gpu_a_page_opens_on_a_recorded_run(no_gpu, module):
    app = open_page(module)
    assert "**Recorded** on an NVIDIA H" in words(app.info)
    assert "no NVIDIA driver is installed" in words(app.sidebar.markdown)
    assert verdict(app) and not jobs(app)


def test_a_slider_steps_through_the_recorded_sizes(no_gpu):
    app = open_page("overlap")
    at_4096 = verdict(app)
    assert verdict(app.select_slider(key="at").set_value("256³").run()) != at_4096
    assert ":256" in app.dataframe[0].value["gemm"][0]


def test_the_overlap_page_measures_when_a_control_moves(fake_gpu):
    app = open_page("overlap")
    assert lanes_of(app) == ["wgmma:f16:4096", "simt:f32:4096"]
    assert verdict(app).startswith("Overlapped for 33% of the run")
    settle(app.select_slider(key="size").set_value(1024).run())
    assert lanes_of(app) == ["wgmma:f16:1024", "simt:f32:1024"]
    settle(app.number_input(key="n").set_value(50257).run())
    assert "wgmma:f16:1024x50257x1024" in app.code[-1].value
    settle(button(app, "FP64 tensor + FP64 SIMT").click().run())
    assert lanes_of(app) == ["mma:f64:4096", "simt:f64:4096"]
    settle(button(app, "A small pair that gains").click().run())
    assert lanes_of(app) == ["cublas:f64:128x128x512", "cublas:f32:128x128x512"]
    assert len(lanes_of(settle(app.number_input(key="lanes").set_value(8).run()))) == 8


def test_a_card_without_wgmma_gets_mma_and_the_reason(fake_gpu):
    app = open_page("overlap")
    app.session_state["a_kernel"] = "mma"
    settle(app.selectbox(key="source").select("GPU 1: Test card B").run())
    assert "wgmma needs compute capability 9.0 exactly; this card has 8.0" in words(app.sidebar.markdown)
    settle(button(app, "FP16 tensor + FP32 SIMT").click().run())
    assert app.selectbox(key="a_kernel").value == "mma"


@pytest.mark.parametrize("module", ["overlap", "modes"])
@pytest.mark.parametrize("size", [0, -3, 2**31])
def test_a_bad_size_gets_a_message_and_the_page_goes_on(fake_gpu, module, size):
    app = open_page(module)
    assert f"m = {size}" in words(app.number_input(key="m").set_value(size).run().error)
    assert verdict(settle(app.number_input(key="m").set_value(1).run()))


def test_a_refused_point_does_not_end_the_sweep(fake_gpu):
    app = open_page("throughput", spacing="A list", sizes=f"64,{REFUSED},1024")
    assert "1024³ reaches 500 TFLOP/s" in verdict(app)
    assert "999 bytes" in app.dataframe[0].value["why"][0]


def test_long_work_waits_for_run_and_stop_keeps_what_was_measured(fake_gpu):
    app = open_page("throughput", spacing="A list", sizes=f"64,{HANGS},65536")
    assert not jobs(app) and "waits for Run" in words(app.caption)
    job = jobs(button(app, "Run").click().run())[0]
    while not job.progress[0]:
        assert job.active
        time.sleep(0.01)
    assert "point 2 of 3" in app.run().get("progress")[0].proto.text
    settle(button(app, "Stop").click().run())
    assert "Stopped" in words(app.caption) and "at 64³" in verdict(app)


@pytest.mark.parametrize(
    "query",
    [
        {"series": "simt:f32:layout=$(id)"},
        {"series": "../../etc/passwd:f16"},
        {"series": "![x](/x) <b>:f16"},
        {"spacing": "A list", "sizes": "1..999999999+1"},
        {"spacing": "Fine steps", "step": "0"},
        {"batch": "99999999999"},
    ],
)
def test_hostile_values_in_the_url_start_nothing(fake_gpu, query):
    app = open_page("throughput", **query)
    assert app.error and not jobs(app)
    assert "](" not in app.error[0].value and "<b>" not in app.error[0].value


@pytest.mark.parametrize(("module", "key"), [("overlap", "m"), ("urgent", "arrivals"), ("throughput", "batch")])
def test_a_number_past_all_bounds_gets_a_message(fake_gpu, module, key):
    assert "too large" in words(open_page(module, **{key: "1e400"}).error)


def test_bad_input_stops_the_work_whose_stop_button_it_hides(fake_gpu):
    app = open_page("throughput", vary="N", m=str(SLOW), spacing="Fine steps", step="20")
    job = jobs(button(app, "Run").click().run())[0]
    assert app.number_input(key="step").set_value(0).run().error
    assert job.wait(10) and job.stopped


def test_a_size_typed_into_a_series_is_kept(fake_gpu):
    app = open_page("throughput", series="cublas:f16:1024x1024x64", vary="M")
    assert {(each.gemm.n, each.gemm.k) for each in jobs(app)[0].run.results} == {(1024, 64)}


@pytest.mark.parametrize("typed", ["layout=NT", "Layout = nt"])
def test_a_key_typed_into_a_series_wins_over_the_pages(fake_gpu, typed):
    (gemm,) = jobs(open_page("throughput", series=f"cublas:f16:{typed}", layout="TT", batch="2"))[0].spec.series
    assert (gemm.layout, gemm.batch) == ("NT", 2)


def test_a_saved_run_says_that_it_was_stopped(no_gpu):
    stopped = store.recorded("sweep")["sweep-square-h100"].model_copy(update={"complete": False})
    assert "stopped before it finished" in words(open_page("throughput", run=kept.keep(stopped)).warning)


def test_a_link_cannot_start_long_work(fake_gpu):
    assert not jobs(open_page("overlap", m="60000", n="60000", k="60000", live="true"))


def test_math_modes_opens_on_dgemm(fake_gpu):
    app = open_page("modes")
    assert verdict(app).startswith("By default cuBLAS runs f64 4096³")
    assert {"mode=no-tensor", "compute=64f-pedantic", "our simt f64"} <= set(app.dataframe[0].value["asked"])


@pytest.mark.gpu
def test_the_pages_on_the_real_worker():
    app = open_page("overlap")
    assert verdict(app).startswith("Overlapped for")
    settle(button(app, "A small pair that gains").click().run())
    assert not jobs(app)[0].run.failures and verdict(app).startswith("Overlapped for")
    assert "By default cuBLAS runs f64 4096³ on tensor cores" in verdict(open_page("modes"))
    sweep = open_page("throughput")
    assert "8192³ reaches" in verdict(sweep) and not jobs(sweep)[0].run.failures

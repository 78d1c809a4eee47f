"""Overlap, Throughput and Math modes, driven with AppTest."""

import re
import time
from statistics import median

import pytest

from gemmscope.runs import saved, store
from tests.dashboard.driving import (
    address,
    button,
    change,
    command,
    control,
    jobs,
    open_page,
    settle,
    start_page,
    verdict,
    words,
)
from tests.fakes.work import HANGS, REFUSED, SLOW


def lanes_of(app):
    return [str(stream) for stream in jobs(app)[0].spec.streams]


@pytest.mark.parametrize("module", ["overlap", "throughput", "modes"])
def test_without_a_gpu_a_page_opens_on_a_recorded_run(no_gpu, module):
    app = open_page(module)
    assert "Recorded on NVIDIA H" in words(app.markdown)
    assert "no NVIDIA driver is installed" in words(app.sidebar.markdown)
    assert verdict(app) and not jobs(app)


def test_a_slider_steps_through_the_recorded_sizes(no_gpu):
    app = open_page("overlap")
    at_4096 = verdict(app)
    assert verdict(control(app, "at").set_value("256³").run()) != at_4096
    assert ":256" in change(app, tab="table").dataframe[0].value["Workload"][0]


def test_the_overlap_page_measures_when_a_control_moves(fake_gpu):
    app = open_page("overlap")
    assert lanes_of(app) == ["wgmma:f16:4096", "simt:f32:4096"]
    assert "1.33×" in verdict(app)
    settle(change(app, m=1024, n=1024, k=1024))
    assert lanes_of(app) == ["wgmma:f16:1024", "simt:f32:1024"]
    settle(change(app, n=50257))
    assert "wgmma:f16:1024x50257x1024" in command(app)
    settle(button(app, "FP64 tensor + FP64 SIMT").click().run())
    assert lanes_of(app) == ["mma:f64:4096", "simt:f64:4096"]
    settle(button(app, "A small pair").click().run())
    assert lanes_of(app) == ["cublas:f64:128x128x512", "cublas:f32:128x128x512"]
    assert len(lanes_of(settle(control(app, "lanes").set_value(8).run()))) == 8


def test_a_gpu_without_wgmma_gets_mma_and_the_reason(fake_gpu):
    app = open_page("overlap")
    settle(control(app, "source").set_value("gpu1").run())
    assert "wgmma needs compute capability 9.0 exactly; this GPU has 8.0" in words(app.sidebar.markdown)
    settle(button(app, "FP16 tensor + FP32 SIMT").click().run())
    assert control(app, "a_kernel").value == "mma"


@pytest.mark.parametrize("module", ["overlap", "modes"])
@pytest.mark.parametrize("size", [0, -3, 2**31])
def test_a_bad_size_gets_a_message_and_the_page_goes_on(fake_gpu, module, size):
    app = open_page(module)
    assert words(change(app, m=size).error).startswith(f"M is {size}, and must be at ")
    assert verdict(settle(change(app, m=1)))


@pytest.mark.parametrize(
    ("module", "query", "expected"),
    [
        ("overlap", {"a_green": "many"}, "SM partition is many, and must be a whole number."),
        ("overlap", {"b_repeat": "0"}, "Repeat is 0, and must be at least 1."),
        ("urgent", {"reserve": "0"}, "Reserved SMs is 0, and must be at least 1."),
    ],
)
def test_an_error_names_the_control_and_no_field_or_class(fake_gpu, module, query, expected):
    assert words(open_page(module, **query).error) == expected


def test_a_refused_point_does_not_end_the_sweep(fake_gpu):
    app = open_page("throughput", spacing="A list", sizes=f"64,{REFUSED},1024")
    assert "1024³ reaches 500 TFLOP/s" in verdict(app)
    assert "999 bytes" in change(app, tab="failures").dataframe[0].value["Why"][0]


def test_long_work_waits_for_run_and_stop_saves_what_was_measured(fake_gpu):
    app = open_page("throughput", spacing="A list", sizes=f"64,{HANGS},65536")
    assert not jobs(app) and "press Run" in words(app.caption)
    job = jobs(button(app, "Run").click().run())[0]
    while not job.progress[0]:
        assert job.active
        time.sleep(0.01)
    assert "point 2 of 3" in words(app.run().caption)
    settle(button(app, "Stop").click().run())
    assert "are saved" in words(app.caption) and "at 64³" in verdict(app)
    (entry,) = saved.entries()
    assert not saved.load(entry.id).complete and saved.load(entry.id).results == job.run.results


def test_stop_saves_a_measurement_that_started_by_itself(fake_gpu):
    app = start_page("throughput", spacing="A list", sizes=f"64, {HANGS}")
    while not jobs(app)[0].progress[0]:
        time.sleep(0.01)
    settle(button(app.run(), "Stop").click().run())
    assert [saved.load(entry.id).complete for entry in saved.entries()] == [False]


def test_stop_before_the_first_point_leaves_the_last_result(fake_gpu):
    app = open_page("throughput", spacing="A list", sizes="64")
    last = verdict(app)
    control(app, "sizes").set_value(str(HANGS)).run()
    settle(button(app, "Stop").click().run())
    assert verdict(app) == last and "Stopped. Below is the previous result" in words(app.caption)
    assert saved.entries() == []


def test_live_shows_its_frames_age_and_stop_ends_it(fake_gpu):
    app = settle(control(open_page("overlap"), "live").set_value(True).run())
    assert re.search(r"this frame is [0-9.]+ s old", words(app.caption))
    settle(button(app, "Stop").click().run())
    assert not control(app, "live").value and verdict(app)
    assert not jobs(app)[0].spec.curve and button(app, "Stop").disabled


def test_a_frame_that_fails_switches_live_off(fake_gpu):
    app = settle(control(open_page("overlap"), "live").set_value(True).run())
    job = jobs(app)[0]
    job.wait(60)
    job.run = job.run.model_copy(update={"results": ()})
    assert not control(app.run(), "live").value


def test_switching_one_size_starts_from_the_size_that_was_set(fake_gpu):
    app = change(open_page("overlap"), m=512, n=768, k=1024)
    settle(control(app, "one_size").set_value(False).run())
    assert lanes_of(app) == ["wgmma:f16:512x768x1024", "simt:f32:512x768x1024"]
    change(app, a_m=256)
    settle(control(app, "one_size").set_value(True).run())
    assert lanes_of(app) == ["wgmma:f16:256x768x1024", "simt:f32:256x768x1024"]


def test_the_address_holds_the_source(fake_gpu):
    app = control(open_page("modes"), "source").set_value("recorded").run()
    again = open_page("modes", **address(app))
    assert verdict(again) == verdict(app) and not jobs(again)


def test_what_an_address_asks_for_in_vain_is_named(fake_gpu):
    assert "asks for a_kernel=nothing" in words(open_page("overlap", a_kernel="nothing").warning)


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
    app = open_page(module, **{key: "1e400"})
    assert "1e400" in words([*app.error, *app.warning])


def test_bad_input_stops_the_work_whose_stop_button_it_hides(fake_gpu):
    app = open_page("throughput", vary="N", m=str(SLOW), spacing="Fine steps", step="20")
    job = jobs(button(app, "Run").click().run())[0]
    assert control(app, "step").set_value(0).run().error
    assert job.wait(10) and job.stopped


def test_a_size_typed_into_a_series_is_kept(fake_gpu):
    app = open_page("throughput", series="cublas:f16:1024x1024x64", vary="M")
    assert {(timing.gemm.n, timing.gemm.k) for timing in jobs(app)[0].run.results} == {(1024, 64)}


@pytest.mark.parametrize("typed", ["layout=NT", "Layout = nt"])
def test_a_key_typed_into_a_series_wins_over_the_pages(fake_gpu, typed):
    (gemm,) = jobs(open_page("throughput", series=f"cublas:f16:{typed}", layout="TT", batch="2"))[0].spec.series
    assert (gemm.layout, gemm.batch) == ("NT", 2)


def test_a_saved_run_says_that_it_was_stopped(no_gpu):
    stopped = store.recorded("sweep")["sweep-square-h100"].model_copy(update={"complete": False})
    assert "stopped before it finished" in words(open_page("throughput", run=saved.keep(stopped)).warning)


def test_a_link_cannot_start_long_work(fake_gpu):
    assert not jobs(open_page("overlap", m="60000", n="60000", k="60000", live="true"))


def test_math_modes_opens_on_dgemm(fake_gpu):
    app = open_page("modes")
    assert verdict(app).startswith("By default cuBLAS runs f64 4096³")
    assert {"mode=no-tensor", "compute=64f-pedantic", "our simt f64"} <= set(
        change(app, tab="table").dataframe[0].value["Setting"]
    )


@pytest.mark.gpu
def test_the_pages_on_the_real_worker():
    app = open_page("overlap")
    assert "back to back" in verdict(app)
    settle(button(app, "A small pair").click().run())
    assert not jobs(app)[0].run.failures and "back to back" in verdict(app)
    assert "By default cuBLAS runs f64 4096³ on tensor cores" in verdict(open_page("modes"))
    sweep = open_page("throughput")
    assert "8192³ reaches" in verdict(sweep) and not jobs(sweep)[0].run.failures


def copy_beside_a_gemm():
    app = open_page("overlap")
    control(app, "a_kernel").set_value("h2d")
    control(app, "b_kernel").set_value("cublas").run()
    return settle(control(app, "b_dtype").set_value("bf16").run())


def test_lengths_are_matched_with_a_copy_only_when_asked(fake_gpu):
    app = copy_beside_a_gemm()
    assert command(app) == "gemmscope overlap h2d:256MiB cublas:bf16:4096 --curve"
    assert {str(result.streams[0].spec) for result in jobs(app)[0].run.results} == {"h2d:256MiB"}
    assert "--match" in command(settle(control(app, "match").set_value(True).run()))
    assert "--match" not in command(settle(button(app, "Copy in, GEMM, copy out").click().run()))
    assert "--match" in command(settle(button(app, "A small pair").click().run()))


@pytest.mark.gpu
@pytest.mark.alone
def test_one_gemm_hides_as_much_of_a_copy_as_it_is_long():
    app = copy_beside_a_gemm()
    copy, gemm = jobs(app)[0].run.results[0].streams
    assert (copy.spec.repeat, gemm.spec.repeat) == (1, 1)
    said = int(re.search(r"hides (\d+)% of the time spent copying", verdict(app))[1])
    assert said == pytest.approx(100 * min(1, median(gemm.alone_us) / median(copy.alone_us)), rel=0.2, abs=1)

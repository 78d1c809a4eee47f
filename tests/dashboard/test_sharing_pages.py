"""The streams' controls, Find the best and the Urgent kernel page."""

import pytest

from tests.dashboard import driving
from tests.dashboard.driving import button, command, control, jobs, open_page, open_tab, settle, verdict, words


def job_of(app, experiment):
    return next(job for job in jobs(app) if job.run.experiment == experiment)


def lanes_of(app, experiment="overlap"):
    return [str(stream) for stream in job_of(app, experiment).spec.streams]


def test_the_controls_reach_the_streams_and_a_preset_clears_them(fake_gpu):
    app = open_page("overlap", a_green="32", b_priority="high", b_delay="200", b_order="1", b_blocks="1", b_sms="64")
    assert lanes_of(app) == ["wgmma:f16:4096:green=32", "simt:f32:4096:sms=64:blocks=1:priority=high:order=1:delay=200"]
    settle(button(app, "Two on one SM").click().run())
    assert lanes_of(app) == ["wgmma:f16:4096:slim=yes", "simt:f32:4096:slim=yes"]
    assert job_of(settle(driving.change(app, tab="sm-view")), "overlap").run.results[0].stamps
    settle(button(app, "A small pair").click().run())
    assert "needs in-kernel timestamps" in words(app.info)
    settle(button(app, "FP16 tensor + FP32 SIMT").click().run())
    assert lanes_of(app) == ["wgmma:f16:4096", "simt:f32:4096"]


@pytest.mark.parametrize(
    ("module", "query"),
    [("overlap", {"a_delay": "99999999"}), ("overlap", {"a_order": "5"}), ("urgent", {"arrivals": "99999999"})],
)
def test_a_value_past_its_limit_starts_nothing(fake_gpu, module, query):
    app = open_page(module, **query)
    assert app.error and not jobs(app)


def test_find_the_best_starts_at_once_and_leads_to_the_winners_timeline(fake_gpu):
    app = open_page("overlap", b_priority="high")
    settle(open_tab(app, "Find the best"))
    assert lanes_of(app, "arrange") == ["wgmma:f16:4096", "simt:f32:4096"]
    assert verdict(app).startswith("Run wgmma f16 + simt f32 on two streams (SM partitions of 64 and 68)")
    settle(button(app, "Show the winner's timeline").click().run())
    assert lanes_of(app) == ["wgmma:f16:4096:repeat=3:green=64", "simt:f32:4096:repeat=3"] and verdict(app)


def test_a_link_to_find_the_best_starts_no_long_work(fake_gpu):
    assert not jobs(open_page("overlap", view="best", m="30000", n="30000", k="30000"))


def test_the_urgent_page_follows_its_controls(fake_gpu):
    app = open_page("urgent")
    assert "a one-warp kernel, launched 200 µs into simt f32 4096³ (2.00 ms), waits 1.30 ms" in verdict(app)
    control(app, "at").set_value(0)
    settle(control(app, "small").set_value("a GEMM").run())
    assert "cuBLAS f16 256³, launched with simt f32 4096³ (2.00 ms), waits 1.50 ms" in verdict(app)


def test_a_refused_reservation_stands_beside_the_verdict_and_on_the_picture(fake_gpu):
    app = open_page("urgent", reserve="9", arrivals="10")
    assert "No SMs could be reserved" in words(app.warning)
    assert "No SMs could be reserved" in driving.sent_to(app, "summary")["warnings"]


def test_the_image_of_what_to_change_has_the_lines_to_paste(no_gpu):
    image = driving.sent_to(open_page("trace", trace="advise-try-resnet", tab="changes"), "summary")
    assert "\n    model.forward = torch.compile(model.forward)" in image["listing"] and not image["charts"]


def test_the_summary_image_has_the_open_tabs_chart(no_gpu):
    app = open_page("runs", run="overlap-sharing-apart", tab="sm-budget")
    assert [chart["file"] for chart in driving.sent_to(app, "summary")["charts"]] == ["gemmscope-sm-budget"]


def test_without_a_gpu_find_the_best_opens_on_the_recording_of_the_same_pair(no_gpu):
    app = open_page("overlap", pair="cuBLAS f64 + cuBLAS f32, 128×128×512")
    open_tab(app, "Find the best")
    assert "arrange cublas:f64:128x128x512 cublas:f32:128x128x512" in command(app) and not jobs(app)
    assert "overlap cublas:f64:128x128x512" in command(button(app, "Back to the timeline").click().run())


def test_without_a_gpu_find_the_best_never_shows_the_winner_of_other_work(no_gpu):
    step = open_page("overlap", pair="cuBLAS f64 + cuBLAS f32, 128×128×512", at="256×256×1024")
    assert "Find the best" not in driving.tabs(step)
    app = open_page("overlap", view="best", arranged="cuBLAS f64 + cuBLAS f32, 256×256×1024")
    assert "There is no recording for" in words(app.info) and not verdict(app)
    assert verdict(control(app, "arranged").set_value("cuBLAS f64 + cuBLAS f32, 4096³").run())


@pytest.mark.gpu
def test_these_pages_on_the_real_worker():
    app = open_page("overlap", m="1024", n="1024", k="1024", tab="sm-view")
    assert job_of(app, "overlap").run.results[0].stamps
    settle(open_tab(app, "Find the best"))
    assert verdict(app).startswith("Run ")
    assert verdict(settle(button(app, "Show the winner's timeline").click().run()))
    urgent = open_page("urgent", arrivals="10")
    assert "waits" in verdict(urgent) and not jobs(urgent)[0].run.failures

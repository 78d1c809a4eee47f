"""What the user has set stays set, stays in sight, and reaches the run and its link."""

import json
from urllib.parse import parse_qsl, urlsplit

import pytest

from dashboard.uploads import Upload
from gemmscope.runs import saved
from tests.dashboard.driving import address, button, change, command, control, jobs, open_page, settle, tabs, words

OWN = {"view": "Own shapes"}


def test_one_size_takes_the_size_of_the_first_gemm(fake_gpu):
    app = open_page("overlap", a_kernel="h2d", one_size="false", b_m="512", b_n="768", b_k="1024")
    assert "simt:f32:512x768x1024" in command(settle(control(app, "one_size").set_value(True).run()))


def test_a_precision_leaves_the_size_alone(fake_gpu):
    app = open_page("modes", m="1000")
    assert command(settle(control(app, "dtype").set_value("c64").run())).endswith("c64:1000x4096x4096")


def test_what_is_set_under_more_is_in_sight_and_can_be_reset(fake_gpu):
    app = open_page("overlap", a_green="32", a_repeat="5")
    reset = app.button(key="reset-A")
    assert reset.label.replace("\\", "") == "Reset Repeat = 5, SM partition = 32"
    assert "wgmma:f16:4096 simt" in command(settle(reset.click().run())) and not address(app)


def test_live_gives_a_link_and_run_then_measures_the_whole_run(fake_gpu):
    app = settle(control(open_page("overlap"), "live").set_value(True).run())
    settle(button(app, "Save to Runs, and get a link").click().run())
    (frame,) = saved.entries()
    assert app.code[-1].value.endswith(f"?run={frame.id}")
    settle(button(app, "Stop").click().run())
    settle(button(app, "Run").click().run())
    assert "--curve" in command(app) and "Find the best" in tabs(app)
    assert sorted("--curve" in entry.command for entry in saved.entries()) == [False, True]


def test_a_tab_that_the_next_answer_lacks_leaves_its_main_tab_whole(no_gpu):
    app = open_page("throughput", **OWN, tab="padding")
    assert control(control(app, "view").set_value("Sweep").run(), "show").value == "TFLOP/s"


@pytest.mark.parametrize("look", [{"show": "Time", "log": "false"}, {"tab": "table"}])
def test_a_link_keeps_the_tab_and_the_view(no_gpu, look):
    app = button(open_page("throughput", **look), "Save to Runs, and get a link").click().run()
    query = dict(parse_qsl(urlsplit(app.code[-1].value).query))
    assert query == {"run": saved.entries()[0].id, **look} == address(open_page("throughput", **query))


def test_a_recording_says_what_it_cannot_follow_in_an_address(no_gpu):
    assert "The address sets axis=rows" in words(open_page("shuffle", axis="rows").warning)
    assert not open_page("shuffle", permutation="reverse", tab="table").warning


def test_a_config_has_tokens_under_any_name_and_the_next_file_starts_afresh(fake_gpu):
    app = open_page("throughput", **OWN, origin="File", column_major="true", assume="f32")
    app.session_state["upload-shapes"] = Upload("1", "a.csv", b"m,n,k\n64,128,256")
    assert str(jobs(settle(app.run()))[0].spec.shapes[0].gemm).startswith("cublas:f32:128x64x256")
    app.session_state["upload-shapes"] = Upload("2", "b.csv", b"m,n,k\n64,128,256")
    assert str(jobs(settle(app.run()))[0].spec.shapes[0].gemm) == "cublas:f16:64x128x256"
    config = {"model_type": "gpt2", "n_embd": 64, "n_head": 2, "n_layer": 1, "vocab_size": 128}
    app.session_state["upload-shapes"] = Upload("3", "config (1).json", json.dumps(config).encode())
    assert "--tokens 16" in command(settle(control(app.run(), "tokens").set_value(16).run()))


def test_a_key_under_more_goes_only_to_the_series_that_take_it(fake_gpu):
    app = open_page("throughput", series=["cublas:i8", "cublas:f16"], epilogue="bias")
    assert command(app).startswith("gemmscope sweep cublas:i8 cublas:f16:epilogue=bias ")


def test_the_usual_sweep_has_cublas_for_each_precision(fake_gpu):
    assert command(open_page("throughput")).endswith("cublas:f16 hybrid:f32 cublas:f32 simt:f32 --sizes 128..8192")


def test_the_ratio_to_cublas_measures_each_series_peer(fake_gpu):
    app = open_page("throughput", series=["simt:f32", "mma:tf32"])
    settle(change(app, show="Ratio to cuBLAS"))
    assert command(app).startswith("gemmscope sweep simt:f32 mma:tf32 cublas:f32 cublas:f32:mode=tf32 ")
    assert not app.warning


def test_find_the_best_shows_the_winners_command_and_takes_only_gemms(fake_gpu):
    app = settle(button(open_page("overlap", view="best"), "Run").click().run())
    assert any(code.value.startswith("gemmscope overlap ") for code in app.code)
    assert "press Back to the timeline" in words(control(app, "a_kernel").set_value("h2d").run().error)
    assert "Find the best" not in tabs(open_page("overlap", a_kernel="h2d"))

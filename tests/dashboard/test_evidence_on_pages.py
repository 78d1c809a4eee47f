from gemmscope.runs import store
from tests.dashboard.driving import (
    change,
    jobs,
    open_page,
    settle,
    words,
)


def test_counters_are_measured_when_their_tab_is_opened_and_then_stay(fake_gpu):
    app = open_page("overlap")
    assert not jobs(app)[0].spec.counters and not jobs(app)[0].spec.stamps
    (job,) = jobs(settle(change(app, tab="counters")))
    assert job.run.results[0].counters and "--counters" in job.run.command
    assert jobs(change(app, tab="main")) == [job]


def test_denied_counters_cost_one_line_and_nothing_else(fake_gpu, cli):
    status, out, err = cli("overlap", "mma:f16:777", "simt:f32:512", "--counters")
    assert status == 0 and "back to back" in out
    assert "counters: the driver denies them to this user. Run as root" in err


def test_math_modes_shows_the_instruction_and_the_inner_loop(no_gpu):
    assert store.recorded("modes")
    app = open_page("modes", tab="sass")
    assert "DMMA" in app.main.expander[0].label
    assert "FP64 inputs, FP64 accumulation" in words(app.text) and "inner loop" in words(app.caption)
    assert app.code[0].value.startswith("DMMA")

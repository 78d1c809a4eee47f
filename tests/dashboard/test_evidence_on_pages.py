from gemmscope import store
from tests.dashboard.driving import jobs, open_page, words


def test_the_switch_adds_counters_to_the_overlap_page(fake_gpu):
    (job,) = jobs(open_page("overlap", counters="true"))
    assert job.run.results[0].counters and "--counters" in job.run.command


def test_denied_counters_cost_one_line_and_nothing_else(fake_gpu, cli):
    status, out, err = cli("overlap", "mma:f16:777", "simt:f32:512", "--counters")
    assert status == 0 and "against back to back" in out
    assert "counters: the driver denies them to this user\n" in err


def test_math_modes_shows_the_instruction_and_the_inner_loop(no_gpu):
    assert store.recorded("modes")
    app = open_page("modes")
    assert "DMMA" in app.expander[0].label
    assert "FP64 inputs, FP64 sums" in words(app.text) and "inner loop" in words(app.caption)
    assert app.code[0].value.startswith("DMMA")

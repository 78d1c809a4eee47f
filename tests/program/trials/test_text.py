import pytest

from gemmscope.program.trials import text
from gemmscope.program.trials.results import StepTime, Trial, Trials


@pytest.mark.parametrize(
    ("outcome", "detail", "said"),
    [
        ("no_gain", "36.9 ms without it, timed again", "no measurable gain (36.9 ms without it, timed again)"),
        ("slower", "the GPU then waits for the host", "slower (the GPU then waits for the host)"),
    ],
)
def test_a_time_that_does_not_count_comes_with_its_reason(outcome, detail, said):
    after = StepTime(ms=36.8, steps=4)
    trial = Trial(remedy="compile", title="torch.compile", outcome=outcome, detail=detail, before_ms=34.4, after=after)
    assert text.outcome(trial) == f"34.4 → 36.8 ms, {said}"
    assert said in text.as_text(Trials(baseline=StepTime(ms=34.4, steps=4), trials=(trial,)))


def test_a_remedy_of_the_second_series_alone_is_named_when_it_was_not_tried():
    def untried(remedy, series):
        return Trial(remedy=remedy, title=remedy, series=series, outcome="not_applicable", detail="no use")

    trials = untried("graphs", "everything"), untried("hybrid", "same_precision"), untried("graphs", "same_precision")
    assert text.as_text(Trials(trials=trials)) == "Not tried: graphs, hybrid (no use)."


def test_a_figure_that_is_left_out_has_its_reason_and_is_no_warning():
    common = {"outcome": "kept", "before_ms": 9, "total_output_change": 2e-4, "without_dropout": True}
    tf32 = Trial(remedy="tf32", title="TF32", after=StepTime(ms=8, steps=4), output_change=2e-4, **common)
    compiled = Trial(remedy="compile", title="compile", after=StepTime(ms=7, steps=4), uncompared="compiled", **common)
    trials = Trials(baseline=StepTime(ms=9, steps=4), trials=(tf32, compiled))
    said = text.as_text(trials)
    assert "not compared  saves 2.00 ms" in said and "outputs moved by 2.0e-04 before compiling" in said
    assert "Compiled code is not compared, since it draws random numbers" in said
    assert text.cautions(trials) == []

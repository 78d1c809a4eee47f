import pytest

from gemmscope.program.trials.agent import timing
from gemmscope.program.trials.agent.steps import Event, StepFinder


def ends(calls, optimizers, *, gradients=True, ns_each=1):
    """Capitals are optimizers and small letters models. Returns the calls with a bar before each step's end."""
    finder = StepFinder()
    events = (Event(ord(call), call.isupper(), index * ns_each, gradients) for index, call in enumerate(calls))
    return "".join(
        f"|{call}" if finder.ends_step(event, optimizers) else call for call, event in zip(calls, events, strict=True)
    )


def test_accumulated_gradients_are_one_step():
    assert ends("mmmmA" * 3, 1) == "mmmmAmmmm|Ammmm|A"


def test_the_rarest_optimizer_ends_the_step():
    assert ends("dDdDdDgG" * 3, 2) == "dDdDdDgGdDdDdDg|GdDdDdDg|G"


def test_an_unused_optimizer_is_not_waited_for():
    assert ends("mA" * 14, 2).count("|A") == 3


def test_inference_steps_by_its_first_model():
    assert ends("ed" * 4, 0) == "eded|ed|ed"


def test_an_evaluation_before_training_is_no_step():
    assert ends("m" * 100 + "mAmA", 1, gradients=False).count("|") == 1


def test_long_inference_is_a_step_beside_an_idle_optimizer():
    assert "|m" in ends("m" * 100, 1, gradients=False, ns_each=10**9)


def test_training_takes_over_from_inference_and_from_an_earlier_optimizer():
    assert ends("mmmm" + "mA" * 3, 0).endswith("Am|Am|A")
    assert ends("mA" * 3 + "mB" * 20, 1).endswith("m|Bm|B")


def test_a_checkpoint_is_left_out_of_the_step_time():
    assert timing.summarize([10, 10, 900, 10]).ms == 10


def test_bursts_of_batches_are_averaged():
    assert timing.summarize([10, 10, 10, 130] * 4, window=4)[:2] == (40, 0)


@pytest.mark.parametrize(
    ("after", "verdict"),
    [((98, 0.1), "kept"), ((99.5, 0), "no_gain"), ((95, 3), "no_gain"), ((103, 0.1), "slower")],
)
def test_a_saving_must_exceed_the_noise_and_one_percent(after, verdict):
    assert timing.verdict(timing.Timing(100, 0.1, 4), timing.Timing(*after, 4)) == verdict

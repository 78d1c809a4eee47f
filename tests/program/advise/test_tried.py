import pytest

from gemmscope.program.advise import figures, text, tried
from gemmscope.program.advise.spec import AdviseSpec
from gemmscope.program.advise.verdict import advise
from gemmscope.program.trials.results import StepTime, Trial, Trials
from tests.program.advise import programs as p
from tests.program.advise.programs import gemm, program

ADAM = "void at::native::multi_tensor_apply_kernel<at::native::TensorListMetadata<2>, BinaryOpListAlphaFunctor<float>>"


def advice_after(kernels, remedy, outcome, saved_ms=0.0, **more):
    traced = AdviseSpec.of_trace(program(kernels))
    step_ms = advise(traced).step_us / 1000
    times = {"before_ms": step_ms, "after": StepTime(ms=step_ms - saved_ms, steps=4)}
    lowers = remedy in ("tf32", "bf16")
    trial = Trial(remedy=remedy, title=remedy, outcome=outcome, lowers_precision=lowers, on=(remedy,), **times)
    trials = Trials(baseline=StepTime(ms=step_ms, steps=4), trials=(trial,), **more)
    return advise(traced.model_copy(update={"trials": trials}))


@pytest.mark.parametrize(
    ("size", "remedy", "outcome", "is_named"),
    [
        (30522, "bf16", "slower", True),
        (30522, "tf32", "no_gain", True),
        (30524, "bf16", "slower", True),
        (30524, "tf32", "slower", False),
        (30528, "bf16", "slower", False),
        (30522, "bf16", "kept", False),
    ],
)
def test_a_lower_precision_that_did_not_pay_points_at_the_odd_size(size, remedy, outcome, is_named):
    said = tried.as_text(advice_after([gemm(f"f32:4096x{size}x512"), (p.ADD, 20)], remedy, outcome))
    assert (f"{remedy} may pay after padding: GEMMs with rows of {size} elements" in said) == is_named


@pytest.mark.parametrize("again", ["kept", "no_gain", "not_reached"])
def test_with_cuda_graphs_only_the_trial_on_top_of_them_counts(again):
    advice = advice_after([gemm("f32:4096x30522x512"), (p.ADD, 20)], "bf16", "slower")
    trials = advice.spec.trials
    half = StepTime(ms=trials.baseline.ms / 2, steps=4)
    times = {"before_ms": trials.baseline.ms, "after": half}
    graphs = Trial(remedy="cuda_graphs", title="CUDA graphs", outcome="kept", on=("cuda_graphs",), **times)
    after = {"kept": StepTime(ms=half.ms / 2, steps=4), "no_gain": half}.get(again)
    second = {"outcome": again, "on": ("cuda_graphs", "bf16"), "before_ms": half.ms, "after": after}
    every = (*trials.trials, graphs, trials.trials[0].model_copy(update=second))
    advice = advise(advice.spec.model_copy(update={"trials": trials.model_copy(update={"trials": every})}))
    assert ("bf16 may pay after padding" in tried.as_text(advice)) == (again == "no_gain")
    assert figures.table_of(advice).iloc[:, 0].str.startswith("Not kept: bf16").sum() == (again != "kept")


@pytest.mark.parametrize(("saved_ms", "is_explained"), [(0.05, False), (0.2, True)])
def test_a_saving_larger_than_the_optimizers_kernels_is_explained(saved_ms, is_explained):
    advice = advice_after([gemm("f32:4096"), (ADAM, 100)], "fused_optimizer", "kept", saved_ms)
    assert ("The rest is time on the host" in " ".join(tried.as_text(advice).split())) == is_explained


def test_a_picture_does_not_repeat_its_warnings():
    advice = advice_after([gemm("f32:4096"), (p.ADD, 20)], "tf32", "kept", 0.1, interrupted="signal")
    assert "signal" in text.changes_as_text(advice) and "signal" not in text.for_a_picture(advice)

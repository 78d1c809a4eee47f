import pytest

from gemmscope.program.trials import reading, text
from tests.program.trials.running import PROGRAMS, reports, run

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.torch

PACED = PROGRAMS / "paced.py"
# No compiler is this quick, so the trial of torch.compile ends at once.
NO_TIME = 0.01


def outcomes(trials, series="everything"):
    return {trial.remedy: trial.outcome for trial in trials.trials if trial.series == series}


@pytest.fixture(scope="module")
def tried(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tried")
    done = run(folder, PACED, 1000, compile_limit=NO_TIME)
    assert done.returncode == 0, done.stderr
    return folder, reading.trials(reports(folder))


@pytest.mark.xdist_group("tried")
def test_remedies_that_pay_are_kept_and_the_others_named(tried):
    _, trials = tried
    found = outcomes(trials)
    assert [trial.remedy for trial in trials.waterfall] == ["tf32", "bf16", "channels_last"]
    assert (found["fused_optimizer"], found["compile"]) == ("slower", "timed_out")
    assert trials.steps_needed == 0


@pytest.mark.xdist_group("tried")
def test_both_totals_are_measured(tried):
    _, trials = tried
    totals = trials.baseline.ms, trials.same_precision.after.ms, trials.everything.after.ms
    # With a GPU the program really sleeps, and a busy machine wakes it late.
    assert totals == pytest.approx((100, 70, 25), abs=12 if torch.version.cuda else 0.01)
    assert trials.same_precision.on == ("channels_last",)
    assert trials.same_precision.total_output_change < 1e-3 < trials.everything.total_output_change < 0.05


@pytest.mark.xdist_group("tried")
def test_the_program_is_ended_without_saving_the_trials_weights(tried):
    assert not (tried[0] / "final.pt").exists()


@pytest.mark.xdist_group("tried")
def test_the_lines_do_in_the_script_what_the_trial_did(tried, tmp_path):
    _, trials = tried
    lines = PACED.read_text().splitlines()
    at = int(trials.paste_before.removeprefix("paced.py:")) - 1
    assert lines[at].startswith("        for _ in range")
    lines[at:at] = [f"        {line}" for line in trials.everything.all_lines]
    (tmp_path / "pasted.py").write_text("\n".join(lines))
    assert run(tmp_path, "pasted.py", 2).stdout == "25 ms\n"


def test_dropout_does_not_count_as_moved_outputs(tmp_path):
    run(tmp_path, PACED, 1000, "dropout", compile_limit=NO_TIME)
    trials = reading.trials(reports(tmp_path))
    assert trials.same_precision.total_output_change < 1e-3 < trials.everything.total_output_change < 0.05
    assert "compared with dropout off" in text.as_text(trials) and not text.cautions(trials)


def test_the_trial_of_tf32_does_not_rule_out_that_of_hybrid(tmp_path):
    run(tmp_path, PACED, 1000, "channels_last", compile_limit=NO_TIME)
    trials = reading.trials(reports(tmp_path))
    (hybrid,) = (trial for trial in trials.trials if trial.remedy == "hybrid")
    assert "tf32" in trials.everything.on and "TF32" not in hybrid.detail


def test_bf16_is_tried_again_once_compiling_has_ended_the_wait_for_launches(tmp_path):
    run(tmp_path, PACED, 1000, "launches", "dropout", compile_limit=60)
    trials = reading.trials(reports(tmp_path))
    assert [trial.outcome for trial in trials.trials if trial.remedy == "bf16"] == ["no_gain", "kept"]
    assert [trial.remedy for trial in trials.waterfall] == ["compile", "bf16"]
    totals = trials.baseline.ms, trials.same_precision.after.ms, trials.everything.after.ms
    assert totals == pytest.approx((150, 100, 75), abs=12 if torch.version.cuda else 0.01)
    assert 1e-4 < trials.everything.total_output_change < 0.05
    assert "+ bf16 autocast, again" in text.as_text(trials)


def test_nan_never_reaches_the_weights_and_results_survive_a_crash(tmp_path):
    done = run(tmp_path, PACED, 1000, "nan", "nan_gradients", "crash", compile_limit=NO_TIME)
    assert done.returncode == -6, done.stderr
    trials = reading.trials(reports(tmp_path), "signal 6 (Aborted)")
    found = outcomes(trials)
    assert [found[key] for key in ("tf32", "bf16", "channels_last")] == ["nan", "nan", "kept"]
    assert (found["fused_optimizer"], found["compile"]) == ("crashed", "not_reached")
    assert "crashed the program: signal 6" in text.as_text(trials)
    assert trials.steps_needed == 0


def test_ranks_drop_together_what_fails_on_one_and_a_short_program_is_told_what_it_needs(tmp_path):
    launcher = "-m", "torch.distributed.run", "--nproc-per-node", 2, "--rdzv-backend", "c10d"
    done = run(
        tmp_path, *launcher, "--rdzv-endpoint", "127.0.0.1:0", PACED, 1000, "raise_on_rank_1", "end", compile_limit=60
    )
    assert done.returncode == 0, done.stderr
    trials = reading.trials(reports(tmp_path))
    bf16 = next(trial for trial in trials.trials if trial.remedy == "bf16")
    assert (trials.ranks, bf16.outcome, bf16.detail) == (2, "raised", "ValueError: no bf16 here")
    assert outcomes(trials)["tf32"] == "kept"
    assert outcomes(trials)["compile"] == "not_reached"
    assert f"about {trials.steps_needed} more steps" in text.as_text(trials)

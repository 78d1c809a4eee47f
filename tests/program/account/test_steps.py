import random

import pytest

from gemmscope.program.account import text
from gemmscope.program.account.ledger import account_of
from gemmscope.program.trace.spec import Pause
from tests.program.account.timelines import ADAM, ADD, FORWARD, GEMM, LAYER, TRAINING, Program, time_of


def found(program, **spec):
    account = program.account(**spec)
    return account.steps.count, pytest.approx(account.step_us, rel=0.002)


@pytest.mark.parametrize("step", [TRAINING, FORWARD, [(GEMM, 50)], [(GEMM, 900), *[("small_gemm", 3)] * 500]], ids=len)
def test_the_step_is_the_outer_loop_without_its_first_pass(step):
    program = Program().launch([("fill", 5), ("random", 5)]).pause(2e6).launch(step, 14).launch([("checksum", 5)])
    assert found(program) == (13, time_of(step))


def test_two_steps_of_a_profile_both_count():
    program = Program().launch(TRAINING).pause(500).launch(TRAINING)
    assert found(program, profile=True) == (2, time_of(TRAINING) + 500)


@pytest.mark.parametrize("kernels", [TRAINING, [(GEMM, 5), (ADD, 1)], LAYER * 9 + [("head", 900)] * 2], ids=len)
def test_a_program_with_no_repetition_is_one_step(kernels):
    account = Program().launch(kernels).account()
    assert not account.steps.repeats and account.step_us == pytest.approx(time_of(kernels) - 1)


def test_compiling_a_kernel_is_no_part_of_a_single_step():
    account = Program().launch([(GEMM, 50)]).pause(3e6).launch([(ADD, 50)]).account()
    assert account.step_us == pytest.approx(100)


@pytest.mark.parametrize(
    "tuning",
    [
        [("gemm_fusion_dot", 900), ("RedzoneAllocatorKernel", 9)] * 200,
        [("vectorized_elementwise_kernel<4, FillFunctor<int>>", 80), ("triton_red_fused_sum_1", 900)] * 200,
        [(f"sm90_xmma_wgrad_{number}", 900) for number in range(200)],
        [(f"gemm_variant_{number // 3}", 900) for number in range(210)],
    ],
    ids=["XLA", "Triton", "cuDNN", "unknown"],
)
def test_autotuning_is_left_out_though_it_takes_longer_than_the_steps(tuning):
    account = Program().launch(tuning).launch(TRAINING, 6).account()
    assert (account.steps.count, account.step_us) == (5, pytest.approx(time_of(TRAINING)))
    assert not list(text.cautions(account))


def test_logging_an_evaluation_and_a_checkpoint_leave_the_step_as_it_is():
    program = Program()
    for number in range(1, 61):
        program.launch(TRAINING).launch([("mean", 2)], number % 10 == 0).launch(FORWARD, 9 * (number % 20 == 0))
        program.pause(4e6 if number == 33 else 0)
    count, step_us = found(program)
    assert count >= 54 and step_us == time_of(TRAINING)


def test_stalls_that_recur_are_part_of_the_step():
    program = Program()
    for number in range(25):
        program.pause(40_000 if number % 4 == 0 else 0).launch(TRAINING)
    assert found(program) == (24, time_of(TRAINING) + 10_000)


def test_steps_whose_gemms_change_kernels_are_found_and_are_not_fixed():
    generator, program = random.Random(0), Program()
    for _ in range(10):
        experts = [kernel for _ in range(16) for kernel in [(f"nvjet_{generator.randrange(9)}", 30), (ADD, 9)]]
        program.launch([("topk", 20), *experts, *[("splitKreduce_kernel", 2)] * generator.randrange(3), (ADAM, 50)])
    account = program.account()
    assert account.steps.fixed is False and account.step_us == pytest.approx(732, rel=0.01)
    assert Program().launch(TRAINING, 4).account().steps.fixed


@pytest.mark.parametrize("name", ["ProfilerStep#{}", "train step {}", "frame"])
def test_ranges_mark_steps_that_the_gpu_runs_much_later(name):
    program = Program(ahead=50_000)
    for number in range(5):
        program.marked("ranges", LAYER * 3, name=name.format(number))
    assert found(program, profile=True) == (5, 3 * time_of(LAYER))


def test_a_step_ends_with_the_last_of_its_optimizers():
    program = Program()
    for _ in range(4):
        for model in (TRAINING, FORWARD):
            program.launch(model).marked("ranges", [(ADAM, 9)], name="Optimizer.step#Adam.step")
    assert found(program, profile=True) == (4, time_of(TRAINING + FORWARD) + 20)


def test_only_the_steps_that_the_program_marked_as_steady_count():
    program = Program()
    for kind, pause in (("warm_up", 9e5), ("profiled", 500), ("profiled", 500), ("steady", 0), ("steady", 0)):
        program.pause(pause).marked("steps", TRAINING, kind=kind)
    assert found(program) == (2, time_of(TRAINING))


def test_a_marked_step_that_a_pause_cut_short_is_left_out():
    program = Program()
    for step in (TRAINING, TRAINING, FORWARD):
        program.marked("steps", step, kind="steady")
    run = program.run()
    pause = Pause(0, 1000 * (2 * time_of(TRAINING) + time_of(FORWARD) - 10), 10**9)
    account = account_of(run.model_copy(update={"results": (run.results[0].model_copy(update={"pauses": (pause,)}),)}))
    assert (account.steps.count, account.step_us) == (2, pytest.approx(time_of(TRAINING)))


def test_the_kernels_of_one_graph_launch_keep_their_order():
    program = Program()
    for _ in range(6):
        launched = program.now
        for kernel in TRAINING:
            program.pause(0.137).ahead = program.now - launched + 5
            program.launch([kernel])
    account = program.account()
    assert (account.steps.count, account.launches) == (5, len(TRAINING))
    assert account.work["start"].is_monotonic_increasing

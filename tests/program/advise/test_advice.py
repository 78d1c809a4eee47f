import pytest

from gemmscope import catalog
from gemmscope.program.advise import figures
from gemmscope.program.advise import verdict as advice
from tests.fakes import traces
from tests.fakes.advise import time_us
from tests.fakes.advised import LAYER, advised, changes_of, head, step


def test_a_vocabulary_gets_one_padding_and_its_saving_is_that_of_the_padded_program():
    before, after = (step(LAYER, *head(vocabulary)) for vocabulary in (50257, 50304))
    run = advised(traces.program(before))
    (change,) = changes_of(run)
    before_us, after_us = (sum(length for _, length in lengths) for lengths in (before, after))
    assert (change.title, len(change.gemms)) == ("Pad 50257 to 50304", 3)
    assert change.saved_us == pytest.approx(before_us - after_us, rel=0.001)
    assert change.share == pytest.approx(1 - after_us / before_us, rel=0.001), "start-up is no part of the program"
    (row,) = figures.table(run).to_dict("records")
    assert (row["evidence"], row["step_ms_after"]) == ("replay", pytest.approx(after_us / 1000, rel=0.002))
    assert row["saved_us"] == pytest.approx(20 * 1000 * row["saved_ms_per_step"], rel=0.001), "all 20 steps"


def test_nothing_is_worth_changing_only_in_a_step_that_was_examined_whole():
    whole, part = (advised(traces.program(step(LAYER, *head(50304), other_us=us))) for us in (100, 5000))
    assert figures.verdict(whole).startswith("Nothing worth changing in train.py")
    assert figures.verdict(part).startswith("No change was found in train.py. It takes 8.88 ms: 56% in ")
    assert figures.verdict(part).endswith("No remedy was tried on 5.00 ms of that, led by add (5.00 ms).")


def test_two_odd_sizes_of_one_gemm_are_padded_together():
    (change,) = changes_of(advised(traces.program(step("cublas:f16:4096x4093x1001"))))
    assert change.title == "Pad 4093 to 4096 and 1001 to 1008" and change.saved_us


def test_a_tiny_padding_does_not_cost_zero_percent():
    (change,) = changes_of(advised(traces.program(step(*head(1_000_001)))))
    assert change.price.startswith("Under 0.1% more arithmetic")


def test_a_saving_under_one_percent_is_left_out():
    run = advised(traces.program(step(*head(50257), other_us=1.6e6)))
    assert [change.kind for change in changes_of(run)] == ["nothing"]


@pytest.mark.parametrize(
    ("key", "named"), [("offset=1", "the pointer to A"), ("lda=4097", "A's leading dimension of 4097")]
)
def test_misalignment_is_named(key, named):
    (change,) = changes_of(advised(traces.program(step(f"cublas:bf16:4096:{key}"))))
    assert change.title == f"Align {named} to 16 bytes"
    assert change.saved_us == pytest.approx(0.8 * time_us(change.gemms[0]), rel=0.001)


def test_fp32_is_offered_tf32_and_hybrid_with_their_errors_and_bf16_last():
    run = advised(traces.program(step("cublas:f32:4096:epilogue=bias")))
    tf32, hybrid, bf16 = changes_of(run)
    total_us = time_us("cublas:f32:4096")
    assert (tf32.kind, tf32.saved_us) == ("tf32", pytest.approx(total_us * 4 / 5, rel=0.001))
    assert (hybrid.kind, hybrid.saved_us) == ("hybrid", pytest.approx(total_us * 2 / 3, rel=0.001))
    assert "3.0e-04 in place of 1.0e-06" in tf32.price
    assert "A relative error of" in hybrid.price
    assert bf16.saved_us > tf32.saved_us and bf16.saving.endswith("where 3 digits are enough")
    assert advice.of_run(run).waterfall == [tf32], "they are alternatives"


def test_the_start_up_of_a_program_that_runs_once_hides_no_change():
    run = advised(traces.program([(None, 10), *step("cublas:f32:4096", other_us=10)], steps=1, start_up_us=2e6))
    first = changes_of(run)[0]
    assert (first.kind, first.saved_us) == ("tf32", pytest.approx(0.8 * time_us("cublas:f32:4096"), rel=0.001))


def test_a_few_launches_are_no_loop_and_loading_a_model_needs_no_pinning():
    assert changes_of(traces.run(traces.loop(4)))[0].kind == "nothing"
    once = traces.program(step(LAYER), steps=1, copies=[("h2d", 50_000_000, 5000)], start_up_us=1)
    assert changes_of(once)[0].kind == "nothing"


def test_nothing_is_called_not_worth_changing_before_a_replay():
    assert changes_of(traces.program(step(LAYER)))[0].title == "No change was found"


def test_a_program_that_failed_while_it_started_is_not_called_bound_by_the_host():
    failed = traces.run([("no", 0, start, start + 5) for start in range(0, 400_000, 4000)], ending="KeyError")
    assert advice.verdict(advice.of_run(failed)).endswith("It ended with KeyError before its first GEMM.")


def test_only_small_gemms_that_run_in_a_row_are_batched():
    small, other = "cublas:f16:128", "cublas:f16:128x128x256"
    (change,) = changes_of(advised(traces.program(step(*[small] * 64, LAYER, other_us=10), gap_us=0.1)))
    assert change.kind == "batch" and "64 of them" in change.detail
    assert change.saved_us == pytest.approx(63 * 3, rel=0.001)
    taking_turns = traces.program(step(*[small, other] * 64, other_us=10), gap_us=0.1)
    assert changes_of(advised(taking_turns))[0].kind == "nothing"


def test_a_decode_is_bound_by_the_host_first_and_no_wall_time_is_promised():
    decode = step(*["cublas:bf16:1x4096x4096", "cublas:bf16:1x11008x4096"] * 8, other_us=3)
    run = advised(traces.program([*decode, ("cublas:f32:2048", time_us("cublas:f32:2048"))], gap_us=200))
    first, second, *_, last = changes_of(run)
    assert (first.title, first.saved_us) == ("Bound by the host: launch the kernels from CUDA graphs", None)
    assert second.saving.endswith("in GPU time only") and "GPU time only" in figures.table(run)["change"][1]
    assert last.title.startswith("Bound by memory at 2,500 GB/s") and len(last.gemms) == 2


def test_long_gaps_are_not_blamed_on_launching_and_one_checkpoint_is_no_bottleneck():
    assert "its work between launches" in changes_of(traces.program(step(LAYER), gap_us=20_000))[0].title
    paused = [
        ("yes", 0, start + 1e6 * (start > 7000), start + 1e6 * (start > 7000) + 99) for start in range(0, 10_000, 100)
    ]
    assert changes_of(traces.run(paused))[0].kind == "nothing"


def test_the_cost_of_recording_is_named_where_it_may_decide():
    for gap_us, named in ((3, True), (100, False)):
        change = changes_of(traces.program([(None, 4)], 100, gap_us=gap_us))[0]
        assert change.kind == "cuda_graphs" and ("Recording may be the cause" in change.detail) == named


def test_a_replay_that_differs_from_the_trace_promises_nothing():
    run = advised(traces.program(step(*head(50257), slower=1.3)))
    (change,) = changes_of(run)
    assert (change.title, change.saved_us) == ("Pad 50257 to 50304", None) and "No saving is promised" in change.detail
    assert "differs from the trace by over 15%" in catalog.summary(run).cautions[0]


def test_a_gemm_that_ran_at_the_power_limit_is_replayed_sustained():
    (replay,) = advice.of_run(advised(traces.program(step(LAYER, slower=1.25)))).replays.values()
    assert replay.matches and replay.conditions.startswith("sustained")


def test_pageable_copies_that_never_overlap():
    run = advised(traces.program(step(LAYER), copies=[("h2d", 50_000_000, 5000)]))
    pin, overlap = changes_of(run)
    assert (pin.kind, pin.saved_us) == ("pin", pytest.approx(4000))
    assert (overlap.kind, overlap.saved_us) == ("overlap", None) and "never run beside a kernel" in overlap.detail
    assert overlap.detail.endswith("Once they are pinned, overlap can hide at most 1.00 ms more.")


@pytest.mark.parametrize("replayed", [False, True])
def test_pinning_comes_before_overlap_also_where_it_is_promised_nothing(replayed):
    program = traces.program(step(LAYER), copies=[("h2d", 50_000_000, 4000)])
    changes = changes_of(advised(program) if replayed else program)
    assert [(change.kind, change.saved_us) for change in changes] == [("pin", None), ("overlap", None)]


def test_overlap_is_left_out_where_pinning_leaves_it_too_little():
    run = advised(traces.program(step(LAYER, other_us=30_000), copies=[("h2d", 50_000_000, 5000)]))
    assert [change.kind for change in changes_of(run)] == ["pin"]


def test_the_picture_of_advice_has_the_savings_and_what_tf32_costs():
    summary = catalog.summary(advised(traces.program(step("cublas:f32:4096"))))
    assert summary.verdict.startswith("Allow TF32") and "The price is a relative error of" in summary.verdict
    assert [chart.name for chart in summary.main] == ["account", "savings"]


def test_a_replay_on_another_cublas_is_said_to_be_one():
    run = advised(traces.program(step(*head(50257))))
    assert not any("cuBLAS" in caution for caution in advice.cautions(advice.of_run(run)))
    run = run.model_copy(update={"conditions": run.conditions.model_copy(update={"versions": {"cuBLAS": "13.1.0"}})})
    assert "cuBLAS 4.5.6 and the replays on 13.1.0" in " ".join(advice.cautions(advice.of_run(run)))

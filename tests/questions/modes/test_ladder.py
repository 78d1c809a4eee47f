"""Every precision on the user's matrices: the choice, the losses and the bits."""

import io

import numpy as np
import pandas as pd
import pytest

from gemmscope import catalog
from gemmscope.core.kernel import DECADES, Accuracy, Losses
from gemmscope.core.matrices import Matrices
from gemmscope.questions.modes import figures, precisions
from gemmscope.questions.modes.ladder import same_bits
from gemmscope.questions.modes.spec import Batch, Bits, ModesSpec
from gemmscope.runs import report, saved, store
from tests.example_runs import released
from tests.fakes import made_up, simulated

MATRICES = Matrices.read(np.ones((128, 256)), np.ones((256, 128)), ("x.npy", "w.npy"))
GEMMS = {precisions.name(gemm): gemm for gemm in precisions.settings(MATRICES)}
# TFLOP/s and error.
USUAL = {"FP32": (50, 1e-6), "TF32": (400, 3e-4), "FP16": (700, 4e-4), "BF16": (800, 3e-3), "FP8 by row": (1200, 3e-2)}


def measured(name, tflops, error, *, a=None, decade=8, **accuracy):
    timing = made_up.timing(GEMMS[name], tflops, error=error, name=name)
    decades = [128 * 128 * (index == decade) for index in range(DECADES)]
    inputs = Losses(nonzero=1000, **a or {}), Losses(nonzero=1000)
    found = Accuracy(norm=error, worst=error, worst_at=(0, 0), decades=decades, inputs=inputs, **accuracy)
    quantizing = tuple(2 * time for time in timing.samples_us) if "FP8" in name else None
    return timing.model_copy(update={"accuracy": found, "quantizing_us": quantizing})


def ladder(tolerance=None, changes=None, more=None, **fields):
    results = [
        measured(name, *usual, **(changes or {}).get(name, {})) for name, usual in (USUAL | (more or {})).items()
    ]
    return made_up.run(ModesSpec.on_matrices(MATRICES, tolerance=tolerance), results, **fields)


def bits(name, changed=0, between_runs=0, when_moved=0):
    batches = Batch(rows=1), Batch(rows=64), Batch(rows=128, changed=changed)
    return Bits(gemm=GEMMS[name], between_runs=between_runs, when_moved=when_moved, batches=batches)


@pytest.mark.parametrize(
    ("tolerance", "words"),
    [
        (1e-5, "is FP32: 50.0 TFLOP/s, with an error of 1.0e-06. In PyTorch: `c = a.float() @ b.float()`."),
        (1e-3, "is FP16: 14.0× FP32's speed, with an error of 4.0e-04. In PyTorch: `c = a.half() @ b.half()`."),
        (1e-9, "no precision is within a relative error of 1e-09. The closest is FP32, with 1.0e-06."),
    ],
)
def test_the_verdict_names_the_fastest_within_the_tolerance(tolerance, words):
    casts = " The casts are not timed." if "FP16" in words else ""
    assert figures.verdict(ladder(tolerance)).endswith(words + casts)


def test_the_verdict_says_why_fp8_lost_only_where_it_is_accurate_enough():
    why = "FP8 by row is 1.50× as fast as BF16, or 0.75× with quantizing A."
    assert "is BF16: 16.0× FP32's speed" in figures.verdict(ladder(0.1)) and why in figures.verdict(ladder(0.1))
    assert why not in figures.verdict(ladder(1e-2)) and why in figures.summary(ladder(1e-2)).findings


def test_the_chosen_setting_and_the_one_that_keeps_its_bits_come_with_their_code():
    run = ladder(1e-2, more={"BF16, no workspace": (640, 3e-3)}, bits=[bits("BF16", 30), bits("BF16, no workspace")])
    summary = figures.summary(run)
    offered = [line for line in summary.findings if line.startswith("To use")]
    assert offered == ["To use BF16:", "To use BF16 with no workspace:"]
    assert 'CUBLAS_WORKSPACE_CONFIG=":0:0"' in summary.text() and "cublasSetWorkspace(" in summary.text()
    assert summary.headlines[-1][1:] == ("change", "same in BF16 with no workspace")
    assert 'torch.autocast("cuda", torch.bfloat16)' in summary.text()
    assert "allow_tf32 = True" in figures.table(run).set_index("setting").loc["TF32", "pytorch"]
    assert "allow_tf32 = True" in summary.table().frame.set_index("Setting").loc["TF32", "In PyTorch"]


def test_without_a_tolerance_each_precision_of_the_verdict_comes_with_its_code():
    offered = [line for line in figures.summary(ladder()).findings if line.startswith("To use")]
    assert offered == [f"To use {name}:" for name in USUAL]


def test_of_two_that_are_equally_fast_the_more_accurate_is_chosen():
    assert "is FP16 with FP32 output:" in figures.verdict(ladder(1e-3, more={"FP16, FP32 output": (699, 3e-4)}))


def test_a_plain_precision_that_is_as_fast_as_the_choice_is_named():
    verdict = figures.verdict(ladder(1e-2, more={"FP16, FP16 accumulators": (806, 2e-3)}))
    assert "is FP16 with FP16 accumulators:" in verdict and "BF16 is just as fast." in verdict
    assert "just as fast" not in figures.verdict(ladder(1e-2))


def test_a_precision_that_is_far_more_accurate_and_nearly_as_fast_is_named():
    run = ladder(1e-2, more={"FP16": (750, 4e-4)})
    assert "is BF16:" in figures.verdict(run) and "To use FP16:" in figures.summary(run).findings
    assert figures.verdict(run).endswith("FP16 takes 1.07× the time, with an error of 4.0e-04.")
    assert "FP16" not in figures.verdict(ladder(1e-2))


def test_the_line_of_pytorch_follows_the_choice_and_not_another_precision_s_loss():
    verdict = figures.verdict(ladder(1e-3, {"FP8 by row": {"a": {"flushed": 310}}}))
    assert verdict.index("In PyTorch") < verdict.index("FP8")


def test_noise_does_not_make_a_far_slower_precision_the_fastest():
    run = ladder(1e-3)
    fp32, *others = run.results
    noisy = fp32.model_copy(update={"samples_us": tuple(fp32.samples_us[0] * x for x in (0.6, 0.6, 0.6, 1, 2, 3, 4))})
    assert fp32.gemm == GEMMS["FP32"]
    assert "is FP16:" in figures.verdict(run.model_copy(update={"results": (noisy, *others)}))


def test_bits_are_kept_with_the_same_type_of_output_if_they_can_be():
    keepers = {"BF16, no workspace": (600, 3e-3), "BF16, FP32 output, no workspace": (700, 2e-3)}
    found = [bits("BF16", 30), *map(bits, keepers)]
    assert "; BF16 with no workspace keeps them" in same_bits.verdict(ladder(more=keepers, bits=found))
    del found[1]
    assert "; BF16 with FP32 output and no workspace keeps" in same_bits.verdict(ladder(more=keepers, bits=found))


@pytest.mark.parametrize(
    ("loss", "words"),
    [
        ({"not_finite": 5}, "FP16 overflows on 5 elements of the product."),
        ({"not_finite": 128, "a": {"overflowed": 1}}, "FP16 overflows on 1 value of A."),
    ],
)
def test_a_precision_that_overflows_is_named_and_never_chosen(loss, words):
    run = ladder(1e-3, {"FP16": loss})
    assert "is TF32:" in figures.verdict(run) and words in figures.verdict(run)
    row = figures.table(run).set_index("setting").loc["FP16"]
    assert (row["error"], row["within_tolerance"]) == (np.inf, "no")
    assert "Inf or NaN" in figures.summary(run).figures()["speed-against-error"].layout.xaxis.ticktext
    assert "error 4.0e-04" not in figures.summary(run).figures()["modes"].to_json()


def test_the_verdict_names_every_precision_that_overflows():
    more = {"FP16, FP16 accumulators": (750, 1e-3), "FP8 unscaled": (1300, 3e-2)}
    lost = {"FP16": {"not_finite": 5}, "FP16, FP16 accumulators": {"not_finite": 9}}
    verdict = figures.verdict(ladder(1e-3, lost | {"FP8 unscaled": {"a": {"overflowed": 3}}}, more))
    assert "FP8 unscaled" in verdict and "FP16 accumulators" in verdict


def test_values_that_are_flushed_to_zero_are_named():
    run = ladder(1e-3, {"FP16": {"a": {"flushed": 2}}, "FP8 by row": {"a": {"flushed": 310}, "flushed": 2048}})
    assert "FP16 flushes 0.2% of A to zero. FP8 by row flushes 31% of A and 12% of the product" in figures.verdict(run)


def test_a_norm_that_hides_the_error_of_most_elements_gets_a_warning():
    assert (
        "half of the elements are off by 1e-02 or more"
        in figures.summary(ladder(1e-3, {"FP16": {"decade": 2}})).cautions[0]
    )
    assert "half of" not in str(figures.summary(ladder(1e-3, {"FP16": {"decade": 3}})).cautions)


@pytest.mark.parametrize(
    ("found", "words"),
    [
        ([bits("BF16")], "In BF16 a row has the same bits from run to run, and at each M tried from 1 to 128."),
        (
            [bits("BF16", 30), bits("BF16, no workspace"), bits("FP16")],
            "change between M = 64 and 128; BF16 with no workspace keeps them, in 1.25× the time at M = 128.",
        ),
        ([bits("BF16", 30), bits("FP8 by row"), bits("TF32")], "; TF32 keeps them, in 2.00× the time at M = 128."),
        ([bits("BF16", 30)], "no setting as accurate keeps them. Padding every batch to 128 rows does."),
        ([bits("BF16", when_moved=3)], "with its place in the batch, and no setting as accurate keeps them."),
        ([bits("BF16", 30, between_runs=1)], "change from run to run, and no setting as accurate keeps them."),
    ],
)
def test_the_summary_says_whether_the_bits_change_and_what_keeps_them(found, words):
    run = ladder(more={"BF16, no workspace": (640, 3e-3)}, bits=found)
    assert same_bits.verdict(run).endswith(words) and "bits" in figures.summary(run).figures()
    assert any(finding.endswith(words) for finding in figures.summary(run).findings)


def test_a_single_row_is_no_size_to_pad_to():
    run = simulated.run(ModesSpec.on_matrices(Matrices.read(np.ones((1, 16)), np.ones((16, 16)))), capability=(7, 0))
    run = run.model_copy(update={"bits": tuple(found for found in run.bits if found.changes)})
    assert same_bits.verdict(run).endswith("and no setting as accurate keeps them.")


def test_a_setting_whose_bits_are_unknown_is_named():
    assert (
        "The bits were not compared for FP32, TF32 and 2 more" in figures.summary(ladder(bits=[bits("BF16")])).cautions
    )


def test_an_older_gpu_gets_the_precisions_that_it_has():
    run = simulated.run(ModesSpec.on_matrices(MATRICES), capability=(8, 0))
    assert not run.failures and "fp8" not in {timing.gemm.dtype for timing in run.results}
    assert "needs compute capability 8.9" in catalog.summary(run).cautions[0]


def test_the_command_takes_float64_and_odd_sizes_through_every_precision(cli, fake_gpu, tmp_path):
    np.save(tmp_path / "a.npy", np.ones((203, 1000)))
    np.save(tmp_path / "b.npy", np.ones((1000, 300)))
    files = ("--a", tmp_path / "a.npy", "--b", tmp_path / "b.npy", "-o", tmp_path / "run.json")
    status, output, _ = cli("modes", *files, "--tolerance", "1e-3", "--csv")
    table = pd.read_csv(io.StringIO(output)).set_index("setting")
    assert status == 0 and set(table.index) == set(GEMMS)
    older = figures.table(released("modes-own-matrices")).columns.tolist()
    assert table.columns[: len(older)].tolist() == older and table.loc["FP64", "asked"] == "default"
    fp8, bf16 = table.loc["FP8 by block"], table.loc["BF16"]
    assert fp8["notation"] == "cublas:fp8:204x304x1008:scaling=block" and fp8["k"] == 1000
    assert fp8["with_quantizing_us"] == pytest.approx(1.5 * fp8["time_us"], rel=0.01)
    assert (bf16["other_batches"], bf16["bits_kept_by"]) == ("change at M = 100", "BF16, no workspace")
    assert bf16["kept_time_ratio_at_16"] == pytest.approx(1, rel=0.01)
    assert store.load(tmp_path / "run.json").command.endswith("b.npy --tolerance 0.001")


def test_a_tolerance_also_chooses_among_the_modes_of_one_precision():
    run = saved.load("modes-f32-4096")
    for tolerance, chosen in ((1e-3, "mode=tf32"), (1e-5, "our hybrid f32")):
        judged = run.model_copy(update={"spec": run.spec.model_copy(update={"tolerance": tolerance})})
        assert figures.verdict(judged).endswith(f"is {chosen}.")


def test_the_report_warns_of_the_matrices_that_were_built_to_cancel():
    assert "were built so that their products cancel" in report.of_run(saved.load("modes-own-matrices")).html

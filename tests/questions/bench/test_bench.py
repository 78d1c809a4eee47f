import pandas as pd
import pytest

from gemmscope.core import paths
from gemmscope.core.gemm import Gemm
from gemmscope.questions.bench import figures
from gemmscope.questions.bench.measure import Builds, groups, points
from gemmscope.questions.bench.shape_families import Family
from gemmscope.questions.bench.spec import CASES, BenchSpec, baseline
from tests.fakes import made_up

COLUMNS = ["gpu", "kernel", "dtype", "m", "n", "k", "layout", "tflops", "cublas_tflops"]
# Some seeds draw an M at which the simulated work misbehaves.
SEED = "--seed", 1


def run_of(speeds):
    """From each case's TFLOP/s and its baseline's, either of which may be missing."""
    cases = tuple(map(Gemm.parse, speeds))
    results = [
        made_up.timing(gemm, tflops)
        for case, pair in zip(cases, speeds.values(), strict=True)
        for gemm, tflops in zip((case, baseline(case)), pair, strict=True)
        if tflops
    ]
    return made_up.run(BenchSpec(cases=cases), results)


def test_tf32_is_compared_with_cublas_in_tf32_mode():
    assert str(baseline(Gemm.parse("mma:tf32:64:layout=TN"))) == "cublas:f32:64:layout=TN:mode=tf32"


def test_fp8_is_compared_with_cublas_at_the_same_scaling():
    run = run_of({"wgmma:fp8:64:scaling=block": (6, 4), "wgmma:fp8:64:scaling=row": (6, 6)})
    assert figures.table(run)[["scaling", "ratio"]].to_numpy().tolist() == [["block", 1.5], ["row", 1]]
    assert "the best is wgmma fp8 by block 64³ NT" in figures.verdict(run)


def test_each_case_is_timed_once_and_together_with_its_baseline():
    timed = groups(made_up.run(BenchSpec(cases=CASES), []))
    assert sorted(str(gemm) for group in timed for gemm in group.gemms[:-1]) == sorted(map(str, CASES))
    assert all(baseline(gemm) == group.gemms[-1] for group in timed for gemm in group.gemms[:-1])


def test_every_case_is_compiled_before_any_is_timed():
    first, second, *rest = points(made_up.run(BenchSpec(cases=CASES), []))
    assert set(first.gemms + second.gemms) == set(CASES)
    assert not any(isinstance(point, Builds) for point in rest)


def test_a_gpu_gets_only_the_kernels_that_it_runs():
    turing = made_up.conditions(card=made_up.card(capability=(7, 5)))
    timed = groups(made_up.run(BenchSpec(cases=CASES), [], conditions=turing))
    assert {gemm.kernel for group in timed for gemm in group.gemms} == {"wmma", "simt", "naive", "cublas"}


def test_verdict_table_and_chart():
    run = run_of(
        {
            "wgmma:f16:4095": (600, 120),
            "wgmma:bf16:4096": (801, 800),
            "mma:tf32:4096": (200, 400),
            "simt:f32:4096": (50, None),
        }
    )
    assert figures.verdict(run) == (
        "Of 3 cases, gemmscope's kernels are faster than cuBLAS in 1, level in 1 and slower in 1; "
        "the best is wgmma f16 4095³ NT, at 5.00× ± 0.03 its speed."
    )
    table = figures.table(run)
    assert table[COLUMNS].iloc[0].tolist() == ["Test card", "wgmma", "f16", 4095, 4095, 4095, "NT", 600, 120]
    assert table["ratio"].tolist() == [5, 1.001, 0.5]
    drawn = {trace.name: trace.x for trace in figures.summary(run).figures()["bench"].data}
    assert drawn == {"wgmma": pytest.approx((5, 801 / 800)), "mma": pytest.approx((0.5,))}


def test_a_seed_settles_the_families_and_they_are_timed_cold():
    spec = BenchSpec.drawn(7)
    assert spec == BenchSpec.drawn(7) and spec.families != BenchSpec.drawn(8).families
    assert spec.arguments() == ["--seed", "7"]
    cold = [group.gemms[0] for group in groups(made_up.run(spec, [])) if group.method.l2 == "cold"]
    assert cold == [gemm for family in spec.families for gemm in family.cases]


def test_hybrid_has_a_family_of_uneven_values():
    timed = groups(made_up.run(BenchSpec.drawn(7), []))
    assert [group.gemms[0].kernel for group in timed if group.method.fill == "uneven"] == 12 * ["hybrid"]


def test_a_family_has_a_geometric_mean_and_a_worst_shape():
    run = run_of({"wgmma:bf16:8x64x64": (1, 2), "wgmma:bf16:16x64x64": (8, 1)})
    spec = BenchSpec(families=(Family(name="decode", cases=run.spec.cases),))
    summary = figures.summary(run.model_copy(update={"spec": spec}))
    assert summary.findings == [
        "decode, cold L2: 2.00× cuBLAS's speed over 2 shapes (geometric mean); the worst is 8×64×64, at 0.50×."
    ]
    assert summary.figures()["families"].data[0].x == pytest.approx((0.5, 8))


def test_the_experts_are_timed_with_torch_only_if_asked():
    spec = BenchSpec.drawn(7, torch=True)
    assert spec.arguments() == ["--seed", "7", "--torch"]
    for asked, kernels in ((spec, ("wgmma", "torch", "cublas")), (BenchSpec.drawn(7), ("wgmma", "cublas"))):
        drawn = [group for group in groups(made_up.run(asked, [])) if group.method.l2 == "cold"]
        grouped = [group.gemms for group in drawn if group.gemms[0].groups]
        assert [tuple(gemm.kernel for gemm in gemms) for gemms in grouped] == 24 * [kernels]
        assert all(len({gemm.extents for gemm in gemms}) == 1 for gemms in grouped)


def test_a_family_of_experts_gives_its_speed_against_torch():
    case = Gemm.parse("wgmma:bf16:64:groups=8")
    rates = {"wgmma": 6, "torch": 4, "cublas": 3}
    spec = BenchSpec(families=(Family(name="experts", cases=(case,), torch=True),))
    run = made_up.run(spec, [made_up.timing(case.on(kernel), rate) for kernel, rate in rates.items()])
    assert (
        figures.summary(run)
        .findings[0]
        .endswith(
            "the worst is 64³ in 8 groups, at 2.00×. Against torch._grouped_mm the mean is 1.50× and the worst 1.50×."
        )
    )
    assert figures.table(run)[["groups", "ratio", "ratio_to_torch"]].iloc[0].tolist() == [8, 2, 1.5]


def test_the_ladder_runs_from_naive_to_wgmma():
    run = run_of({"wgmma:f16:4096": (750, 740), "naive:f32:4096:layout=NN": (5, 50), "simt:f32:4096": (52, 50)})
    assert figures.summary(run).figures()["ladder"].data[0].x == ("naive f32", "simt f32", "wgmma f16")


def test_a_run_stopped_before_any_pair_still_shows():
    run = run_of({"simt:f32:4096": (50, None)})
    assert figures.verdict(run).startswith("No case")
    assert figures.table(run).empty
    assert not figures.summary(run).figures()["bench"].data


def test_the_command_prints_the_table_and_writes_it(fake_gpu, tmp_path, cli):
    status, out, _ = cli("bench", *SEED, "--table", tmp_path / "table.csv")
    assert status == 0
    table = pd.read_csv(tmp_path / "table.csv")
    assert list(table.columns[:9]) == COLUMNS
    assert list(table["l2"]) == ["warm"] * len(CASES) + ["cold"] * 132
    assert f"Of {len(table)} cases" in out
    assert "f32 random, cold L2: 0.10× cuBLAS's speed over 12 shapes" in out


def test_a_missing_folder_is_refused_before_measuring(tmp_path, cli):
    status, _, err = cli("bench", "--table", tmp_path / "nowhere" / "table.csv")
    assert status == 2
    assert "no folder" in err


def test_the_recorded_table_holds_the_benchmarks_cases():
    rows = pd.read_csv(paths.DATA_DIR / "benchmark.csv")[COLUMNS[1:7]].to_dict("records")
    assert tuple(Gemm(**row) for row in rows)[:32] == CASES[:32]


def test_kernels_that_the_gpu_lacks_are_named(cli, fake_gpu, tmp_path):
    status, _, err = cli("bench", *SEED, "--gpu", 1, "--table", tmp_path / "table.csv")
    assert status == 0 and "Left out: wgmma needs compute capability 9.0" in err


def test_the_table_does_not_replace_the_run(cli, tmp_path):
    status, _, err = cli("bench", "--table", tmp_path / "x", "-o", tmp_path / "x")
    assert status == 2 and "cannot both be written" in err

import io

import pandas as pd
import pytest

from gemmscope import catalog
from gemmscope.core.gemm import Gemm
from gemmscope.questions.experts import figures
from gemmscope.questions.experts.spec import ExpertsSpec, TimedWay
from gemmscope.runs import store
from tests.fakes import made_up, simulated, work

HOPPER = (9, 0)
LAYER = "cublas:bf16:4000x2500x2500:groups=8"


def ways(notation, capability=HOPPER, torch=False):
    return [(way, str(gemm)) for way, gemm in ExpertsSpec.parse(notation, 4, torch).ways(capability)]


def run_of(**times):
    """From each way's microseconds, queued ahead and from Python. A grouped launch goes by its kernel."""
    spec = ExpertsSpec(gemm=Gemm.parse(LAYER))
    results = [
        TimedWay(way=way, timing=made_up.timing(gemm, gemm.flop / pair[0] / 1e6), eager_us=[pair[1]] * 3)
        for way, gemm in spec.ways(HOPPER)
        if (pair := times.get(gemm.kernel if way == "grouped" else way))
    ]
    return made_up.run(spec, results)


def test_the_ways():
    assert ways("wgmma:bf16:100x64x32:groups=8", torch=True) == [
        ("loop", "cublas:bf16:100x64x32:groups=8:loop=yes"),
        ("streams", "cublas:bf16:100x64x32:groups=8:loop=yes:streams=4"),
        ("padded", "cublas:bf16:24x64x32:batch=8"),
        ("grouped", "cublas:bf16:100x64x32:groups=8"),
        ("grouped", "wgmma:bf16:100x64x32:groups=8"),
        ("grouped", "torch:bf16:100x64x32:groups=8"),
        ("dense", "cublas:bf16:100x64x32"),
    ]


def test_only_what_is_one_launch_on_this_gpu_counts_as_grouped():
    assert [gemm for way, gemm in ways(LAYER, (8, 0)) if way == "grouped"] == [LAYER]
    assert "grouped" not in dict(ways("cublas:i8:256:groups=8"))


def test_the_experiment_times_every_way_queued_ahead_and_from_python():
    run = store.loads(store.dumps(simulated.run(ExpertsSpec(gemm=Gemm.parse(LAYER)))))
    table = figures.table(run)
    padded = 100 * 8 * max(run.spec.gemm.group_sizes) / 4000
    assert table["way"].tolist() == ["loop", "streams", "padded", "grouped", "grouped", "dense"]
    assert table["time_us"].tolist() == pytest.approx([132, 108, padded, 200, 100, 100], rel=0.02)
    assert table["eager_time_us"].tolist() == pytest.approx(table["time_us"].tolist(), rel=0.05)
    assert table["tflops"][2] == pytest.approx(500 * 100 / padded, rel=0.02)
    assert catalog.summary(run).verdict.startswith(
        "For 8 experts with 4,000 rows in all, one grouped launch (gemmscope.matmul) is fastest queued ahead"
    )


def test_a_way_that_is_refused_is_named_and_the_others_stand():
    run = simulated.run(ExpertsSpec(gemm=Gemm.parse(f"cublas:bf16:{8 * work.REFUSED}x64x64:groups=8:skew=0")))
    assert "padded" not in set(figures.table(run)["way"]) and len(run.results) == 5
    assert "Left out, cublas:bf16:901x64x64:batch=8" in figures.summary(run).figures()["ways"].layout.meta["notes"][1]


def test_the_fastest_grouped_launch_comes_with_its_call_and_an_untimed_peer_is_named():
    ours, padded = (figures.summary(run_of(wgmma=(200, 200), padded=(us, us))).text() for us in (300, 100))
    assert "y = gemmscope.matmul(x, w.mT, offsets=ends)" in ours and "offsets=" not in padded
    assert "--torch also times torch._grouped_mm." in ours


def test_the_lead_is_over_the_runner_up_and_the_best_different_way():
    run = run_of(loop=(400, 1000), padded=(300, 300), cublas=(220, 220), wgmma=(200, 200), dense=(160, 160))
    assert figures.verdict(run) == (
        "For 8 experts with 4,000 rows in all, "
        "one grouped launch (gemmscope.matmul) is fastest queued ahead, at 200 µs: "
        "1.10× the speed of one grouped launch (cuBLAS) and 1.50× the speed of a padded batch. "
        "From Python it has 5.00× the speed of a loop on one stream. "
        "The best time is 1.25× the time of a dense GEMM of equal FLOPs."
    )


def test_a_winner_that_needs_a_cuda_graph_is_not_recommended_for_python():
    run = run_of(loop=(400, 1000), streams=(100, 1100), wgmma=(200, 220), dense=(10, 10))
    bound = run.spec.gemm.moved_bytes / run.conditions.card.memory_gb_per_s / 1000
    assert figures.verdict(run) == (
        "For 8 experts with 4,000 rows in all, "
        "a loop on 4 streams is fastest queued ahead, at 100 µs: "
        "2.00× the speed of one grouped launch (gemmscope.matmul). "
        f"From Python, one grouped launch (gemmscope.matmul) has 5.00× its speed. "
        f"The best time is {100 / bound:.2f}× the memory bound."
    )
    assert figures.summary(run).figures()["ways"].data[-1].x == pytest.approx((bound, bound))


def test_a_tie_is_called_one():
    assert "no measurable difference from a padded batch" in figures.verdict(
        run_of(loop=(100, 100), padded=(100.1, 100))
    )
    assert catalog.summary(run_of(dense=(1, 1))).verdict.startswith("None of the ways")


def test_the_command(fake_gpu, cli):
    status, out, _ = cli("experts", LAYER, "--streams", 2, "--csv")
    assert status == 0
    assert pd.read_csv(io.StringIO(out))["gemm"][1] == f"{LAYER}:loop=yes:streams=2"
    status, _, err = cli("experts", "cublas:bf16:4096")
    assert status == 2 and "such as cublas:bf16:4096:groups=8" in err

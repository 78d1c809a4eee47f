import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from gemmscope.core.base import MeasurementError
from gemmscope.probes.timestamps import STAMP, span
from gemmscope.questions.pipes import figures, mixes, rates, trials
from gemmscope.questions.pipes.instructions import INSTRUCTIONS
from gemmscope.questions.pipes.measure import Single
from gemmscope.questions.pipes.mixes import Mix, judge
from gemmscope.questions.pipes.spec import Alone, Mixed, PipesRun, PipesSpec
from gemmscope.runs import store
from tests.fakes import loops, made_up, simulated


def measured(part, *kinds, capability=(9, 0)):
    return simulated.run(PipesSpec.parse(part, kinds), capability)


def mix(total, *, own=(8, 2), counts=(1, 4), placement="interleaved"):
    clocks = (own[0] + own[1] * counts[1] / counts[0]) / total
    return Mix(Mixed(kinds=("hmma", "ffma"), counts=counts, placement=placement, clocks=[clocks], clock_mhz=1500), own)


@pytest.mark.parametrize(
    ("total", "sharing"),
    [
        (0.9, "shared"),
        (1.05, "shared"),
        (1.054, "shared"),
        (1.06, "inconclusive"),
        (1.14, "inconclusive"),
        (1.15, "separate"),
        (2, "separate"),
    ],
)
def test_the_best_sum_decides(total, sharing):
    pair = judge([mix(0.8), mix(total), mix(0.7, placement="warps")])
    assert (pair.sharing, pair.best.total) == (sharing, pytest.approx(total))


def test_full_issue_slots_do_not_show_a_shared_pipe():
    pair = judge([mix(1, own=(1, 1), counts=(1, 1))])
    assert (pair.sharing, pair.reason) == ("inconclusive", "the issue slots were full")


def test_starvation_does_not_show_a_shared_pipe():
    starved = mix(1, placement="warps")
    assert judge([starved]).sharing == "inconclusive"
    assert judge([starved, mix(1.3)]).sharing == "separate"


def test_shares_rates_and_the_issue_limit():
    together = mix(1.6)
    assert together.shares == pytest.approx([0.8, 0.8])
    assert together.slots == pytest.approx(0.5)
    assert together.flop_per_clock == pytest.approx([4 * 4096 / 10, 4 * 64 * 4 / 10])
    assert together.at_issue_limit().slots == pytest.approx(1)


def test_fmas_that_only_take_a_short_turn_are_not_free():
    assert mixes.free_fmas([mix(1, own=(64, 1), counts=(1, 1))]) == 0
    assert mixes.free_fmas([mix(1 + count / 64, own=(64, 1), counts=(1, count)) for count in range(4)]) == 3


def test_free_fmas_end_at_the_first_ratio_that_costs():
    totals = {1: 1 + 1 / 64, 2: 0.95, 3: 1 + 3 / 64}
    assert mixes.free_fmas([mix(total, own=(64, 1), counts=(1, count)) for count, total in totals.items()]) == 1


def test_a_rate_gives_latency_interval_and_peak_beside_the_tables():
    run = measured("rates", "shfl", "dmma")
    shfl, dmma = figures.table(run).to_dict("records")
    assert (dmma["latency_clocks"], dmma["interval_clocks"], dmma["clock_mhz"]) == (64, 16, 1500)
    assert (dmma["flop_per_clock_per_sm"], dmma["table_flop_per_clock_per_sm"]) == (128, 256)
    assert (dmma["peak_tflops"], dmma["table_peak_tflops"]) == (33.5, 66.9)
    assert np.isnan(shfl["peak_tflops"])
    assert figures.verdict(run).startswith("The tensor core is pipelined: DMMA (m8n8k4) takes 64.0 clocks")


def test_a_unit_that_is_not_pipelined_is_not_called_so(monkeypatch):
    monkeypatch.setattr(loops, "DEPTH", 1)
    assert "independent ones gain little" in figures.verdict(measured("rates", "hmma"))


def test_a_geforce_gpu_is_listed_at_half_its_rate_for_f32_accumulation():
    card = made_up.card(name="NVIDIA GeForce RTX 4090", capability=(8, 9))
    assert [rates.listed_flop_per_clock(card, INSTRUCTIONS[kind]) for kind in ("hmma", "hmma-f16")] == [512, 1024]


def test_a_mix_says_how_many_fmas_are_free_in_each_placement():
    run = measured("mix")
    assert "beside up to 7 FFMAs interleaved in one warp. Even one FFMA slows it when they run in" in figures.verdict(
        run
    )
    assert len(figures.table(run)) == 3 * 33
    assert "no better than taking turns" in figures.verdict(measured("mix", "dmma", "dfma"))


def test_the_matrix_finds_the_pipes_of_a_made_up_gpu():
    found = {frozenset(pair.name.split(" + ")): pair.sharing for pair in mixes.pairs(measured("pairs")).values()}
    assert len(found) == 45
    assert {names: sharing for names, sharing in found.items() if sharing != "separate"} == {
        frozenset({"DMMA", "DFMA"}): "shared",
        frozenset({"TF32 MMA", "HMMA"}): "shared",
        frozenset({"HFMA2", "FFMA"}): "inconclusive",
    }


@pytest.mark.parametrize(
    ("usual", "sharing"), [(1.0, "shared"), (1.13, "separate"), (1.16, "separate"), (1.5, "separate")]
)
def test_only_an_undecided_pair_is_tried_at_every_ratio(usual, sharing):
    own = {"wgmma": 64, "ffma": 1}

    def measure(point):
        if isinstance(point, Single):
            return [Alone(kind=point.kind, chains=8, warps=4, clocks=[own[point.kind]], clock_mhz=1500)]
        totals = {blend: 1.22 if blend.counts == (1, 15) else usual for blend in point.blends}
        return [
            Mixed(**blend._asdict(), clocks=[(64 + blend.counts[1]) / total], clock_mhz=1500)
            for blend, total in totals.items()
        ]

    run = simulated.run(PipesSpec.parse("pairs", ["ffma", "wgmma"]), measure_point=measure)
    [pair] = mixes.pairs(run).values()
    ratios = [mix.result.counts[1] for mix in mixes.by_placement(run)["interleaved"]]
    assert pair.sharing == sharing
    assert ratios == ([*range(1, 33), 48] if 1 < usual < 1.2 else [8, 12, 16, 20, 24, 32, 48])


@pytest.mark.parametrize("part", ["rates", "pairs"])
def test_an_instruction_that_the_gpu_lacks_is_named_on_the_chart(part):
    run = measured(part, "ffma", "hmma", "wgmma", capability=(8, 0))
    footer = next(iter(figures.summary(run).figures().values())).layout.annotations[-1].text
    assert "wgmma (m64n128k16, f16) is an instruction of compute capability 9.0 alone" in footer


@pytest.mark.parametrize("arguments", [("rates", "shfl", "ffma"), ("mix",), ("pairs", "ffma", "shfl", "hmma")])
def test_an_unfinished_run_can_be_shown_and_saved(arguments):
    whole = measured(*arguments)
    for count in range(12, len(whole.results) + 1, 12):
        run = whole.model_copy(update={"results": whole.results[:count], "complete": False})
        assert figures.verdict(run) and len(figures.table(run)) and figures.metrics(run)
        assert bool(figures.summary(run).figures()) == (run.spec.part == "rates" or isinstance(run.results[-1], Mixed))
        assert store.loads(store.dumps(run)) == run


def test_a_run_whose_mixes_lack_their_baseline_is_refused():
    fields = measured("mix").model_dump()
    with pytest.raises(ValidationError, match="not measured alone"):
        PipesRun.model_validate(fields | {"results": fields["results"][12:]})


@given(st.floats(0.9, 2000), st.floats(0.9, 2000))
def test_every_placement_does_the_work_in_the_ratio_that_it_names(first, second):
    for blend in trials.pair_blends({"hmma": first, "ffma": second}):
        roles = [role for probe in trials.together(blend) for role in probe.roles]
        work = [role.loop.groups * term.steps * role.rounds * role.warps for role in roles for term in role.loop.terms]
        assert work[0] * blend.counts[1] == work[1] * blend.counts[0]


def stamps(*blocks):
    """Each block is one warp: its SM, its first and last clock, and whether it met the other kernel."""
    return np.array([[(start, end, start // 2, end // 2, sm, met, 0)] for sm, start, end, met in blocks], STAMP)


def test_a_span_runs_from_the_first_start_to_the_last_end_on_one_sm():
    first = stamps((0, 1000, 3000, 1), (1, 50_000, 52_000, 1))
    second = stamps((1, 50_100, 54_000, 1), (0, 2900, 5000, 1))
    assert span([first, second]) == (4000, 2000)


def test_only_sms_that_held_one_block_of_each_kernel_at_once_count():
    first = stamps((0, 0, 100, 1), (1, 0, 900, 1), (1, 0, 900, 1), (2, 0, 900, 0))
    second = stamps((0, 0, 100, 1), (1, 0, 900, 1), (3, 0, 900, 0), (2, 0, 900, 1))
    assert span([first, second])[0] == 100
    with pytest.raises(MeasurementError, match="no SM held"):
        span([first[1:], second[1:]])

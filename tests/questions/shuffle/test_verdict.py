import pytest

from gemmscope.present import frame
from gemmscope.questions.shuffle import figures
from gemmscope.questions.shuffle import verdict as shuffle
from gemmscope.questions.shuffle.spec import ShuffleSpec
from gemmscope.runs import store
from tests.fakes import loops, simulated


def measured(capability=(9, 0), **spec):
    return simulated.run(ShuffleSpec(**spec), capability)


def test_the_verdict_gives_speed_and_exactness():
    assert shuffle.verdict(measured()) == (
        "Faster, but not exact for -0. "
        "For reversing columns, f16 MMA has 3.00× the rate of shfl.sync per clock and is not exact; "
        "INT8 MMA has 0.75× the rate of shfl.sync per clock and is exact."
    )
    assert "f16 MMA changes -0; INT8 MMA, shfl.sync and shared memory keep" in shuffle.exactness_verdict(measured())


def test_a_rate_counts_the_bytes_of_four_schedulers():
    assert figures.table(measured()).set_index("method").bytes_per_clock_per_sm["mma-f16"] == 4 * 256 / 4


def test_the_best_mix_is_set_against_the_faster_method_alone():
    f16, i8 = shuffle.best_mixes(measured())
    assert (f16.mma_warps, f16.gain.value) == (6, pytest.approx(4 / 3))
    assert (i8.mma_warps, i8.gain.value) == (3, pytest.approx(12 / 7.5))
    assert "mixing pays: the best mix, 6 of 8 warps on f16 MMA" in shuffle.mix_verdict(measured())


def test_a_mix_that_gains_nothing_does_not_pay(monkeypatch):
    monkeypatch.setitem(loops.ROUTE_INTERVALS, "shfl", 32)
    assert "mixing does not pay" in shuffle.mix_verdict(measured())


def test_rows_through_one_mma_are_said_to_enter_in_another_layout():
    run = measured(axis="rows")
    assert "on a tile held as operand B" in shuffle.verdict(run)
    assert [name for name in figures.summary(run).figures() if name.startswith("moves")] == [
        "moves-mma-f16",
        "moves-shfl",
    ]


def test_the_map_names_where_a_value_goes_and_where_it_came_from():
    before, after = figures.summary(measured(permutation="rotate")).figures()["moves-mma-f16"].data
    assert list(before.text[8][:2]) == ["0 r1hi", "1 r1lo"]
    assert list(after.text[8][:2]) == ["3 r1hi", "0 r1lo"]


def test_what_a_method_cannot_do_is_said_on_the_chart():
    run = measured(capability=(7, 0))
    chart = figures.summary(run).figures()["methods"]
    footer = chart.layout.annotations[-1].text
    assert any("movmatrix cannot express this permutation" in note for note in frame.caption(chart).notes)
    assert "INT8 MMA needs compute capability 8.0" in footer
    assert shuffle.verdict(run) == "For reversing columns, shfl.sync moves 85.3 bytes per clock per SM."


def test_turing_moves_columns_with_its_f16_mma():
    assert "f16 MMA has" in shuffle.verdict(measured(capability=(7, 5)))


def test_an_unfinished_run_can_be_shown_and_saved():
    whole = measured()
    for count in (1, 3, 11):
        run = whole.model_copy(update={"results": whole.results[:count], "complete": False})
        assert figures.verdict(run) and figures.summary(run).figures() and figures.metrics(run)
        assert len(figures.table(run)) == count
        assert store.loads(store.dumps(run)) == run

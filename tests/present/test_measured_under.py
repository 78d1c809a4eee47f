import pytest

from gemmscope import catalog
from gemmscope.core.conditions import Method
from gemmscope.core.kernel import Load
from gemmscope.questions.gemm.spec import GemmListSpec
from gemmscope.runs import store
from tests.example_runs import ONE_OF_EACH
from tests.fakes import made_up


@pytest.mark.parametrize("question", ["gemm", "sweep", "modes", "shapes", "overlap", "arrange", "urgent"])
def test_the_terminal_and_the_csv_say_burst_and_warm(question):
    run = store.load(ONE_OF_EACH[question])
    assert set(catalog.figures_for(run).table(run)[["pace", "l2"]].itertuples(index=False)) == {("burst", "warm")}
    assert "Burst, warm L2" in catalog.summary(run).text()


def test_a_sustained_run_gives_clock_power_and_energy():
    timing = made_up.timing("cublas:bf16:8192", 700).model_copy(update={"load": Load(clock_mhz=1400, power_w=693)})
    run = made_up.run(GemmListSpec(gemms=(timing.gemm,), method=Method(pace="sustained", l2="cold")), [timing])
    row = catalog.figures_for(run).table(run).iloc[0]
    assert list(row[["pace", "l2", "clock_mhz", "power_w", "pj_per_flop"]]) == ["sustained", "cold", 1400, 693, 0.99]
    text = catalog.summary(run).text()
    assert "pJ/FLOP" in text and "0.990" in text and "Sustained, cold L2" in text


def test_the_eager_speed_up_follows_the_released_columns():
    run = store.load(ONE_OF_EACH["overlap"])
    result = run.results[0].model_copy(update={"eager_serial_us": (101.0,), "eager_concurrent_us": (100.0,)})
    table = catalog.figures_for(run).table(run.model_copy(update={"results": (result,)}))
    assert list(table["speedup_eager"]) == [1.01, 1.01]
    assert list(table).index("speedup_eager") > list(table).index("evidence")

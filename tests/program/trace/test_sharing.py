"""Another process on the GPU: when it is named, and what is not blamed for it."""

from types import SimpleNamespace

import pynvml
import pytest

from gemmscope import catalog
from gemmscope.core.conditions import Reading
from gemmscope.core.paths import RECORDED_DIR
from gemmscope.program.account.ledger import account_of
from gemmscope.program.advise import verdict as advice
from gemmscope.program.record import bystanders
from gemmscope.program.trace import figures, gemm_table, sharing
from gemmscope.program.trace.spec import Origin
from gemmscope.runs import store
from tests.fakes import made_up, nvml, traces
from tests.fakes.advised import advised, head, step
from tests.program.account.timelines import ADAM, ADD, GEMM, NCCL, NORM, Program

SURE, UNSURE = "Another process was busy on the GPU", "Kernels were held up, as by another process on the GPU"
IDLE, BUSY = Reading(other_processes=1), Reading(other_processes=1, contended=True)
STEP = (NORM, GEMM, ADD, ADAM, NCCL)


def with_readings(run, *readings):
    return run.model_copy(update={"readings": readings})


def sliced(slow, beside=False):
    """`slow` gives, by the step's number, the kernels that take 7 ms in place of 300 µs."""
    program = Program()
    for number in range(20):
        if beside and number in slow:
            program.beside("fill", 9000)
        program.launch([(name, 7000 if name in slow.get(number, ()) else 300) for name in STEP])
    return program.run()


THREE = {3: [NORM], 8: [GEMM], 14: [ADD]}


@pytest.mark.parametrize(
    ("slow", "readings", "opening"),
    [
        (THREE, (), UNSURE),
        (THREE, (IDLE,), SURE),
        ({3: [NORM], 8: [GEMM]}, (IDLE,), SURE),
        ({}, (BUSY,), SURE),
    ],
)
def test_every_verdict_opens_with_the_other_process(slow, readings, opening):
    run = with_readings(sliced(slow), *readings)
    summary = catalog.summary(run)
    for verdict in (figures.verdict(run), summary.verdict, advice.verdict(advice.of_run(run))):
        assert verdict.startswith(opening) and verdict.count(opening) == 1
    assert any("a GPU that nothing else uses" in caution for caution in summary.cautions)


def test_the_caution_says_what_the_interruptions_cost():
    assert sharing.of(sliced(THREE)).caution.startswith("3 launches took 20.1 ms more than usual, 40% of the kernels'")


@pytest.mark.parametrize(
    ("run", "readings"),
    [
        pytest.param(sliced({}), (IDLE,), id="an idle neighbour"),
        pytest.param(sliced({3: [GEMM], 8: [GEMM], 14: [GEMM]}), (IDLE,), id="one kernel whose work varies"),
        pytest.param(sliced({3: STEP, 8: STEP}), (IDLE,), id="larger batches"),
        pytest.param(sliced({3: [NCCL], 8: [GEMM]}), (IDLE,), id="a collective that waits"),
        pytest.param(sliced({0: [NORM, ADD]}), (IDLE,), id="first launches"),
        pytest.param(sliced(THREE, beside=True), (IDLE,), id="the program's own second stream"),
        pytest.param(sliced({3: [NORM], 8: [GEMM]}), (), id="two kernels and no process in sight"),
    ],
)
def test_a_program_that_varies_by_itself_gets_no_warning(run, readings):
    assert sharing.of(with_readings(run, *readings)) is None


@pytest.mark.parametrize("file", sorted([*RECORDED_DIR.glob("trace-*"), *RECORDED_DIR.glob("advise-*")]), ids=str)
def test_the_recorded_programs_had_the_gpu_to_themselves(file):
    run = store.load(file)
    assert sharing.of(with_readings(getattr(run.spec, "traced", run), IDLE)) is None


def test_launches_that_wait_for_the_gpu_show_a_neighbour_too():
    program = Program(ahead=2500)
    for _ in range(12):
        program.launch([(NORM, 100), (GEMM, 100)]).pause(1999).launch([(ADD, 100), (ADAM, 100)])
    assert figures.verdict(program.run()).startswith(UNSURE)
    assert advice.of_run(with_readings(program.run(), IDLE)).changes[0].title == "Stop sharing the GPU"


def test_one_rank_of_a_job_may_wait_for_the_other_gpus():
    program = Program(ahead=2500)
    for _ in range(12):
        program.launch([(NORM, 100), (NCCL, 100)]).pause(1999).launch([(ADD, 100), (ADAM, 100)])
    assert sharing.of(program.run()) is None
    assert sharing.of(with_readings(program.run(), IDLE)) is None
    assert sharing.of(with_readings(program.run(), BUSY)).is_sure


def test_a_neighbour_during_the_replays_alone_is_in_the_verdict():
    run = with_readings(advised(traces.program(step(*head(50257)))), BUSY)
    assert advice.verdict(advice.of_run(run)).startswith(f"{SURE} during the replays, so savings may be off. Pad")


@pytest.mark.parametrize("held", ["a large upload", "a wait"])
def test_on_a_shared_gpu_no_loader_is_advised_for_what_the_neighbour_held_up(held):
    program = Program()
    for _ in range(12):
        program.launch([(NORM, 100), (GEMM, 100)]).pause(4599)
        if held == "a wait":
            program.wait(Origin("aten::item"), length=4700)
        program.copy("h2d", 3, 2**26, pageable=True, queued=5 if held == "a wait" else 4400)
        program.launch([(ADAM, 100)])
    alone, shared = (advice.of_run(with_readings(program.run(), *readings)) for readings in ((), (BUSY,)))
    assert alone.changes[0].kind == "data_loading"
    assert shared.changes[0].kind == "shared_gpu" and shared.account.idle["data_loading"] == 0


def test_a_real_loader_is_still_named_on_a_shared_gpu():
    program = Program()
    for _ in range(12):
        program.loading(4000)
        program.launch([(NORM, 100), (GEMM, 100), (ADAM, 100)])
    assert advice.of_run(with_readings(program.run(), BUSY)).changes[0].kind == "data_loading"


def test_a_slower_step_without_the_recorder_is_the_neighbours_doing_and_not_the_hosts():
    program = Program()
    for _ in range(4):
        program.pause(99).marked("steps", [(GEMM, 900)], kind="steady")
    idle = account_of(with_readings(program.run(), BUSY), untraced_us=3000).idle
    assert (idle["launches"], idle["queued"]) == pytest.approx((100, 2000), rel=0.3)


def test_a_gemm_has_one_share_in_all_tables_when_some_calls_are_slow():
    trace = (run := traces.program([("cublas:bf16:4096", 100), (None, 100)], steps=10, gap_us=500)).results[0]
    lengths = [400_000 if place in (6, 10) else length for place, length in enumerate(trace.duration_ns)]
    run = run.model_copy(update={"results": (trace.model_copy(update={"duration_ns": tuple(lengths)}),)})
    (row,) = gemm_table.of_trace(run).frame.to_dict("records")
    assert (row["Time (µs)"], row["Share (%)"]) == pytest.approx((100, figures.table(run)["percent"][0]), abs=0.01)
    found = advice.of_run(run)
    assert found.gemm_table().frame["Share (%)"][0] == pytest.approx(100 * found.account.share("gemm"))


@pytest.fixture
def gpu(monkeypatch):
    """Its `utilization` is a function of the seconds since the program's end."""
    gpu = nvml.Gpu()
    gpu.now = 0.0
    nvml.install(monkeypatch.setattr, gpu)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetHandleByUUID", lambda uuid: gpu)
    rates = lambda _: SimpleNamespace(gpu=gpu.utilization(gpu.now))  # noqa: E731
    monkeypatch.setattr(pynvml, "nvmlDeviceGetUtilizationRates", rates)
    clock = SimpleNamespace(monotonic=lambda: gpu.now, sleep=lambda seconds: setattr(gpu, "now", gpu.now + seconds))
    monkeypatch.setattr(bystanders, "time", clock)
    return gpu


@pytest.mark.parametrize(
    ("pids", "busy_until", "ended_at", "expected", "waited"),
    [
        pytest.param((), 1, 0, Reading(other_processes=0), 0, id="alone"),
        pytest.param((1,), 9, 0, Reading(other_processes=0), 0, id="the program's own child"),
        pytest.param((2,), 0.95, 0, IDLE, 1, id="the program's own last second"),
        pytest.param((2,), 9, 0, BUSY, 2, id="a busy neighbour"),
        pytest.param((2,), 9, None, IDLE, 0, id="after SIGTERM"),
    ],
)
def test_only_a_gpu_that_stays_busy_after_the_program_is_anothers(gpu, pids, busy_until, ended_at, expected, waited):
    gpu.pids, gpu.utilization = pids, lambda seconds: 100 * (seconds < busy_until)
    assert bystanders.after_program(made_up.conditions().card, {1}, ended_at) == expected
    assert gpu.now == pytest.approx(waited, abs=0.11)


def test_a_block_does_not_count_its_own_process(gpu):
    gpu.pids = (1, 2)
    assert bystanders.after_block(made_up.conditions().card) == IDLE


def test_without_nvml_nothing_is_claimed(monkeypatch):
    nvml.install(monkeypatch.setattr)
    card = made_up.conditions().card
    assert bystanders.after_program(card, (), 0) == bystanders.after_block(card) == Reading()

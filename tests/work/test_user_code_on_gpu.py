"""Users' kernels in a real worker: each gives a right time, or a message with its file and line."""

import importlib.util
from pathlib import Path

import pytest

from gemmscope.core import paths, stats
from gemmscope.core.conditions import Method
from gemmscope.questions.gemm.spec import GemmListSpec
from gemmscope.questions.overlap.spec import OverlapSpec
from gemmscope.runner import worker
from gemmscope.runner.gpu_queue import open_queues

pytestmark = pytest.mark.gpu

FAULTY = Path(__file__).with_name("faulty_kernels.py")
EXAMPLES = paths.APP_DIR / "examples"


@pytest.fixture(scope="module")
def queue():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(worker, "BACKEND", "tests.fakes.faulty")
        first = open_queues()[0]
        yield first
        first.close()


@pytest.fixture
def measure(queue, monkeypatch):
    def call(file, ask, *arguments):
        monkeypatch.setenv("GEMMSCOPE_LOAD", str(file))
        job = queue.submit(ask(*arguments))
        assert job.wait(100) and job.error is None
        return job.run

    return call


def place(mark):
    number = next(n for n, line in enumerate(FAULTY.read_text().splitlines(), 1) if line.endswith(f"# {mark}"))
    return f"faulty_kernels.py:{number}:"


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("short", "200 elements of C are unwritten or not finite, the first at C[299, 0] and the last at C[299, 199]"),
        ("doubled", "in rows 299 to 299"),
        ("raises", f"{place('raises')} IndexError"),
        ("waits", f"{place('waits')} this waits for the GPU"),
        ("elsewhere", f"{place('elsewhere')} it launches product on a stream of its own"),
        ("beside", f"{place('beside')} it launches product on a stream of its own"),
        ("erases", f"{place('erases')} it changes its input a"),
        ("absent", "has no kernel or workload called absent"),
        ("idle", "is a workload"),
    ],
)
def test_a_mistake_gets_a_message_and_the_other_kernels_their_times(measure, name, words):
    run = measure(FAULTY, GemmListSpec.parse, [f"{name}:f32:300x200x100", "cublas:f32:300x200x100"], Method())
    assert [timing.gemm.kernel for timing in run.results] == ["cublas"]
    assert words in run.failures[0].message


def test_a_fault_or_a_hang_names_its_line_and_costs_only_the_worker(measure):
    for name, words in (("faults", "illegal memory access"), ("hangs", "had not finished")):
        (failure,) = measure(FAULTY, GemmListSpec.parse, [f"{name}:f32:64"], Method()).failures
        assert failure.message.startswith(place(name)) and words in failure.message
    assert measure(FAULTY, GemmListSpec.parse, ["right:f32:64"], Method()).results


def test_allocating_and_joined_streams_are_timed(measure):
    run = measure(FAULTY, GemmListSpec.parse, [f"{name}:f32:512" for name in ("right", "allocates", "joins")], Method())
    plain, *others = (stats.median(timing.samples_us) for timing in run.results)
    assert not run.failures and min(others) > 0.3 * plain
    assert run.results[0].tensor.answer == "no" and run.command.endswith("--load faulty_kernels.py")


@pytest.mark.alone
def test_a_sustained_run_leaves_out_the_host_s_time(measure):
    run = measure(FAULTY, GemmListSpec.parse, ["right:f32:512", "dawdles:f32:512"], Method(pace="sustained"))
    plain, slow = (stats.median(timing.samples_us) for timing in run.results)
    assert slow == pytest.approx(plain, rel=0.1)


def test_a_workload_that_launches_nothing_is_refused(measure):
    (failure,) = measure(FAULTY, OverlapSpec.parse, ["idle", "cublas:f32:64"]).failures
    assert failure.message == f"{place('idle')} it launches nothing on the GPU"


def test_a_saved_file_is_measured_in_its_new_version(measure, tmp_path):
    file = tmp_path / "mine.py"
    file.write_text(FAULTY.read_text())
    assert measure(file, GemmListSpec.parse, ["right:f32:64"], Method()).results
    file.write_text(FAULTY.read_text().replace("factor=1", "factor=3"))
    assert "wrong result" in measure(file, GemmListSpec.parse, ["right:f32:64"], Method()).failures[0].message


@pytest.mark.parametrize(
    ("file", "series", "needs", "tensor"),
    [
        ("cuda_kernel", "shared_tiles:f32", "cupy", "no"),
        ("triton_kernel", "tiled:f16", "triton", "yes"),
        ("torch_work", "torch_matmul:f16", "torch", "yes"),
    ],
)
def test_the_examples_are_right_in_other_layouts_and_on_streams(measure, file, series, needs, tensor):
    if not importlib.util.find_spec(needs):
        pytest.skip(f"needs {needs}")
    file = EXAMPLES / f"{file}.py"
    gemms = [f"{series}:512", f"{series}:200x136x72:layout=TN:lda=208:ldc=144:offset=8"]
    for method in (Method(l2="cold"), Method(pace="sustained")):
        run = measure(file, GemmListSpec.parse, gemms[: 1 if method.pace == "sustained" else 2], method)
        assert not run.failures and run.results[0].tensor.answer == tensor
    run = measure(
        file, OverlapSpec.parse, [gemms[0], "attention" if needs == "torch" else "simt:f32:512:stream=legacy"]
    )
    assert not run.failures and {bar.stream for bar in run.results[0].concurrent} == {0, 1}

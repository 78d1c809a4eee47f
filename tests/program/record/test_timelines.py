"""From the recorder's files to a trace, for programs that run on the stand-ins."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from gemmscope.core.paths import APP_DIR
from gemmscope.program.account.ledger import account_of
from gemmscope.program.record import cost, functions, recording, timeline, tracer
from gemmscope.program.record.callers import Frame, caller_of
from gemmscope.program.trace import figures, gemm_calls, pauses
from gemmscope.program.trace.builder import Timeline
from gemmscope.program.trace.processes import of_process
from gemmscope.program.trace.spec import NO_GEMM, TraceSpec
from gemmscope.runs import store
from tests.fakes import made_up

pytestmark = [pytest.mark.toolkit, pytest.mark.xdist_group("recorder")]
LINALG = "libtorch_cuda_linalg.so"


@pytest.fixture
def traced(plain, tmp_path, monkeypatch):
    """Runs one more process, and gives the run of all so far."""
    monkeypatch.setattr(tracer, "_cards", lambda: [made_up.card()])

    def run(actions, **variables):
        plain.run(tmp_path, actions, **variables)
        trace = tracer.trace_from(recording.read_all(tmp_path), "")
        return store.loads(store.dumps(made_up.run(TraceSpec(script="a.out"), [trace])))

    return run


def executions(run):
    return {(traced.gemm.m, traced.routine): traced.executions for traced in run.results[0].gemms}


def test_a_trace_has_the_programs_kernels_copies_waits_and_ranges(traced):
    trace = traced("context push copy gemms sync pop").results[0]
    assert str(trace.gemms[0].gemm) == "cublas:f64:128:layout=NN" and trace.gemm == (0,) * 11
    assert trace.shapes == ((0, (4, 2, 1), (128, 1, 1), 512),) and trace.functions[0].library == "cuBLAS"
    assert trace.copies[0][:6] == ("h2d", 1, 0, 500, 4096, True) and all(trace.queued_ns)
    ((wait,), (step,)) = trace.waits, trace.ranges
    assert (wait.call, step.name) == ("cuCtxSynchronize", "a step")
    assert step.start_ns < 0 and step.start_ns + step.duration_ns >= trace.start_ns[-1] + 6300
    assert not trace.notes and not trace.pauses


def test_a_gemm_inside_a_routine_is_listed_under_it(traced):
    run = traced("context gemms trsm gemms")
    assert executions(run) == {(128, ""): 22, (128, "cublasDtrsm"): 1}
    assert run.results[0].routine == (-1,) * 11 + (0, 0) + (-1,) * 11
    assert "f64 128³ NN   cublasDtrsm" in figures.as_text(run)


def test_threads_keep_their_own_gemms(traced):
    run = traced("context threads")
    assert executions(run) == {(size, ""): 1000 for size in (64, 128, 256, 512)}
    assert run.results[0].gemm.count(NO_GEMM) == 4000


def test_a_graphs_gemm_is_counted_each_time_that_it_runs(traced):
    run = traced("gemmscope_pause context capture gemmscope_resume replay replay replay")
    assert executions(run) == {(32, ""): 3} and set(run.results[0].graphed) == {1}


@pytest.mark.parametrize(("ran", "captured"), [([0, 4, 5], [10, 21, 30]), ([0, 3, 5], [10, 0, 0])])
def test_the_kernels_of_child_graphs_lead_back_to_their_capture(ran, captured):
    """As CUPTI announces XLA's graph: a kernel, a child with a memset and a GEMM, and a child with a GEMM."""
    launched, others = [10, 21, 30], [11, 12, 20]
    copied = {50: 10, 60: 20, 61: 21, 51: 11, 70: 30, 52: 12}

    def node(digits):
        return (digits // 10 << 32) + digits % 10

    rows = [(node(id), 0, 0, id in launched, 1) for id in (*launched, *others, *copied)]
    rows += [(node(id), node(original), time, 0, 1) for time, (id, original) in enumerate(copied.items())]
    found = timeline._captured(np.array(rows, recording.NODE), np.array([node(50 + id) for id in ran], np.uint64))
    assert found["id"].tolist() == [node(id) for id in captured]


def test_each_block_has_its_own_kernels_and_knows_a_graph_that_was_captured_before(plain):
    command = [sys.executable, "-m", "tests.program.record.traced.stand_in_blocks", plain.folder]
    done = subprocess.run(command, cwd=APP_DIR, capture_output=True, text=True, timeout=120)
    assert done.stdout == "[3, 1]\n[5, 1]\n", done.stderr


def test_ranks_are_shown_together_and_apart_and_a_killed_one_keeps_what_it_wrote(traced):
    traced("context gemms trsm sync sleep sleep kill", OMPI_COMM_WORLD_RANK="1")
    run = traced("context gemms copy", OMPI_COMM_WORLD_RANK="0")
    trace = run.results[0]
    assert [(process.name, process.streams) for process in trace.processes] == [("rank 0", (0, 1)), ("rank 1", (2,))]
    assert executions(run) == {(128, ""): 22, (128, "cublasDtrsm"): 1} and len(trace.functions) == 2
    assert "1 of 2 processes crashed" in trace.notes[0]
    first, second = (store.loads(store.dumps(of_process(run, index))) for index in (0, 1))
    assert executions(first) == {(128, ""): 11}
    assert (len(first.results[0].waits), len(second.results[0].waits)) == (0, 1)


@pytest.mark.parametrize(
    ("actions", "variables", "said"),
    [
        ("context gemms sleep long _exit", {}, "Left out: 1 kernel that had not finished"),
        ("context gemms sync", {"STAND_IN_FAULT": "1"}, "a CUDA fault"),
        ("context gemms sleep sleep limit threads sleep", {}, "the records could not be written (File too large)"),
    ],
)
def test_the_verdict_says_what_is_missing(traced, actions, variables, said):
    assert said in figures.verdict(traced(actions, **variables))


def test_a_launch_bound_loop_is_sampled_and_its_step_is_that_of_the_pauses(traced):
    run = traced("context launch-bound", GEMMSCOPE_TRACE_SAMPLED="1")
    trace = run.results[0]
    paused = sum(pause.launches for pause in trace.pauses)
    assert len(trace.shape) + paused == pytest.approx(50_000, abs=100) and paused > 20_000
    assert "Recording paused now and then" in figures.verdict(run)
    account = account_of(run)
    # The step before a pause may take in the few launches that follow it.
    assert account.launches == pytest.approx(100, abs=0.5)
    assert account.steps.times_us.max() < trace.pauses[0].duration_ns / 1000
    # A step takes 1 ms, or more where other tests share the core.
    assert account.step_us == pytest.approx(pauses.unrecorded_step_ns(trace, account.launches) / 1000)
    assert 1000 <= account.step_us < 10_000


def test_a_loop_whose_steps_the_agent_has_recorded_is_sampled_more_rarely(traced):
    assert len(traced("context gemmscope_sample launch-bound").results[0].pauses) == 1


def test_a_program_with_graphs_is_recorded_whole(traced):
    assert not traced("context capture launch-bound", GEMMSCOPE_TRACE_SAMPLED="1").results[0].pauses


def test_a_process_that_only_copies_is_listed_beside_one_that_computes(traced):
    traced("context gemms")
    trace = traced("context copy sync").results[0]
    assert (len(trace.processes), len(trace.shape), len(trace.copies)) == (2, 11, 1)


def test_a_trace_of_every_launch_says_what_recording_may_have_cost(traced):
    assert "Recording slows the host" in figures.verdict(traced("context launch-bound"))


@pytest.mark.parametrize(("host_phases", "warned"), [(2, True), (50, False)])
def test_recording_is_not_blamed_in_a_loop_that_mostly_computes_on_the_host(host_phases, warned):
    launches = np.arange(2000)
    starts = 20_000 * launches + 10**7 * (launches * host_phases // len(launches))
    kernels = pd.DataFrame({"start_ns": starts, "end_ns": starts + 2000, "launched_ns": starts - 5000})
    assert bool(list(cost.notes([Timeline([], kernels.assign(function=0, graphed=False))]))) == warned


def test_a_loop_that_keeps_the_gpu_busy_is_recorded_whole(traced):
    trace = traced("context gpu-bound", GEMMSCOPE_TRACE_SAMPLED="1").results[0]
    assert (len(trace.shape), trace.pauses, trace.notes) == (9000, (), ())


def test_only_the_kernels_whose_time_matters_are_sure_to_be_disassembled(monkeypatch, tmp_path):
    """An autotuner's 300 candidates take most of the time, and the program's own two kernels come last."""
    kernels = np.zeros(400, recording.KERNEL)
    kernels["name"], kernels["start"] = np.r_[np.arange(300), [300, 301] * 50], np.arange(400) * 10**6
    kernels["end"] = kernels["start"] + np.r_[[10**5] * 300, [10, 900] * 50]
    texts = {name: f"kernel{name}".encode() for name in range(302)}
    found = recording.Recording(tmp_path, 0, kernels, 0, None, None, None, texts, {}, ())
    monkeypatch.setattr(functions.evidence, "disassemblies_for", lambda record: 1)
    read = [name for (name, _), one in functions.described([found]).items() if one.unread != functions.NOT_READ]
    assert read[:2] == ["kernel301", "kernel300"] and len(read) == 48


def test_xlas_candidates_have_no_share_in_the_time_that_decides_what_is_disassembled(tmp_path):
    kernels = np.zeros(60, recording.KERNEL)
    kernels["name"], kernels["start"] = [1, 2] * 20 + [3] * 20, np.arange(60) * 1000
    kernels["end"] = kernels["start"] + np.where(kernels["name"] == 1, 900, 10)
    texts = {1: b"gemm_fusion_dot", 2: b"RedzoneAllocatorKernelImpl", 3: b"loop_add_fusion"}
    shares = functions._shares([recording.Recording(tmp_path, 0, kernels, 0, None, None, None, texts, {}, ())])
    assert (shares["gemm_fusion_dot", 0], shares["loop_add_fusion", 0]) == (0, 1)


@pytest.mark.parametrize(
    ("stack", "caller"),
    [
        ("@libcublasLt.so.13 cublasLtMatmul@libcublasLt.so.13 @libtorch_cuda.so", ("cuBLAS", "")),
        ("@libcublasLt.so.13 cublasSgemmStridedBatched@libcublas.so.13 @", ("cuBLAS", "")),
        ("@libcublasLt.so.13 cublasDtrsm_v2_64@libcublas.so.13 @", ("cuBLAS", "cublasDtrsm")),
        ("cublasDgemm_v2@libcublas.so.13 cusolverDnXgetrf@libcusolver.so.12 @", ("cuBLAS", "cusolverDnXgetrf")),
        ("cublasDgemm_v2@libcublas.so.13 @libcusolver.so.12 @", ("cuBLAS", "cuSOLVER")),
        ("cublasDgemm_v2@libcublas.so.13 magma_dgemm@libmagma.so @", ("cuBLAS", "")),
        ("magma_dgemm@libmagma.so magma_dgetrf_gpu@libmagma.so @", ("MAGMA", "magma_dgetrf_gpu")),
        ("cublasLt_for_cublas_DDD@libcublasLt.so.13 @libcublas.so.13 @", ("cuBLAS", "")),
        ("cublasDtrsm_v2@libcublas.so.13 @libcusolver.so.12 @", ("cuBLAS", "cuSOLVER")),
        ("cublasDtrsm_v2@libcublas.so.13 @libtorch_cuda_linalg.so @libtorch_cpu.so", ("cuBLAS", "cublasDtrsm")),
        (f"@{LINALG} magma_dgetrf_gpu@{LINALG} _ZN2at6native@{LINALG}", ("MAGMA", "magma_dgetrf_gpu")),
        ("@libcublasLt.so.13 cublasLtMatmul@libcublasLt.so.13 @libcudnn_graph.so.9 @", ("cuBLAS", "cuDNN")),
        ("@my_ops.cpython-312.so", ("my_ops", "")),
        ("", ("", "")),
    ],
)
def test_a_stack_names_the_library_and_the_routine(stack, caller):
    assert caller_of([Frame(*frame.split("@")) for frame in stack.split()]) == caller


def matched(*names):
    sites = [gemm_calls.Site(11 + key, 5, key, name, "") for key, name in enumerate(names)]
    return [(match.site, match.first) for match in gemm_calls.match([gemm_calls.Call(10, 5, 99)], sites)]


def test_a_call_owns_its_helpers_and_no_later_product():
    assert matched("nvjet_tst", "splitKreduce_kernel", "sm90_xmma_gemm_unlogged") == [(0, True), (1, False)]
    assert matched("nvjet_tst", "relu", "nvjet_tst") == [(0, True)]
    split = [f"sm80_xmma_gemm_f32f32_ffma_execute{part}_kernel__5x_cublas" for part in ("", "_split_k")]
    assert matched(*split) == [(0, True), (1, False)]


def test_a_syrk_that_cublas_logs_as_a_gemm_gets_no_shape():
    assert matched("sm90_xmma_syrk_u_f64f64_f64f64_f64_tn_n_tilesize64x64x32") == []

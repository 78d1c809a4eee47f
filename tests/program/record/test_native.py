"""The recorder in a program that runs on stand-ins for CUDA's libraries, under the sanitizers."""

import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from gemmscope.program.record import recording
from gemmscope.program.record.recording import Kind
from tests.program.record import stand_ins

pytestmark = pytest.mark.xdist_group("recorder")


@pytest.fixture(scope="module", params=["address,undefined", "thread"])
def sanitized(request, tmp_path_factory):
    return stand_ins.built(tmp_path_factory.mktemp("sanitized"), request.param)


@pytest.fixture
def run(sanitized, tmp_path):
    return lambda actions, **variables: sanitized.run(tmp_path, actions, **variables)


def python(plain, tmp_path, body):
    """Runs Python on the stand-ins."""
    start = f"""
import ctypes, multiprocessing, os, signal, threading, time
cuda = ctypes.CDLL({str(plain.folder / "libcublasLt.so")!r})
def multiply(times=11):
    cuda.cuInit(), cuda.create_context()
    for _ in range(times): cuda.cublasDgemm_v2(128)
"""
    command = [sys.executable, "-I", "-c", start + body]
    done = subprocess.run(command, env=plain.environment(tmp_path), capture_output=True, text=True, timeout=60)
    return done, recording.read_all(tmp_path)


def test_all_that_a_program_does_is_recorded(run):
    done, found = run("context module push gemms copy sync pop", RANK="3")
    assert (done.returncode, done.stdout) == (0, "done\n")
    assert [found.text(name) for name in found.kernels["name"].tolist()] == ["sm90_xmma_gemm_f64f64"] * 11
    kernel = found.kernels[0]
    assert (kernel["end"] - kernel["start"], kernel["grid"].tolist(), kernel["shared"]) == (6300, [4, 2, 1], 512)
    assert found.calls_of(Kind.LAUNCH)["correlation"].tolist() == found.kernels["correlation"].tolist()
    assert found.text(found.calls_of(Kind.GEMM)["text"][0]).startswith("cublasLtDDDMatmul A=0X7F0000")
    assert found.copies[["bytes", "direction", "pageable"]].tolist() == [(4096, 1, True)]
    named = found.calls_of(Kind.RANGE_START, Kind.WAIT)
    assert [found.text(text) for text in named["text"].tolist()] == ["a step", "cuCtxSynchronize"]
    assert set(found.calls_of(Kind.LAUNCH, Kind.WAIT, Kind.RANGE_END)["thread"]) == {found.pid}
    assert list(found.cubins()) == [b"a cubin"]
    assert found.facts.items() >= {"rank": "3", "cublas": "12.8.4", "ended": "1", "taken_over": "0"}.items()


def test_threads_lose_nothing(run):
    _, found = run("context threads sync")
    assert len(found.kernels) == len(found.calls_of(Kind.LAUNCH)) == 8000
    assert np.unique(found.calls_of(Kind.GEMM)["thread"], return_counts=True)[1].tolist() == [1000] * 4


@pytest.mark.parametrize(("ending", "status"), [("", 0), ("_exit", 3), ("term", -signal.SIGTERM)])
def test_a_process_ends_without_waiting_for_a_long_kernel(run, ending, status):
    done, found = run(f"context gemms sleep long time {ending}")
    late_seconds = (time.time_ns() - int(done.stdout.split()[0])) / 1e9
    assert done.returncode == status and late_seconds < (1 if ending else 3), "the kernel takes 5 s"
    assert (len(found.kernels), found.untimed, found.flag("ended")) == (11, 1, True)


def test_a_kernel_that_nobody_waits_for_is_still_recorded(run):
    assert len(run("context short")[1].kernels) == 1


def test_a_killed_process_keeps_what_was_written(run):
    done, found = run("context gemms sleep sleep kill")
    assert (done.returncode, len(found.kernels), found.flag("ended")) == (-signal.SIGKILL, 11, False)


def test_a_handler_that_calls_the_one_before_it_does_not_end_the_program(run):
    done, found = run("context chain term gemms")
    assert (done.returncode, len(found.kernels)) == (0, 11)


def test_forks_before_and_after_the_first_context_disturb_nothing(run, tmp_path):
    done, found = run("fork context gemms fork gemms")
    assert done.stdout == "child 0\nchild 0\ndone\n"
    assert len(found.kernels) == len(found.calls_of(Kind.GEMM)) == 22 and len(recording.read_all(tmp_path)) == 1


def test_a_program_may_close_every_descriptor(run):
    assert len(run("context gemms sleep close gemms")[1].kernels) == 22


@pytest.mark.parametrize(
    ("actions", "variables", "cause"),
    [
        ("limit context threads sleep gemms", {}, "disk: File too large"),
        ("context gemms", {"STAND_IN_PROFILER": "1"}, "cupti: CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED"),
        ("context gemms", {"STAND_IN_BROKEN": "1"}, "cupti: CUPTI_ERROR_UNKNOWN"),
        ("context gemms", {"STAND_IN_STUCK": "1"}, None),
    ],
    ids=["full disk", "another profiler", "CUPTI fails", "CUPTI hangs"],
)
def test_a_fault_costs_the_trace_and_never_the_program(run, actions, variables, cause):
    done, found = run(actions, **variables)
    assert (done.returncode, done.stdout) == (0, "done\n")
    assert found.facts.get("failed") == cause and not found.flag("ended")


def test_a_process_that_outlives_the_trace_is_quiet(sanitized, tmp_path):
    (folder := tmp_path / "gone").mkdir()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(sanitized.command("context forever"), env=sanitized.environment(folder), **pipes) as process:
        process.stdout.readline()
        folder.rename(tmp_path / "removed")
        shutil.rmtree(tmp_path / "removed", ignore_errors=True)
        time.sleep(0.3)
        process.send_signal(signal.SIGTERM)
        assert (process.communicate(timeout=20), process.returncode) == (("", ""), -signal.SIGTERM)
    assert not folder.exists()


def test_the_program_can_pause_and_a_graph_captured_meanwhile_keeps_its_gemm(run):
    _, found = run("gemmscope_pause context gemms capture gemmscope_resume replay gemmscope_pause gemms")
    assert (found.kernels["graph_node"] != 0).tolist() == [True, True]
    assert len(found.calls_of(Kind.GEMM)) == 1 and len(found.nodes) == 4


@pytest.mark.parametrize("variables", [{}, {"STAND_IN_PROFILER": "1"}], ids=["alone", "beside an idle profiler"])
def test_a_process_can_trace_itself_again_and_again(run, variables):
    block = "watch gemms gemmscope_resume gemms threads gemmscope_stop gemms"
    done, found = run(f"context {block} {block}", CUDA_INJECTION64_PATH="", **variables)
    assert done.returncode == 0 and (len(found.kernels), len(found.calls_of(Kind.GEMM))) == (2 * 8011, 2 * 4011)


def test_python_loses_no_signal(plain, tmp_path):
    body = """
multiply(); caught = 0
def stop(*_): raise KeyboardInterrupt
for number in (signal.SIGINT, signal.SIGTERM) * 30:
    signal.signal(number, stop)
    try:
        threading.Timer(0.001, os.kill, (os.getpid(), number)).start()
        while True: cuda.cublasDgemm_v2(8)
    except KeyboardInterrupt: caught += 1
print(caught)"""
    done, _ = python(plain, tmp_path, body)
    assert (done.stdout, done.stderr) == ("60\n", "")


def test_python_sees_no_thread_of_ours(plain, tmp_path):
    done, _ = python(plain, tmp_path, "multiply(); print(len(threading.enumerate()), signal.getsignal(15).name)")
    assert done.stdout == "1 SIG_DFL\n"


@pytest.mark.parametrize(("ending", "status"), [("os._exit(4)", 4), ("raise KeyboardInterrupt", -signal.SIGINT)])
def test_pythons_sudden_endings_keep_the_last_kernels(plain, tmp_path, ending, status):
    done, (found,) = python(plain, tmp_path, f"multiply(); {ending}")
    assert (done.returncode, len(found.kernels), found.flag("ended")) == (status, 11, True)


def test_the_workers_of_a_pool_keep_their_kernels(plain, tmp_path):
    body = """
both = multiprocessing.Barrier(2)
def work(times): both.wait(); multiply(times)
with multiprocessing.get_context("fork").Pool(2) as pool: pool.map(work, [11, 11], chunksize=1)"""
    done, workers = python(plain, tmp_path, body)
    assert not done.stderr
    assert [(worker.kernels["end"] - worker.kernels["start"]).tolist() for worker in workers] == [[6300] * 11] * 2

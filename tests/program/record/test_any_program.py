"""On a GPU: a traced program behaves as it does alone, whatever its language and environment."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

from gemmscope.core.paths import APP_DIR
from gemmscope.program.account.ledger import account_of
from gemmscope.program.trace import pauses, sharing
from gemmscope.program.trace.called import in_trace
from gemmscope.runs import store

pytestmark = pytest.mark.gpu
SCRIPTS = Path(__file__).with_name("traced")
needs_transformers = pytest.mark.skipif(not importlib.util.find_spec("transformers"), reason="needs transformers")
_NEIGHBOUR = """
from gemmscope.gpu import timer
step = timer.Step(timer.plain_stream(0), timer.spin(20_000))
timer.warm([step])
print(flush=True)
for _ in range(6000):
    timer.warm([step])
"""


@pytest.fixture
def traced(tmp_path):
    def run(*words, command="trace"):
        path = os.pathsep.join(filter(None, [str(APP_DIR), os.environ.get("PYTHONPATH")]))
        line = [sys.executable, "-m", "gemmscope", command, "-o", tmp_path / "run.json", *words]
        done = subprocess.run(line, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True, timeout=180)
        assert (tmp_path / "run.json").exists(), done.stderr
        return done, store.load(tmp_path / "run.json")

    return run


@pytest.mark.parametrize(
    ("habit", "printed", "calls"),
    [
        ("signals", "caught 60", None),
        ("joins", "joined", 11),
        ("pool", "[256.0, 256.0]", 22),
        ("orphan", "outlived", 11),
        ("forks", "child 7\nchild 7", 22),
    ],
)
def test_a_program_behaves_as_it_does_alone(traced, habit, printed, calls):
    done, run = traced(SCRIPTS / "habits.py", habit)
    assert done.returncode == 0 and printed in done.stdout, done.stderr
    assert done.stderr.count("Traceback") == done.stderr.count("Exception ignored") == 0
    (gemm,) = in_trace(run.results[0])
    assert calls in (None, gemm.calls)


@pytest.mark.alone
def test_a_neighbour_is_named_while_it_is_busy_and_not_otherwise(traced):
    done, run = traced(SCRIPTS / "habits.py", "joins")
    assert not sharing.of(run) and "nother process" not in done.stdout, run.readings
    with subprocess.Popen([sys.executable, "-c", _NEIGHBOUR], cwd=APP_DIR, stdout=subprocess.PIPE) as neighbour:
        try:
            neighbour.stdout.readline()
            done, run = traced(SCRIPTS / "habits.py", "joins")
        finally:
            neighbour.kill()
    assert run.readings[0].contended and "Another process was busy on the GPU" in done.stdout, run.readings


@pytest.mark.alone
def test_a_watchdog_ends_its_program_during_a_long_kernel(traced, tmp_path):
    script = tmp_path / "timed.sh"
    script.write_text(f"#!/bin/sh\n{sys.executable} {SCRIPTS / 'habits.py'} watchdog\necho $?\ndate +%s.%N")
    script.chmod(0o755)
    done, run = traced(script)
    exiting, status, ended = map(float, done.stdout.split()[:3])
    # The kernel takes 5 s, and the driver needs some tenths of a second to tear a context down.
    assert status == 3 and ended - exiting < 2
    assert [gemm.calls for gemm in in_trace(run.results[0])] == [11]


def test_duration_ends_a_program_that_would_run_for_ever(traced):
    began = time.monotonic()
    done, run = traced("--duration", "1", SCRIPTS / "habits.py", "forever")
    trace = run.results[0]
    assert done.returncode == 0 and time.monotonic() - began < 55, "SIGTERM would come after a minute"
    assert trace.start_ns[-1] - trace.start_ns[0] > 0.9e9 and not any("Incomplete" in note for note in trace.notes)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_a_native_program_has_a_timeline_sass_shapes_and_routines(traced, tmp_path):
    build = ["nvcc", APP_DIR / "examples" / "native.cu", "-lcublas", "-lcusolver", "-o", tmp_path / "native"]
    if subprocess.run(build).returncode:
        pytest.skip("needs the toolkit's cuBLAS and cuSOLVER")
    trace = traced(tmp_path / "native", "2048")[1].results[0]
    own = {(call.gemm.dtype, call.gemm.m): call.calls for call in in_trace(trace) if not call.routine}
    assert own == {("f64", 2048): 8, ("f32", 2048): 8}
    assert trace.routines == ("cusolverDnDpotrf",)
    assert {function.tensor.evidence for function in trace.functions} == {"machine code"}


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")
def test_pytorch_needs_nothing_of_ours_in_its_environment(traced):
    run = traced("env", "-u", "PYTHONPATH", sys.executable, "-E", SCRIPTS / "annotated.py")[1]
    trace = run.results[0]
    assert sum(call.calls for call in in_trace(trace)) == 3 * 5 and "PyTorch" in run.conditions.versions
    assert [entry.name for entry in trace.ranges].count("step") == 5 and len(trace.waits) >= 5


@needs_transformers
@pytest.mark.alone
def test_recording_costs_a_launch_bound_loop_little(traced):
    def decoded(command):
        done, run = traced(SCRIPTS / "decode.py", command=command)
        return pd.DataFrame(json.loads(done.stdout.partition("\n")[0])), run

    # The bounds are a tenth above docs/trace.md's figures, which differ by host. CUPTI and cuBLASLt's logger alone
    # cost 27%, and CUPTI still 8% in a pause, so the recorder cannot get much lower.
    times, _ = decoded("trace")
    assert times["own"].sum() / times["twin"].sum() < 1.43
    times, run = decoded("advise")
    assert times["own"].sum() / times["twin"].sum() < 1.32
    # The agent times the steps of its first pause, with the twin's turns in them. Two steps precede `times`.
    trace = run.spec.traced.results[0]
    first = next(index for index, step in enumerate(trace.steps) if pauses.is_paused_in(trace, step)) - 2
    timed = times[first : first + 33].mean()
    reported_ms = account_of(run.spec.traced, run.spec.untraced_us).step_us / 1000 - timed["away"]
    assert reported_ms == pytest.approx(timed["twin"], rel=0.24)

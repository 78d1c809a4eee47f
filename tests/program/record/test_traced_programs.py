"""Programs as they are really started: with graphs, children and ranks, and from PyTorch."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

from gemmscope.core.paths import APP_DIR
from gemmscope.program.advise import verdict as advice
from gemmscope.program.read import files
from gemmscope.program.shapes.spec import FileSource
from gemmscope.program.trace.called import in_trace
from gemmscope.runs import store

pytestmark = pytest.mark.gpu
needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")
SCRIPTS = Path(__file__).with_name("traced")
CALLS = {
    "bf16:6144x5120x512",
    "bf16:6144x5120x512:beta=1",
    "bf16:6144x5120x512:out=f32",
    "bf16:6144x5120x512:epilogue=bias-gelu",
    "bf16:6144x5120x512:offset=1",
    "f32:2048:layout=NN",
    "c128:512:layout=NN",
    "f16:128x128x64:batch=12",
    "bf16:64x64x65536",
}


def python(*words):
    path = os.pathsep.join(filter(None, [str(APP_DIR), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(
        [sys.executable, *words], env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True, timeout=180
    )
    assert done.returncode == 0, done.stderr


@pytest.fixture
def ran(tmp_path):
    def run(command, *words):
        python("-m", "gemmscope", command, "-o", tmp_path / "run.json", *words)
        return store.load(tmp_path / "run.json")

    return run


def named(gemm):
    return str(gemm.replace(workspace=None)).removeprefix("cublas:")


def executions(run):
    return {named(traced.gemm): traced.executions for traced in run.results[0].gemms}


@pytest.mark.parametrize(
    "words",
    [
        [SCRIPTS / "ranks.py", "fork"],
        [SCRIPTS / "ranks.py", "spawn"],
        pytest.param(
            ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2", SCRIPTS / "ranks.py"],
            marks=needs_torch,
        ),
    ],
    ids=["fork", "spawn", "torchrun"],
)
def test_both_processes_are_recorded(ran, words):
    run = ran("trace", *words)
    assert len(run.results[0].processes) == 2
    assert executions(run) == {"f32:512:layout=NN": 10, "f32:1024:layout=NN": 10}


def test_threads_that_call_side_by_side_keep_their_own_kernels(ran):
    trace = ran("trace", SCRIPTS / "threads.py").results[0]
    kernels = [
        {shape for shape, gemm in zip(trace.shape, trace.gemm, strict=True) if gemm == index} for index in (0, 1)
    ]
    assert not kernels[0] & kernels[1]
    assert [traced.executions for traced in trace.gemms] == pytest.approx([2000, 2000], abs=2)


@needs_torch
@pytest.mark.gpu(at_least=(8, 0))
def test_a_graphs_gemm_is_ranked_by_its_executions(ran):
    ranked = sorted(in_trace(ran("trace", SCRIPTS / "graphed.py").results[0]), key=lambda call: -call.weight_us)
    assert [(named(call.gemm), call.calls) for call in ranked] == [
        ("bf16:2048x4096x1024", 301),
        ("bf16:4096:layout=NN", 5),
    ]


@needs_torch
@pytest.mark.gpu(at_least=(8, 0))
def test_a_trace_knows_each_call(ran):
    run = ran("trace", SCRIPTS / "calls.py")
    assert executions(run).keys() >= CALLS and set(executions(run).values()) == {10}
    assert sum(copy.kind == "h2d" and copy.pageable for copy in run.results[0].copies) == 10


@needs_torch
@pytest.mark.gpu(at_least=(8, 0))
def test_pytorchs_profiler_gives_the_same_calls(tmp_path):
    python(SCRIPTS / "calls.py", tmp_path / "profile.json.gz")
    shapes = files.read((tmp_path / "profile.json.gz").read_bytes(), FileSource(file="profile")).shapes
    assert {named(shape.gemm) for shape in shapes if shape.count == 10} >= CALLS


@needs_torch
@pytest.mark.gpu(at_least=(8, 0))
@pytest.mark.alone
def test_padding_comes_first_for_an_odd_vocabulary(ran):
    first = advice.of_run(ran("advise", APP_DIR / "examples" / "train.py")).changes[0]
    assert first.title.startswith("Pad 50257 to 50") and len(first.gemms) == 3 and first.share > 0.05, first.detail

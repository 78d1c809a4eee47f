import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from gemmscope.core.paths import APP_DIR
from gemmscope.program.trace import figures
from gemmscope.runs import store

pytestmark = [pytest.mark.gpu, pytest.mark.xdist_group("traces")]
SCRIPTS = Path(__file__).with_name("traced")


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    """For each script its exit status, output, errors and run file. They start together, since each takes seconds."""
    folder = tmp_path_factory.mktemp("traces")
    trace = ["-m", "gemmscope", "trace", "-o"]
    commands = {
        "failing": [*trace, folder / "failing", SCRIPTS / "failing.py", "-o", "a b"],
        "faulting": [*trace, folder / "faulting", SCRIPTS / "faulting.py"],
        "blocks": [SCRIPTS / "blocks.py"],
        "gemm": ["-m", "gemmscope", "gemm", "cublas:f16:256", "--csv"],
    }
    path = os.pathsep.join(filter(None, [str(APP_DIR), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"GEMMSCOPE_DATA_DIR": str(folder), "PYTHONPATH": path}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "env": environment}
    started = {name: subprocess.Popen([sys.executable, *words], **options) for name, words in commands.items()}
    outputs = {name: process.communicate(timeout=120) for name, process in started.items()}
    return {name: (started[name].returncode, *outputs[name], folder / name) for name in commands}


@pytest.fixture
def blocks(ran):
    status, out, err, _ = ran["blocks"]
    assert status == 0, err
    return json.loads(out)


def test_a_failing_script_keeps_its_output_and_its_kernels(ran):
    status, out, err, path = ran["failing"]
    assert (status, out.splitlines()[0]) == (1, "arguments ['-o', 'a b']"), err
    assert "KeyError: 'on purpose'" in err
    run = store.load(path)
    rows = figures.table(run)
    assert set(rows["evidence"]) == {"machine code"}
    assert rows[rows["full_name"].str.contains("negative")]["launches"].tolist() == [3]
    products = rows[rows["library"] == "cuBLAS"]
    assert "no" in set(products["tensor_cores"]), "the FP32 product, from a thread that outlived the script"
    if run.conditions.card.capability in ((8, 0), (9, 0)):
        assert products["instructions"].str.startswith("DMMA").any()
    assert len(run.results[0].streams) == 2
    assert "It ended with exit status 1" in out


def test_a_cuda_fault_keeps_the_earlier_kernels(ran):
    status, out, err, _ = ran["faulting"]
    assert status == 1
    assert "cupy_fill" in out and "a CUDA fault" in out, err


def test_a_long_trace_is_whole_and_small(blocks):
    (row,) = blocks["long"]
    assert (row["launches"], row["evidence"]) == (100_000, "machine code")
    assert blocks["added_mb"] < 500


def test_blocks_that_begin_after_cuda_has_started_know_their_gemms(blocks):
    assert blocks["calls"] == [4, 8]


def test_code_loaded_before_the_trace_is_not_guessed_at(blocks):
    assert "unknown" in blocks["late"] and "loaded before the trace began" in blocks["late"]


def test_another_profiler_is_reported(blocks):
    assert "another profiler holds CUPTI" in blocks["held"]
    assert "another profiler took CUPTI" in blocks["taken"]


def test_a_measuring_command_reads_sass_and_ends_quietly(ran):
    status, out, err, _ = ran["gemm"]
    assert status == 0 and ",yes,machine code," in out, err
    assert "semlock" not in err and "Traceback" not in err

"""Logs that the real libraries write, and a real cliff."""

import os
import re
import subprocess
import sys

import pytest

from gemmscope.core import paths
from gemmscope.core.gemm import Gemm
from gemmscope.program.shapes.verdict import rank
from gemmscope.runs import store
from tests.program.read import known_calls
from tests.program.read.known_calls import BY_BLOCK, THROUGH_CUBLAS, through_cublaslt
from tests.program.read.writing import counts

pytestmark = [pytest.mark.gpu(at_least=(8, 0)), pytest.mark.xdist_group("logs")]


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    api, lt = (tmp_path_factory.mktemp("logs") / name for name in ("api.log", "lt.log"))
    logging = {
        "CUBLAS_LOGINFO_DBG": "1",
        "CUBLAS_LOGDEST_DBG": str(api),
        "CUBLASLT_LOG_LEVEL": "5",
        "CUBLASLT_LOG_FILE": str(lt),
    }
    command = [sys.executable, "-m", "tests.program.read.known_calls"]
    subprocess.run(command, cwd=paths.APP_DIR, env=os.environ | logging, check=True)
    # A direct call's workspace is whatever the default is on this GPU.
    return api.read_bytes(), re.sub(rb"workSpaceSizeInBytes=\d+", b"", lt.read_bytes())


def test_the_cublas_log_reads_back_as_its_calls(logs):
    assert counts(logs[0]) == dict.fromkeys(THROUGH_CUBLAS, 1)


def test_the_cublaslt_log_reads_back_as_all_calls(logs):
    # cuBLAS passes its math mode on as a compute type.
    passed_on = [call.replace("mode=tf32", "compute=32f-fast-tf32") for call in THROUGH_CUBLAS]
    assert counts(logs[1]) == dict.fromkeys(passed_on + through_cublaslt(), 1)


def test_both_logs_in_one_file_count_each_call_once(logs):
    assert counts(b"".join(logs)) == dict.fromkeys(THROUGH_CUBLAS + through_cublaslt(), 1)


@pytest.mark.gpu(only=(9, 0))
@pytest.mark.parametrize("source", ["log", "trace"])
def test_a_call_scaled_by_block_is_replayed_by_block(source, logs, cli, tmp_path):
    recorded, output = tmp_path / source, tmp_path / "run.json"
    if source == "log":
        recorded.write_bytes(logs[1])
    else:
        recorded = recorded.with_suffix(".json")
        command = [sys.executable, "-m", "gemmscope", "trace", "-o", recorded, known_calls.__file__]
        path = os.pathsep.join(filter(None, [str(paths.APP_DIR), os.environ.get("PYTHONPATH")]))
        subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, check=True)
    assert cli("shapes", recorded, "-o", output)[0] == 0
    (timing,) = (row.timing for row in rank(store.load(output)) if row.shape.gemm.dtype == "fp8")
    assert str(timing.gemm.replace(workspace=Gemm.parse(BY_BLOCK).workspace)) == BY_BLOCK
    assert 0 < timing.error < 0.005


def test_shapes_are_checked_and_keep_their_leading_dimensions(cli, tmp_path):
    table, output = tmp_path / "shapes.csv", tmp_path / "run.json"
    table.write_text("m,n,k,dtype,ldc\n512,1001,256,bf16,\n512,1001,256,bf16,1024\n")
    assert cli("shapes", table, "-o", output)[0] == 0
    rows = {row.shape.gemm.ldc: row for row in rank(store.load(output))}
    assert [timing.gemm.n for timing in rows[None].padded] == [1008, 1024]
    assert rows[1024].timing.gemm.storage[2] == (512, 1001, 1024)
    assert all(0 < timing.error < 0.005 for row in rows.values() for timing in (row.timing, *row.padded))

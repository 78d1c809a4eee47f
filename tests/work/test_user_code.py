"""The user's file: read without running it in the server, run with its faults located in the worker."""

import os
import re
import sys
import threading

import pytest

import gemmscope
from gemmscope.core import user_file
from gemmscope.core.base import MeasurementError, Refusal
from gemmscope.runner.worker import Worker, WorkerFault
from gemmscope.runs import store
from gemmscope.work import user_code
from tests.fakes import simulated

MINE = """import gemmscope as gs
from gemmscope import workload

@gs.kernel(dtypes=["f16", "bf16"], arrays="torch")
def Tiled(a, b, c): ...

@workload
def attention(): ...

@print.kernel if False else (lambda function: function)
def helper(): ...
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    file = tmp_path / "mine.py"
    monkeypatch.setenv("GEMMSCOPE_LOAD", str(file))
    monkeypatch.setattr(sys, "path", [*sys.path])

    def call(text):
        file.write_text(text, encoding="utf-8")
        user_code.refresh()
        return file

    with simulated.gpu():
        yield call


@pytest.mark.parametrize("text", [MINE, "\ufeff" + MINE.replace("\n", "\r\n")], ids=["plain", "from Windows"])
def test_the_server_and_the_worker_find_the_same_functions(write, text):
    write(text)
    assert user_file.declared() == {"tiled": ("f16", "bf16"), "attention": ()}
    assert list(user_code.functions()) == ["tiled", "attention"]


def test_the_server_never_runs_the_file(write, cli, fake_gpu, tmp_path, monkeypatch):
    file = write(MINE + "raise SystemExit('ran')\n")
    monkeypatch.setenv("GEMMSCOPE_LOAD", "")
    status, output, _ = cli(
        "sweep", "tiled:f16", "cublas:f16", "--sizes", "64,128", "--load", file, "-o", tmp_path / "r"
    )
    assert status == 0 and "tiled f16" in output
    monkeypatch.setenv("GEMMSCOPE_LOAD", "")
    file.unlink()
    assert store.load(tmp_path / "r").command.endswith("--load mine.py")
    assert cli("report", tmp_path / "r", "-o", tmp_path / "r.html")[0] == 0


def test_a_kernel_runs_the_shapes_that_it_can(write, fake_gpu, cli, tmp_path):
    write(MINE)
    (tmp_path / "s.csv").write_text("m,n,k,dtype,beta,count\n64,64,64,f16,0,2\n64,64,32,f16,1,3\n")
    status, _, errors = cli("shapes", tmp_path / "s.csv", "--kernel", "Tiled", "-o", tmp_path / "run.json")
    run = store.load(tmp_path / "run.json")
    assert status == 0 and "Left out 3 calls" in errors and run.command.endswith("--kernel tiled --load mine.py")
    assert [str(result.timing.gemm) for result in run.results] == ["tiled:f16:64"]


def test_a_workload_stands_on_a_stream_and_its_run_opens_again(write, fake_gpu, cli, tmp_path):
    write(MINE)
    status, output, _ = cli("overlap", "attention", "tiled:f16:512", "h2d:1MiB", "-o", tmp_path / "run.json")
    rows = re.findall(r"^[ABC]  .*", output, re.MULTILINE)
    alone_and_together = [re.findall(r"[\d.,]+ → [\d.,]+ (\w+/s)", row) for row in rows]
    assert status == 0 and alone_and_together == [["calls/s"], ["TFLOP/s"], ["GB/s"]]
    assert store.load(tmp_path / "run.json").results[0].streams[0].error is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x = (\n", "mine.py:1: SyntaxError"),
        ("import gemmscope\n@gemmscope.kernel\ndef mma(a, b, c): ...\n", "mine.py:3: gemmscope has a mma of its own"),
    ],
)
def test_a_file_that_cannot_work_is_refused_before_measuring(write, cli, text, cause):
    status, _, errors = cli("gemm", "cublas:f16:64", "--load", write(text))
    assert status == 2 and cause in errors


def test_without_a_file_an_unknown_kernel_points_to_the_flag(cli, monkeypatch):
    monkeypatch.setenv("GEMMSCOPE_LOAD", "")
    assert "--load" in cli("gemm", "tiled:f16:64")[2]
    assert "absent.py cannot be read" in cli("gemm", "tiled:f16:64", "--load", "absent.py")[2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nimport no_such_package\n", "mine.py:2: ModuleNotFoundError"),
        ("import sys\n\nsys.exit(3)\n", "mine.py:3: SystemExit: 3"),
        ("import gemmscope\n@gemmscope.kernel(dtypes=['half'])\ndef f(): ...\n", r"mine.py:2: ValueError: dtypes is"),
    ],
)
def test_an_error_names_its_line(write, text, message):
    write(text)
    with pytest.raises(MeasurementError, match=message):
        user_code.functions()


def test_a_hang_names_its_line(write, monkeypatch):
    causes, hanging, given_up, wait = [], threading.Event(), threading.Event(), threading.Timer.run
    monkeypatch.setattr(user_code, "PATIENCE_SECONDS", 0.1)
    # On a busy machine the file may take longer than that to get to its line.
    monkeypatch.setattr(threading.Timer, "run", lambda timer: hanging.wait(60) and wait(timer))
    monkeypatch.setattr("builtins.hang", lambda: (hanging.set(), given_up.wait(60)), raising=False)
    monkeypatch.setattr("gemmscope.core.interruption.give_up", lambda cause: (causes.append(cause), given_up.set()))
    write("import time\n\nhang()\n")
    user_code.functions()
    assert causes == ["mine.py:3: it had not finished after 0.1 s, so it hangs or is still compiling"]


def test_a_worker_that_gives_up_says_why():
    with pytest.raises(WorkerFault, match=r"^mine\.py:3: it hangs; a new worker takes over"):
        Worker().call("gemmscope.core.interruption:give_up", "mine.py:3: it hangs")


def test_what_the_file_sets_for_its_thread_holds_at_the_launch(write):
    write(
        "import gemmscope, threading\nmode = threading.local()\nmode.grad = False\n"
        "@gemmscope.workload\ndef grad(): return mode.grad\n"
    )
    assert user_code.functions()["grad"]() is False


def test_a_run_keeps_its_version_and_the_next_takes_the_file_and_its_neighbours_anew(write, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "tile_size.py").write_text("TILE = 1\n")
    text = "import gemmscope, tile_size\n@gemmscope.workload\ndef size(): return tile_size.TILE\n"
    write(text)
    assert user_code.functions()["size"]() == 1
    (tmp_path / "tile_size.py").write_text("TILE = 22\n")
    os.utime(tmp_path / "tile_size.py", (1, 1))
    assert user_code.functions()["size"]() == 1
    assert user_code.refresh() and not user_code.refresh() and user_code.functions()["size"]() == 22


def test_a_file_that_has_gone_is_named(write):
    write(MINE).unlink()
    user_code.refresh()
    with pytest.raises(Refusal, match=r"mine\.py cannot be read"):
        user_code.functions()


def test_a_decorated_function_is_still_itself():
    assert gemmscope.kernel(dtypes="f16")(lambda a, b, c: a + b)(1, 2, 3) == 3

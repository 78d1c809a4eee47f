import subprocess
import sys
import types

import pandas as pd
import plotly.graph_objects as go
import pytest

import gemmscope
from gemmscope import api
from gemmscope.core.base import MeasurementError, Refusal
from gemmscope.core.paths import APP_DIR
from gemmscope.runner.job import Job
from gemmscope.runs import saved, store
from tests.example_runs import every_question, sweep, with_hostile_names
from tests.fakes.work import REFUSED, WRONG


@pytest.fixture(scope="module", autouse=True)
def made_up_gpus():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gemmscope.runner.worker.BACKEND", "tests.fakes.backend")
        yield
        for queue in api._queues():
            queue.close()
        api._queues.cache_clear()


def test_importing_loads_nothing_slow():
    code = "import sys, gemmscope; assert not {'pandas', 'pydantic', 'cupy'} & set(sys.modules); gemmscope.sweep"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'cupy' not in sys.modules"], check=True, cwd=APP_DIR)


@pytest.mark.parametrize(
    ("function", "strings", "keywords", "flags"),
    [
        ("gemm", ["cublas:f16:64", "simt:f32:64"], {"cold": True}, ["--cold"]),
        ("sweep", ["cublas:f16"], {"sizes": range(64, 256, 64)}, ["--sizes", "64..192+64"]),
        ("overlap", ["cublas:f16:256", "simt:f32:256"], {"match": True}, ["--match"]),
        ("modes", ["cublas:f32:64"], {}, []),
        ("shapes", [], {"preset": "gpt2", "tokens": 64}, ["--preset", "gpt2", "--tokens", "64"]),
    ],
)
def test_a_function_asks_what_its_command_does(cli, tmp_path, function, strings, keywords, flags):
    result = getattr(gemmscope, function)(*strings, **keywords)
    result.save(tmp_path / "python.json")
    _, out, _ = cli(function, *strings, *flags, "--csv", "-o", tmp_path / "command.json")
    assert store.load(tmp_path / "python.json").spec == store.load(tmp_path / "command.json").spec
    assert ",".join(result.table.columns) == out.splitlines()[0] and repr(result).startswith(result.verdict)


def test_shapes_come_from_a_file_a_frame_or_the_notation(tmp_path):
    frame = pd.DataFrame({"M": [64, 128], "N": [64, 64], "K": [32, 32]})
    frame.to_csv(tmp_path / "mine.csv", index=False)
    for source in (frame, tmp_path / "mine.csv", ["cublas:f16:64x64x32", "cublas:f16:128x64x32"]):
        assert sorted(gemmscope.shapes(source).table["m"]) == [64, 128]


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: gemmscope.gemm(), Refusal, "at least 1"),
        (lambda: gemmscope.gemm(4096), Refusal, "4096 is not a string"),
        (lambda: gemmscope.gemm("cublas:f16:64", gpu=-1), Refusal, "no GPU -1"),
        (lambda: gemmscope.gemm(f"cublas:f16:{REFUSED}x64x64"), Refusal, str(REFUSED)),
        (lambda: gemmscope.gemm(f"cublas:f16:{WRONG}x64x64"), MeasurementError, str(WRONG)),
        (lambda: gemmscope.shapes("absent.csv"), Refusal, "no file absent.csv"),
        (lambda: gemmscope.compare("sweep-square-h100"), Refusal, "at least two"),
    ],
)
def test_an_error_names_its_cause(call, error, cause):
    with pytest.raises(error, match=cause):
        call()


def test_a_point_without_a_number_is_a_warning():
    result = gemmscope.gemm("cublas:f16:64", f"cublas:f16:{REFUSED}x64x64")
    assert len(result.table) == 1 and str(REFUSED) in result.warnings[-1] and result.warnings[-1] in repr(result)


def test_an_interrupt_saves_the_points_so_far(monkeypatch):
    wait = Job.wait

    def interrupted(job):
        while not job.progress[0]:
            wait(job, 0.001)
        monkeypatch.setattr(Job, "wait", wait)
        raise KeyboardInterrupt

    monkeypatch.setattr(Job, "wait", interrupted)
    with pytest.raises(KeyboardInterrupt):
        gemmscope.sweep("cublas:f16", sizes="8..2000+8")
    assert len(gemmscope.load(saved.entries()[0].id).table) >= 1


@every_question
def test_any_run_loads_and_saves(path, tmp_path):
    result = gemmscope.load(path)
    assert result.verdict and len(result.table) and isinstance(next(iter(result.figures.values())), go.Figure)
    result.save(str(tmp_path / "table.csv"))
    assert len(pd.read_csv(tmp_path / "table.csv")) == len(result.table)


def test_a_comparison_is_true_if_it_passes(tmp_path):
    fast, slow = api.Result(sweep()), api.Result(sweep((90, 200, 300)))
    assert gemmscope.compare(slow, fast) and not gemmscope.compare(fast, slow)
    assert gemmscope.compare(fast, slow, noise=15).passes
    fleet = gemmscope.compare([fast, slow, fast])
    assert fleet.verdict.startswith("FAIL: 1 of 3 runs is an outlier. run 2 is worse")
    fleet.save(tmp_path / "fleet.html")
    assert "run 2 is worse" in (tmp_path / "fleet.html").read_text()


def test_a_result_draws_itself_in_a_notebook(monkeypatch):
    shown = []
    monkeypatch.setitem(sys.modules, "IPython", types.ModuleType("IPython"))
    monkeypatch.setitem(sys.modules, "IPython.display", types.SimpleNamespace(HTML=str, display=shown.append))
    api.Result(with_hostile_names())._ipython_display_()
    answer, chart, table = shown
    assert "<h1>" in answer and isinstance(chart, go.Figure) and "<table>" in table and "<img" not in answer + table


def test_experts():
    result = gemmscope.experts("cublas:bf16:256x64x64:groups=8", streams=2)
    assert list(result.table["way"]) == ["loop", "streams", "padded", "grouped", "grouped", "dense"]
    assert list(result.figures) == ["ways", "rows"]
    with pytest.raises(ValueError, match="takes a GEMM with groups"):
        gemmscope.experts("cublas:bf16:256")


def test_a_path_may_start_at_the_home_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "mine.csv").write_text("m,n,k\n64,96,32\n")
    result = gemmscope.shapes("~/mine.csv")
    result.save("~/run.json")
    assert gemmscope.load("~/run.json").table["n"].tolist() == [96]
    assert gemmscope.compare("~/run.json", result).passes
    assert "mine.csv" in gemmscope.advise("~/mine.csv").verdict


def test_a_missing_file_whose_name_starts_with_a_tilde_is_bad_input():
    with pytest.raises(Refusal, match=r"~nobody-here\.py cannot be read"):
        gemmscope.gemm("cublas:f16:64", load="~nobody-here.py")

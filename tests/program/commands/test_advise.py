import pytest

import gemmscope
from gemmscope import catalog
from gemmscope.core import paths
from gemmscope.core.base import MeasurementError
from gemmscope.doctor.checks import Finding, NoGpu
from gemmscope.runs import store
from tests.example_runs import HOSTILE, released
from tests.fakes import traces
from tests.fakes.advised import LAYER, head, step
from tests.program.read.writing import lt_call


def test_the_command_measures_a_trace_file_and_saves_a_run_that_reads_back(cli, fake_gpu, tmp_path):
    traced = traces.program(step(LAYER, *head(50257)))
    store.save(
        traced.model_copy(update={"spec": traced.spec.model_copy(update={"script": HOSTILE})}), tmp_path / "t.json"
    )
    status, out, _ = cli("advise", "--csv", "-o", tmp_path / "a.json", tmp_path / "t.json")
    header, row = out.splitlines()
    assert (status, header) == (0, "change,gemms,saved_us,share_percent,saved_ms_per_step,step_ms_after,evidence")
    assert row.startswith("Pad 50257 to 50304,3,3034") and row.endswith(",replay")
    assert list(catalog.summary(store.load(tmp_path / "a.json")).figures())[:2] == ["account", "savings"]
    assert "4 distinct shapes in 80 calls" in cli("shapes", tmp_path / "a.json", "--list")[2]


def test_a_log_is_measured_against_its_own_gemm_time(cli, fake_gpu, tmp_path):
    (tmp_path / "lt.log").write_text(lt_call("768 50257 768", "768 8192 768", "50257 8192 50257"))
    status, out, err = cli("advise", tmp_path / "lt.log")
    assert status == 0 and "1. Pad 50257 to 50304 (1 GEMM): saves 5.06 ms of 6.32 ms (80%), in GEMM time" in out
    assert "CUDA graph is logged once" in err


def test_bad_input_runs_nothing(cli, tmp_path):
    (tmp_path / "t.csv").write_text("m,n,k\n1,2,3")
    (tmp_path / "s.py").write_text("print('ran')")
    for words in (
        ["missing.py"],
        [tmp_path / "t.csv", "--csv"],
        ["--tokens", "8", tmp_path / "s.py"],
        ["--skip", "-1", "ls"],
    ):
        assert cli("advise", *words)[:2] == (2, "")


def test_saved_advice_keeps_its_savings_without_a_gpu(cli, monkeypatch, tmp_path):
    def refuse():
        raise NoGpu(Finding("Driver", False, "none is installed", "install one"))

    monkeypatch.setattr("gemmscope.terminal.execute.open_gpus", refuse)
    store.save(released("advise-train"), tmp_path / "advice.json")
    status, out, err = cli("advise", "-o", tmp_path / "copy.json", tmp_path / "advice.json")
    assert status == 0 and "(3 GEMMs): saves" in out and "the savings that the file holds" in err
    assert store.load(tmp_path / "copy.json").results == released("advise-train").results


def test_python_advises_on_a_trace_without_a_gpu_and_its_run_reads_back(monkeypatch, tmp_path):
    def refuse():
        raise NoGpu(Finding("Driver", False, "none is installed", "install one"))

    monkeypatch.setattr("gemmscope.api._queues", refuse)
    store.save(traces.program(step(LAYER, *head(50257))), tmp_path / "t.json")
    result = gemmscope.advise(tmp_path / "t.json")
    assert result.table["change"][0] == "Pad 50257 to 50304" and result.table["saved_us"].isna().all()
    account = result.account.set_index("kind")["share_percent"]
    assert account.sum() == pytest.approx(100, abs=0.01) and account.idxmax() == "gemm"
    assert gemmscope.load(tmp_path / "t.json").account.equals(result.account)
    assert "no GPU to use" in result.warnings[-1]
    result.save(tmp_path / "a.json")
    assert gemmscope.load(tmp_path / "a.json").verdict == result.verdict
    with pytest.raises(ValueError, match="is read, not run"):
        gemmscope.advise(tmp_path / "t.json", "--steps", 3)


def test_trials_are_shown_though_the_replays_are_stopped(cli, monkeypatch):
    def stopped(*_, **__):
        raise MeasurementError("stopped")

    monkeypatch.setattr("gemmscope.program.commands.advise.execute", stopped)
    status, out, err = cli("advise", paths.RECORDED_DIR / "advise-try-resnet.json")
    assert status == 1 and "Paste before" in out and "the trials are shown without replays: stopped" in err

"""`advise --try` on a program that only reports as the agent does."""

import csv
import os
import subprocess
import sys
from pathlib import Path

import pytest

from gemmscope.cli import main
from gemmscope.core.paths import APP_DIR, RECORDED_DIR
from gemmscope.program.record import tracing
from gemmscope.program.trials import agent
from gemmscope.runs import store
from tests.fakes import tracer

SCRIPT = f"""import os, sys, time
from gemmscope.program.trials.agent.channel import Channel
from tests.fakes.tracer import launch
launch()
send = Channel(os.environ["{agent.FOLDER_VARIABLE}"]).send
if not os.environ["{agent.TRY_VARIABLE}"]:
    sys.exit()
tf32 = dict(remedy="tf32", title="TF32", lowers_precision=True)
compiling = dict(remedy="compile", title="torch.compile")
send("found", step="SGD.step() at job.py:9", rank=0)
send("plan", remedies=[tf32, compiling], steps_each=6, paste_before="job.py:7", ranks=1)
send("baseline", ms=80.0, steps=4, stage="first")
send("trial", **tf32, on=["tf32"], outcome="kept", before_ms=80, after=dict(ms=30, steps=4), all_lines=["the line"])
send("trying", **compiling, on=["tf32", "compile"], before_ms=30)
"""


@pytest.fixture
def advise(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(tracing, "load_tracer", lambda: tracer)
    monkeypatch.setattr("gemmscope.program.commands.advise.has_points", lambda spec: False)
    monkeypatch.setenv("PYTHONPATH", str(APP_DIR))
    monkeypatch.chdir(tmp_path)

    def call(*words, ending=""):
        (tmp_path / "job.py").write_text(SCRIPT + ending)
        with pytest.raises(SystemExit) as exit_info:
            main(["advise", *map(str, words)])
        return subprocess.CompletedProcess(words, exit_info.value.code, *capfd.readouterr())

    return call


def test_it_warns_first_shows_progress_and_keeps_the_results_of_a_program_that_crashes(advise):
    done = advise("--try", "-o", "run.json", "job.py", ending="os.kill(os.getpid(), 9)")
    assert done.returncode == 137
    assert done.stderr.startswith("gemmscope: --try switches remedies on")
    assert "TF32: 80.0 → 30.0 ms, kept" in done.stderr
    assert "Paste before job.py:7:\n    the line" in done.stdout and "crashed the program" in done.stdout
    assert store.load(Path("run.json")).command == "gemmscope advise --try job.py"


def test_ctrl_c_is_not_blamed_on_the_remedy(advise):
    done = advise("--try", "job.py", ending="raise KeyboardInterrupt")
    assert "crashed" not in done.stdout and "Let it run longer" in done.stdout


@pytest.mark.parametrize(
    ("options", "ending", "said"),
    [
        ((), "", "more steps"),
        ((), "os.kill(os.getpid(), 15)", "a signal ended the program"),
        (("--duration", 0.5), "time.sleep(30)", "--duration ended the program"),
    ],
)
def test_a_program_that_ends_early_is_told_what_it_lacked(advise, options, ending, said):
    done = advise("--try", *options, "job.py", ending=ending)
    assert said in done.stdout and ("more steps" in done.stdout) == (not ending)


def test_a_signal_to_gemmscope_is_named_as_why_nothing_was_replayed(advise, monkeypatch):
    monkeypatch.setattr("gemmscope.program.commands.advise.has_points", lambda spec: True)
    done = advise("--try", "job.py", ending="os.kill(os.getppid(), 15); time.sleep(30)")
    assert "A signal ended gemmscope before the replays" in done.stderr and "more steps" not in done.stdout


def test_progress_says_how_many_trials_may_come(advise):
    said = advise("--try", "job.py").stderr
    assert "Up to 6 trials to run, of 6 steps or more each. Up to 4 will compile the model" in said
    assert "Trying torch.compile (at most 4 more to come)." in said


def test_a_shell_script_does_not_go_on_with_the_trials_weights(advise, tmp_path):
    (tmp_path / "job.sh").write_text(f"#!/bin/sh\n{sys.executable} job.py\ntouch uploaded")
    (tmp_path / "job.sh").chmod(0o755)
    ending = """shell, until = os.getppid(), time.monotonic() + 30
send('done', pid=os.getpid(), is_rank=False)
while os.getppid() == shell and time.monotonic() < until: time.sleep(0.01)"""
    done = advise("--try", "--csv", "./job.sh", ending=ending)
    row = next(csv.DictReader(done.stdout.splitlines()))
    assert (done.returncode, row["evidence"], float(row["step_ms_after"])) == (0, "trial", 30)
    assert not (tmp_path / "uploaded").exists()


def test_only_the_flag_starts_a_trial(advise, monkeypatch):
    monkeypatch.setitem(os.environ, agent.TRY_VARIABLE, "60")
    advise("-o", "run.json", "job.py")
    assert store.load(Path("run.json")).experiment == "trace"
    refused = advise("--try", next(RECORDED_DIR.glob("advise*")))
    assert refused.returncode == 2 and "is read, not run" in refused.stderr

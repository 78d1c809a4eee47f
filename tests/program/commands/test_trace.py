import signal
import subprocess
import sys

import pytest

import gemmscope
from gemmscope.cli import main
from gemmscope.core.base import MeasurementError
from gemmscope.core.conditions import Reading
from gemmscope.program.record import tracing
from gemmscope.runs import saved, store
from tests.conftest import has_gpu
from tests.fakes import tracer


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """Runs a command line in `tmp_path`, and captures the program's output with its own."""
    monkeypatch.setattr(tracing, "load_tracer", lambda: tracer)
    monkeypatch.setenv("PYTHONPATH", tracer.environment(tmp_path, sampled=False)["PYTHONPATH"])
    monkeypatch.chdir(tmp_path)

    def call(*words):
        with pytest.raises(SystemExit) as exit_info:
            main([str(word) for word in words])
        return subprocess.CompletedProcess(words, exit_info.value.code, *capfd.readouterr())

    return call


@pytest.fixture
def traced(command, tmp_path):
    def run(body, *arguments, output="run.json"):
        (tmp_path / "beside.py").write_text("from tests.fakes.tracer import launch")
        (tmp_path / "script.py").write_text(f"import os, sys, threading\nfrom beside import launch\n{body}")
        return command("trace", "-o", tmp_path / output, tmp_path / "script.py", *arguments)

    return run


def test_the_script_runs_as_python_would_run_it(traced, tmp_path):
    body = """
print(__name__, sys.argv[1:], flush=True)
os.chdir("/")
launch()
if os.fork() == 0:
    sys.exit(0)
os.wait()
threading.Timer(0.2, launch).start()
sys.exit(7)"""
    done = traced(body, "-o", "--help", "a b")
    assert (done.returncode, done.stdout.splitlines()[0]) == (7, "__main__ ['-o', '--help', 'a b']")
    assert done.stdout.count("It ended with exit status 7") == 1 and "stream 8 |" in done.stdout
    run = store.load(tmp_path / "run.json")
    assert run.command == "gemmscope trace script.py -o --help ..."
    assert [entry.id for entry in saved.entries()] == [saved.id_of(run)]


def test_an_exception_shows_only_the_scripts_frames_and_keeps_the_trace(traced, tmp_path):
    done = traced("launch()\n1 / 0")
    assert done.returncode == 1
    assert done.stderr.count('File "') == 1 and "ZeroDivisionError" in done.stderr
    assert store.load(tmp_path / "run.json").results[0].ending == "exit status 1"


def test_modules_commands_and_children_are_traced(command, tmp_path):
    (tmp_path / "job.py").write_text("import sys\nfrom tests.fakes.tracer import launch\nlaunch()\nprint(sys.argv[1:])")
    (tmp_path / "both.sh").write_text(f"#!/bin/sh\n{sys.executable} job.py\n{sys.executable} job.py $1")
    (tmp_path / "both.sh").chmod(0o755)
    for words, launches in ((["-m", "job"], 1), (["both.sh"], 2)):
        done = command("trace", "-o", "run.json", *words, "--skip")
        assert done.returncode == 0 and "['--skip']" in done.stdout, done.stderr
        assert len(store.load(tmp_path / "run.json").results[0].shape) == launches


def test_sigterm_ends_the_program_and_keeps_its_trace(traced):
    done = traced("import time\nlaunch()\ntime.sleep(0.2)\nos.kill(os.getppid(), 15)\ntime.sleep(30)")
    assert done.returncode == 143 and "It ended with signal 15" in done.stdout


def test_a_busy_neighbour_opens_the_verdict_and_is_saved(traced, monkeypatch, tmp_path):
    monkeypatch.setattr(tracer, "reading", lambda *_: Reading(other_processes=1, contended=True))
    done = traced("launch()")
    assert done.stdout.lstrip().startswith(
        "Another process was busy on the GPU, so these times are too long. script.py"
    )
    assert "Warning: For true times" in done.stderr and store.load(tmp_path / "run.json").readings[0].contended


def test_a_script_without_kernels_is_told_so(traced):
    done = traced("sys.exit(3)")
    assert done.returncode == 3 and "No kernel was recorded" in done.stderr


def test_a_run_named_csv_is_said_to_be_json_and_the_remedy_gives_a_table(traced, command, tmp_path):
    done = traced("launch()", output="kernels.csv")
    assert done.returncode == 0 and "holds JSON" in done.stderr and "`gemmscope report`" in done.stderr
    report = command("report", tmp_path / "kernels.csv", "--csv")
    assert report.returncode == 0 and "launches" in report.stdout.splitlines()[0].split(",")


def test_bad_input_runs_nothing(cli, tmp_path):
    script = tmp_path / "script.py"
    script.write_text("print('ran')")
    for words in (["missing.py"], ["-o", script, script], ["-o", tmp_path / "no" / "run.json", script]):
        assert cli("trace", *words)[:2] == (2, "")


@pytest.mark.skipif(has_gpu(), reason="needs a machine without a GPU")
def test_without_a_gpu_the_script_is_not_started(cli, tmp_path):
    (tmp_path / "script.py").write_text("print('ran')")
    status, out, err = cli("trace", tmp_path / "script.py")
    assert (status, out) == (1, "") and "gemmscope doctor" in err


def test_a_block_keeps_what_ran_before_its_exception(monkeypatch, tmp_path):
    monkeypatch.setattr(tracing, "load_own_tracer", lambda: tracer)
    with pytest.raises(KeyError), gemmscope.trace() as run:
        tracer.launch()
        with pytest.raises(MeasurementError, match="until its `with` block has ended"):
            run.save(tmp_path / "early.json")
        raise KeyError
    assert run.verdict.startswith("The traced block spent 100%") and run.verdict in str(run)
    assert run.table["launches"].tolist() == [1]
    assert run.timeline.data[0].type == "bar"
    monkeypatch.setenv("HOME", str(tmp_path))
    run.save("~/run.json")
    assert store.load(tmp_path / "run.json").results[0].ending == "KeyError"


def test_a_script_may_rewrap_its_output(traced):
    done = traced("import io\nsys.stdout = io.TextIOWrapper(sys.stdout.detach(), 'utf-8')\nlaunch()")
    assert done.returncode == 0 and "GPU time" in done.stdout


def test_after_sigterm_advise_starts_no_replay(command, monkeypatch, tmp_path):
    monkeypatch.setattr("gemmscope.program.commands.advise.has_points", lambda spec: True)
    monkeypatch.setattr("gemmscope.program.commands.advise.execute", None)
    body = "launch()\nprint('own output', flush=True)\ntime.sleep(0.2)\nos.kill(os.getppid(), 15)\ntime.sleep(30)"
    (tmp_path / "job.py").write_text(f"import os, time\nfrom tests.fakes.tracer import launch\n{body}")
    done = command("advise", "--csv", "job.py")
    assert done.returncode == 143 and done.stdout.startswith("change,") and "own output" in done.stderr


def test_duration_counts_from_the_first_kernel_and_reaches_a_scripts_children(command, tmp_path):
    body = """import signal, time
from tests.fakes.tracer import launch
time.sleep(0.5)
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    while True: launch(), time.sleep(0.01)
except KeyboardInterrupt:
    time.sleep(0.2), print("cleaned up")"""
    (tmp_path / "job.py").write_text(body)
    (tmp_path / "job.sh").write_text(f"#!/bin/sh\n{sys.executable} job.py\necho went on")
    (tmp_path / "job.sh").chmod(0o755)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        done = command("trace", "-o", "run.json", "--duration", "0.3", "job.sh")
    finally:
        signal.signal(signal.SIGINT, before)
    assert done.returncode == 0 and done.stdout.startswith("cleaned up\n\n"), done.stderr
    run = store.load(tmp_path / "run.json")
    assert (run.command, run.results[0].ending) == ("gemmscope trace --duration 0.3 job.sh", "")

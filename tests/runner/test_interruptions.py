"""Each interruption of a real process, on the made-up GPU and again on a real one where there is one."""

import os
import pty
import signal
import subprocess
import sys
import time

import psutil
import pytest

from gemmscope.core.paths import APP_DIR
from gemmscope.runner.lock import hold_gpu, this_process
from gemmscope.runs import saved, store
from tests.fakes.work import SLOW

pytestmark = pytest.mark.slow

POINTS = 200


class Box:
    def __init__(self, module, folder):
        self.module, self.locks, self.output, self.started = module, folder / "locks", folder / "run.json", []
        self.locks.mkdir()

    def start(self, points=POINTS, before=(), **options):
        sweep = ["sweep", f"cublas:f16:{SLOW}x64x64", "--axis", "n", "--sizes", f"8..{8 * points}+8"]
        options = {"process_group": 0, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        command = [*before, sys.executable, "-m", self.module, *sweep, "-o", self.output]
        environment = os.environ | {"GEMMSCOPE_LOCK_DIR": str(self.locks)}
        self.started.append(subprocess.Popen(command, cwd=APP_DIR, env=environment, text=True, **options))
        return self.started[-1]

    def wait_for_turns(self, count):
        """Until the GPU has been taken this often. The first turn only reads the conditions."""
        deadline, turns = time.monotonic() + 90, set()
        while len(turns) < count:
            assert time.monotonic() < deadline
            for note in self.locks.glob("*.holder"):
                if (status := note.stat()).st_size:
                    turns.add(status.st_mtime_ns)
            time.sleep(0.002)


@pytest.fixture(params=["tests.fakes.command", pytest.param("gemmscope", marks=pytest.mark.gpu)])
def box(request, tmp_path):
    box = Box(request.param, tmp_path)
    yield box
    for process in box.started:
        process.kill()
        process.wait()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_every_process_saves_the_points_so_far(box, number):
    process = box.start(preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    box.wait_for_turns(4)
    for member in (*psutil.Process(process.pid).children(), process):
        member.send_signal(number)
    _, err = process.communicate(timeout=20)
    run = store.load(box.output)
    assert process.returncode == 128 + number and "Traceback" not in err
    assert 1 <= len(run.results) < POINTS and not run.complete and not run.failures
    assert f"Saved the unfinished run as {saved.id_of(run)}" in err and saved.has(saved.id_of(run))


def test_a_dropped_ssh_connection_saves_the_points_so_far(box):
    ours, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    # The tests themselves may run under nohup.
    process = box.start(before=["env", "--default-signal=HUP", "setsid", "--ctty"], process_group=None, **streams)
    os.close(terminal)
    box.wait_for_turns(4)
    os.close(ours)
    process.wait(20)
    run = store.load(box.output)
    assert 1 <= len(run.results) < POINTS and not run.failures and saved.has(saved.id_of(run))


def test_under_nohup_a_hang_up_stops_nothing(box):
    process = box.start(8, before=["nohup"])
    box.wait_for_turns(3)
    process.send_signal(signal.SIGHUP)
    process.communicate(timeout=40)
    assert process.returncode == 0 and store.load(box.output).complete


def test_the_run_is_written_though_nobody_reads_the_output(box):
    reader, writer = os.pipe()
    os.close(reader)
    process = box.start(1, stdout=writer, stderr=writer)
    os.close(writer)
    process.wait(60)
    assert store.load(box.output).complete


def test_ctrl_z_frees_the_gpu_and_the_run_goes_on_afterwards(box):
    suspended = box.start()
    box.wait_for_turns(3)
    os.killpg(suspended.pid, signal.SIGTSTP)
    other = box.start(1)
    other.communicate(timeout=60)
    assert other.returncode == 0 and psutil.Process(suspended.pid).status() == psutil.STATUS_STOPPED
    os.killpg(suspended.pid, signal.SIGCONT)
    box.wait_for_turns(2)
    suspended.terminate()
    suspended.communicate(timeout=20)
    run = store.load(box.output)
    assert len(run.results) >= 2 and not run.failures


def test_a_waiter_is_told_who_has_the_gpu(box, monkeypatch):
    box.start(1).communicate(timeout=60)
    monkeypatch.setenv("GEMMSCOPE_LOCK_DIR", str(box.locks))
    with hold_gpu(store.load(box.output).conditions.card.uuid, this_process("bench")):
        waiter = box.start(1)
        said = waiter.stderr.readline()
    assert said.startswith("Waiting: `gemmscope bench` (user ") and f"process {os.getpid()})" in said
    waiter.communicate(timeout=60)
    assert waiter.returncode == 0

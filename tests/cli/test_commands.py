import csv
import io
import os
import shlex
import subprocess
import sys

import pytest

from gemmscope.core.paths import APP_DIR
from gemmscope.core.version import __version__
from gemmscope.runs import saved, store
from tests.fakes.work import REFUSED, WRONG

pytestmark = pytest.mark.usefixtures("fake_gpu")

COLUMNS = "kernel,dtype,m,n,k,layout,batch,mode,compute,time_us,tflops,error,tensor_cores,"


def test_gemm_prints_the_fixed_columns(cli):
    status, out, _ = cli("gemm", "cublas:f64:4096:mode=pedantic", "simt:f64:4096", "--csv")
    rows = [(row["mode"], float(row["tflops"]), row["tensor_cores"]) for row in csv.DictReader(io.StringIO(out))]
    assert status == 0 and out.startswith(COLUMNS)
    assert rows == [("pedantic", 500, "yes"), ("default", 50, "no")]


@pytest.mark.parametrize(
    "command",
    [
        "gemm cublas:tf32:64 mma:f16:1x2x3:layout=TT --cold --zeros",
        "sweep cublas:f32:mode=tf32 simt:f32 --sizes 64..256 --sustained",
        "sweep cublas:bf16:8192x1x768 --axis n --sizes 50256,50257,50304",
        "sweep cublas:f16:256:lda=264 cublas:f16:64:ldc=256 --sizes 64..256",
        "modes cublas:i8:512",
        "overlap wgmma:bf16:8192:repeat=2 simt:f32:4096 --match --curve --rounds 5",
    ],
)
def test_a_run_file_holds_the_command_that_repeats_it(cli, tmp_path, command):
    status, out, _ = cli(*command.split(), "-o", tmp_path / "first.json")
    first = store.load(tmp_path / "first.json")
    assert status == 0 and "Test card" in out and first.complete
    assert cli(*shlex.split(first.command)[1:], "-o", tmp_path / "again.json")[0] == 0
    assert store.load(tmp_path / "again.json").command == first.command


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("gemm cublas:f16:0", 2, "out of range"),
        ("gemm cublas:f16:64 --gpu 5", 2, "no GPU 5"),
        ("gemm cublas:f16:64 -o missing/run.json", 2, "no folder missing"),
        (f"gemm cublas:f16:64 cublas:f16:{REFUSED}", 2, "999 bytes"),
        (f"gemm cublas:f16:{WRONG}", 1, "wrong result"),
        (f"sweep cublas:f16 --sizes 64,{REFUSED},1024", 0, "999 bytes"),
        ("sweep cublas:f16 cublas:f16:64", 2, "same GEMM"),
        ("sweep cublas:f16 --axis z", 2, "axis"),
        ("modes simt:f32:64", 2, "give a plain one"),
        ("overlap simt:f32:64", 2, "at least 2"),
    ],
)
def test_trouble_gets_a_message_and_a_status(cli, command, status, message):
    found, _, err = cli(*command.split())
    assert (found, message in err, "Traceback" in err) == (status, True, False)


def test_the_second_gpu_can_be_chosen(cli):
    assert "Test card B" in cli("gemm", "cublas:f16:64", "--gpu", 1)[1]


def test_a_table_tells_a_limited_gemm_from_a_whole_one(cli, fake_gpu):
    assert ",wgmma:f16:64:sms=32," in cli("gemm", "wgmma:f16:64:sms=32", "--csv")[1].splitlines()[1]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("overlap cublas:f16:128", "streams: give at least 2"),
        ("sweep cublas:f16:1024x1024x64", "choose the one to vary"),
        ("sweep cublas:f16 --sizes 1..9+0", "the step of 1..9+0"),
    ],
)
def test_a_mistake_is_named(cli, command, cause):
    status, _, err = cli(*command.split())
    assert status == 2 and cause in err


def test_a_run_is_written_through_a_link_or_a_pipe_which_stays_one(cli, tmp_path):
    link, pipe = tmp_path / "latest.json", tmp_path / "pipe"
    link.symlink_to("monday.json")
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        assert [cli("gemm", "cublas:f16:64", "-o", output)[0] for output in (link, pipe)] == [0, 0]
        assert link.is_symlink() and pipe.is_fifo()
        assert store.loads(reader.read()).results == store.load(tmp_path / "monday.json").results


def test_a_run_that_cannot_be_printed_is_still_saved(cli, tmp_path, monkeypatch):
    def full_disk(text):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("sys.stdout.write", full_disk)
    status, _, err = cli("gemm", "cublas:f16:64", "-o", tmp_path / "run.json")
    assert status == 2 and "No space left" in err
    assert saved.has(saved.id_of(store.load(tmp_path / "run.json")))


@pytest.mark.parametrize(("flags", "points"), [([], 1), (["--sustained"], 3)])
def test_only_bursts_of_one_size_share_a_point(cli, tmp_path, flags, points):
    cli("gemm", "cublas:f16:64", "mma:f16:64", "wmma:f16:64", *flags, "-o", tmp_path / "run.json")
    run = store.load(tmp_path / "run.json")
    assert (len(run.results), len(run.readings)) == (3, points)


def test_the_usual_flags_for_help_and_the_version(cli):
    assert cli("--version") == (0, f"gemmscope {__version__}\n", "")
    assert cli("sweep", "-h") == cli("sweep", "--help")


def test_the_list_of_commands_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "gemmscope", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True, cwd=APP_DIR)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and not imported & {"pandas", "numpy", "plotly", "pydantic", "loky"}
    assert "overlap" in done.stdout and "..." not in done.stdout.partition("Commands:")[2]

import io
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

import gemmscope
from gemmscope.core.activity import Sample
from gemmscope.questions.monitor.shared import SharedWatcher
from gemmscope.questions.monitor.spec import MOST_SAMPLES
from gemmscope.questions.monitor.watching import History
from gemmscope.runs import saved, store

pynvml = pytest.importorskip("pynvml")
from gemmscope.gpu import gpm  # noqa: E402
from tests.fakes.nvml import STALE, TENSOR, Gpu, install  # noqa: E402

COLUMNS = "time_s,gpu,tensor_percent,fp64_percent,fp32_percent,dram_percent,sm_percent,utilization_percent,"


def test_the_command_prints_every_gpus_samples_and_saves_the_run(cli, monkeypatch, tmp_path):
    buffers = install(monkeypatch.setattr, Gpu(), Gpu(capability=(8, 0)))
    status, out, err = cli("monitor", "--duration", 0.4, "--csv", "-o", tmp_path / "{host}-{gpu}.json")
    assert status == 0 and out.startswith(COLUMNS) and "Saved as monitor-" in err and not buffers
    table = pd.read_csv(io.StringIO(out))
    assert table["tensor_percent"][::2].eq(93).all() and table["tensor_percent"][1::2].isna().all()
    assert cli("report", tmp_path / f"{socket.gethostname()}-0-1.json", "--csv")[1] == out


def test_ctrl_c_ends_watching_with_a_verdict(cli, monkeypatch):
    gpu = Gpu()
    install(monkeypatch.setattr, gpu)
    monkeypatch.setattr(gpm.Meter, "processes", lambda _: signal.raise_signal(signal.SIGINT) or [])
    status, out, _ = cli("monitor")
    assert status == 0 and out.startswith("The GPU runs on tensor cores") and len(saved.entries()) == 1


@pytest.mark.parametrize("arguments", [("--gpu", 1), ("--duration", 0), ("--duration", "nan")])
def test_bad_input_is_refused(cli, monkeypatch, arguments):
    install(monkeypatch.setattr, Gpu())
    assert cli("monitor", *arguments)[0] == 2


@pytest.mark.parametrize(
    ("gpu", "cause"),
    [
        (Gpu(capability=(8, 0)), "they need Hopper or newer"),
        (Gpu(pynvml.NVML_ERROR_NO_PERMISSION), "the driver refuses them (Insufficient Permissions)"),
        (Gpu(STALE), "the driver gave no figures"),
    ],
)
def test_missing_counters_are_named_and_never_read_as_idle(monkeypatch, gpu, cause):
    install(monkeypatch.setattr, gpu)
    result = gemmscope.monitor(duration=0.2)
    assert cause in result.verdict and "utilization of 100%" in result.verdict and "gemmscope trace" in result.verdict
    assert result.table["sm_percent"].isna().all() and list(result.figures) == ["activity"]


def test_a_sample_that_comes_too_soon_or_fails_alone_is_not_known(monkeypatch):
    install(monkeypatch.setattr, Gpu(failing=["fp16"]))
    clock = iter([0, 0.02, 0.22])
    monkeypatch.setattr(gpm, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    (meter,) = gpm.meters()
    meter.begin()
    assert [(sample.tensor, sample.fp16) for sample in (meter.sample(1, 1), meter.sample(2, 1))] == [
        (None, None),
        (93, None),
    ]


def test_each_mig_instance_is_watched_by_itself(monkeypatch):
    install(monkeypatch.setattr, Gpu(instances={1: Gpu(), 5: Gpu(TENSOR | {"tensor": 40})}))
    table = gemmscope.monitor(duration=0.2).table
    assert table[["mig_instance", "tensor_percent"]].to_numpy().tolist() == [[1, 93], [5, 40]]
    assert table["utilization_percent"].isna().all()


def test_a_process_is_named_without_its_path_or_arguments(monkeypatch, tmp_path):
    command = ["/secret/python --token hunter2", "-c", "input()"]
    monkeypatch.setattr(gpm, "_DEVICE_FILES", str(device := tmp_path.resolve() / "nvidia0"))
    with device.open("w") as opened:
        job = subprocess.Popen(command, executable=sys.executable, stdin=subprocess.PIPE, stdout=opened)
    with job:
        install(monkeypatch.setattr, Gpu(pids=[job.pid, os.getpid()]))
        (result := gemmscope.monitor(duration=0.2)).save(tmp_path / "run.json")
        job.kill()
    process, bystander = store.load(tmp_path / "run.json").results[0].processes
    assert process.name == Path(sys.executable).name[:15] and not bystander.name
    assert f"{process.name} (PID {job.pid}, 2.0 GiB)" in str(result)


@pytest.mark.parametrize(("window_s", "covered_s"), [(600, 600), (None, 7200)])
def test_memory_stays_bounded(window_s, covered_s):
    history = History(
        SimpleNamespace(index=0, mig_instance=None, max_clock_mhz=1, power_limit_w=1, missing=""), window_s
    )
    for number in range(1, 36_001):
        history.add(Sample(number / 5, 0.2, tensor=90 * (number % 2), throttle_reasons=4 * (number == 35_000)))
    samples = history.watched().samples
    assert len(samples) <= MOST_SAMPLES and sum(sample.seconds for sample in samples) == pytest.approx(covered_s)
    assert sum(sample.tensor * sample.seconds for sample in samples) == pytest.approx(45 * covered_s)
    assert sum(sample.throttle_reasons for sample in samples) == 4 and samples[0].dram is None


def test_one_sampler_serves_all_viewers_and_stops_with_the_last(monkeypatch):
    buffers, shared, is_open = install(monkeypatch.setattr, gpu := Gpu()), SharedWatcher(), [True]
    before = set(threading.enumerate())
    assert shared.join("first", lambda: True) is shared.join("second", lambda: is_open[0])
    (sampler,) = set(threading.enumerate()) - before
    shared.leave("first")
    taken = gpu.samples_taken
    while gpu.samples_taken < taken + 2 and sampler.is_alive():
        time.sleep(0.05)
    assert sampler.is_alive()
    is_open[0] = False
    sampler.join(10)
    assert not sampler.is_alive() and not buffers

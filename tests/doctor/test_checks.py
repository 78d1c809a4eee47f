import ctypes
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from gemmscope.core.base import Refusal
from gemmscope.core.paths import APP_DIR
from gemmscope.doctor import checks as doctor
from gemmscope.doctor import cuda_checks
from tests.conftest import has_gpu


def finding_that_stops_measuring():
    with pytest.raises(doctor.NoGpu) as caught:
        doctor.open_gpus()
    return caught.value.finding


@pytest.mark.toolkit
@pytest.mark.skipif(has_gpu(), reason="needs a box without a driver")
def test_no_driver(cli):
    status, out, _ = cli("doctor")
    assert status == 1 and "no NVIDIA driver is installed" in out and "nvidia-smi" in out
    assert finding_that_stops_measuring().part == "Driver"


@pytest.mark.toolkit
def test_an_old_driver(monkeypatch):
    def report_cuda_11_4(pointer):
        ctypes.cast(pointer, ctypes.POINTER(ctypes.c_int))[0] = 11040

    monkeypatch.setattr(ctypes, "CDLL", lambda _: SimpleNamespace(cuDriverGetVersion=report_cuda_11_4))
    with pytest.raises(Refusal, match=r"too old: it supports CUDA 11\.4"):
        cuda_checks.driver()


def test_two_cupy_packages(tmp_path, monkeypatch):
    for name in ("cupy_cuda12x", "cupy_cuda13x", "cupy_xarray", "cupynumeric"):
        (tmp_path / f"{name}-14.2.0.dist-info").mkdir()
        (tmp_path / f"{name}-14.2.0.dist-info/METADATA").write_text(f"Name: {name}\nVersion: 14.2.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert "`pip uninstall -y cupy-cuda12x cupy-cuda13x && pip install" in finding_that_stops_measuring().remedy


@pytest.mark.toolkit
def test_a_missing_library(tmp_path, monkeypatch):
    (tmp_path / "nvmath.py").write_text("raise ImportError('libcublasLt.so: cannot open shared object file')")
    monkeypatch.syspath_prepend(tmp_path)
    finding = finding_that_stops_measuring()
    assert "libcublasLt.so" in finding.detail and "pip install" in finding.remedy


def test_a_home_folder_that_cannot_be_written(tmp_path, monkeypatch):
    # Permissions would not stop root, so the home folder is a file.
    (tmp_path / "home").touch()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for variable in ("GEMMSCOPE_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.delenv(variable, raising=False)
    finding = finding_that_stops_measuring()
    assert "cannot be written" in finding.detail and "GEMMSCOPE_CACHE_DIR" in finding.remedy


@pytest.mark.gpu
def test_a_sound_box_passes(cli):
    status, out, _ = cli("doctor")
    assert status == 0 and "gave right results" in out and "FAIL" not in out


@pytest.mark.gpu
def test_a_hidden_gpu_stays_hidden():
    command = [sys.executable, "-m", "gemmscope", "gemm", "cublas:f16:64"]
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, cwd=APP_DIR, env=hidden, capture_output=True, text=True)
    assert done.returncode == 1 and "CUDA_VISIBLE_DEVICES" in done.stderr

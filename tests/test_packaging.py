import os
import subprocess
import sys
import tomllib
import zipfile

import pytest

from gemmscope.core.paths import APP_DIR

CUDA_PACKAGES = {"cupy", "cuda", "nvmath", "pynvml", "cupti"}
# It unpacks the CUDA wheels in a fifth of pip's time.
UV = [sys.executable, "-m", "uv", "--quiet"]


def test_requirements_are_the_cuda12_set_and_the_project():
    project = tomllib.loads((APP_DIR / "pyproject.toml").read_text())["project"]
    lines = [line for line in (APP_DIR / "requirements.txt").read_text().splitlines() if not line.startswith("#")]
    assert lines == [*project["dependencies"], *project["optional-dependencies"]["cuda12"], "-e ."]


def test_the_server_is_private_by_default():
    settings = tomllib.loads((APP_DIR / ".streamlit/config.toml").read_text())
    assert settings["server"]["address"] == "localhost"
    assert settings["browser"]["gatherUsageStats"] is False


def test_the_server_never_loads_cuda():
    code = (
        "import sys, gemmscope.cli, dashboard.overlap; from gemmscope.catalog import QUESTIONS\n"
        "[question.figures for question in QUESTIONS.values()]\n"
        f"assert not {CUDA_PACKAGES} & {{name.split('.')[0] for name in sys.modules if name != 'cuda'}}"
    )
    subprocess.run([sys.executable, "-c", code], cwd=APP_DIR, check=True)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([*UV, "build", "--wheel", "--python", sys.executable, "--out-dir", folder, APP_DIR], check=True)
    return next(folder.glob("*.whl"))


@pytest.mark.install
@pytest.mark.slow
def test_the_wheel_installs_one_top_level_name(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.split("/")[0] for name in names if ".dist-info" not in name} == {"gemmscope"}
    assert not [name for name in names if "__pycache__" in name]


@pytest.mark.install
@pytest.mark.slow
@pytest.mark.browser
@pytest.mark.parametrize("source", ["wheel with CUDA", "git without CUDA"])
def test_an_installed_copy_works_outside_the_checkout(source, wheel, tmp_path, tab):
    from tests.dashboard.driving import free_port, wait_for_port

    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    outside = {"cwd": tmp_path, "env": environment | {"CUDA_VISIBLE_DEVICES": ""}}
    subprocess.run([*UV, "venv", "--python", sys.executable, "env"], check=True, **outside)
    requirement = f"{wheel}[cuda12]" if source.startswith("wheel") else f"git+{APP_DIR.as_uri()}"
    subprocess.run([*UV, "pip", "install", "--python", "env", requirement], check=True, **outside)

    if source.startswith("wheel"):
        code = "from gemmscope.gpu.compiler import compile_source as c; c('support/check.cu', {}, 'sm_90a')"
        subprocess.run(["env/bin/python", "-c", code], check=True, **outside)
    else:
        doctor = subprocess.run(["env/bin/gemmscope", "doctor"], capture_output=True, text=True, **outside)
        assert doctor.returncode == 1 and "it is not installed" in doctor.stdout
    recorded = next(APP_DIR.glob("data/runs/sweep-*.json"))
    subprocess.run(["env/bin/gemmscope", "report", recorded, "-o", "report.html"], check=True, **outside)

    port = free_port()
    with subprocess.Popen(["env/bin/gemmscope", "--port", str(port)], **outside) as server:
        try:
            wait_for_port(port, server)
            tab.goto(f"http://localhost:{port}")
            tab.locator(".gemmscope-plot .bars").first.wait_for(state="attached")
            assert "Recorded on NVIDIA" in tab.inner_text("body")
            primary = "plot => getComputedStyle(plot).getPropertyValue('--st-primary-color')"
            assert tab.locator(".gemmscope-plot").first.evaluate(primary).strip().upper() == "#0072B2"
            listening = pytest.importorskip("psutil").Process(server.pid).net_connections()
            assert {socket.laddr.ip for socket in listening if socket.status == "LISTEN"} <= {"127.0.0.1", "::1"}
        finally:
            server.kill()

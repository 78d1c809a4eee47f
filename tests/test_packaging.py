import functools
import os
import re
import subprocess
import sys
import tomllib
import zipfile
from importlib import metadata

import pytest

from gemmscope.core.paths import APP_DIR

CUDA_PACKAGES = {"cupy", "cuda", "nvmath", "pynvml", "cupti"}
# It unpacks the CUDA wheels in a fifth of pip's time.
UV = [sys.executable, "-m", "uv", "--quiet"]
PROJECT = tomllib.loads((APP_DIR / "pyproject.toml").read_text())["project"]


def requirements(extra):
    """Without the recorder's C compiler, which is large. The system's builds it here."""
    return [line for line in PROJECT["optional-dependencies"][extra] if not line.startswith("ziglang")]


def assert_the_cuda_packages_work(environment):
    """Looks up every binding, and compiles kernels that use the toolkit's headers and Hopper's instructions."""
    subprocess.run([*UV, "pip", "install", "--python", environment, "pytest", "pytest-xdist", "hypothesis"], check=True)
    tests = ["tests/gpu/test_bindings.py", "-k", "not support_kernels", "-p", "no:cacheprovider"]
    plain = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    subprocess.run([environment / "bin/pytest", "-q", *tests], cwd=APP_DIR, env=plain, check=True)


def test_requirements_are_the_project_and_the_tested_cuda12_set():
    lines = [line for line in (APP_DIR / "requirements.txt").read_text().splitlines() if not line.startswith("#")]
    assert lines[: len(PROJECT["dependencies"])] == PROJECT["dependencies"] and lines[-1] == "-e ."
    assert "cuda-toolkit[cublas,cudart,nvrtc,cupti,nvcc,cccl]==12.9.*" in lines


@pytest.mark.install
@pytest.mark.slow
def test_streamlit_is_capped_at_the_version_under_test():
    major, minor = map(int, metadata.version("streamlit").split(".")[:2])
    assert PROJECT["dependencies"][0].endswith(f",<{major}.{minor + 1}")


@functools.cache
def resolved(*requirements):
    """The version of each package. uv reads only their metadata."""
    command = [sys.executable, "-m", "uv", "pip", "compile", "-", "--no-header", "--no-annotate"]
    command += ["--python-platform", "x86_64-manylinux_2_28"]
    done = subprocess.run(command, input="\n".join(requirements), capture_output=True, text=True, cwd=APP_DIR)
    assert done.returncode == 0, done.stderr
    return dict(line.split("==") for line in done.stdout.split())


@pytest.mark.install
@pytest.mark.slow
@pytest.mark.parametrize("torch", [*(f"torch==2.{minor}.*" for minor in (6, 7, 8, 10, 11, 12, 13, 15)), "torch"])
def test_installing_changes_nothing_under_pytorch(torch):
    """The releases that are left out have the CUDA packages of the one before."""
    theirs = {name: version for name, version in resolved(torch).items() if re.match("torch|nvidia-|cuda-", name)}
    cuda = 12 if "nvidia-cublas-cu12" in theirs else 13
    if cuda == 13:
        # The oldest that these releases take, and so what an environment may have.
        theirs["cuda-bindings"] = "13.0.3"
    theirs.pop("torch")
    ours = requirements(f"cuda{cuda}")
    beside = resolved(*ours, *(f"{name}=={version}" for name, version in theirs.items()))
    # pip keeps what is installed only if the newest of all else fits it.
    assert {name: version for name, version in resolved(*ours).items() if name not in theirs}.items() <= beside.items()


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


@pytest.mark.install
@pytest.mark.slow
def test_asking_for_both_gives_a_pytorch_for_cuda_12():
    both = resolved(*requirements("cuda12"), "torch")
    assert both["nvidia-cublas-cu12"] == resolved(f"torch=={both['torch']}").get("nvidia-cublas-cu12")


@pytest.mark.install
@pytest.mark.slow
def test_the_newest_cuda_packages_work(tmp_path):
    subprocess.run([*UV, "venv", "--python", sys.executable, tmp_path / "env"], check=True)
    wanted = [*requirements("cuda13"), "pydantic", "platformdirs"]
    subprocess.run([*UV, "pip", "install", "--python", tmp_path / "env", *wanted], check=True)
    assert_the_cuda_packages_work(tmp_path / "env")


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
@pytest.mark.parametrize("source", ["wheel with the oldest of everything", "git without CUDA"])
def test_an_installed_copy_works_outside_the_checkout(source, wheel, tmp_path, tab):
    from tests.dashboard.driving import free_port, wait_for_port

    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment |= {"CUDA_VISIBLE_DEVICES": "", "GEMMSCOPE_CACHE_DIR": str(tmp_path / "cache")}
    outside = {"cwd": tmp_path, "env": environment}
    subprocess.run([*UV, "venv", "--python", sys.executable, "env"], check=True, **outside)
    oldest = ["--resolution", "lowest-direct", wheel, *PROJECT["dependencies"], *requirements("cuda12")]
    wanted = oldest if source.startswith("wheel") else [f"git+{APP_DIR.as_uri()}"]
    subprocess.run([*UV, "pip", "install", "--python", "env", *wanted], check=True, **outside)

    if source.startswith("wheel"):
        assert_the_cuda_packages_work(tmp_path / "env")
        code = "from gemmscope.gpu.compiler import compile_source as c; c('support/instruments.cu', {}, 'sm_90a')"
        subprocess.run(["env/bin/python", "-c", code], check=True, **outside)
    else:
        doctor = subprocess.run(["env/bin/gemmscope", "doctor"], capture_output=True, text=True, **outside)
        assert doctor.returncode == 1 and "it is not installed" in doctor.stdout
    code = "import ctypes; from gemmscope.program.record.build import library; ctypes.CDLL(library()).gemmscope_pause"
    subprocess.run(["env/bin/python", "-c", code], check=True, **outside)
    assert list((tmp_path / "cache").rglob("libgemmscope.so"))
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

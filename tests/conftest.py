import ctypes
import fcntl
import functools
import gc
import importlib.util
import os
import shutil
import signal
import sys
from pathlib import Path

import hypothesis
import pytest

# The tests start hundreds of processes. Each would otherwise compile what it imports, and spin up BLAS threads.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
os.environ.setdefault("OPENBLAS_NUM_THREADS", "4" if (os.cpu_count() or 1) > 8 else "1")
# Looking for cycles at Python's usual rate takes a tenth of the tests' time.
gc.set_threshold(20_000)
# A shell's background job ignores Ctrl-C, and so would every process that a test sends one to.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Beside other tests, an example can take any time.
hypothesis.settings.register_profile("shared cores", deadline=None, suppress_health_check=["too_slow"])
hypothesis.settings.load_profile("shared cores")
# The headless shell draws the same pages with a fifth less work.
CHROMIUM = shutil.which("chromium-headless-shell") or shutil.which("chromium")
_BROWSER_PATIENCE_MS = 60_000


@functools.cache
def has_toolkit():
    return importlib.util.find_spec("cupy") is not None


@functools.cache
def has_gpu():
    try:
        return has_toolkit() and ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False


@functools.cache
def gpu_capability():
    """From the driver, so that no fault in gemmscope can make a test skip."""
    from cuda.core import Device

    return tuple(Device(0).compute_capability)


def require_gpu(at_least=None, only=None):
    if not has_gpu():
        pytest.skip("needs an NVIDIA GPU")
    if at_least and gpu_capability() < at_least:
        pytest.skip("needs compute capability {}.{} or newer".format(*at_least))
    if only and gpu_capability() != only:
        pytest.skip("needs compute capability {}.{}".format(*only))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Every browser test is slow. Under xdist, one process runs the browser and its servers."""
    for item in items:
        if item.get_closest_marker("browser"):
            item.add_marker(pytest.mark.xdist_group("browser"))
            item.add_marker(pytest.mark.slow)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Under xdist, a test that is marked `alone` waits until the other GPU tests have left the GPU."""
    with Path(__file__).open() as lock:
        if item.get_closest_marker("gpu") and has_gpu():
            fcntl.flock(lock, fcntl.LOCK_EX if item.get_closest_marker("alone") else fcntl.LOCK_SH)
        return (yield)


def pytest_runtest_setup(item):
    for marker in item.iter_markers("gpu"):
        require_gpu(**marker.kwargs)
    if item.get_closest_marker("toolkit") and not has_toolkit():
        pytest.skip("needs the cuda12 or cuda13 extra")
    if item.get_closest_marker("browser") and not CHROMIUM:
        pytest.skip("needs chromium on PATH")


@pytest.fixture(autouse=True)
def user_data_dir(tmp_path, monkeypatch):
    """No test touches the user's own runs."""
    folder = tmp_path / "user-data"
    monkeypatch.setenv("GEMMSCOPE_DATA_DIR", str(folder))
    return folder


@pytest.fixture(scope="session", autouse=True)
def lock_dir(tmp_path_factory):
    """Two test runs do not wait for each other's made-up GPUs, and leave no locks behind."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GEMMSCOPE_LOCK_DIR", str(tmp_path_factory.mktemp("locks")))
        yield


@pytest.fixture(scope="session")
def warm_workers(lock_dir):
    from tests.fakes.warm_workers import WarmWorkers

    workers = WarmWorkers()
    yield workers
    workers.close()


@pytest.fixture
def fake_gpu(monkeypatch, warm_workers):
    """Workers started from here on use tests/fakes/backend.py."""
    monkeypatch.setattr("gemmscope.runner.worker.BACKEND", "tests.fakes.backend")
    warm_workers.lend_during(monkeypatch)


@pytest.fixture
def cli(capsys):
    """Runs a command line, and gives its exit status, standard output and standard error."""
    from gemmscope.cli import main

    def call(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        return exit_info.value.code, *capsys.readouterr()

    return call


@pytest.fixture(scope="session")
def browser():
    if not CHROMIUM:
        pytest.skip("needs chromium on PATH")
    sync_api = pytest.importorskip("playwright.sync_api")
    sync_api.expect.set_options(timeout=_BROWSER_PATIENCE_MS)
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def tab(browser):
    """A new browser tab. Script errors fail the test."""
    with browser.new_context(viewport={"width": 1440, "height": 1000}) as context:
        context.set_default_timeout(_BROWSER_PATIENCE_MS)
        opened = context.new_page()
        errors = []
        opened.on("pageerror", lambda error: errors.append(error))
        yield opened
    assert not errors

import pytest

from dashboard import gpus
from gemmscope.doctor.checks import Finding, NoGpu
from tests.dashboard.driving import serve


@pytest.fixture
def no_gpu(monkeypatch):
    def refuse():
        raise NoGpu(Finding("Driver", False, "no NVIDIA driver is installed", "install one"))

    monkeypatch.setattr(gpus, "open_gpus", refuse)


@pytest.fixture(autouse=True)
def no_packaged_components(monkeypatch):
    """Every AppTest would read the metadata of all installed packages, which takes longer than most pages."""
    monkeypatch.setattr("streamlit.components.v2.manifest_scanner.scan_component_manifests", list)


@pytest.fixture(autouse=True)
def fresh_gpu_queues(monkeypatch):
    """Each test finds its own GPUs, and leaves no worker behind."""
    opened = []
    find = gpus.open_gpus

    def open_and_remember():
        queues = find()
        opened.extend(queues)
        return queues

    monkeypatch.setattr(gpus, "open_gpus", open_and_remember)
    monkeypatch.setattr("dashboard.ahead.compile_for", lambda streams, card: None)
    gpus.forget()
    yield
    for queue in opened:
        queue.close()


@pytest.fixture(scope="session")
def recorded_server(tmp_path_factory):
    """The URL of the real app on a box that shows it no GPU."""
    with serve("app.py", tmp_path_factory.mktemp("data"), CUDA_VISIBLE_DEVICES="") as url:
        yield url


@pytest.fixture(scope="session")
def fake_gpu_server(tmp_path_factory):
    """The URL of the app on the fake backend, with a real worker's delays."""
    with serve("tests/dashboard/unhurried_app.py", tmp_path_factory.mktemp("data")) as url:
        yield url

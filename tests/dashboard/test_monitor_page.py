import time

import pytest
from streamlit.testing.v1 import AppTest

from dashboard import gpus, monitor
from gemmscope import catalog
from gemmscope.questions.monitor.shared import SharedWatcher
from gemmscope.runs import saved, store
from tests.dashboard.driving import button, open_page, verdict
from tests.waiting import until

pytest.importorskip("pynvml")
from tests.fakes.nvml import Gpu, install


@pytest.fixture
def app(monkeypatch):
    install(monkeypatch.setattr, Gpu())
    monkeypatch.setattr(monitor, "_shared", shared := SharedWatcher())
    monkeypatch.setattr(monitor.runtime, "exists", lambda: False)
    monkeypatch.setattr(gpus, "search", lambda: pytest.fail("Monitor asked for the worker"))
    script = "from dashboard import page, monitor\npage.run(monitor.show, '', {'': None})"
    opened = AppTest.from_string(script, default_timeout=60).run()
    while not (verdict(opened) or opened.exception):
        time.sleep(0.1)
        opened.run()
    yield opened
    shared._viewers.clear()
    while shared._watcher:
        time.sleep(0.05)


def test_the_page_watches_as_it_opens_and_saves_what_it_shows(app):
    assert not app.exception and verdict(app).startswith("The GPU runs on tensor cores")
    button(app, "Save to Runs, and get a link").click().run()
    assert [entry.experiment for entry in saved.entries()] == ["monitor"]


def test_a_selected_stretch_stays_while_samples_come(app, monkeypatch):
    def samples():
        return monitor._shared._watcher.run().results[0].samples

    middle_s = samples()[0].time_s - samples()[0].seconds / 2
    monkeypatch.setattr(monitor.chart, "zoom", lambda revision: (middle_s, middle_s + 1e-6))
    button(app.run(), "Save to Runs, and get a link").click().run()
    taken = len(samples())
    until(lambda: len(samples()) > taken)
    (entry,) = saved.entries()
    assert len(saved.load(entry.id).results[0].samples) == 1
    assert app.run().session_state["run-id"][1] == entry.id


@pytest.mark.parametrize("page", ["monitor", "runs"])
def test_a_saved_run_that_is_zoomed_exports_the_stretch_that_it_shows(no_gpu, monkeypatch, page):
    whole = store.recorded("monitor")["monitor-phases"]
    saved.keep(whole)
    stretch = whole.results[0].samples[5:15]
    monkeypatch.setattr(monitor.chart, "zoom", lambda revision: (stretch[0].time_s - 0.01, stretch[-1].time_s - 0.01))
    files = {}
    monkeypatch.setattr("dashboard.downloads.button", lambda label, file_name, make: files.update({label: make}))
    app = open_page(page, run=saved.id_of(whole))
    exported = store.loads(files["Run (JSON)"]())
    assert exported.results[0].samples == stretch
    assert verdict(app) == catalog.summary(exported).verdict != catalog.summary(whole).verdict
    assert len(files["Table (CSV)"]().splitlines()) == 1 + len(stretch)

"""Five tabs and a command line on one GPU."""

import contextlib
import itertools
import subprocess
import sys
import time

import pytest

from gemmscope.core.paths import APP_DIR
from gemmscope.runner.lock import Busy, hold_gpu
from tests.dashboard.driving import (
    button,
    jobs,
    open_page,
    serve,
    settle,
    start_page,
    verdict,
    words,
)
from tests.fakes import made_up
from tests.fakes.work import SLOW
from tests.waiting import until


def points_in(log):
    return [(name, float(began), float(ended)) for name, began, ended in map(str.split, log.read_text().splitlines())]


def frames_in(log):
    return sum(name == "overlap" for name, *_ in points_in(log))


@pytest.mark.browser
def test_in_a_browser(browser, cli, fake_gpu, tmp_path, monkeypatch):
    log = tmp_path / "points.log"
    monkeypatch.setenv("GEMMSCOPE_TEST_LOG", str(log))
    with serve("tests/fakes/app.py", tmp_path) as url, browser.new_context() as context:
        context.set_default_timeout(120_000)

        def sweep_tab(sizes):
            tab = context.new_page()
            tab.goto(f"{url}/throughput?series=cublas:f16&vary=N&m={SLOW}&spacing=A+list&sizes={sizes}")
            return tab

        live = context.new_page()
        live.goto(url)
        live.get_by_text("Live", exact=True).click()
        live.get_by_text("Live: this frame").wait_for()
        stopped = sweep_tab("1..256%2B1")
        stopped.get_by_text("press Run").wait_for()
        # However long the tabs take to load, their jobs then run together, and the long one has not ended.
        with held_once_free(made_up.card().uuid):
            others = {n: sweep_tab(f"{n - 4}..{n}%2B1") for n in (111, 222, 333)}
            stopped.get_by_role("button", name="Run", exact=True).click()
            for tab in (stopped, *others.values()):
                tab.get_by_text("Waiting: ").wait_for()
        status, table, _ = cli("gemm", f"cublas:f16:{SLOW}x444x64", "--csv")
        assert status == 0 and f"{SLOW},444,64" in table
        stopped.locator("h4").wait_for()
        stopped.get_by_role("button", name="Stop").click()
        stopped.get_by_text("Stopped. The points so far are saved").wait_for()
        for n, tab in others.items():
            tab.wait_for_function("document.querySelector('.gemmscope-plot')?.data?.[0].x.length == 5")
            assert tab.evaluate("document.querySelector('.gemmscope-plot').data[0].x") == list(range(n - 4, n + 1))

        # Live goes on. How soon depends on the machine, which here runs five tabs beside other tests.
        seen = frames_in(log)
        until(lambda: frames_in(log) > seen)
        live.close()
        seen = frames_in(log)
        time.sleep(2)
        # One frame was being measured, and the tab's last request may have been on its way.
        assert frames_in(log) <= seen + 2
        points = points_in(log)
    assert all(earlier[2] <= later[1] for earlier, later in itertools.pairwise(points))


@pytest.mark.browser
def test_a_page_goes_on_when_a_poll_overtakes_the_end_of_its_drawing(browser, fake_gpu, tmp_path):
    with serve("tests/fakes/late_poll_app.py", tmp_path) as url, browser.new_context() as context:
        context.set_default_timeout(120_000)
        tab = context.new_page()
        with held_once_free(made_up.card().uuid):
            tab.goto(f"{url}/throughput?series=cublas:f16&vary=N&m={SLOW}&spacing=A+list&sizes=1..20%2B1")
            tab.get_by_text("Waiting: ").wait_for()
        tab.wait_for_function("document.querySelector('.gemmscope-plot')?.data?.[0].x.length == 20")
        assert tab.get_by_role("button", name="Copy image").is_visible()


def held_once_free(uuid):
    held = contextlib.ExitStack()
    while True:
        with contextlib.suppress(Busy):
            held.enter_context(hold_gpu(uuid, "a colleague"))
            return held


@pytest.mark.parametrize("real", [False, pytest.param(True, marks=pytest.mark.gpu)])
def test_tabs_see_that_they_wait_and_get_their_own_results(real, request):
    if not real:
        request.getfixturevalue("fake_gpu")
    command = [sys.executable, "-m", "gemmscope", "gemm", "cublas:f16:77", "--csv"]
    beside = subprocess.Popen(command, cwd=APP_DIR, stdout=subprocess.PIPE, text=True) if real else None
    query = {"series": "cublas:f16", "vary": "N", "m": str(SLOW), "spacing": "A list"}
    card = jobs(open_page("throughput", sizes="1", **query))[0].run.conditions.card
    with held_once_free(card.uuid):
        tabs = {n: start_page("throughput", sizes=f"{n},{n + 1}", **query) for n in (8, 16, 24, 32, 40)}
        until(lambda: all(jobs(tab)[0].waiting for tab in tabs.values()))
        assert all("Waiting: " in words(tab.run().caption) for tab in tabs.values())
        assert "Stopped" in words(settle(button(tabs.pop(40), "Stop").click().run()).caption)
    for n, tab in tabs.items():
        assert verdict(settle(tab)) and [timing.gemm.n for timing in jobs(tab)[0].run.results] == [n, n + 1]
    if beside:
        assert "77,77,77" in beside.communicate(timeout=60)[0]

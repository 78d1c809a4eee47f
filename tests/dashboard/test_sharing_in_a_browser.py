"""Downloading a report, reopening a link and uploading files."""

import codecs

import pytest

from gemmscope.runs import report, saved, store
from tests.dashboard.driving import serve, wait_until_drawn
from tests.example_runs import HOSTILE, sweep, with_hostile_names
from tests.program.read.writing import api_call, lt_call

pytestmark = pytest.mark.browser
expect = pytest.importorskip("playwright.sync_api").expect


@pytest.fixture
def empty_server(tmp_path):
    with serve("app.py", tmp_path / "data", CUDA_VISIBLE_DEVICES="") as url:
        yield url


def upload(tab, **files):
    chosen = [{"name": name, "mimeType": "application/json", "buffer": content} for name, content in files.items()]
    tab.locator("input[type=file]").set_input_files(chosen)


def export(tab, label):
    if not tab.get_by_role("button", name="Run (JSON)").is_visible():
        tab.get_by_role("button", name="Export").click()
    tab.get_by_role("button", name=label).click()


def download(tab, label, path):
    with tab.expect_download() as started:
        export(tab, label)
    started.value.save_as(path)
    return path


def test_a_log_is_uploaded_measured_and_reopened_by_its_link(fake_gpu_server, tab, tmp_path):
    tab.goto(f"{fake_gpu_server}/throughput?view=Own+shapes&origin=File")
    tab.get_by_text("Choose a file on the left").wait_for()
    tab.get_by_text("Measured here").wait_for()
    upload(tab, **{"train.log": (api_call(m=1001) * 3 + lt_call()).encode()})
    expect(tab.get_by_text("2 distinct shapes in 4 calls")).to_be_visible()
    verdict = tab.locator("h4")
    expect(verdict).to_contain_text("that 2 shapes take")
    wait_until_drawn(tab)
    said = verdict.inner_text()
    export(tab, "Save to Runs")
    link = tab.locator("code", has_text="?run=").inner_text()
    measured = download(tab, "Run (JSON)", tmp_path / "measured.json")

    other = tab.context.new_page()
    other.goto(link)
    expect(other.get_by_text("Nothing is measured now")).to_be_visible()
    expect(other.locator("h4")).to_have_text(said)
    assert download(other, "Run (JSON)", tmp_path / "linked.json").read_bytes() == measured.read_bytes()
    assert download(other, "Table (CSV)", tmp_path / "table.csv").read_text().count("\n") == 3
    assert (tmp_path / "table.csv").read_bytes().startswith(codecs.BOM_UTF8)


def test_a_download_while_measuring_gives_the_run_on_screen(fake_gpu_server, tab, tmp_path):
    tab.goto(f"{fake_gpu_server}/?m=640")
    tab.get_by_text("Measured here").wait_for()
    tab.get_by_text("Live", exact=True).click()
    tab.get_by_text("Live: this frame").wait_for()
    for attempt in range(12):
        run = store.load(download(tab, "Run (JSON)", tmp_path / f"{attempt}.json"))
        assert run.results and run.spec.streams[0].gemm.m == 640


def test_a_downloaded_report_draws_offline(recorded_server, tab, tmp_path):
    tab.goto(recorded_server)
    said = tab.locator("h4").first.inner_text()
    path = download(tab, "Report (HTML)", tmp_path / "report.html")
    tab.goto("about:blank")
    requests = []
    tab.on("request", lambda request: requests.append(request.url))
    tab.context.set_offline(True)
    tab.goto(path.as_uri())
    expect(tab.locator("h1")).to_have_text(said)
    expect(tab.locator(".js-plotly-plot .main-svg").first).to_be_visible()
    assert requests == [path.as_uri()]


def test_a_run_is_uploaded_named_opened_and_deleted(empty_server, tab):
    def tick_the_first_row():
        grid = tab.locator("[data-testid=stDataFrame]").first
        # The grid is a canvas, which takes clicks once it has rows.
        grid.locator("td").first.wait_for(state="attached")
        grid.hover(position={"x": 16, "y": 52})
        grid.click(position={"x": 16, "y": 52}, delay=100)
        expect(tab.get_by_role("button", name="Open run")).to_be_enabled()

    tab.goto(f"{empty_server}/runs")
    upload(tab, **{"good.json": store.dumps(sweep()), "bad.json": b"{"})
    expect(tab.get_by_text("Added good.json")).to_be_visible()
    expect(tab.get_by_text("bad.json was not added: it is damaged")).to_be_visible()
    tick_the_first_row()
    tab.get_by_role("button", name="Name").click()
    tab.get_by_role("textbox", name="Name").fill("last week")
    tab.keyboard.press("Enter")
    expect(tab.locator("td", has_text="last week")).to_be_attached()
    tab.keyboard.press("Escape")
    upload(tab, **{"again.json": store.dumps(sweep(name="the file's name"))})
    expect(tab.get_by_text("Added again.json")).to_be_visible()
    expect(tab.get_by_text("Nothing is measured now")).to_contain_text("last week")
    tab.get_by_role("button", name="Close this run").click()
    expect(tab.get_by_text("1 saved run")).to_be_visible()
    tick_the_first_row()
    tab.get_by_role("button", name="Delete").click()
    tab.get_by_role("button", name="Delete 1 run for good").click()
    expect(tab.get_by_text("No run is saved yet")).to_be_visible()


def test_names_stay_text_on_a_page_and_in_a_report(fake_gpu_server, tab, tmp_path):
    run = with_hostile_names()
    tab.goto(f"{fake_gpu_server}/runs")
    upload(tab, **{"hostile.json": store.dumps(run)})
    expect(tab.get_by_text("Added hostile.json")).to_be_visible()
    (tmp_path / "report.html").write_text(report.of_run(run).html, encoding="utf-8")
    for url in (f"{fake_gpu_server}/throughput?run={saved.id_of(run)}", (tmp_path / "report.html").as_uri()):
        tab.goto(url)
        expect(tab.locator(".js-plotly-plot").first).to_contain_text("<b>e</b>")
        expect(tab.locator("h1, h4")).to_contain_text(HOSTILE)
        assert tab.locator("img[src=x], a[href=b]").count() == 0 and not tab.evaluate("window.hacked")

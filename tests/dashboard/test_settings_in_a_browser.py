"""Controls, the address and results race each other only in a browser, against a worker that takes its time."""

import os
import random
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.dashboard.driving import SlowLine, wait_until_drawn

pytestmark = pytest.mark.browser
expect = pytest.importorskip("playwright.sync_api").expect

TRIES = int(os.environ.get("GEMMSCOPE_TEST_TYPING_TRIES", "10"))


def entry(tab, axis):
    return tab.get_by_role("spinbutton", name=axis, exact=True)


def type_sizes(tab, sizes, delay_ms=60):
    entry(tab, "M").click()
    tab.keyboard.press("Control+A")
    for size in sizes:
        tab.keyboard.type(str(size), delay=delay_ms)
        tab.keyboard.press("Tab")


def expect_everywhere(tab, m, n, k):
    """In the measured run's command, the controls and the address."""
    size = m if m == n == k else f"{m}x{n}x{k}"
    expect(tab.locator(".stMain code").first).to_contain_text(f":{size} ")
    for axis, typed in zip("MNK", (m, n, k), strict=True):
        # Where the run stays the same, its command does not tell that the server has answered.
        expect(entry(tab, axis)).to_have_value(str(typed))
    tab.wait_for_function(
        "want => [...'mnk'].every((axis, at) => (new URLSearchParams(location.search).get(axis) ?? 4096) == want[at])",
        arg=[m, n, k],
    )


def test_typed_sizes_reach_the_page_the_address_and_the_run(fake_gpu_server, tab):
    tab.goto(f"{fake_gpu_server}/?tab=conditions")
    expect_everywhere(tab, 4096, 4096, 4096)
    chance = random.Random(0)
    for _ in range(TRIES):
        # The last try's other sizes are still being measured.
        sizes = [chance.randint(10, 800) * chance.choice((1, 10)) for _ in "mnk"]
        type_sizes(tab, sizes, chance.choice((20, 60, 120)))
        expect_everywhere(tab, *sizes)


def test_the_slider_and_a_preset_replace_what_was_typed_and_the_wheel_does_not(fake_gpu_server, tab):
    tab.goto(f"{fake_gpu_server}/?tab=conditions")
    expect_everywhere(tab, 4096, 4096, 4096)
    type_sizes(tab, (1000, 1100, 900))
    tab.get_by_role("slider").press("ArrowRight")
    expect_everywhere(tab, 1536, 1536, 1536)
    type_sizes(tab, (300, 200, 100))
    tab.get_by_role("button", name="A small pair").click()
    expect_everywhere(tab, 128, 128, 512)
    entry(tab, "M").click()
    tab.mouse.wheel(0, 120)
    expect(entry(tab, "M")).not_to_be_focused()
    assert entry(tab, "M").input_value() == "128"
    # In one turn of the event loop, so that the size and the press reach the server together.
    entry(tab, "K").evaluate(
        """box => {
            box.value = 999;
            box.dispatchEvent(new Event("change"));
            [...document.querySelectorAll("button")].find(button => button.innerText === "A small pair").click();
        }"""
    )
    expect_everywhere(tab, 128, 128, 512)


def test_a_size_typed_just_before_one_size_is_switched_off_reaches_both_streams(fake_gpu_server, tab):
    tab.goto(f"{fake_gpu_server}/?tab=conditions")
    expect_everywhere(tab, 4096, 4096, 4096)
    entry(tab, "K").fill("96")
    tab.get_by_text("One size").click()
    expect(tab.locator(".stMain code").first).to_contain_text("wgmma:f16:4096x4096x96 simt:f32:4096x4096x96")


def test_back_and_forward_give_each_entrys_settings(fake_gpu_server, tab):
    tab.goto(f"{fake_gpu_server}/?tab=conditions&b_dtype=f64")
    expect_everywhere(tab, 4096, 4096, 4096)
    type_sizes(tab, (300, 200, 100))
    expect_everywhere(tab, 300, 200, 100)
    tab.get_by_role("link", name="Math modes").click()
    tab.get_by_role("tab", name="SASS").wait_for()
    tab.get_by_role("tab", name="Conditions").click()
    expect_everywhere(tab, 4096, 4096, 4096)
    type_sizes(tab, (64, 32, 16))
    expect_everywhere(tab, 64, 32, 16)
    tab.get_by_role("link", name="Overlap").click()
    expect_everywhere(tab, 300, 200, 100)
    type_sizes(tab, (50, 60, 70))
    expect_everywhere(tab, 50, 60, 70)
    tab.go_back()
    expect_everywhere(tab, 64, 32, 16)
    tab.go_back()
    expect_everywhere(tab, 300, 200, 100)
    assert dict(parse_qsl(urlsplit(tab.url).query))["b_dtype"] == "f64"
    tab.go_forward()
    tab.go_forward()
    expect_everywhere(tab, 50, 60, 70)
    # A second press may come before the page of the first has been drawn.
    for pause_ms in (0, 30, 100):
        for step, sizes in ((-1, (300, 200, 100)), (1, (50, 60, 70))):
            again = f"setTimeout(() => history.go({step}), {pause_ms})"
            tab.evaluate(f"addEventListener('popstate', () => {again}, {{once: true}}); history.go({step})")
            expect_everywhere(tab, *sizes)


@pytest.mark.parametrize("lost_reports", [0, 1])
def test_back_leaves_find_the_best(fake_gpu_server, tab, lost_reports):
    tab.goto(fake_gpu_server)
    tab.get_by_role("tab", name="Find the best").click()
    tab.wait_for_url("**/?view=best")
    tab.evaluate(
        """lost => {
            let report = gemmscopeAddress.report;
            const get = () => (lost-- > 0 ? () => {} : report);
            Object.defineProperty(gemmscopeAddress, "report", {get, set: (latest) => (report = latest)});
        }""",
        lost_reports,
    )
    tab.go_back()
    expect(tab.get_by_role("tab", name="Counters")).to_be_visible()


@pytest.mark.parametrize("origin", ["Paste", "File"])
def test_shapes_outlast_a_visit_to_another_page(fake_gpu_server, tab, origin):
    table = "m,n,k\n1001,512,64\n64,64,64"
    tab.goto(f"{fake_gpu_server}/throughput?view=Own+shapes&origin={origin}")
    tab.get_by_text("Measured here").wait_for()
    if origin == "Paste":
        tab.get_by_role("textbox").fill(table)
        tab.keyboard.press("Control+Enter")
    else:
        tab.set_input_files("input[type=file]", {"name": "mine.csv", "mimeType": "text/csv", "buffer": table.encode()})
    wait_until_drawn(tab)
    said = tab.locator("h4").inner_text()
    for come_back in (tab.go_back, tab.get_by_role("link", name="Throughput").click):
        tab.get_by_role("link", name="Runs").click()
        expect(tab.get_by_text("Add run files")).to_be_visible()
        come_back()
        expect(tab.locator("h4")).to_have_text(said)


def test_a_tab_that_is_clicked_before_the_last_one_has_come_opens(recorded_server, tab):
    line = SlowLine(tab)
    tab.goto(recorded_server)
    wait_until_drawn(tab)
    with line.stalled(tab.get_by_role("tab", name="Table").click):
        tab.get_by_role("tab", name="Conditions").click()
    tab.get_by_text("The command that repeats this").wait_for()
    expect(tab.get_by_role("tab", selected=True)).to_have_text("Conditions")
    tab.wait_for_url("**/?tab=conditions")

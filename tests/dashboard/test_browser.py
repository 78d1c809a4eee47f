"""What only a browser shows: the layout, the pictures, the zoom, and Live."""

import pytest
from PIL import Image

from tests.dashboard.driving import PAGES, open_page, open_tab, sent_to, wait_until_drawn

pytestmark = pytest.mark.browser
expect = pytest.importorskip("playwright.sync_api").expect


def plots_of(tab, url):
    tab.goto(url)
    wait_until_drawn(tab)
    return tab.locator(".gemmscope-plot").all()


def test_every_page_fits_one_screen_and_asks_no_other_server_for_anything(recorded_server, tab):
    requests = []
    tab.on("request", lambda request: requests.append(request.url))
    for path in PAGES.values():
        tab.set_viewport_size({"width": 1440, "height": 900})
        plots_of(tab, f"{recorded_server}/{path}")
        expect(tab.locator("h4")).to_have_count(1)
        assert tab.locator(".gemmscope-headlines > div").count() in (3, 4), path
        assert "NVIDIA H" in tab.locator(".st-key-toolbar").inner_text(), path
        assert tab.evaluate("document.querySelector('.stMain').scrollHeight") <= 900, path
        tab.set_viewport_size({"width": 1024, "height": 768})
        tab.wait_for_function(
            "[...document.querySelectorAll('.main-svg')].every(plot => plot.getBoundingClientRect().right <= 1024)"
        )
    # The last page compares runs, and its open list shows their whole titles.
    tab.get_by_role("combobox").first.click()
    tab.get_by_role("option").first.wait_for()
    parts = "[...document.querySelectorAll('[role=option], [role=option] *')]"
    # It is the final widths that count, however long a busy machine takes to lay them out.
    tab.wait_for_function(f"{parts}.every(part => part.scrollWidth <= part.clientWidth + 1)")
    assert [url for url in requests if not url.startswith((recorded_server, "blob:", "data:"))] == []


def test_the_summary_image_is_saved_and_copied_and_a_chart_is_saved_alone(recorded_server, tab):
    tab.context.grant_permissions(["clipboard-read", "clipboard-write"])
    tab.emulate_media(color_scheme="dark")
    plots_of(tab, recorded_server)
    pictures = {}
    for label in ("Save image", "PNG"):
        with tab.expect_download() as download:
            tab.get_by_role("button", name=label).first.click()
        picture = pictures[label] = Image.open(download.value.path()).convert("RGBA")
        assert picture.getchannel("A").getextrema() == (255, 255) and picture.getpixel((1, 1))[0] == 255
        assert (213, 94, 0, 255) in (colour for _, colour in picture.getcolors(2**20)), "no tensor-core bar"
    assert pictures["Save image"].size == (1600, 900)
    copy = tab.get_by_role("button", name="Copy image")
    # The button says how it went for a moment only.
    copy.evaluate(
        "copy => new MutationObserver(() => (window.said ??= copy.innerText)).observe(copy, {childList: true})"
    )
    copy.click()
    assert tab.wait_for_function("window.said").json_value() == "Copied"
    copied = """async () => {
        const [item] = await navigator.clipboard.read();
        const picture = await createImageBitmap(await item.getType("image/png"));
        return [picture.width, picture.height];
    }"""
    assert tab.evaluate(copied) == [1600, 900]


def test_live_redraws_and_keeps_the_zoom(fake_gpu_server, tab):
    timeline = plots_of(tab, fake_gpu_server)[0]
    tab.get_by_text("Live", exact=True).click()
    frames = "[...document.querySelectorAll('.gemmscope-plot')].find(plot => plot.layout?.yaxis3)?.data[0].x.length"
    tab.wait_for_function(f"{frames} >= 2")
    area = timeline.locator(".nsewdrag").bounding_box()
    tab.mouse.move(area["x"] + 100, area["y"] + 20)
    tab.mouse.down()
    tab.mouse.move(area["x"] + 300, area["y"] + 20, steps=2)
    seen = tab.evaluate(frames)
    tab.wait_for_function(f"{frames} >= {seen + 2}")
    tab.mouse.up()
    # A zoom that was lost never comes, so this needs no limit of its own.
    tab.wait_for_function("document.querySelector('.gemmscope-plot').layout.xaxis.range[0] > 0")
    zoom, seen = timeline.evaluate("plot => plot.layout.xaxis.range"), tab.evaluate(frames)
    tab.wait_for_function(f"{frames} >= {seen + 4}")
    assert timeline.evaluate("plot => plot.layout.xaxis.range") == zoom


def test_a_zoom_into_the_sm_view_is_drawn_finer_and_kept(tab, fake_gpu_server):
    tab.goto(f"{fake_gpu_server}/?tab=sm-view")
    wait_until_drawn(tab)
    plot = tab.locator(".js-plotly-plot")
    whole_us = plot.evaluate("plot => plot.layout.xaxis.range[1]")
    box = plot.locator(".nsewdrag").first.bounding_box()
    tab.mouse.move(box["x"] + 300, box["y"] + 50)
    tab.mouse.down()
    tab.mouse.move(box["x"] + 400, box["y"] + 50, steps=5)
    tab.mouse.up()
    finer = "plot => plot._fullData.find(trace => trace.type == 'heatmap').x.length > 1500"
    tab.wait_for_function(finer, arg=plot.element_handle())
    start_us, end_us = plot.evaluate("plot => plot.layout.xaxis.range")
    assert 0 < start_us < end_us < start_us + whole_us / 5


def test_a_drawing_that_the_browser_gets_to_late_does_not_replace_a_newer_one(no_gpu, tab):
    app = open_page("overlap")
    older, newer = sent_to(app, "tabs"), sent_to(open_tab(app, "Table"), "tabs")
    assert sent_to(app.run(), "tabs") == newer
    (code,) = (part.proto.js_content for part in app.get("bidi_component") if "tabs" in part.proto.component_name)
    tab.set_content("<div data-root></div>")
    tab.evaluate(
        """async ([code, drawings]) => {
            const script = await import(`data:text/javascript,${encodeURIComponent(code)}`);
            for (const data of drawings) script.default({data, parentElement: document.body});
        }""",
        [code, [newer, older]],
    )
    assert tab.get_by_role("tab", selected=True).inner_text() == "Table"

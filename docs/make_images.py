"""Draws docs/images/ from the recorded runs: `python -m docs.make_images`. Needs the test extra and Chromium.

With a folder as its argument, it saves there every page at two screen sizes, and each page's summary image.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Page, expect, sync_playwright

from tests.dashboard.driving import PAGES, serve, wait_until_drawn

IMAGES = Path(__file__).with_name("images")
SCREENS = ((1440, 900), (1024, 768))
# For a picture of another chart than the run's main one.
TABS = {"overlap-sharing-apart": "sm-budget"}


def visit(tab: Page, url: str, size: tuple[int, int] = SCREENS[0]) -> None:
    tab.set_viewport_size({"width": size[0], "height": size[1]})
    tab.goto(url)
    wait_until_drawn(tab)
    # Streamlit shows a placeholder until a control's script has loaded.
    expect(tab.get_by_test_id("stSkeleton")).to_have_count(0, timeout=60_000)


def save_summary(tab: Page, path: Path) -> None:
    with tab.expect_download() as download:
        tab.get_by_role("button", name="Save image").click()
    download.value.save_as(path)


def draw_docs(tab: Page, url: str) -> None:
    """Each picture but the dashboard's is the summary image of the recorded run of its name."""
    for path in sorted(IMAGES.glob("*.png")):
        if path.stem == "dashboard":
            visit(tab, url)
            tab.screenshot(path=path)
        else:
            visit(tab, f"{url}/runs?run={path.stem}&tab={TABS.get(path.stem, 'main')}")
            save_summary(tab, path)


def draw_pages(tab: Page, url: str, folder: Path) -> None:
    for name, address in PAGES.items():
        for size in SCREENS:
            visit(tab, f"{url}/{address}", size)
            tab.screenshot(path=folder / f"{name}-{size[0]}.png")
        save_summary(tab, folder / f"{name}-summary.png")


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as data,
        serve("app.py", data, CUDA_VISIBLE_DEVICES="") as url,
        sync_playwright() as playwright,
    ):
        tab = playwright.chromium.launch(
            executable_path=shutil.which("chromium-headless-shell") or shutil.which("chromium")
        ).new_page()
        tab.set_default_timeout(120_000)
        if sys.argv[1:]:
            draw_pages(tab, url, Path(sys.argv[1]))
        else:
            draw_docs(tab, url)


if __name__ == "__main__":
    main()

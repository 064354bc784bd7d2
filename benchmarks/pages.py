"""The app in Chromium: start-up, and the time from a click on an image to the paint."""

import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from statistics import median

import psutil
from playwright.sync_api import Locator, Page, sync_playwright

from .rows import Row
from .serving import APP, chromium, serve
from .timing import timed

PAGES = sorted(path.stem for path in (APP.parent / "pages").glob("*.py"))

# Milliseconds from a click to the first paint after a heading or the chosen picture changes, and the rerun ends.
CLICK_TO_PAINT = """async (target) => {
    const [root, app] = [target.getRootNode(), document.querySelector("[data-test-script-state]")];
    const shown = () => [...document.querySelectorAll("h3"), ...root.querySelectorAll("[aria-pressed=true] > img")]
        .map((node) => node.alt ?? node.textContent).join();
    const [before, began] = [shown(), performance.now()];
    target.dispatchEvent(new MouseEvent("click", {bubbles: true, composed: true}));
    while (shown() === before || app.dataset.testScriptState !== "notRunning") {
        if (performance.now() > began + 60000) throw new Error("The click changed nothing.");
        await new Promise((next) => setTimeout(next, 2));
    }
    await new Promise((next) => requestAnimationFrame(() => setTimeout(next)));
    return performance.now() - began;
}"""


def measure(options: Namespace) -> Iterator[Row]:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium()).new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(300_000)
        imports = timed(lambda: subprocess.run([sys.executable, "-c", "import streamlit, timm"], check=True)).seconds
        began = time.perf_counter()
        with serve() as address:
            page.goto(address)
            page.locator(".classes").wait_for()
            seconds, peak = time.perf_counter() - began, psutil.Process(address.process.pid).memory_info().rss
            yield Row("Start-up to the first picture", seconds, None, "Importing the libraries", imports, peak=peak)
            yield from (another_picture(page, address, name) for name in options.method or PAGES)


def another_picture(page: Page, address: str, name: str) -> Row:
    """Until the page shows its result, or the work on it. The first click brings a picture that is new there."""
    page.goto(f"{address}/{name.removeprefix('home')}")
    page.get_by_text("Do this in Python").wait_for()
    first, _, *again = clicks(
        page, [page.locator(".st-key-thumbs-image button, .st-key-thumbs-sample button").nth(n) for n in (2, 4) * 3][:5]
    )
    return Row(f"A click on a picture, {name}", median(again), first)


def clicks(page: Page, targets: list[Locator]) -> list[float]:
    times = []
    for target in targets:
        target.wait_for()
        page.wait_for_timeout(700)
        page.locator('[data-test-script-state="notRunning"]').wait_for()
        times.append(target.evaluate(CLICK_TO_PAINT) / 1000)
    return times

"""Driving the app's pages."""

import base64
import time

from playwright.sync_api import Page
from torch import Tensor

import viz

BUSY = '[role=progressbar], [data-test-script-state="running"], button:text-is("Pause"), .status:text("Connecting")'


def at_rest(page: Page) -> float:
    """Waits until the page has run and its work has ended, and returns when that was."""
    page.get_by_text("Do this in Python").wait_for()
    calm_since = time.perf_counter()
    while time.perf_counter() < calm_since + 0.6:  # a finished task reruns the page, which may start the next
        page.wait_for_timeout(100)
        if page.locator(BUSY).count():
            calm_since = time.perf_counter()
    return calm_since


def read_canvas(page: Page) -> Tensor:
    url = page.get_by_label("The result").evaluate("canvas => canvas.toDataURL()")
    return viz.load_image(base64.b64decode(url.split(",")[1]))

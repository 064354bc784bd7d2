"""Twenty visitors at once, each with a private picture, who wander, drag, switch models and refresh."""

import argparse
import asyncio
import random
import re
import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import psutil
from playwright.async_api import Browser, Error, Page, async_playwright

import viz
from ui.jobs import RELEASE_AFTER

from .rows import line
from .serving import Address, chromium, serve

COLUMNS = ("What", "Result")
LIGHT = ["", "filters", "activations", "saliency", "guided", "architecture"]
RUNS = ["style?size=256&model=vgg16", "dream?dream_size=256", "maximise?ideal_size=128", "occlusion?window=48"]
PATIENCE = 180_000  # milliseconds


@dataclass
class Log:
    faults: list[str] = field(default_factory=list)
    light: list[float] = field(default_factory=list)  # seconds from a click to the light page's end
    first_steps: list[float] = field(default_factory=list)  # seconds from opening a run to its first step
    megabytes: list[int] = field(default_factory=list)
    visits: int = 0


def measure(options: argparse.Namespace) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as home, serve(XDG_DATA_HOME=home) as address, ThreadPoolExecutor(1) as pool:
        log = pool.submit(asyncio.run, _crowd(address, options.tabs, 60 * options.minutes)).result()
        time.sleep(1.5 * RELEASE_AFTER)
        after = _megabytes(address)
    yield line(f"Faults in {log.visits} visits by {options.tabs} tabs", f"{len(log.faults)} {log.faults[:5] or ''}")
    for name, times in (("A light page's rerun", log.light), ("From opening a run to its first step", log.first_steps)):
        yield line(name, f"Median {statistics.median(times):.1f} s, worst {max(times):.1f} s")
    yield line("The server's memory each minute", f"{', '.join(f'{mb / 1000:.1f}' for mb in log.megabytes)} GB")
    yield line(f"{1.5 * RELEASE_AFTER:.0f} s after the last tab", f"{after / 1000:.1f} GB")


def _megabytes(address: Address) -> int:
    return psutil.Process(address.process.pid).memory_info().rss // 10**6


async def _crowd(address: Address, tabs: int, seconds: float) -> Log:
    log = Log()
    async with async_playwright() as playwright:
        browser, end = await playwright.chromium.launch(executable_path=chromium()), time.monotonic() + seconds
        visitors = asyncio.gather(*(_visitor(browser, address, n, end, log) for n in range(tabs)))
        while (await asyncio.wait([visitors], timeout=60))[1]:
            log.megabytes.append(_megabytes(address))
        visitors.result()
    return log


async def _visitor(browser: Browser, address: str, n: int, end: float, log: Log) -> None:
    dice, page = random.Random(n), await browser.new_page(viewport={"width": 1100, "height": 700})
    page.set_default_timeout(PATIENCE)
    page.on("pageerror", lambda error: log.faults.append(f"script: {error}"))
    await asyncio.sleep(4 * n)
    file = viz.encode(viz.sample("coffee").roll(17 * n, 2), "JPEG")
    await page.goto(f"{address}/filters")
    await _settled(page)
    await page.locator("input[type=file]").first.set_input_files(
        {"name": f"private-{n}.jpg", "mimeType": "image/jpeg", "buffer": file}
    )
    await page.wait_for_url(re.compile("image=upload"))
    while time.monotonic() < end:
        path = dice.choice(RUNS if n % 4 == 0 else LIGHT)
        try:
            began = time.monotonic()
            await page.goto(f"{address}/{path}{'&' if '?' in path else '?'}image={viz.digest_of(file)}")
            await _settled(page)
            await (_steer(page, dice, began, log) if path in RUNS[:3] else _click(page, path, log))
            log.visits += 1
            await page.locator(f'button[title="private-{n}.jpg"]').wait_for()  # components mount after the page's end
            titles = await page.locator("button[title^=private-]").evaluate_all(
                "nodes => nodes.map((node) => node.title)"
            )
            errors = await page.locator(
                '[data-testid="stException"], [data-testid="stAlertContentError"]'
            ).all_inner_texts()
            log.faults += errors + [f"visitor {n} sees {titles}"] * (titles != [f"private-{n}.jpg"])
        except Error as error:
            log.faults.append(f"{path}: {error.message[:160]}")
        await asyncio.sleep(min(dice.uniform(30, 70), max(0, end - time.monotonic())))  # they read the page
    await page.context.close()


async def _settled(page: Page) -> None:
    await page.get_by_text("Do this in Python").wait_for()
    await page.locator('[data-test-script-state="notRunning"]').wait_for()


async def _click(page: Page, path: str, log: Log) -> None:
    await page.get_by_text("Keep the whole picture").click()
    began = time.monotonic()
    await page.wait_for_url(lambda url: "whole=True" in url)  # the link is written at the end of the rerun
    log.light += [time.monotonic() - began] * (path in LIGHT)


async def _steer(page: Page, dice: random.Random, began: float, log: Log) -> None:
    await page.locator(".status").filter(has_text=re.compile("Step|Finished")).wait_for()
    log.first_steps.append(time.monotonic() - began)
    for _ in range(12):
        await page.locator(".sliders input").first.press(dice.choice(["Home", "End", "PageUp", "PageDown"]))
    if dice.random() < 0.5:
        await page.get_by_role("combobox", name="Model").first.fill("ResNet-50")
        await page.get_by_role("option", name="ResNet-50", exact=True).click()
        await page.wait_for_url(lambda url: "resnet50" in url)
    else:
        await page.reload()
    await _settled(page)

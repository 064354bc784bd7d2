"""The main interactions in Chromium: the first styled image, slider previews, exploring layers and the live camera."""

import contextlib
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

from playwright.sync_api import Browser, Page, sync_playwright

import models
import viz

from .browsing import read_canvas
from .rows import Row, goal
from .serving import APP, chromium, serve

STYLE_LINKS = ["image=cat&style=swirls", "image=temple&style=woodcut"]
SLIDERS = {"style": "Style weight", "dream": "Strength"}
EXPLORED_LAYERS = {
    "resnet18": ["layer1.0", "layer3.0", "conv1", "layer4.0", "layer2.0"],
    "resnet50": ["layer1.0", "layer3.0", "conv1", "layer2.0", "layer4.0"],
    "vgg16": ["conv1_2", "relu2_2", "relu3_3", "relu5_1", "relu4_1"],
}

# Each script returns seconds. `painted` resolves after the next frame has been rendered.
HELPERS = """
const painted = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
const waitUntil = async (condition) => { while (!condition()) await new Promise((resolve) => setTimeout(resolve, 2)); };
const startTime = performance.now();
const getSeconds = () => (performance.now() - startTime) / 1000;
"""
TIME_EXPLORER_EVENT = f"""async (target, [type, fraction]) => {{
    const root = target.getRootNode();
    const getText = () => root.querySelector(".columns").textContent;
    const before = getText();
    const box = target.getBoundingClientRect();
    const position = {{clientX: box.left + fraction * box.width, clientY: box.top + fraction * box.height}};
    {HELPERS}
    target.dispatchEvent(new PointerEvent(type, {{bubbles: true, ...position}}));
    await waitUntil(() => getText() !== before || getSeconds() > 5);
    await new Promise((resolve) => Object.assign(new Image(), {{
        onload: resolve, src: root.querySelector(".scroll").style.getPropertyValue("--sheet").slice(4, -1)}}));
    await painted();
    return getSeconds();
}}"""
TIME_DRAG = f"""async (slider) => {{
    {HELPERS}
    const times = [];
    for (let index = 0; index < 120; index++) {{
        const before = getSeconds();
        slider.value = slider.max * (0.5 + 0.5 * Math.sin(index / 8));
        slider.dispatchEvent(new Event("input"));
        await painted();
        times.push(getSeconds() - before);
    }}
    return times;
}}"""
TIME_CAMERA_FRAMES = f"""async (photo) => {{
    {HELPERS}
    let frameCount = 0;
    new MutationObserver(() => frameCount++).observe(photo, {{attributeFilter: ["src"]}});
    await new Promise((resolve) => setTimeout(resolve, 8000));
    return getSeconds() / frameCount;
}}"""
SET_SLIDER = """(slider, [fraction, type]) => {
    slider.value = fraction * slider.max;
    slider.dispatchEvent(new Event(type));
}"""


def measure(options: Namespace) -> Iterator[Row]:
    parts: dict[str, Callable[[Browser, Namespace], Iterator[Row]]] = {
        "opening": measure_opening,
        "sliders": measure_sliders,
        "exploring": measure_exploring,
    }
    with sync_playwright() as playwright:
        flags = ["--use-fake-device-for-media-stream=fps=30", "--use-fake-ui-for-media-stream"]
        browser = playwright.chromium.launch(executable_path=chromium(), args=flags)
        for name in options.method or parts:
            yield from parts[name](browser, options)


@contextlib.contextmanager
def open_app(browser: Browser, script: Path = APP) -> Iterator[tuple[Page, str]]:
    """Start a server and show its home page, which does not load VGG-16."""
    with (
        serve(script=script, cwd=script.parent) as address,
        browser.new_page(viewport={"width": 1440, "height": 900}) as page,
    ):
        page.set_default_timeout(300_000)
        page.goto(address)
        page.get_by_text("Do this in Python").wait_for()
        page.wait_for_timeout(3000)
        yield page, address


def measure_opening(browser: Browser, options: Namespace) -> Iterator[Row]:
    for link in STYLE_LINKS:
        ours, baseline = [], []
        for _ in range(options.repeats):
            ours.append(time_default_run(browser, APP, link))
            if options.baseline:
                baseline.append(time_default_run(browser, Path(options.baseline, "app.py").resolve(), link))
        first_image, total, loss = map(median, zip(*ours, strict=True))
        yield create_goal_row(f"Style page opened to a styled image, {link}", first_image, goal(3, 1))
        if not baseline:
            yield Row(f"Default style run, {link}", total, quality=f"Loss {loss}")
            continue
        baseline_first_image, baseline_total, baseline_loss = map(median, zip(*baseline, strict=True))
        quality = f"Loss {loss}; baseline {baseline_loss}, first styled at {baseline_first_image:.1f} s"
        yield Row(
            f"Default style run, {link}",
            total,
            None,
            "Baseline",
            baseline_total,
            2,
            None,
            quality,
            loss <= baseline_loss,
        )


def time_default_run(browser: Browser, script: Path, link: str) -> tuple[float, float, float]:
    """Return the seconds until the style loss has halved and until the run has finished, and the final loss."""
    with open_app(browser, script) as (page, address):
        page.goto(f"{address}/?{link}")
        page.get_by_text("Do this in Python").wait_for()
        page.wait_for_timeout(3000)
        card = page.locator('[class*="st-key-card-"]').filter(has_text="Style transfer")
        start_time = time.perf_counter()
        card.click()
        page.locator(".loss-style").evaluate(f"""async (loss) => {{
            {HELPERS}
            await waitUntil(() => loss.textContent);
            const firstLoss = Number(loss.textContent);
            await waitUntil(() => Number(loss.textContent) < firstLoss / 2);
        }}""")
        first_image_seconds = time.perf_counter() - start_time
        page.get_by_text("Finished after").wait_for()
        return first_image_seconds, time.perf_counter() - start_time, float(page.locator(".loss-total").inner_text())


def measure_sliders(browser: Browser, options: Namespace) -> Iterator[Row]:
    with open_app(browser) as (page, address):
        for name, label in SLIDERS.items():
            page.goto(f"{address}/{name}")
            page.locator(".status").filter(has_text="Step").wait_for()
            start_time = time.perf_counter()
            page.get_by_text("Finished after").wait_for()
            run_seconds = time.perf_counter() - start_time

            slider = page.get_by_label(label)
            frame_times = slider.evaluate(TIME_DRAG)  # Keyframes are being computed meanwhile.
            quality = f"{len(frame_times) / sum(frame_times):.0f} frames a second"
            yield create_goal_row(f"{label} dragged to a preview, slowest of 120", max(frame_times), 0.1, quality)

            previews = []
            for delay_seconds in (0, 6 * run_seconds):
                page.wait_for_timeout(1000 * delay_seconds)
                slider.evaluate(SET_SLIDER, [0.5, "input"])
                previews.append(read_canvas(page))
            start_time = time.perf_counter()
            slider.evaluate(SET_SLIDER, [0.5, "change"])
            page.get_by_text("Finished after").wait_for()
            seconds = time.perf_counter() - start_time
            early, late = (viz.psnr(viz.shrunk(image, 32), viz.shrunk(read_canvas(page), 32)) for image in previews)
            quality = f"Preview at 32 px: {early:.0f} dB at first, {late:.0f} dB with all keyframes"
            yield Row(
                f"{label} released to the refined image", seconds, None, "Default run", run_seconds, 2, None, quality
            )


def measure_exploring(browser: Browser, options: Namespace) -> Iterator[Row]:
    with open_app(browser) as (page, address):
        for model, layers in EXPLORED_LAYERS.items():
            page.goto(f"{address}/activations?model={model}")
            tiles = [page.locator("button.tile").nth(index) for index in range(1, 11)]
            events = {
                "Click on a new layer": [
                    (page.locator(f'g[aria-label="{name}"]').first, "click", 0.5) for name in layers
                ],
                "Click on a channel": [(tile, "click", 0.5) for tile in tiles[:5]],
                "Hover on a channel": [(tile, "pointermove", 0.5) for tile in tiles[5:]],
                "Click on a position": [(page.locator(".figure"), "click", index / 6) for index in range(1, 6)],
            }
            for action, targets in events.items():
                times = []
                for target, event_type, fraction in targets:
                    tiles[0].wait_for()
                    page.wait_for_timeout(700)
                    times.append(target.evaluate(TIME_EXPLORER_EVENT, [event_type, fraction]))
                goal_seconds = 0.15 if "layer" in action else 0.05
                quality = f"Slowest {1000 * max(times):.0f} ms"
                yield create_goal_row(f"{action}, {models.title(model)}", median(times), goal_seconds, quality)

        page.goto(f"{address}/activations?model=resnet18")
        page.get_by_role("button", name="Live camera").click()
        page.locator(".top-classes li").first.wait_for()
        seconds = page.locator(".figure img").evaluate(TIME_CAMERA_FRAMES)
        yield create_goal_row("Live camera frame, ResNet-18", seconds, 0.2, f"{1 / seconds:.1f} frames a second")


def create_goal_row(work: str, seconds: float, goal_seconds: float, quality: str = "") -> Row:
    return Row(work, seconds, reference="Goal", theirs=goal_seconds, goal=1, quality=quality)

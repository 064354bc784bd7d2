"""Every feature through each interface, on a small and a large input."""

import contextlib
import io
import os
import shutil
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlencode

import psutil
from huggingface_hub.constants import HF_HOME
from playwright.sync_api import Page, sync_playwright

import cli
import models
import viz
from commands import techniques
from commands.context import Context

from .browsing import at_rest
from .rows import duration, gigabytes, line
from .serving import chromium, serve
from .timing import camera_photo, picture, timed

COLUMNS = ("Command", "Input", "Python, first", "Again", "Command line", "Its peak", "Page", "Page against command")
SIZED = "--size {side} --steps 20"
# A command's options, and its page where no recipe in a PNG leads there.
FEATURES = {
    "predict": ("", "?image={image}"),
    "layers": ("--model {model}", "architecture?model={model}"),
    "filters": ("--model {model} --layer layer3.0.conv2", ""),
    "activations": ("--model {model} --layer layer4", ""),
    "saliency": ("--model {model} --method smoothgrad", ""),
    "guided": ("--model {model}", ""),
    "occlusion": ("--model {model}", ""),
    "attention": ("", ""),
    "compare": ("", "compare?image={image}&methods=grad_cam,gradient"),
    "fool": ("--into airliner", ""),
    "maximize": ("--target flamingo " + SIZED, ""),
    "dream": (SIZED, ""),
    "invert": ("--steps 20", ""),
    "texture": ("--width {side} --height {side} --steps 10 --scale 0.4", ""),
    "stylize": ("--style woodcut " + SIZED, ""),
    "paint": ("--size {side}", ""),
    "embed": ("", "features?collection=folder"),
    "neighbours": ("--to cat", "neighbours?collection=folder"),
    "patches": ("", ""),
    "mistakes": ("", "mistakes?collection=folder"),
}
WHOLE_PICTURES = ("maximize", "dream", "invert", "texture", "stylize", "paint", "fool")


def measure(options: Namespace) -> Iterator[str]:
    os.environ["HF_HOME"], crops = HF_HOME, sorted(Path(options.folder or viz.sample_folder("crops")).glob("*/*"))
    source = options.image or "motorcycle"
    inputs = {
        "small": (picture(source, 640), crops[::10], {"side": 256, "model": "resnet18"}),
        "large": (camera_photo(source), crops, {"side": 640, "model": "resnet50"}),
    }
    with TemporaryDirectory() as home, serve(XDG_CACHE_HOME=home) as address, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium()).new_page()
        page.set_default_timeout(300_000)
        for size, (photo, files, fields) in inputs.items():
            place = Path(home, size)
            for file in files:
                (folder := place / "folder" / file.parent.name).mkdir(parents=True, exist_ok=True)
                shutil.copy(file, folder)
            (place / "photo.jpg").write_bytes(data := viz.encode(photo, "JPEG"))
            _hand_over(page, address, place)
            for name in options.method or FEATURES:
                flags, link = (text.format(image=viz.digest_of(data), **fields) for text in FEATURES[name])
                yield line(name, size, *_through_each(name, flags, link, place, page, address))


def _through_each(name: str, flags: str, link: str, place: Path, page: Page, address: str) -> Iterator[str]:
    command = cli.COMMANDS[name]
    source = [str(place / ("folder" if command.takes == "folder" else "photo.jpg"))] * bool(command.takes)
    out = place / f"{name}{command.suffix}"
    arguments = [name, *source, *flags.split(), *["--out", str(out)] * bool(command.suffix)]

    os.environ["XDG_CACHE_HOME"] = str(place / f"{name}-python")  # so that a folder is new to each interface
    context = Context(cli.parser().parse_args(arguments))
    context.net = _network(context.options.model)
    context.net.make_room()
    for _ in range(2):
        context.begin("".join(source), out)
        with contextlib.redirect_stdout(io.StringIO()):
            seconds = timed(partial(getattr(techniques, name), context)).seconds
        yield duration(seconds)

    os.environ["XDG_CACHE_HOME"] = str(place / f"{name}-command")
    began, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, cli.__file__, *arguments], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    if process.returncode:
        raise RuntimeError(f"convlens {name} failed.")
    yield from (duration(time.perf_counter() - began), gigabytes(peak))

    if not link and (recipe := viz.read_recipe(out.read_bytes())):
        settings = recipe.settings | recipe.inputs | {"model": recipe.model, "collection": "folder", "beside": False}
        link = f"{recipe.technique}?{urlencode(settings)}"
    began = time.perf_counter()
    page.goto(f"{address}/{link}")
    yield duration(at_rest(page) - began)
    if name not in WHOLE_PICTURES:
        yield ""
        return
    with page.expect_download() as started:
        page.get_by_role("button", name="Fooling picture" if name == "fool" else "Download PNG").click()
    likeness = viz.psnr(viz.load_image(started.value.path()), viz.load_image(out))
    yield "The same" if likeness > 60 else f"{likeness:.0f} dB"


@cache
def _network(name: str) -> viz.Network:
    return viz.Network(models.load(name))


def _hand_over(page: Page, address: str, place: Path) -> None:
    """Gives the browser's workspace the photo, in both pickers, and the folder."""
    for link in ("filters", "texture?model=lenet5&texture_steps=1&width=128&height=128"):
        page.goto(f"{address}/{link}")
        at_rest(page)
        page.locator("input[type=file]").first.set_input_files(place / "photo.jpg")
        page.wait_for_url(lambda url: "=upload-" in url)
    page.goto(f"{address}/mistakes?model=lenet5&collection=folder")
    page.get_by_role("textbox", name="Folder").fill(str(place / "folder"))
    page.keyboard.press("Enter")
    at_rest(page)

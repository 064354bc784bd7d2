"""A render at print size, and fast style transfer against optimising."""

import argparse
from collections.abc import Iterator
from functools import partial
from statistics import fmean

import models
import viz

from . import rows
from .rows import Row
from .timing import picture, timed


def measure(options: argparse.Namespace) -> Iterator[Row]:
    net = viz.Network(models.load("vgg16", classifier=False))
    for part, row in (("large", _large), ("fast", _fast)):
        if part in (options.method or [part]):
            yield from row(net, options)


def _large(net: viz.Network, options: argparse.Namespace) -> Iterator[Row]:
    on_gpu = net.device.type == "cuda"
    photo = viz.resize(picture(options.image or "motorcycle"), (2172, 2896))
    paint = partial(viz.stylize, net, photo, picture(options.style), style_weight=12, tv_weight=3, look="painterly")
    preview = paint(size=768 if on_gpu else 384, steps=250 if on_gpu else 60).result()
    run = paint(size=2896, start=preview, steps=options.steps)
    expected = viz.estimate(run)
    seconds, peak, large = timed(partial(viz.render, run, options.out))
    kept, limit = viz.psnr(viz.resize(large, (preview.shape[1], preview.shape[2])), preview), 4 if on_gpu else 3
    quality = (
        f"{kept:.0f} dB from its preview; estimated at {rows.duration(expected.seconds)}; "
        f"under {limit} GB: {'met' if peak < 1e9 * limit else '**missed**'}"
    )
    wish = {"reference": "Goal", "theirs": 30, "goal": 1} if on_gpu else {}
    yield Row(f"Style at 2896 × 2172, {run.steps} steps", seconds, peak=peak, quality=quality, **wish)  # type: ignore[arg-type]


def _fast(net: viz.Network, options: argparse.Namespace) -> Iterator[Row]:
    """The built-in crops come from the samples, so only --unseen gives photos that are new to it."""
    run = viz.train_style(net, viz.sample("swirls"), options.folder or viz.sample_folder("crops"))
    (seconds, peak, _), painter, found = timed(run.result), run.painter, []
    steps, weight = 500 if net.device.type == "cuda" else 100, painter.about["style_weight"]
    if options.out:
        painter.save(f"{options.out}/swirls.safetensors")
    yield Row(f"Training a fast style, {run.steps} steps", seconds, peak=peak)
    for photo in (picture(name, 384) for name in options.unseen or ["temple"]):
        quick = min((timed(partial(painter.paint, photo)) for _ in range(3)), key=lambda timing: timing.seconds)
        slow = timed(viz.stylize(net, photo, painter.style, 384, 1, weight, steps=steps).result)
        losses = [viz.style_loss(net, painter, one, photo) for one in (photo, quick.result, slow.result)]
        found.append([quick.seconds, slow.seconds, *losses])
    ours, theirs, before, painted, best = map(fmean, zip(*found, strict=True))
    quality = f"Loss {before:.2f} as a photo, {painted:.2f} painted, {best:.2f} optimised"
    yield Row("Painting 384 px with it", ours, None, "Optimising", theirs, 100, None, quality, painted < before / 2)

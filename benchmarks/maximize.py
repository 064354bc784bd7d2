"""Activation maximisation against lucent; and whether class pictures carry over to other networks."""

import copy
from argparse import Namespace
from collections.abc import Iterator

import torch
from lucent.optvis import objectives, param, render
from torch import Tensor

import models
import viz

from . import rows
from .rows import Row
from .timing import timed

LAYER, SIZE = "layer3", 224
JUDGES = ("resnet50", "vgg16", "inception_v3")
CLASSES = list(range(7, 1000, 100))


def measure(options: Namespace) -> Iterator[Row]:
    for part in options.method or ("one", "batch", "classes"):
        if part == "classes":
            yield from map(carried, options.model or ["resnet18"])
        else:
            yield against_lucent(1 if part == "one" else 64, options.repeats)


def against_lucent(count: int, repeats: int) -> Row:
    module = models.load("resnet18")
    net = viz.Network(module)
    stock, channels = copy.deepcopy(module).to(net.device).eval(), range(5, 5 + count)
    steps = 512 if net.device.type != "cpu" else 256 if count == 1 else 100

    def lucent() -> Tensor:
        torch.manual_seed(0)
        objective = objectives.Objective.sum([objectives.channel(LAYER, c, n) for n, c in enumerate(channels)])
        canvas = lambda: param.image(SIZE, batch=count)  # noqa: E731
        (images,) = render.render_vis(stock, objective, canvas, thresholds=(steps,), progress=False, show_image=False)
        return torch.from_numpy(images).permute(0, 3, 1, 2)

    def ours(steps: int) -> viz.Run:
        return viz.maximize(net, [viz.Unit(LAYER, c) for c in channels], SIZE, steps=steps)

    def loss(images: Tensor) -> Tensor:
        return -net.activations(images, [LAYER])[LAYER][range(count), channels].mean()

    repeats = repeats if count == 1 or net.device.type != "cpu" else 1
    found = rows.race(net, ours, lucent, loss, steps, repeats, shares=(1, 1.25, 1.5, 2))
    goal = rows.goal(3, 20 if count == 1 else 10)
    return Row(f"Maximising {count} of ResNet-18's {LAYER}", reference="lucent", goal=goal, **found)


def carried(maker: str) -> Row:
    seconds, peak, pictures = timed(viz.maximize(viz.Network(models.load(maker)), CLASSES).result)
    hits = []
    for name in JUDGES:
        judge = viz.Network(models.load(name))
        top_five = judge.logits(viz.resize(pictures, (judge.size, judge.size))).topk(5).indices
        hits.append(f"{(torch.tensor(CLASSES) == top_five.T).sum()} for {models.title(name)}")
    quality = f"In the top five: {', '.join(hits)}"
    return Row(f"{len(CLASSES)} class pictures of {models.title(maker)}", seconds, peak=peak, quality=quality)

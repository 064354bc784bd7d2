"""A long run, seen through to its end: what it will cost, and its stages on disk."""

import os
import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import torch
from torch import Tensor

from ..files import write_whole
from ..images.export import export
from ..images.sizes import resize
from ..network.network import Network
from ..network.tuned import descent_tunings
from ..notebook import displayed
from ..progress import Progress
from ..recipe import Recipe, with_recipe
from . import tiles
from .run import Run, Stage
from .starts import BYTES_PER_PIXEL

TILE_BYTES = 900 * 10**6  # of one tile's activations and the libraries, roughly


@dataclass(frozen=True)
class Estimate:
    seconds: float
    bytes: int


def estimate(run: Run) -> Estimate:
    """From timing a small pass through each stage's layers."""
    rates = {tuple(stage.layers): 0.0 for stage in run.stages if stage.layers}
    rates = {layers: _seconds_per_pixel(run.net, layers) for layers in rates}
    seconds = sum((stage.steps + 2) * _pixels(run, stage) * rates.get(tuple(stage.layers), 0) for stage in run.stages)
    return Estimate(seconds, TILE_BYTES + run.net.weight_bytes + BYTES_PER_PIXEL * run.start[..., 0, :, :].numel())


@displayed
def render(
    run: Run,
    folder: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    recipe: Recipe | None = None,
) -> Tensor:
    """`run.result()`, with each finished stage saved in `folder`. `progress` hears after every tile, and may raise."""
    ends = run.get_stage_ends()
    first_step = ends[0] - run.stages[0].steps
    costs = [cost for s in run.stages for cost in [_pixels(run, s) * max(1, len(s.layers)) ** 2] * s.steps]
    spent = list(accumulate(costs, initial=0))

    def report() -> None:
        if progress:
            progress(spent[min(run.step - first_step, len(costs))] / spent[-1], None)

    token = tiles.after_tile.set(report)
    try:
        for frame in run:
            if folder is not None and frame.step in ends:
                height, width = size = run.stages[ends.index(frame.step)].size
                png = export(resize(frame.image, size))
                try:
                    write_whole(Path(folder, f"{width}x{height}.png"), with_recipe(png, recipe) if recipe else png)
                except OSError as error:  # the work so far is worth more than its copy
                    warnings.warn(f"A stage could not be saved: {error.strerror}.", stacklevel=2)
            report()
    finally:
        tiles.after_tile.reset(token)
        run.release()
    if run.problem:
        raise ValueError(run.problem)
    return run.image


def _pixels(run: Run, stage: Stage) -> float:
    """That go through the network and back in one step. A tile has margins, and one more pass forward."""
    if not tiles.wanted(run.net, stage.layers, stage.size, run.start.shape):
        return stage.size[0] * stage.size[1]
    boxes = [box for box, _ in tiles.Tiles(run.net, stage.layers).boxes(stage.size)]
    return 1.5 * sum(len(range(stage.size[0])[down]) * len(range(stage.size[1])[across]) for down, across in boxes)


@torch.inference_mode(False)
@torch.enable_grad()
def _seconds_per_pixel(net: Network, layers: Sequence[str]) -> float:
    side = 1024 if net.device.type == "cuda" else 256
    height, width = net.input_size if net.fixed_for(layers) else (side, side)
    x = torch.full((1, 3, height, width), 0.5, device=net.device, requires_grad=True)
    for _ in range(3):  # the first two warm up
        began = time.perf_counter()
        maps = net.cut(layers, x.shape, descent_tunings(net.device)[0])(x).values()
        torch.autograd.grad([values.float().square().mean() for values in maps], x)[0].cpu()
    return (time.perf_counter() - began) / (height * width)

"""Opening a network: building its graph against loading its weights, and recognising a checkpoint."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import timm
import torch

import models
import viz

from . import rows
from .rows import Row
from .timing import timed


def measure(options: Namespace) -> Iterator[Row]:
    for name in options.model or ["resnet50", "vit_small_patch16_224"]:
        yield from _opening(name, options.repeats)


def _opening(name: str, repeats: int) -> Iterator[Row]:
    def ours() -> viz.Network:
        return viz.Network(models.load(name))

    def theirs() -> torch.nn.Module:
        return timm.create_model(str(models.CATALOGUE[name].source), pretrained=True)

    times, _, stock = rows.side_by_side(ours(), ours, theirs, repeats)
    yield Row(f"Loading {models.title(name)} as a `Network`", reference="timm's load alone", goal=0.33, **times)
    with TemporaryDirectory() as folder:
        torch.save(stock.state_dict(), path := Path(folder, "weights.pt"))
        seconds, peak, fits = timed(lambda: models.fits(models.read_checkpoint(path)))
    yield Row("Recognising its checkpoint", seconds, peak=peak, quality=f"As {fits[0].name}")

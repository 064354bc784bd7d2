"""Print sizes: the stages from a preview up to one."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ..checks import check_count
from ..images.sizes import fitted, resize
from ..network.network import Network
from . import tiles
from .starts import MAX_SIZE, MAX_TILED

DEEP_SIDE = 1100  # beyond it a style has given its shapes, and shallow layers add the strokes for far less work
HOLD = 3  # the composition's weight, in style weights
GROWTH = 2.05  # the most from one stage to the next
STEPS = {"cuda": 40, "cpu": 10}  # at each stage


def limit(net: Network, layers: Sequence[str]) -> int:
    return MAX_TILED if tiles.tileable(net, layers) else MAX_SIZE


def enlarged(preview: Tensor, photo: Tensor) -> Tensor:
    """The preview at the photo's size, with some of the detail that it was too small to hold."""
    size, small = (photo.shape[1], photo.shape[2]), (preview.shape[1], preview.shape[2])
    if max(abs(a - b) for a, b in zip(fitted(photo, max(small)), small, strict=True)) > 2 or max(small) > max(size):
        raise ValueError(f"`start` is {small[1]} × {small[0]} px. Give a result of this picture, smaller than `size`.")
    return resize(preview, size).add(photo - resize(resize(photo, small), size), alpha=0.5).clamp_(0, 1)


def schedule(
    net: Network, preview: Tensor, full: tuple[int, int], steps: int | None
) -> list[tuple[tuple[int, int], int]]:
    zoom = max(full) / max(preview.shape[1:])
    count = max(1, math.ceil(math.log(zoom, GROWTH)))
    steps = count * STEPS.get(net.device.type, STEPS["cpu"]) if steps is None else check_count(steps, "steps")
    count = min(count, steps)
    sizes = [
        (round(full[0] / zoom ** (n / count)), round(full[1] / zoom ** (n / count))) for n in reversed(range(count))
    ]
    return list(zip(sizes, map(len, torch.arange(steps).tensor_split(count)), strict=True))

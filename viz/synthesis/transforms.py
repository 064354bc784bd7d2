"""Transforms: what happens to the picture on its way to the network.

A pattern that must work wherever it is put cannot rely on the network's grid, and that removes most of the noise.
A transform takes its chance from `dice`, eight numbers in [-1, 1] that the run's seed throws anew for each step.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

Transform = Callable[[Tensor, Tensor], Tensor]  # (pictures (N, 3, H, W), dice) -> pictures
DICE = 8


@dataclass(frozen=True)
class Jitter:
    """Moves the picture by whole pixels, mirroring it at the border. Nothing is resampled."""

    pixels: float = 8
    wrap: bool = False  # instead, so that every pixel is seen at every step

    def __call__(self, images: Tensor, dice: Tensor) -> Tensor:
        for axis in (2, 3):  # `torch.roll` would need the shift as a Python number
            last = images.shape[axis] - 1
            shift = (dice[axis] * min(self.pixels, last)).round().long()
            places = torch.arange(last + 1, device=images.device) + shift
            images = images.index_select(axis, places % (last + 1) if self.wrap else last - (last - places.abs()).abs())
        return images


@dataclass(frozen=True)
class Affine:
    """Shifts, zooms and turns the picture in one resampling, mirroring it at the border."""

    shift: float = 8  # pixels, either way
    zoom: tuple[float, float] = (0.9, 1.1)
    degrees: float = 10  # either way
    pivot: tuple[float, float] = (0, 0)  # down and across, from -1 to 1
    size: tuple[int, int] | None = None  # of the result, if not the picture's

    def __call__(self, images: Tensor, dice: Tensor) -> Tensor:
        height, width = images.shape[2:]
        low, high = map(math.log, self.zoom)
        span, angle = torch.exp(-(low + high + dice[0] * (high - low)) / 2), dice[1] * math.radians(self.degrees)
        cos, sin = span * angle.cos(), span * angle.sin()

        rows, columns = (_centres(count, images.device) for count in self.size or (height, width))
        y, x = (rows[:, None] - self.pivot[0]) * height, (columns - self.pivot[1]) * width  # in half pixels
        down = (cos * y + sin * x + 2 * self.shift * dice[2]) / height + self.pivot[0]
        across = (cos * x - sin * y + 2 * self.shift * dice[3]) / width + self.pivot[1]
        grid = torch.stack([across, down], -1).expand(len(images), -1, -1, -1)
        return F.grid_sample(images, grid, padding_mode="reflection", align_corners=False)


def _centres(count: int, device: torch.device) -> Tensor:
    return torch.linspace(1 / count - 1, 1 - 1 / count, count, device=device)

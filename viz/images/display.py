"""Turning values into pictures: colour scales, and sheets of tiles."""

import io
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from PIL import Image, ImageColor
from plotly.colors import diverging, sequential
from torch import Tensor

from .colour import grey

PALETTES = {  # for values from zero, and for signed ones
    "warm": (sequential.Inferno, diverging.RdBu[::-1]),
    "cool": (sequential.Viridis, diverging.PRGn),
    "grey": (["#000000", "#ffffff"],) * 2,
}


@dataclass(frozen=True)
class Scale:
    """Values to colours that colour-blind people can tell apart: dark to bright, or blue through white to red."""

    low: float
    high: float
    palette: str | None = None  # a key of PALETTES

    @staticmethod
    def of(values: Tensor, share: float = 1, palette: str | None = None) -> "Scale":
        """From zero, or symmetric about it, wide enough for `share` of the values."""
        sizes = values.flatten().abs()
        top = float(sizes.max())
        if share < 1:
            top = float(sizes[:: len(sizes) // 100_000 | 1].quantile(share)) or top
        return Scale(-top if values.min() < 0 else 0, top, palette)

    @cached_property
    def colours(self) -> list[str]:
        return list(PALETTES[self.palette or "warm"][self.low < 0])

    def paint(self, values: Tensor) -> Tensor:
        """(..., h, w) -> (..., 3, h, w)"""
        return self._table()[self._levels(values).long()].movedim(-1, -3)

    def encode(self, values: Tensor) -> bytes:
        """A PNG of `paint(values)` for (h, w). With a palette it is several times quicker, and smaller."""
        picture, file = Image.fromarray(self._levels(values).byte().numpy()), io.BytesIO()
        picture.putpalette(self._table().mul(255).round().byte().numpy().tobytes())
        picture.save(file, "PNG", compress_level=1)
        return file.getvalue()

    def _table(self) -> Tensor:
        stops = torch.tensor([ImageColor.getrgb(colour) for colour in self.colours]).T / 255
        return F.interpolate(stops[None], 255, mode="linear", align_corners=True)[0].T

    def _levels(self, values: Tensor) -> Tensor:
        return ((values - self.low) / (self.high - self.low or 1)).nan_to_num_().clamp(0, 1).mul_(254).round_()

    def legend(self, caption: str) -> dict[str, Any]:
        return {"low": self.low, "high": self.high, "colours": self.colours, "caption": caption}


def each_to_its_peak(tiles: Tensor) -> Tensor:
    peaks = tiles.flatten(1).abs().amax(1).clamp(min=1e-30)
    return tiles / peaks.view(-1, *[1] * (tiles.ndim - 1))


def sheet(tiles: Tensor, columns: int | None = None, zoom: int = 1, gap: int = 0) -> Tensor:
    """Tiles (N, 3, h, w) in rows, as one picture, enlarged without blur."""
    columns = columns or math.ceil(len(tiles) ** 0.5)
    tiles = F.interpolate(tiles, scale_factor=zoom) if zoom > 1 else tiles
    tiles = F.pad(tiles, (0, gap, 0, gap, 0, 0, 0, -len(tiles) % columns), value=0.08)
    rows = tiles.unflatten(0, (-1, columns)).permute(2, 0, 3, 1, 4).flatten(3).flatten(1, 2)
    return F.pad(rows, (gap, 0, gap, 0), value=0.08)


def one_picture(images: Tensor, columns: int | None = None) -> Tensor:
    """A picture as it is, and a batch as a sheet."""
    return images if images.ndim == 3 else sheet(images, columns, gap=4 * (len(images) > 1))


def about_grey(values: Tensor, top: float) -> Tensor:
    """Signed values (3, h, w) as a picture: mid grey is zero, and ±top the ends of each colour."""
    return (0.5 + values / (2 * top or 1)).clamp(0, 1)


def as_picture(values: Tensor, photo: Tensor | None = None) -> Tensor:
    """Any result as (3, H, W): a map in colours, perhaps over `photo`; a gradient about grey; a batch as a sheet."""
    values = values.detach().cpu().float()
    if values.ndim == 2:
        colours = Scale.of(values, 0.999).paint(values)
        if photo is None:
            return colours
        if photo.shape[1:] != values.shape:  # Even with equal aspect ratios, the map may cover only a crop.
            raise ValueError(
                f"The map has shape {tuple(values.shape)} and `photo` {tuple(photo.shape)}. "
                "Pass the image that the map was computed on: `net.prepare(photo)`."
            )
        return grey(photo).lerp(colours, 0.65)
    signed = values.min() < 0 or values.max() > 1
    return one_picture(about_grey(values, Scale.of(values, 0.997).high) if signed else values)


def as_sheet(tiles: Tensor) -> Tensor:
    """Maps (N, h, w) or pictures on one scale, each at least 64 px unless the sheet would pass 4096."""
    scale = Scale.of(tiles, 0.997)
    tiles = scale.paint(tiles) if tiles.ndim == 3 else about_grey(tiles, scale.high) if scale.low < 0 else tiles
    return sheet(tiles, zoom=max(1, min(64, int(4096 / len(tiles) ** 0.5)) // max(tiles.shape[2:])), gap=2)

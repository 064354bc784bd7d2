"""Canvases: how the numbers that are optimised become a picture.

A canvas is laid over a start picture, which it gives back while its numbers are all zero.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

Paint = Callable[[Tensor], Tensor]  # parameters (N, 3, H, W) -> pixels (N, 3, H, W)
Canvas = Callable[[Tensor], Paint]  # takes the start, (N, 3, H, W) on the device

# The main directions of colour in photographs, as columns: brightness, blue against red, and magenta against green.
COLOURS = ((0.26, 0.09, 0.02), (0.27, 0.0, -0.05), (0.27, -0.09, 0.03))


@dataclass(frozen=True)
class Pixels:
    """One number for each pixel."""

    def __call__(self, start: Tensor) -> Paint:
        return lambda parameters: start + parameters


@dataclass(frozen=True)
class Fourier:
    """A wave of frequency f moves in proportion to f^-decay, so broad changes come more easily than grain."""

    decay: float = 1.0

    def __call__(self, start: Tensor) -> Paint:
        size = start.shape[2:]
        gain = _gain(size, torch.fft.rfftfreq(size[1]), self.decay).to(start.device)
        return lambda parameters: start + torch.fft.irfft2(torch.fft.rfft2(parameters) * gain, size)


@dataclass(frozen=True)
class Spectrum:
    """The numbers are the waves themselves, in a photograph's colours.

    Adam moves every number equally far, so the picture gains a photograph's spectrum, f^-decay. A sigmoid softens the
    ends of its range.
    """

    decay: float = 1.0

    def __call__(self, start: Tensor) -> Paint:
        gain = _gain(start.shape[2:], torch.fft.fftfreq(start.shape[3]), self.decay).to(start.device)
        colours = start.new_tensor(COLOURS)
        colours, logits = colours / colours.norm(dim=1).max(), start.logit(0.2)
        clipped = start - logits.sigmoid()  # a white sky would otherwise sit where the sigmoid is flat

        def paint(parameters: Tensor) -> Tensor:
            waves = torch.fft.fft2(parameters * gain, norm="ortho")
            change = colours @ (waves.real + waves.imag).flatten(2)  # Hartley's transform, from real to real
            return (logits + change.view_as(logits)).sigmoid() + clipped

        return paint


@dataclass(frozen=True)
class Grey:
    """Another canvas without colour, which a one-channel network would leave to chance."""

    canvas: Canvas

    def __call__(self, start: Tensor) -> Paint:
        coloured = self.canvas(start)
        return lambda parameters: coloured(parameters).mean(1, keepdim=True).repeat(1, 3, 1, 1)


@dataclass(frozen=True)
class Brightness:
    """Another canvas that changes only how bright each pixel is, so that the start's colours stay."""

    canvas: Canvas

    def __call__(self, start: Tensor) -> Paint:
        free = self.canvas(start)
        return lambda parameters: start + (free(parameters) - start).sum(1, keepdim=True) / 3**0.5


@dataclass(frozen=True, eq=False)
class Protected:
    """Another canvas, which gives way to `original` where `mask` is 1."""

    canvas: Canvas
    original: Tensor
    mask: Tensor

    def __call__(self, start: Tensor) -> Paint:
        free, mask = self.canvas(start), self.mask.to(start.device)
        base = torch.where(mask == 1, self.original.to(start.device), start)
        return lambda parameters: base + (free(parameters) - start) * (1 - mask)


@dataclass(frozen=True, eq=False)
class Leash:
    """Another canvas, whose picture stays within a root mean square of `limit` from `original`."""

    canvas: Canvas
    original: Tensor
    limit: float

    def __call__(self, start: Tensor) -> Paint:
        free, original = self.canvas(start), self.original.to(start.device)

        def paint(parameters: Tensor) -> Tensor:
            change = free(parameters) - original
            return original + change * (self.limit / change.square().mean().add(1e-12).sqrt()).clamp(max=1)

        return paint


@dataclass(frozen=True, eq=False)
class Budget:
    """Pixels that an 8-bit file holds exactly, none further than `limit` from `original`."""

    original: Tensor
    limit: float

    def __call__(self, start: Tensor) -> Paint:
        levels, slack = 255 * self.original.to(start.device), 255 * self.limit + 1e-4
        low, high = (levels - slack).ceil().clamp(0, 255), (levels + slack).floor().clamp(0, 255)

        def paint(parameters: Tensor) -> Tensor:
            allowed = (255 * (start + parameters.detach())).round().clamp(low, high) / 255
            return allowed + (parameters - parameters.detach())  # rounding has no gradient, so pass it straight on

        return paint


def _gain(size: torch.Size, across: Tensor, decay: float) -> Tensor:
    """f^-decay, scaled so that a step moves pixels as far as on `Pixels`."""
    gain = torch.hypot(torch.fft.fftfreq(size[0])[:, None], across).clamp(min=1 / max(size)) ** -decay
    return gain / gain.square().mean().sqrt()

"""A convolution's filters, and ways to put them in order."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from ..network.network import Network


def filters(net: Network, layer: str) -> Tensor:
    """The weights of a convolution: (filters, input channels, height, width)."""
    found = net.layers[layer]
    if found.kind != "convolution" or found.weight is None:
        raise ValueError(f"{layer} is not a convolution with fixed weights, so it has no filters. Choose one that is.")
    return found.weight.detach().to("cpu", copy=True)


def filter_faces(weights: Tensor, in_colour: bool) -> Tensor:
    """What stands for each filter in a grid: itself in colour, (N, 3, h, w); else one kernel, (N, h, w)."""
    if in_colour:
        return weights
    if weights.shape[2:] == (1, 1):  # one number for each input channel: fold them into a square
        side = math.ceil(weights.shape[1] ** 0.5)
        return F.pad(weights.flatten(1), (0, side**2 - weights.shape[1])).view(-1, side, side)
    return weights[torch.arange(len(weights)), weights.flatten(2).norm(dim=2).argmax(1)]


def _strength(weights: Tensor) -> Tensor:
    return weights.flatten(1).norm(dim=1)


def _colourfulness(weights: Tensor) -> Tensor:
    """The share of a filter that is left when its grey part is taken away."""
    return _strength(weights - weights.mean(1, keepdim=True)) / _strength(weights).clamp(min=1e-30)


def _spectrum(weights: Tensor) -> tuple[Tensor, Tensor]:
    """Each filter's share of power at each frequency, and the frequencies as x + iy."""
    side = 2 * max(weights.shape[2:]) + 1  # odd, so that every frequency has its mirror image
    power = torch.stack([torch.fft.fft2(kernels, (side, side)).abs().square().sum(0) for kernels in weights])
    axis = torch.fft.fftfreq(side)
    return power / power.sum((1, 2), keepdim=True).clamp(min=1e-30), axis + 1j * axis[:, None]


def _frequency(weights: Tensor) -> Tensor:
    power, frequency = _spectrum(weights)
    return (power * frequency.abs()).sum((1, 2))


def _orientation(weights: Tensor) -> Tensor:
    """Degrees from vertical stripes. Angles are doubled for the mean, as a stripe has no front or back."""
    power, frequency = _spectrum(weights)
    return (power * frequency.square()).sum((1, 2)).angle().rad2deg().div(2).round(decimals=2).remainder(180)


FILTER_MEASURES: dict[str, Callable[[Tensor], Tensor]] = {
    "strength": _strength,
    "colour": _colourfulness,
    "frequency": _frequency,
    "orientation": _orientation,
}


def measure_filters(weights: Tensor, by: str) -> Tensor:
    """One number for each filter: its L2 norm, share of colour, mean cycles per pixel, or angle."""
    if by not in FILTER_MEASURES:
        raise ValueError(f"Filters cannot be measured by {by!r}. Choose one of: {', '.join(FILTER_MEASURES)}.")
    return FILTER_MEASURES[by](weights)

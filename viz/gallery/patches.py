"""The places in a collection where a channel responds most."""

from dataclasses import dataclass
from statistics import median_high

import torch
from torch import Tensor

from ..attribution.gradients import saliency
from ..attribution.guided import guided_backprop, has_relus
from ..attribution.targets import Unit
from ..checks import check_count
from ..images.files import from_pil
from ..network.layers import Layer
from ..progress import Progress
from .gallery import Gallery, read

ENERGY = 0.9  # the share of the squared gradient that the effective receptive field holds
MEASURED = 3  # patches that it is measured on

Box = tuple[int, int, int, int]  # top, left, bottom, right


@dataclass(frozen=True)
class Patch:
    index: int  # of the picture in the gallery
    value: float
    position: tuple[int, int] | None  # (row, column) in the layer's map
    box: Box  # in the picture as the network saw it
    image: Tensor
    guided: Tensor | None  # guided backprop in the same box; None in a network without ReLUs


def top_patches(
    gallery: Gallery, layer: str, channel: int, count: int = 9, progress: Progress | None = None
) -> list[Patch]:
    """The channel's peak in each of the pictures where that is highest, cropped to the effective receptive field.

    That is the square about the unit which holds nine tenths of its squared gradient (after Luo et al. 2016).
    """
    net, about = gallery.net, gallery.net.layers[layer]
    values, places = gallery.peaks(layer, channel)
    best = values.argsort(descending=True, stable=True)[: check_count(count, "count")].tolist()
    units = [Unit(layer, channel, divmod(int(places[n]), about.shape[2]) if about.is_map else None) for n in best]
    pictures = [from_pil(read(net, gallery.paths[n], gallery.window)) for n in best]
    centres = [_centre(about, unit.position, net.input_size) for unit in units]
    side = net.size
    if about.is_map and about.spans:
        trials = list(zip(pictures, units, centres, strict=True))[:MEASURED]
        side = median_high(_reach(saliency(net, x, unit), centre) for x, unit, centre in trials)
        side = min(max(side, 3), about.receptive_field, net.size)

    patches = []
    for n, x, unit, centre in zip(best, pictures, units, centres, strict=True):
        (top, bottom), (left, right) = map(_fit_interval, centre, (side, side), net.input_size)
        crop = slice(None), slice(top, bottom), slice(left, right)
        guided = guided_backprop(net, x, unit)[crop] if has_relus(net) else None
        patches.append(Patch(n, float(values[n]), unit.position, (top, left, bottom, right), x[crop], guided))
        if progress:
            progress(len(patches) / len(best), None)
    return patches


def _fit_interval(center: float, length: int, limit: int) -> tuple[int, int]:
    """Return the interval of `length` pixels around `center`, shifted and clipped to lie in [0, `limit`]."""
    length = min(length, limit)
    start = min(max(round(center - length / 2), 0), limit - length)
    return start, start + length


def _centre(layer: Layer, position: tuple[int, int] | None, input_size: tuple[int, int]) -> tuple[float, float]:
    if position is None or layer.spans is None:
        return input_size[0] / 2, input_size[1] / 2
    return layer.spans[0].centre(position[0]), layer.spans[1].centre(position[1])


def _reach(gradient: Tensor, centre: tuple[float, float]) -> int:
    """The side of the smallest square about `centre` that holds `ENERGY`; the whole picture if there is no gradient."""
    down, across = ((torch.arange(n) + 0.5 - at).abs() for n, at in zip(gradient.shape[1:], centre, strict=True))
    sides = (2 * torch.maximum(down[:, None], across) + 1).ceil().long().flatten()
    within = sides.bincount(gradient.double().square().sum(0).flatten()).cumsum(0)
    return int(torch.searchsorted(within, ENERGY * within[-1])) if within[-1] else max(gradient.shape)

"""Terms of an objective. Each is a relative error, so one range of weights suits every picture and network."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from ..network.network import Network
from ..network.record import INPUT
from ..network.tuned import tuning
from . import fused, tiles
from .starts import scaled_for
from .tiles import Mean, Tiles

TINY = 1e-12  # keeps a relative error finite where a target is all zero


@dataclass(frozen=True, eq=False)
class Term:
    """A named loss to minimise: `loss(activations, *targets)`, with one (N, C, h, w) tensor for each of `layers`.

    The layer "input" is the picture itself. Activations may have 16 bits; the loss is one number. A run's
    `tune(<name>_weight=...)` changes the weight.

    With `measure`, the loss gets `measure(features, its map)` in place of each layer's features. That must be a
    mean over positions, and then the term can be evaluated in tiles.
    """

    name: str
    layers: Sequence[str]
    loss: Callable[..., Tensor]
    weight: float = 1.0
    targets: Sequence[Tensor] = ()
    measure: Callable[..., Tensor] | None = None
    maps: Sequence[Tensor] = ()  # none, or one for each layer with that layer's height and width
    unviewed: bool = False  # it reads the picture alone, as it is before any transform

    @property
    def means(self) -> list[Mean]:
        return [Mean(layer, self.measure, self.maps[n : n + 1]) for n, layer in enumerate(self.layers) if self.measure]

    def inputs(self, activations: Mapping[str, Tensor]) -> list[Tensor]:
        measured = [mean.measure(activations[mean.layer], *mean.maps) for mean in self.means]
        return measured or [activations[layer] for layer in self.layers]

    def value(self, activations: Mapping[str, Tensor]) -> Tensor:
        return self.loss(self.inputs(activations), *self.targets)

    def to(self, device: torch.device) -> "Term":
        targets, maps = ([tensor.to(device, copy=True) for tensor in part] for part in (self.targets, self.maps))
        return replace(self, targets=targets, maps=maps)


def content(layer: str, target: Tensor, weight: float = 1) -> Term:
    """mean((F(x) - F(c))²) / mean(F(c)²)"""
    return Term("content", [layer], _ratio, weight, [_mean_square(target) + TINY], _squared_distance, [target])


def style(layers: Sequence[str], grams: Sequence[Tensor], weight: float = 1, counted: Sequence[Tensor] = ()) -> Term:
    """The mean over layers of mean((G(x) - G(s))²) / mean(G(s)²). Positions may be `counted` unequally."""
    return Term("style", layers, _gram_error, weight, grams, gram, counted)


def moment_style(
    layers: Sequence[str], wanted: Sequence[Tensor], falloff: float, counted: Sequence[Tensor] = ()
) -> Term:
    """Half the sum of the relative errors in mean and covariance. A layer counts `falloff` times the one before."""
    shares = falloff ** torch.arange(len(layers))
    return Term("style", layers, _moment_error, 1, [shares / shares.sum(), *wanted], moments, counted)


def composition(preview: Tensor, weight: float = 1) -> Term:
    """mean((x, shrunk to the preview's size, - preview)²) / variance(preview)"""
    return Term("composition", [INPUT], _drift, weight, [preview[None]], unviewed=True)


def total_variation(weight: float = 1) -> Term:
    """mean(horizontal differences²) + mean(vertical differences²)"""
    return Term("tv", [INPUT], _roughness, weight)


def gram(features: Tensor, counted: Tensor | None = None) -> Tensor:
    """G = F Fᵀ / (H W): (N, C, H, W) -> (N, C, C), in float32."""
    return fused.Moments.apply(features if counted is None else _times(features, counted.sqrt()), False)


def moments(features: Tensor, counted: Tensor | None = None) -> Tensor:
    """(N, 1 + C, C): each channel's mean, above the Gram matrix."""
    if counted is None:
        return fused.Moments.apply(features, True)
    return torch.cat([_times(features, counted).mean((2, 3), dtype=torch.float32)[:, None], gram(features, counted)], 1)


@torch.no_grad()
def measured(
    net: Network, image: Tensor, longer_side: int, layers: Sequence[str], measure: Callable[..., Tensor] = gram
) -> list[Tensor]:
    """Each layer's measure for the picture scaled to `longer_side`."""
    images = scaled_for(net, image, longer_side, layers)[None]
    if tiles.wanted(net, layers, images.shape):
        means = [Mean(layer, measure) for layer in layers]
        return [mean.cpu() for mean in Tiles(net, layers, tuning(net.device)).means(images, means)]
    activations = net.cut(layers, images.shape, tuning(net.device, half=False))(images.to(net.device))
    return [measure(activations[layer]).cpu() for layer in layers]


@torch.no_grad()
def features_of(net: Network, image: Tensor, layer: str) -> Tensor:
    if tiles.wanted(net, [layer], image.shape):
        return Tiles(net, [layer], tuning(net.device)).whole(image[None], layer)
    subgraph = net.cut([layer], image[None].shape, tuning(net.device, half=False))
    return subgraph(image[None].to(net.device))[layer].cpu()


def _times(features: Tensor, weights: Tensor) -> Tensor:
    return features * weights[..., : features.shape[2], : features.shape[3]].to(features.dtype)


def _mean_square(values: Tensor) -> Tensor:
    return values.square().mean()


def _relative_error(value: Tensor, target: Tensor) -> Tensor:
    return _mean_square(value - target) / (_mean_square(target) + TINY)


def _squared_distance(features: Tensor, target: Tensor) -> Tensor:
    return _mean_square(features - target)


def _ratio(distances: Sequence[Tensor], scale: Tensor) -> Tensor:
    return distances[0] / scale


def _gram_error(found: Sequence[Tensor], *grams: Tensor) -> Tensor:
    return torch.stack([_relative_error(*pair) for pair in zip(found, grams, strict=True)]).mean()


def _moment_error(found: Sequence[Tensor], shares: Tensor, *wanted: Tensor) -> Tensor:
    errors = [
        _relative_error(ours[:, :1], theirs[:, :1]) + _relative_error(_covariance(ours), _covariance(theirs))
        for ours, theirs in zip(found, wanted, strict=True)
    ]
    return torch.stack(errors) @ shares / 2


def _covariance(moments: Tensor) -> Tensor:
    return moments[:, 1:] - moments[:, :1].mT * moments[:, :1]


def _drift(images: Sequence[Tensor], preview: Tensor) -> Tensor:
    shrunk = F.interpolate(images[0], preview.shape[2:], mode="bilinear", antialias=True)
    return _mean_square(shrunk - preview) / (preview.var() + 1e-4)


def _roughness(activations: Sequence[Tensor]) -> Tensor:
    return fused.Roughness.apply(activations[0])

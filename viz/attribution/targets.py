"""What to explain, and the one number that stands for it."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ..checks import index_in
from ..images.sizes import check_image
from ..network.cut import Rewrite
from ..network.network import Network
from ..network.record import OUTPUT


@dataclass(frozen=True)
class Unit:
    """A channel's mean over its map, or the one neuron at `position`, (row, column)."""

    layer: str
    channel: int
    position: tuple[int, int] | None = None


@dataclass(frozen=True)
class Contrast:
    """Why class `a` rather than class `b`: the difference of their logits."""

    a: int
    b: int


Target = int | Unit | Contrast


def get_target_layer(net: Network, target: Target) -> str:
    """Return the layer that `target` is scored on. A class needs a network with classes."""
    if isinstance(target, Unit):
        return target.layer
    net.require_classes()
    return OUTPUT


def score(values: Tensor, target: Target, probabilities: Callable[[Tensor], Tensor] | None = None) -> Tensor:
    """(N,) from the activations of its layer. A plain class's logits go through `probabilities`, if given."""
    values = values.float()
    if isinstance(target, Contrast):
        return score(values, target.a) - score(values, target.b)
    if not isinstance(target, Unit):
        return (probabilities(values) if probabilities else values)[:, index_in(target, values.shape[1], "class")]
    channel = values[:, index_in(target.channel, values.shape[1], f"channel of {target.layer}")]
    if target.position is None:
        return channel.reshape(len(channel), -1).mean(1)
    if channel.ndim != 3:
        raise ValueError(f"{target.layer} is not a map, so its units have no position. Leave it out.")
    row, column = target.position
    return channel[:, index_in(row, channel.shape[1], "row"), index_in(column, channel.shape[2], "column")]


def scorer(
    net: Network, x: Tensor, target: Target, rewrites: tuple[Rewrite, ...] = (), probability: bool = False
) -> Callable[[Tensor], Tensor]:
    """The differentiable function from a batch of pictures like `x` to their scores."""
    layer, probabilities = get_target_layer(net, target), net.probabilities if probability else None

    def scores(images: Tensor) -> Tensor:
        with net.naming_size_errors(x.shape):
            return score(net.cut([layer], images.shape, rewrites)(images)[layer], target, probabilities)

    return scores


def on_device(net: Network, x: Tensor) -> Tensor:
    """A copy of the picture that autograd may follow, wherever and in whatever mode it was made."""
    with torch.inference_mode(False):
        return check_image(x, channels=(3, net.channels)).detach().to(net.device, torch.float32, copy=True)

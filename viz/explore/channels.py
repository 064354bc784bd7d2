"""The channels of one layer, for one picture."""

from dataclasses import dataclass

from torch import Tensor

from ..network.layers import Layer


@dataclass(frozen=True)
class ChannelSummary:
    mean: Tensor  # of the positive part, which is what a ReLU passes on
    peak: Tensor
    dead: Tensor  # True for a channel that is nowhere above zero


def summarise_channels(activations: Tensor) -> ChannelSummary:
    """For the activations of one picture: (C, h, w), or (C,) from a fully connected layer."""
    values = activations.reshape(len(activations), -1)
    peak = values.amax(1)
    return ChannelSummary(values.clamp(min=0).mean(1), peak, peak <= 0)


def receptive_box(layer: Layer, position: tuple[int, int], size: tuple[int, int]) -> tuple[int, int, int, int]:
    """(top, left, bottom, right) of the pixels that can reach the unit at (row, column), in a picture of `size`."""
    if layer.spans is None:
        return 0, 0, *size
    (top, bottom), (left, right) = (layer.spans[axis].pixels(position[axis], size[axis]) for axis in (0, 1))
    return top, left, bottom, right


def map_box(layer: Layer, shape: tuple[int, int], size: tuple[int, int]) -> tuple[float, float, float, float]:
    """(top, left, bottom, right) of where a map of `shape` lies: short of the border if convolutions do not pad."""
    if layer.spans is None:
        return 0, 0, *size
    top, left = (max(0, size[axis] - shape[axis] * layer.spans[axis].stride) / 2 for axis in (0, 1))
    return top, left, size[0] - top, size[1] - left

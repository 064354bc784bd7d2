"""The mean and standard deviation of a network's input."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx

from ..images.colour import LUMA
from . import ops
from .cut import Cut
from .preprocess import Preprocessing
from .record import Recording

Statistic = float | Sequence[float]

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
MIN_BYTE_SCALE_STD = 10  # A `std` from this value up is meant for pixels from 0 to 255.


class Normalize:
    """The first step of every graph. For a one-channel network it also converts color to luma."""

    def __init__(self, preprocessing: Preprocessing, device: torch.device) -> None:
        self.mean, self.std, self.luma = (
            torch.tensor(values, dtype=torch.float32, device=device).view(-1, 1, 1)
            for values in (preprocessing.mean, preprocessing.std, LUMA)
        )

    def __call__(self, images: Tensor) -> Tensor:
        if len(self.mean) == 1 and images.shape[1] == 3:
            images = (images * self.luma).sum(1, keepdim=True)
        return (images - self.mean) / self.std


def resolve_statistics(
    config: Mapping[str, Any], mean: Statistic | None, std: Statistic | None, channel_count: int
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Return the mean and std of each channel for pixels in [0, 1]. Values for pixels from 0 to 255 are rescaled."""
    means = _expand_to_channels("mean", mean, config.get("mean", IMAGENET_MEAN), channel_count)
    stds = _expand_to_channels("std", std, config.get("std", IMAGENET_STD), channel_count)
    has_byte_mean = bool(means.max() > 1)
    has_byte_std = bool(stds.min() >= MIN_BYTE_SCALE_STD)
    # Caffe subtracts about 120 and divides by 1. A division by 255 alone has a mean of 0.
    if (has_byte_mean and stds.min() < 1) or (has_byte_std and means.any() and not has_byte_mean) or means.max() > 255:
        raise ValueError(
            f"`mean` is {means.tolist()} and `std` is {stds.tolist()}. Give both for pixels from 0 to 1, "
            "or both for pixels from 0 to 255."
        )
    scale = 255 if has_byte_mean or has_byte_std else 1
    return tuple((means / scale).tolist()), tuple((stds / scale).tolist())


@torch.no_grad()
def detect_internal_normalization(recording: Recording, normalize: Normalize, size: Sequence[int]) -> float | None:
    """Return the value of white (1 or 255) that the module expects if it normalizes its input, and otherwise None.

    The operations before the first layer with weights are measured as a function `slope * input + offset`.
    """
    first_layer = next((node for node in recording.graph.nodes if ops.kind(node.meta["op"]) in ops.LEARNED_KINDS), None)
    if first_layer is None or (source := first_layer.all_input_nodes[0]).meta["op"] == "normalise":
        return None
    subgraph = Cut(recording.graph, {"values": source}, (_remove_guards,))

    def measure(level: float) -> float:
        """Return the median value that reaches the first layer if every input value is `level`."""
        image = (level * normalize.std + normalize.mean).expand(1, -1, *size)
        return float(subgraph(image)["values"].float().median())

    offset = measure(0)
    slope = measure(1) - offset
    if not slope > 0 or abs(measure(0.5) - offset - slope / 2) > 0.05 * slope:  # It is not affine.
        return None
    center = -offset / slope  # The input that the module maps to zero.
    if center > 10 or slope < 0.1:
        return 255
    # GoogLeNet's `transform_input` has a slope of 0.45 and a center of 0.2, and expects normalized input.
    return 1 if slope >= 1.5 or (slope > 0.99 and 0.05 < center < 0.8) else None


def _remove_guards(graph: fx.Graph) -> None:
    for guard in [node for node in graph.nodes if node.meta["op"] == "guard"]:
        graph.erase_node(guard)


def _expand_to_channels(name: str, given: Statistic | None, default: Sequence[float], channel_count: int) -> Tensor:
    if given is None:
        given = default if len(default) == channel_count else sum(default) / len(default)
    values = torch.as_tensor(given, dtype=torch.float64, device="cpu").flatten()
    is_valid = values.isfinite().all() and (name == "mean" or (values > 0).all())
    if len(values) not in (1, channel_count) or not is_valid:
        raise ValueError(
            f"`{name}` must be one number or one for each of {channel_count} channels, and `std` positive."
        )
    return values.expand(channel_count)

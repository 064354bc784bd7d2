"""Activation maximisation as the pages offer it."""

import torch

import viz

from .live import Slider

_modern, _classic = viz.Modern(), viz.Classic()

STEPS = 128  # of a picture that is one among other things on a page
MODERN = [
    Slider("rate", "Step size", _modern.rate, 0.01, 0.4, "Larger steps give more contrast, sooner."),
    Slider("wobble", "Wobble", _modern.wobble, 0.05, 3, "How far the picture is shifted, zoomed and turned."),
    Slider("tv_weight", "Smoothness", _modern.tv_weight, 0.05, 100, "Evens out grain.", "ideal_tv"),
]
CLASSIC = [
    Slider("l2", "L2 penalty", _classic.l2, 0.001, 0.2, "Pulls every pixel towards grey."),
    Slider("blur", "Blur", _classic.blur, 0.2, 3, "In pixels, at every fourth step."),
    Slider("small_values", "Clip small values", _classic.small_values, 0.005, 0.8, "The share that turns grey."),
    Slider(
        "small_gradients", "Clip small gradients", _classic.small_gradients, 0.005, 0.8, "The share that turns grey."
    ),
    Slider("jitter", "Jitter", _classic.jitter, 0.1, 4, "How far the picture is shifted.", "classic_jitter"),
]
DIVERSITY = Slider("diversity_weight", "Diversity", 1, 0.05, 20, "Pushes the pictures to differ.")


def side_for(net: viz.Network, layer: viz.Layer, neuron: bool, many: bool) -> int:
    """Large enough for the layer's patterns. A neuron fills it, and many pictures on a CPU are small."""
    if not layer.is_map:
        return net.size
    side = min(net.size, 128) if many and net.device.type != "cuda" else net.size
    if neuron:
        side = min(side, max(16, 8 * round(layer.receptive_field / 7)))
    return max(side, net.smallest_side([layer.name]))


def middle(net: viz.Network, layer: viz.Layer, size: int) -> tuple[int, int] | None:
    """The neuron in the middle of a picture of `size`."""
    if not layer.is_map:
        return None
    image_size = net.scale_input_size(size)
    if not net.takes(image_size, [layer.name]):
        image_size = net.input_size
    rows, columns = net.activations(torch.zeros(1, 3, *image_size), [layer.name])[layer.name].shape[2:]
    return rows // 2, columns // 2


def picture(net: viz.Network, layer: viz.Layer, channel: int, progress: viz.Progress) -> torch.Tensor:
    """A channel's maximised picture."""
    run = viz.maximize(net, viz.Unit(layer.name, channel), side_for(net, layer, neuron=False, many=False), steps=STEPS)
    for frame in run:
        progress(frame.step / run.steps, None)
    return run.image

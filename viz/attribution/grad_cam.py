"""Grad-CAM (Selvaraju et al. 2017): a layer's channels, weighted by how much the score wants each."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..network.layers import Layer
from ..network.layouts import Tokens
from ..network.network import Network
from ..network.tuned import tuning
from ..notebook import displayed
from .targets import Target, Unit, get_target_layer, on_device, score


@displayed
@torch.inference_mode(False)
def grad_cam(net: Network, x: Tensor, target: Target, layer: str | None = None) -> Tensor:
    """ReLU(Σₖ mean(d score / d Aₖ) Aₖ), enlarged bilinearly to (h, w), not normalised.

    `layer` defaults to the last stage that is still a map.
    """
    target_layer = get_target_layer(net, target)
    candidates = cam_layers(net, target)
    layer = layer or candidates[-1].name
    if net.layers[layer] not in maps_before(net, target):
        raise ValueError(f"{layer} is not a map on the way to the target. Choose one such as {candidates[-1].label}.")
    images = on_device(net, x)[None]

    @torch.enable_grad()
    def compute_map(batch: Tensor) -> Tensor:
        values = subgraph(batch.detach().requires_grad_())
        (gradient,) = torch.autograd.grad(score(values[target_layer], target).sum(), values[layer])
        cam = (gradient.mean((2, 3), keepdim=True) * values[layer].detach()).sum(1, keepdim=True).relu()
        return F.interpolate(cam, batch.shape[2:], mode="bilinear")[0, 0]

    with net.naming_size_errors(x.shape):
        subgraph = net.cut([layer, target_layer], images.shape, tuning(net.device, half=False))
        return net.graph_cache.call(("grad_cam", subgraph, repr(target)), compute_map, images).cpu()


def cam_layers(net: Network, target: Target) -> list[Layer]:
    """The layers that Grad-CAM can look at, ending with its default: pooling after the last stage adds nothing."""
    layers = maps_before(net, target)
    while len(layers) > 1 and layers[-1].kind == "pooling":
        layers.pop()
    unit = net.layers[target.layer] if isinstance(target, Unit) else None
    layout = layers[-1].layout if layers else None
    if isinstance(layout, Tokens) and (layout.before or layout.after) and not (unit and unit.is_map):
        # The head reads the class token, so patches count only up to where the last attention reads them.
        order = list(net.layers.values())
        mixers = [
            n for n, layer in enumerate(order) if layer.multiply_adds and layer.weight is None and layer.reaches_output
        ]
        heard = [layer for layer in layers if mixers and order.index(layer) < mixers[-1]]
        while heard and heard[-1].kind != "normalisation":
            heard.pop()
        layers = heard or layers
    if not layers:
        raise ValueError("Grad-CAM does not apply: no layer on the way to the target is a map of the picture.")
    return layers


def maps_before(net: Network, target: Target) -> list[Layer]:
    if isinstance(target, Unit):
        reached = {net.layers[target.layer].name}
    else:
        reached = {layer.name for layer in net.layers.output_path}
    for layer in reversed(list(net.layers.values())):
        if layer.name in reached:
            reached.update(layer.inputs)
    return [layer for layer in net.layers.values() if layer.name in reached and layer.is_map]

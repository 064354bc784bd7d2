"""Gradients that only positive evidence may carry back through a ReLU."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, fx

from ..network.cut import Rewrite
from ..network.network import Network
from ..notebook import displayed
from .grad_cam import grad_cam
from .gradients import compute_gradients
from .targets import Target, on_device

RELUS = ("relu", "relu6")


@displayed
def guided_backprop(net: Network, x: Tensor, target: Target) -> Tensor:
    """Each ReLU passes back what is positive, where it was active (Springenberg et al. 2015). (3, h, w)"""
    return _backwards(net, x, target, _guide)


@displayed
def deconvnet(net: Network, x: Tensor, target: Target) -> Tensor:
    """Each ReLU passes back what is positive, active or not (Zeiler and Fergus 2014). (3, h, w)"""
    return _backwards(net, x, target, _deconvolve)


@displayed
def guided_grad_cam(net: Network, x: Tensor, target: Target, layer: str | None = None) -> Tensor:
    """Guided backprop's detail where Grad-CAM points (Selvaraju et al. 2017). (3, h, w)"""
    return guided_backprop(net, x, target) * grad_cam(net, x, target, layer)


def has_relus(net: Network) -> bool:
    return any(layer.op in RELUS for layer in net.layers.values())


def _backwards(net: Network, x: Tensor, target: Target, rule: Rewrite) -> Tensor:
    if not has_relus(net):
        raise ValueError(
            "Guided backprop and deconvnet do not apply to this network: they change how ReLUs pass gradients "
            "back, and it has none. Use the plain gradient or Grad-CAM."
        )
    return compute_gradients(net, on_device(net, x)[None], target, (rule,))[0].cpu().contiguous()


def _guide(graph: fx.Graph) -> None:
    _replace_relus(graph, _guided_relu)


def _deconvolve(graph: fx.Graph) -> None:
    _replace_relus(graph, _DeconvnetReLU.apply)


def _replace_relus(graph: fx.Graph, replacement: Callable[..., Tensor]) -> None:
    for node in graph.nodes:
        if node.meta["op"] in RELUS:
            node.target = partial(replacement, node.target)


def _guided_relu(relu: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    y = relu(x)
    y.register_hook(torch.relu)  # the ReLU's own backward pass then drops what was inactive
    return y


class _DeconvnetReLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, relu: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        return relu(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, gradient.relu()

"""What the exploring pages show, computed once for each model and picture."""

from dataclasses import dataclass

import streamlit as st
import torch
from torch import Tensor

import viz

from .components import Tiles
from .networks import Model
from .pixels import data_url
from .sidebar import Scene


def _hash_scene(scene: Scene) -> tuple[object, ...]:
    return *scene.key, scene.model.source.classifier


@st.cache_resource(max_entries=4, ttl=3600, show_spinner=False, hash_funcs={Scene: _hash_scene})
def activations(scene: Scene) -> dict[str, Tensor]:
    """Every layer and the "output", from one pass, so that no click needs another."""
    net = scene.model.net
    return {name: values[0] for name, values in net.activations(scene.x[None], [*net.layers, "output"]).items()}


def channel_scale(maps: Tensor, own_scale: bool) -> tuple[Tensor, viz.Scale, str]:
    if own_scale:
        maps = viz.each_to_its_peak(maps)
    caption = "share of each channel's peak" if own_scale else "activation"
    return maps, viz.Scale.of(maps, 1 if own_scale else 0.999), caption


def channel_pictures(maps: Tensor, own_scale: bool) -> tuple[Tensor, dict[str, object]]:
    maps, scale, caption = channel_scale(maps, own_scale)
    return scale.paint(maps), scale.legend(caption)


def ranked(values: Tensor | None, count: int) -> list[int]:
    """Indices from the largest value down; in their own order without values."""
    return list(range(count)) if values is None else values.argsort(descending=True, stable=True).tolist()


def convolutions(net: viz.Network) -> list[viz.Layer]:
    return [layer for layer in net.layers.values() if layer.kind == "convolution" and layer.weight is not None]


def convolution_before(net: viz.Network, name: str) -> viz.Layer:
    """The convolution that a layer comes from, for a user who arrives with a ReLU or a pooling layer."""
    layer = net.layers[name]
    while layer.kind != "convolution" and layer.inputs and layer.inputs[0] in net.layers:
        layer = net.layers[layer.inputs[0]]
    return layer if layer.kind == "convolution" else convolutions(net)[0]


def kernel_pictures(kernels: Tensor, own_scale: bool) -> tuple[Tensor, dict[str, object]]:
    """(N, 3, h, w) kernels in colour about mid grey; (N, h, w) ones from blue to red."""
    kernels = viz.each_to_its_peak(kernels) if own_scale else kernels
    top = viz.Scale.of(kernels, 1 if own_scale else 0.995).high or 1
    scale, caption = viz.Scale(-top, top), "share of each tile's peak" if own_scale else "weight"
    if kernels.ndim == 3:
        return scale.paint(kernels), scale.legend(caption)
    colours = (0.5 + kernels / (2 * top)).clamp(0, 1)
    return colours, scale.legend(f"{caption} on red, green and blue") | {"colours": ["#000", "#fff"]}


@dataclass(frozen=True)
class Filters:
    weights: Tensor
    in_colour: bool  # the filters look at the picture's red, green and blue
    faces: Tensor  # what stands for each filter in a grid
    histogram: tuple[Tensor, Tensor]


@st.cache_resource(max_entries=16, show_spinner=False, hash_funcs={Model: lambda model: model.name})
def filters(model: Model, layer: str) -> Filters:
    weights = viz.filters(model.net, layer)
    in_colour = convolutions(model.net)[0].name == layer and weights.shape[1] == 3
    faces = viz.filter_faces(weights, in_colour)
    counts, edges = torch.histogram(weights.flatten(), 81)
    return Filters(weights, in_colour, faces, (counts, edges))


@st.cache_resource(max_entries=64, show_spinner=False, hash_funcs={Model: lambda model: model.name})
def filter_tiles(model: Model, layer: str, own_scale: bool, by: str) -> tuple[Tiles, Tensor]:
    shown = filters(model, layer)
    return Tiles.of(*kernel_pictures(shown.faces, own_scale)), viz.measure_filters(shown.weights, by)


@st.cache_resource(max_entries=16, ttl=3600, show_spinner=False, hash_funcs={Scene: lambda scene: scene.key})
def photo_html(scene: Scene) -> str:
    """The picture, with a frame around the part that the network sees."""
    image = scene.picture.image
    height, width = image.shape[1:]
    url = data_url(viz.encode(viz.shrunk(image, 1100), "JPEG"))
    visible_height, visible_width = scene.visible_fractions
    frame = f'<i style="width:{visible_width:.2%};height:{visible_height:.2%}"></i>' if scene.is_cropped else ""
    return f'<div class="photo" style="--aspect:{width / height:.4f}"><img alt="The picture" src="{url}">{frame}</div>'

"""The layers that a technique starts with, for any network."""

from .layers import Layer, Layers
from .layouts import Tokens
from .record import INPUT


def map_layers(layers: Layers) -> list[Layer]:
    """Activations that are maps of the picture, shallow to deep; any maps in a network without such."""
    maps = [layer for layer in layers.output_path if layer.is_map]
    if not maps:
        raise ValueError("This network has no layer that is a map of the picture. Use a convolutional one.")
    blocks = _even_blocks(layers)
    return [layer for layer in maps if layer.kind == "activation" or layer.label in blocks] or maps


def style_layers(layers: Layers) -> list[str]:
    """The first activation at each resolution, which for VGG gives the layers of Gatys et al."""
    if blocks := _even_blocks(layers):
        return blocks[: max(1, len(blocks) * 3 // 4) : max(1, len(blocks) // 6)]
    first: dict[int, str] = {}
    for layer in map_layers(layers):
        first.setdefault(_resolution(layer), layer.label)
    return list(first.values())


def content_layer(layers: Layers) -> str:
    """Deep enough to respond to parts of things, fine enough to say where they are: units at most 8 px apart."""
    if "relu4_2" in layers:
        return "relu4_2"
    if blocks := _even_blocks(layers):
        return blocks[len(blocks) // 3]
    maps = map_layers(layers)
    return ([layer for layer in maps if _resolution(layer) <= 8] or maps[:1])[-1].label


def stage_layers(layers: Layers) -> list[str]:
    """The last map at each resolution that no branch passes by, so that it holds all that later layers get."""
    if blocks := _even_blocks(layers):
        return blocks[:-1][::-1][:: max(1, len(blocks) // 4)][::-1]  # the last block's patches reach no class
    trunk = [layer for layer in _trunk(layers) if layer.shape[0] > 3 and not _is_classifier(layers, layer)]
    last = {_resolution(layer): layer.label for layer in trunk}
    last |= {_resolution(layer): layer.label for layer in trunk if layer.kind in ("activation", "merge")}
    return list(last.values()) or [map_layers(layers)[-1].label]


def feature_layer(layers: Layers) -> str:
    """A backbone's embedding, or what the last linear layer reads; in a network that ends otherwise, its last stage."""
    if layers.is_backbone and (readable := [layer for layer in layers.output_path if layer.has_channels]):
        return readable[-1].label
    last = [layer for layer in layers.output_path if layer.multiply_adds][-1:]
    if last and last[0].op in ("linear", "matmul", "mm") and last[0].inputs[0] in layers:
        return layers[last[0].inputs[0]].label
    return stage_layers(layers)[-1]


def is_deep(layers: Layers, name: str) -> bool:
    """Whether a layer lies in the network's last stage, or its head."""
    if name not in layers or not layers[name].is_map:
        return name != INPUT
    order, stages = list(layers), stage_layers(layers)
    return len(stages) > 1 and order.index(layers[name].name) > order.index(layers[stages[-2]].name)


def dream_layer(layers: Layers) -> str:
    """Deep enough for eyes and animals, with units at most 16 px apart."""
    for known in ("relu5_1", "Mixed_6a"):  # VGG and Inception draw more there than at the end of that stage
        if known in layers:
            return layers[known].label
    if blocks := _even_blocks(layers):
        return blocks[len(blocks) // 2]
    stages = stage_layers(layers)
    return ([name for name in stages if _resolution(layers[name]) <= 16] or stages[:1])[-1]


def _trunk(layers: Layers) -> list[Layer]:
    """The maps that no branch passes by."""
    last_use = {source: index for index, layer in enumerate(layers.output_path) for source in layer.inputs}
    trunk, awaited = [], 0  # the last layer that reads any of those so far
    for index, layer in enumerate(layers.output_path):
        if layer.is_map and awaited <= index and layer.kind != "pooling":
            trunk.append(layer)
        awaited = max(awaited, last_use.get(layer.name, 0))
    return trunk


def _even_blocks(layers: Layers) -> list[str]:
    """Each block's output in a transformer that keeps one resolution throughout; nothing in other networks."""
    trunk = [layer for layer in _trunk(layers) if isinstance(layer.layout, Tokens) and layer.op == "add"]
    ends = {layer.block: layer.label for layer in trunk if len(layer.inputs) == 2}
    return list(ends.values()) if len(ends) > 1 and len({layer.stride for layer in trunk}) == 1 else []


def _is_classifier(layers: Layers, layer: Layer) -> bool:
    """SqueezeNet's last convolution already has a channel for each class."""
    if layers.is_backbone:
        return False
    order = layers.output_path
    last = next((other for other in reversed(order) if other.multiply_adds), layer)
    return last.is_map and last.shape[0] == order[-1].values and last.name in (layer.name, *layer.inputs)


def _resolution(layer: Layer) -> int:
    return layer.stride or 1

"""What an architecture's shortcuts and bottlenecks do for it."""

from collections import Counter
from dataclasses import dataclass

import torch
from torch import Tensor, fx

from ..attribution.targets import Target, get_target_layer, on_device, score
from ..network.layers import Layer, Layers
from ..network.network import Network


@torch.inference_mode(False)
@torch.enable_grad()
def gradient_sizes(net: Network, x: Tensor, target: Target) -> dict[str, float]:
    """The length of d score / d output for each convolution and linear layer that the score depends on."""
    names = [layer.label for layer in net.layers.values() if layer.multiply_adds and layer.weight is not None]
    images, top = on_device(net, x)[None].requires_grad_(), get_target_layer(net, target)
    with net.naming_size_errors(x.shape):
        values = net.cut([*names, top], images.shape)(images)
    wanted = [values[name] for name in names]
    gradients = torch.autograd.grad(score(values[top], target).sum(), wanted, allow_unused=True)
    return {name: float(g.double().norm()) for name, g in zip(names, gradients, strict=True) if g is not None}


def shortcuts(net: Network) -> dict[str, str]:
    """Each addition of two paths, and the one of its inputs that has passed more weights."""
    depth, found = Counter[str](), {}
    for layer in net.layers.values():
        paths = sorted(layer.inputs, key=depth.__getitem__)
        depth[layer.name] = depth[paths[-1]] + bool(layer.multiply_adds)
        if layer.op == "add" and len(paths) == 2 and depth[paths[0]] < depth[paths[1]]:
            found[layer.name] = paths[1]
    return found


def without_shortcuts(net: Network) -> Network:
    """A twin of `net` whose shortcuts pass no gradient back. Its activations stay, so only the paths differ."""
    long_paths = {net.layers[add].key: net.layers[path].key for add, path in shortcuts(net).items()}

    def block(graph: fx.Graph) -> None:
        for node in [node for node in graph.nodes if node.meta.get("key") in long_paths]:
            shortcut = next(source for source in node.all_input_nodes if _key(source) != long_paths[node.meta["key"]])
            with graph.inserting_before(node):
                blocked = graph.call_function(Tensor.detach, (shortcut,))
            blocked.meta["op"] = "detach"
            node.replace_input_with(shortcut, blocked)

    return net.rewritten(block)


def _key(node: fx.Node) -> str:
    """Of the layer that a rewrite's node stands in for."""
    return node.meta.get("key") or _key(node.all_input_nodes[0])


@dataclass(frozen=True)
class Bottleneck:
    """A block's multiply-adds as it is, and if its large filters read all the channels that its 1 × 1 ones reduce."""

    block: str
    multiply_adds: int
    without: int


def bottlenecks(net: Network) -> list[Bottleneck]:
    totals, extra = Counter[str](), Counter[str]()
    readers = Counter(name for layer in net.layers.values() for name in layer.inputs)
    for layer in net.layers.values():
        totals[layer.block] += layer.multiply_adds
        if _window(layer) > 1 and (narrow := _source(net.layers, layer, readers)) and _window(narrow) == 1:
            assert narrow.weight is not None
            after, before = narrow.weight.shape[:2]
            if before > after and narrow.block == layer.block:
                extra[layer.block] += layer.multiply_adds // after * before - layer.multiply_adds - narrow.multiply_adds
    return [Bottleneck(block, totals[block], totals[block] + more) for block, more in extra.items() if more > 0]


def _window(layer: Layer) -> int:
    return layer.weight[0, 0].numel() if layer.kind == "convolution" and layer.weight is not None else 0


def _source(layers: Layers, layer: Layer, readers: Counter[str]) -> Layer | None:
    """The layer that feeds this one alone, through any normalisation and activation."""
    while (name := layer.inputs[0]) in layers and readers[name] == 1:
        layer = layers[name]
        if layer.kind not in ("normalisation", "activation"):
            return layer
    return None

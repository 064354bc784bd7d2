"""How strongly units respond, as a number that can be climbed from anywhere."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ..attribution.targets import Target, Unit, score
from ..network.layers import Layers
from ..network.network import Network
from ..network.record import OUTPUT
from ..network.soft import SoftGates
from .canvas import Spectrum

LEAK = 0.1
SOFTNESS = 0.4  # a gate's width, in typical sizes of its input
KEEPS_CHANNELS = ("clone", "contiguous", "dropout", "flatten", "reshape", "pad")

Response = Callable[[Mapping[str, Tensor]], Tensor]  # activations by layer -> (N,)


def response(net: Network, targets: Sequence[Target]) -> tuple[list[str], Response]:
    """The layers that it reads, and each picture's score for its own target. The targets are of one `kind`.

    An inactive ReLU passes no gradient and would leave the picture grey, so a little of what it cut off is added.
    """
    units = [target for target in targets if isinstance(target, Unit)]
    if not units:
        return [OUTPUT], lambda values: score(values[OUTPUT], targets[0])
    sources = [source for unit in units if (source := before_activation(net.layers, unit))]
    own, unit = _own_channel(net, units), replace(units[0], channel=0)
    if not sources:
        return [unit.layer], lambda values: score(own(values), unit)
    own_source, source = _own_channel(net, sources), replace(sources[0], channel=0)

    def leaky(values: Mapping[str, Tensor]) -> Tensor:
        cut_off = own_source(values).clamp(max=0)
        nearest = 0 if source.position else cut_off.flatten(1).amax(1)  # zero as soon as one position is awake
        return score(own(values), unit) + LEAK * (score(cut_off, source) + nearest)

    return [unit.layer, source.layer], leaky


def kind(layers: Layers, target: Target) -> object:
    """Equal for targets that differ at most in their channel, which can be scored in one go."""
    if not isinstance(target, Unit):
        return target
    return [unit and replace(unit, channel=0) for unit in (target, before_activation(layers, target))]


@torch.inference_mode(False)
def _own_channel(net: Network, units: Sequence[Unit]) -> Callable[[Mapping[str, Tensor]], Tensor]:
    """(N, 1, ...): of each picture, the channel of its unit."""
    channels, layer = torch.tensor([unit.channel for unit in units], device=net.device), units[0].layer
    return lambda values: values[layer].take_along_dim(channels.view(-1, *[1] * (values[layer].ndim - 1)), 1)


def before_activation(layers: Layers, unit: Unit) -> Unit | None:
    """The input of the activation that `unit` comes from, through any pooling, flattening and concatenation."""
    layer, channel, position = layers[unit.layer], unit.channel, unit.position
    while layer.inputs and all(name in layers for name in layer.inputs):
        source = layers[layer.inputs[0]]
        if layer.kind == "activation":
            return Unit(source.name, channel, position)
        if layer.op == "cat" and layer.shape[1:] == source.shape[1:]:
            for source in (layers[name] for name in layer.inputs):
                if channel < source.shape[0]:
                    break
                channel -= source.shape[0]
        elif (layer.kind == "pooling" or layer.op in KEEPS_CHANNELS) and layer.shape[0] % source.shape[0] == 0:
            channel, position = channel // (layer.shape[0] // source.shape[0]), None
        else:
            return None
        layer = source
    return None


def typical_sizes(net: Network, layers: Sequence[str], size: tuple[int, int]) -> dict[str, float]:
    """Each layer's root mean square on coloured clouds: the unit that lets one weight suit every layer."""
    noise = torch.randn(1, 3, *size, generator=torch.Generator().manual_seed(0))
    clouds = Spectrum()(torch.full_like(noise, 0.5))(noise)
    return {name: float(f.square().mean().sqrt()) or 1.0 for name, f in net.activations(clouds, layers).items()}


def soft_gates(net: Network, exempt: Sequence[int] = ()) -> SoftGates:
    """For deep layers, whose pictures are otherwise a fog of fine strokes.

    Only behind a batch norm or a shortcut. Other ReLUs, such as VGG's, are mostly far below zero, and soft gates there
    would drown the true gradient.
    """
    centred = {name for name, layer in net.layers.items() if layer.op in ("batch_norm", "add")}
    relus = [layer for layer in net.layers.values() if layer.op == "relu" and layer.inputs[0] in centred]
    sizes = typical_sizes(net, [layer.inputs[0] for layer in relus], net.input_size) if relus else {}
    return SoftGates(tuple((layer.key, SOFTNESS * sizes[layer.inputs[0]]) for layer in relus), tuple(exempt))

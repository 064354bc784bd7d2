"""Activation maximisation: the picture that a unit or a class responds to most."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..attribution.grad_cam import cam_layers
from ..attribution.targets import Target, Unit, get_target_layer, score
from ..checks import check_amounts, check_count
from ..images.blur import blurred
from ..network import defaults
from ..network.network import Network
from . import excite, terms
from .canvas import Grey, Pixels, Spectrum
from .optimizers import Adam, Ascent
from .plan import Plan
from .run import Run, Stage
from .starts import MAX_SIZE, noise
from .terms import Term
from .transforms import Affine, Jitter


@dataclass(frozen=True)
class Modern:
    """Olah, Mordvintsev and Schubert 2017: a Fourier canvas, natural colours and random transforms."""

    wobble: float = 1  # how far the picture is shifted, zoomed and turned
    rate: float = 0.07
    tv_weight: float = 2

    def plan(self, objective: Sequence[Term], usual: Affine) -> Plan:
        low, high = (factor**self.wobble for factor in usual.zoom)
        view = replace(usual, shift=usual.shift * self.wobble, zoom=(low, high), degrees=usual.degrees * self.wobble)
        return Plan([*objective, terms.total_variation()], Spectrum(), Adam(self.rate, memory=0.9), [view])


@dataclass(frozen=True)
class Classic:
    """Yosinski et al. 2015: ascent on pixels, which are tidied after each step. Zero switches a part off."""

    l2: float = 0.01  # the share of the way to grey, at each step
    blur: float = 0.6  # pixels, at every fourth step
    small_values: float = 0.05  # the share of pixels nearest to grey, which become grey
    small_gradients: float = 0.05  # the same, for those that contribute least
    jitter: float = 1  # times the usual shift

    def plan(self, objective: Sequence[Term], usual: Affine) -> Plan:
        if max(self.l2, self.small_values, self.small_gradients) > 1:
            raise ValueError("`l2`, `small_values` and `small_gradients` are shares. Give each from 0 to 1.")
        shift = usual.shift * self.jitter
        view = Affine(shift, (1, 1), 0, size=usual.size) if usual.size else Jitter(shift, wrap=True)
        return Plan(objective, Pixels(), Ascent(0.03), [view], self)

    def __call__(self, images: Tensor, gradient: Tensor, step: Tensor) -> Tensor:
        x = (images.clamp(0, 1) - 0.5) * (1 - self.l2)
        if self.blur:
            x = torch.where(step % 4 == 0, blurred(x, self.blur), x)
        x = _without_least(x, x.square().sum(1), self.small_values)
        return 0.5 + _without_least(x, (x * gradient).sum(1).abs(), self.small_gradients)


def maximize(
    net: Network,
    targets: Target | Sequence[Target],
    size: int | None = None,
    preset: Modern | Classic = Modern(),
    variants: int = 1,
    diversity_weight: float = 1,
    steps: int = 256,
    seed: int = 0,
) -> Run:
    """An image of each target, made in one batch. A list, or several `variants` of each, gives (N, 3, h, w).

    It has the aspect ratio of the network's input, and `size` is its longer side.
    Variants are pushed to differ in their Gram matrices. The weights and the preset's fields can be tuned.
    """
    listed: list[Target] = list(targets) if isinstance(targets, Sequence) else [targets]
    each = [target for target in listed for _ in range(check_count(variants, "variants"))]
    side = check_count(net.size if size is None else size, "size", 4)
    if not 0 < len(each) * side**2 <= 2 * MAX_SIZE**2:
        raise ValueError(f"Ask for at least one picture, and at most {2 * MAX_SIZE**2 // side**2} of {side} px.")
    layers = list(dict.fromkeys(get_target_layer(net, target) for target in listed))
    image_size = net.scale_input_size(side)
    seen = image_size if net.takes(image_size, layers) else net.input_size
    example = net.activations(torch.zeros(1, 3, *seen), layers)
    for target in listed:
        score(example[get_target_layer(net, target)], target)  # refuses one that does not exist

    objective, weights = [_activation(net, each, seen)], {}
    if variants > 1:
        objective.append(_likeness([cam_layers(net, target)[-1].name for target in listed], variants))
        weights["diversity_weight"] = diversity_weight
    usual = replace(_usual_view(net, listed, max(seen)), size=seen if seen != image_size else None)

    shallow = [n for n, target in enumerate(each) if not defaults.is_deep(net.layers, get_target_layer(net, target))]
    rewrites = (excite.soft_gates(net, shallow),) if isinstance(preset, Modern) and len(shallow) < len(each) else ()

    def recipe(size: tuple[int, int], diversity_weight: float = 0, **fields: Any) -> Plan:
        plan = replace(preset, **check_amounts(fields)).plan(objective, usual)
        return replace(plan, canvas=Grey(plan.canvas) if net.channels == 1 else plan.canvas, rewrites=rewrites)

    start = 0.5 + 0.01 * noise((len(each), net.channels, *image_size), seed).expand(-1, 3, -1, -1)
    start = start if isinstance(targets, Sequence) or variants > 1 else start[0]
    recipe(image_size, **asdict(preset))
    return Run(net, start, recipe, weights | asdict(preset), [Stage(image_size, check_count(steps, "steps"))], seed)


def _activation(net: Network, targets: Sequence[Target], size: tuple[int, int]) -> Term:
    """Minus the mean of each picture's own score, on a scale that turns logarithmic above its layer's typical size.

    So a weight on another term means the same for a unit that reaches 10 and for one that reaches 1,000.
    """
    groups = [list(group) for _, group in groupby(targets, partial(excite.kind, net.layers))]
    responses = [excite.response(net, group) for group in groups]
    layers = list(dict.fromkeys(layer for read, _ in responses for layer in read))
    sizes = excite.typical_sizes(net, layers, size)

    def loss(activations: Sequence[Tensor]) -> Tensor:
        pictures = zip(*(values.split(list(map(len, groups))) for values in activations), strict=True)
        scores = [
            respond(dict(zip(layers, values, strict=True))) / sizes[read[0]]
            for (read, respond), values in zip(responses, pictures, strict=True)
        ]
        return -torch.cat(scores).asinh().mean()

    return Term("activation", layers, loss)


def _likeness(layers: Sequence[str], variants: int) -> Term:
    """The mean cosine between the Gram matrices of two variants of a target, each target at its own layer."""

    def loss(activations: Sequence[Tensor]) -> Tensor:
        groups = (values[n * variants : (n + 1) * variants] for n, values in enumerate(activations))
        grams = torch.stack([_cosines(terms.gram(group).flatten(1)) for group in groups])
        return (grams.sum((1, 2)).mean() - variants) / (variants * (variants - 1))

    return Term("diversity", layers, loss)


def _cosines(rows: Tensor) -> Tensor:
    rows = F.normalize(rows)
    return rows @ rows.T


def _usual_view(net: Network, targets: Sequence[Target], side: int) -> Affine:
    """In proportion to the picture; for neurons, to their receptive field, which must not be left."""
    neurons = [(net.layers[t.layer], t.position) for t in targets if isinstance(t, Unit) and t.position]
    if not neurons:
        return Affine(side / 12, (0.8, 1.5), 10)
    reach = min(side, *(layer.receptive_field for layer, _ in neurons))
    layer, position = neurons[0]
    centre = [span.centre(at) for span, at in zip(layer.spans or (), position, strict=False)]
    down, across = (2 * at / side - 1 for at in centre or (side / 2, side / 2))
    return Affine(reach / 24, (0.9, 1.1), 5, (down, across))


def _without_least(x: Tensor, measure: Tensor, share: float) -> Tensor:
    count = math.ceil(share * measure[0].numel())
    if not count:
        return x
    return x * (measure > measure.flatten(1).kthvalue(count).values.view(-1, 1, 1))[:, None]

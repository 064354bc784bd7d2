"""Style, texture, inversion and DeepDream: the time to the plain recipe's loss after 500 steps (100 on a CPU)."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import models
import viz
from viz.network.kernel_selection import get_kernel_selection
from viz.synthesis.excite import typical_sizes

from . import plain, rows
from .plain import Objective
from .rows import Row
from .timing import picture


@dataclass(frozen=True)
class Race:
    objective: Callable[[], Objective]  # making it computes the targets
    plain: Callable[[Objective, Tensor, int], Tensor]
    ours: Callable[[int], viz.Run | viz.Strip]  # takes the steps

    def theirs(self, start: Tensor, steps: int) -> Tensor:
        return self.plain(self.objective(), start, steps)


def measure(options: Namespace) -> Iterator[Row]:
    module = models.load("vgg16")
    net = viz.Network(module)
    stock = plain.vgg_features(module, net.device)
    sizes, steps = ([256, 384], 100) if net.device.type == "cpu" else ([512], 500)
    races: dict[str, tuple[Callable[..., Race], list[str]]] = {
        "style": (partial(style, picture(options.style)), ["flower", "motorcycle"]),
        "texture": (texture, ["grass", "brick"]),
        "inversion": (inversion, ["flower", "motorcycle"]),
        "dream": (dream, ["flower", "motorcycle"]),
    }
    for name in options.method or races:
        for n, size in enumerate(options.size or sizes):
            source = options.image or races[name][1][n % 2]
            image = picture(source, size).to(net.device)
            race = races[name][0](net, stock, image)
            theirs = partial(race.theirs, race.ours(1).start.to(net.device), steps)
            found = rows.race(net, race.ours, theirs, race.objective(), steps, 1 if n else options.repeats)
            work = f"{name.capitalize()}, {source}, {image.shape[2]} × {image.shape[1]}"
            style_goal = rows.goal(8 if get_kernel_selection().bfloat16 else 5, 15)
            yield Row(work, reference="Plain", goal=style_goal if name == "style" else rows.goal(3, 10), **found)


def style(painting: Tensor, net: viz.Network, stock: nn.Sequential, photo: Tensor) -> Race:
    size = max(photo.shape)
    painting = viz.resize(painting, viz.fitted(painting, size)).to(net.device)

    def objective() -> Objective:
        target = plain.activations(stock, photo)[plain.CONTENT_LAYER]
        grams, power = plain.grams(plain.activations(stock, painting)), target.square().mean()

        def total(x: Tensor) -> Tensor:
            kept = plain.activations(stock, x)
            content_error = F.mse_loss(kept[plain.CONTENT_LAYER], target) / power
            return content_error + 5 * plain.gram_error(kept, grams) + plain.roughness(x)

        return total

    return Race(objective, plain.descent, lambda steps: viz.stylize(net, photo, painting, size, steps=steps))


def texture(net: viz.Network, stock: nn.Sequential, sample: Tensor) -> Race:
    def objective() -> Objective:
        grams = plain.grams(plain.activations(stock, sample))
        return lambda x: plain.gram_error(plain.activations(stock, x), grams) + 0.01 * plain.roughness(x)

    return Race(objective, plain.descent, lambda steps: viz.texture(net, sample, max(sample.shape), steps=steps))


def inversion(net: viz.Network, stock: nn.Sequential, image: Tensor) -> Race:
    to_relu3_3 = stock[:16]

    def objective() -> Objective:
        target = plain.activations(to_relu3_3, image)[-1]
        power = target.square().mean()
        return lambda x: F.mse_loss(plain.activations(to_relu3_3, x)[-1], target) / power + plain.roughness(x)

    return Race(objective, plain.descent, lambda steps: viz.invert(net, image, "relu3_3", steps=steps))


def dream(net: viz.Network, stock: nn.Sequential, photo: Tensor) -> Race:
    typical = typical_sizes(net, ["relu5_1"], (net.size, net.size))["relu5_1"]

    def objective(x: Tensor) -> Tensor:
        lengths = (plain.activations(stock, x)[-1].square().mean(1) + 1e-12).sqrt()
        return 3 * plain.roughness(x) - lengths.mean() / typical

    def ascent(objective: Objective, start: Tensor, steps: int) -> Tensor:
        """Mordvintsev's: four octaves, a jitter, and steps of 1.5 grey levels. It has our limit on the change."""
        change, random = torch.zeros_like(start), torch.Generator().manual_seed(0)
        for octave in (3, 2, 1, 0):
            base = viz.resize(start, viz.fitted(start, max(start.shape) / 1.4**octave))
            change = F.interpolate(change[None], base.shape[1:], mode="bilinear")[0]
            for _ in range(steps // 4):
                x = (base + change).clamp(0, 1).requires_grad_()
                shift = torch.randint(-16, 17, (2,), generator=random).tolist()
                (gradient,) = torch.autograd.grad(objective(x.roll(shift, (1, 2))), x)
                change = x.detach() - 1.5 / 255 * gradient / gradient.abs().mean() - base
                change *= (0.15 / change.square().mean().sqrt()).clamp(max=1)
        return (start + change).clamp(0, 1)

    return Race(lambda: objective, ascent, lambda steps: viz.dream(net, photo, "relu5_1", steps=steps))

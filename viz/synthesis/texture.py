"""Texture synthesis (Gatys, Ecker and Bethge 2015): a new picture with a sample's Gram matrices."""

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor

from ..checks import check_count
from ..images.sizes import check_image, fitted
from ..network import defaults
from ..network.network import Network
from ..network.padding import Padded
from . import large, terms, tiles
from .canvas import Fourier
from .optimizers import LBFGS, Adam
from .plan import Plan
from .run import Run, Stage
from .starts import MAX_SIZE, check_size, room_for
from .transforms import Jitter

CANVAS = Fourier(decay=0.3)
COARSE_SHARE = 0.2


def texture(
    net: Network,
    sample: Tensor,
    size: int | tuple[int, int] = 256,
    layers: Sequence[str] | None = None,
    tile: bool = False,
    scale: float = 1,
    tv_weight: float = 0.01,
    steps: int = 200,
    seed: int = 0,
) -> Run:
    """More of `sample`, with its features as many pixels large, times `scale`.

    `size` is the longer side in the sample's proportions, or (height, width). With `tile`, opposite borders join
    without a seam. `scale` and `tv_weight` can be tuned.
    """
    sample = check_image(sample, "sample").detach().cpu().float()
    layers = defaults.style_layers(net.layers) if layers is None else layers
    full = result_size(sample, size, large.limit(net, layers))
    needed = room_for(net, full, layers, maps=True)
    # A tile has no border, so the sample's must not leave its mark in the matrices either.
    reader = net.rewritten(Padded("replicate")) if tile else net

    @lru_cache(2)
    def grams(longer_side: int) -> list[Tensor]:
        return terms.measured(reader, sample, longer_side, layers)

    def recipe(size: tuple[int, int], scale: float, **_: float) -> Plan:
        longer_side = max(sample.shape[1:])
        if not 0 < scale * longer_side <= 2 * MAX_SIZE:
            raise ValueError(f"`scale` is {scale}. Give one above 0 and at most {2 * MAX_SIZE / longer_side:.3g}.")
        style = terms.style(list(layers), grams(round(scale * longer_side * max(size) / max(full))))
        objective = [style, terms.total_variation()]
        if not tiles.wanted(net, layers, size, full):
            return Plan(objective, CANVAS, LBFGS(), rewrites=(Padded("circular"),) * tile)
        if tile:  # padding cannot wrap around a picture that comes in pieces, so its border moves at every step
            view, padded = Jitter(max(size), wrap=True), Padded("replicate")
            return Plan(objective, CANVAS, Adam(0.03), [view], rewrites=(padded,), tiled=True)
        return Plan(objective, CANVAS, LBFGS(max(3, tiles.history(size))), tiled=True)

    half = full[0] // 2, full[1] // 2
    staged = min(half) >= max(2 * needed, 48) and not tile  # enlarging does not wrap around, and would leave a seam
    coarse = int(check_count(steps, "steps") * COARSE_SHARE) * staged
    stages = [Stage(half, coarse, layers=layers), Stage(full, steps - coarse, layers=layers)]
    recipe(half if coarse else full, scale)
    return Run(net, _shuffled(sample, full, seed), recipe, {"scale": scale, "tv_weight": tv_weight}, stages, seed)


def result_size(sample: Tensor, size: int | tuple[int, int], limit: int = MAX_SIZE) -> tuple[int, int]:
    height, width = (check_count(side, "size") for side in (size if isinstance(size, Sequence) else (size, size)))
    result = (height, width) if isinstance(size, Sequence) else fitted(sample, size)
    check_size(result, limit)
    return result


def _shuffled(sample: Tensor, size: tuple[int, int], seed: int) -> Tensor:
    """Noise of the sample's own colours, faint enough to leave no grain behind."""
    pixels = sample.flatten(1)
    chosen = pixels[:, torch.randint(pixels.shape[1], size, generator=torch.Generator().manual_seed(seed))]
    return chosen.lerp(pixels.mean(1)[:, None, None], 0.8)

"""How far a map can be trusted."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, fx

from ..checks import check_count
from ..network.network import Network
from ..network.tuned import tuning
from ..progress import Progress
from .batches import batch_size
from .fills import filled
from .targets import Target, on_device, scorer

CELLS = 14  # along the shorter side


def importance(attribution: Tensor) -> Tensor:
    """(h, w): a map as it is, and the size of a gradient (3, h, w) summed over its colours."""
    return attribution.abs().sum(0) if attribution.ndim == 3 else attribution


def is_flat(attribution: Tensor) -> bool:
    """Return whether a map has no finite differences beyond float32 rounding."""
    values = importance(attribution)
    return not bool(values.max() - values.min() > 1e-6 * values.abs().max())


@dataclass(frozen=True)
class Faithfulness:
    """A class's probability as the picture is taken away, or brought back, in the order of a map."""

    deletion: Tensor  # falls early for a good map
    insertion: Tensor  # rises early

    @property
    def deletion_area(self) -> float:
        return float(torch.trapezoid(self.deletion)) / (len(self.deletion) - 1)

    @property
    def insertion_area(self) -> float:
        return float(torch.trapezoid(self.insertion)) / (len(self.insertion) - 1)


@torch.no_grad()
def faithfulness(
    net: Network,
    x: Tensor,
    target: Target,
    attribution: Tensor | None,
    steps: int = 16,
    seed: int = 0,
    progress: Progress | None = None,
) -> Faithfulness:
    """Deletion to the mean colour and insertion into a blurred copy (Petsiuk, Das and Saenko 2018).

    An `attribution` of None is a random map, to compare with. Departing from the paper, small cells are ranked and
    not pixels: scattered pixels ruin any picture, which would flatter a noisy map over a smooth one.
    A flat map ranks nothing, so its curves are NaN.
    """
    x = on_device(net, x)
    if attribution is not None and attribution.shape[-2:] != x.shape[1:]:
        raise ValueError(f"The map is {tuple(attribution.shape)} and the picture {tuple(x.shape)}. They must match.")
    side = math.ceil(min(x.shape[1:]) / CELLS)
    values = torch.zeros(x.shape[1:]) if attribution is None else importance(attribution).cpu()
    if attribution is not None and is_flat(attribution):
        return Faithfulness(*torch.full((2, check_count(steps, "steps") + 1), math.nan))
    cells = F.avg_pool2d(values[None], side, ceil_mode=True)[0]
    # Ties fall in random order, or the zeros of a map would be read from the top left.
    shuffle = torch.randperm(cells.numel(), generator=torch.Generator().manual_seed(seed))
    ranks = shuffle[cells.flatten()[shuffle].argsort(descending=True, stable=True)].argsort().view_as(cells)
    ranks = ranks.repeat_interleave(side, 0).repeat_interleave(side, 1)[: x.shape[1], : x.shape[2]].to(x.device)

    scores, curves, done = scorer(net, x, target, tuning(net.device), probability=True), [], 0
    limits = torch.linspace(0, cells.numel(), check_count(steps, "steps") + 1, device=x.device)
    for before, after in ((x, filled(net, x, "mean")), (filled(net, x, "blur"), x)):
        parts = []
        for some in limits.split(batch_size(net, x)):
            parts.append(scores(torch.where(ranks < some.view(-1, 1, 1, 1), after, before)).cpu())
            done += len(some)
            if progress:
                progress(done / (2 * len(limits)), None)
        curves.append(torch.cat(parts))
    return Faithfulness(*curves)


def randomised(net: Network, share: float = 0.5, seed: int = 0) -> Network:
    """`net` with the last `share` of its convolutions and linear layers forgotten (Adebayo et al. 2018).

    Their weights become noise of the same size. A map that stays the same does not explain what was learnt.
    """
    if not 0 < share <= 1:
        raise ValueError(f"`share` is {share}. Give one above 0 and at most 1.")
    layers = [layer for layer in net.layers.output_path if layer.multiply_adds and layer.weight is not None]
    random, noise = torch.Generator().manual_seed(seed), {}
    for layer in reversed(layers[-math.ceil(share * len(layers)) :]):
        assert layer.weight is not None
        size = layer.weight.norm() / layer.weight.numel() ** 0.5
        with torch.inference_mode(False):
            noise[layer.key] = torch.randn(layer.weight.shape, generator=random).to(net.device).mul_(float(size))

    def forget(graph: fx.Graph) -> None:
        for node in graph.nodes:
            if node.meta.get("key") in noise:
                node.update_kwarg("weight", noise[node.meta["key"]])

    return net.rewritten(forget)


def similarity(a: Tensor, b: Tensor) -> float:
    """Spearman's rank correlation between two maps' importance; NaN if either is flat."""
    from scipy.stats import spearmanr  # takes half a second

    first, second = importance(a).flatten().cpu(), importance(b).flatten().cpu()
    if is_flat(a) or is_flat(b):
        return math.nan
    return float(spearmanr(first.numpy(), second.numpy()).statistic)

"""Saliency: how the score changes with each pixel."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..checks import check_count
from ..network.cut import Rewrite
from ..network.network import Network
from ..network.tuned import tuning
from ..notebook import displayed, png
from ..progress import Progress
from .batches import batch_size
from .fills import Fill, filled
from .targets import Target, get_target_layer, on_device, score, scorer

MAX_REPLAYED_BATCH_SIZE = 4  # Larger batches are compute-bound, and their graphs would retain gigabytes.


@torch.inference_mode(False)
def compute_gradients(net: Network, images: Tensor, target: Target, rewrites: tuple[Rewrite, ...] = ()) -> Tensor:
    """Return the gradient of each image's score with respect to that image, shape (N, 3, h, w)."""
    layer = get_target_layer(net, target)

    @torch.enable_grad()
    def differentiate(batch: Tensor) -> Tensor:
        batch = batch.clone().requires_grad_()
        return torch.autograd.grad(score(subgraph(batch)[layer], target).sum(), batch)[0]

    with net.naming_size_errors(images.shape):
        subgraph = net.cut([layer], images.shape, rewrites)
        if len(images) > MAX_REPLAYED_BATCH_SIZE:
            return differentiate(images)
        return net.graph_cache.call(("gradient", subgraph, repr(target)), differentiate, images)


@displayed
def saliency(net: Network, x: Tensor, target: Target) -> Tensor:
    """d score / d x, signed, (3, h, w) (Simonyan, Vedaldi and Zisserman 2014).

    The network is not tuned: any other rounding flips a few ReLUs, which moves a single gradient by up to 1%.
    """
    return compute_gradients(net, on_device(net, x)[None], target)[0].cpu().contiguous()


@displayed
def smoothgrad(
    net: Network,
    x: Tensor,
    target: Target,
    samples: int = 32,
    noise: float = 0.15,
    seed: int = 0,
    progress: Progress | None = None,
) -> Tensor:
    """The mean gradient over copies of `x` with Gaussian noise of deviation `noise` (Smilkov et al. 2017)."""
    x, random = on_device(net, x), torch.Generator().manual_seed(seed)
    rewrites, batch = tuning(net.device, half=False), batch_size(net, x)
    total = torch.zeros_like(x)
    for done in range(0, check_count(samples, "samples"), batch):
        # Drawn one at a time, so that the result does not depend on how much memory is free.
        noises = torch.stack([torch.randn(x.shape, generator=random) for _ in range(min(batch, samples - done))])
        total = total + compute_gradients(net, x + noise * noises.to(x.device), target, rewrites).sum(0)
        if progress:
            progress((done + len(noises)) / samples, None)
    return (total / samples).cpu().contiguous()


@dataclass(frozen=True)
class IntegratedGradients:
    attribution: Tensor  # (3, h, w)
    difference: float  # score(x) - score(baseline), which the attribution should add up to

    @property
    def error(self) -> float:
        """The completeness error, which more steps shrink."""
        return float(self.attribution.sum()) - self.difference

    def _repr_png_(self) -> bytes:
        return png(self.attribution.sum(0))


@torch.inference_mode(False)
def integrated_gradients(
    net: Network,
    x: Tensor,
    target: Target,
    steps: int = 50,
    baseline: Fill = "mean",
    progress: Progress | None = None,
) -> IntegratedGradients:
    """(x - b) times the mean gradient on the straight path from b to x (Sundararajan, Taly and Yan 2017)."""
    from captum.attr import IntegratedGradients as Captum  # takes a second

    x = on_device(net, x)
    start, scores, done = filled(net, x, baseline), scorer(net, x, target), 0

    def counted(images: Tensor) -> Tensor:
        nonlocal done
        if progress and done:
            progress(done / steps, None)
        done += len(images)
        return scores(images)

    with torch.no_grad():
        at_x, at_start = scores(torch.stack([x, start])).tolist()
    batch = batch_size(net, x) // (3 if net.device.type == "cpu" else 1) or 1  # the stock layout copies every map
    attribution = Captum(counted).attribute(
        x[None], start[None], n_steps=check_count(steps, "steps", 2), internal_batch_size=batch
    )
    return IntegratedGradients(attribution[0].detach().float().cpu().contiguous(), at_x - at_start)

"""Each attribution method against its twin in Captum, on the stock model, at Captum's best batch size."""

import copy
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.nn.functional as F
from captum import attr
from torch import Tensor, nn
from torchvision.transforms import Normalize

import models
import viz

from . import rows
from .rows import Row
from .timing import picture, timed

LAST_STAGE = {"resnet18": "layer4", "resnet50": "layer4", "vgg16": "features.29"}


def measure(options: Namespace) -> Iterator[Row]:
    warnings.filterwarnings("ignore", module="captum")
    torch.backends.cudnn.allow_tf32 = False  # or Captum's own maps would be further from float32 than is allowed
    for name in options.model or LAST_STAGE:
        module = models.load(name)
        net = viz.Network(module)
        stock = nn.Sequential(Normalize(net.preprocessing.mean, net.preprocessing.std), copy.deepcopy(module))
        x = net.prepare(picture(options.image or "motorcycle"), crop=not options.whole).to(net.device)
        pairs = twins(net, stock.requires_grad_(False).to(net.device), LAST_STAGE[name], x)
        for method in options.method or pairs:
            ours, theirs, repeats = pairs[method]
            times, result, expected = rows.side_by_side(net, ours, theirs, repeats * options.repeats)
            error = float((result - expected.detach().cpu()).norm() / expected.detach().norm())
            noisy, limit = method == "smoothgrad", 2e-2 if net.device.type == "cuda" else 1e-3
            yield Row(
                f"{method}, {models.title(name)}",
                reference="Captum",
                goal=rows.goal(8 if name == "vgg16" else 3, 4) if method == "occlusion" else rows.goal(1, 2),
                quality="Other noise" if noisy else f"Differs by {error:.0e}",
                fair=noisy or error <= limit,
                **times,
            )


def twins(net: viz.Network, stock: nn.Sequential, stage: str, x: Tensor) -> dict[str, tuple[Any, Any, int]]:
    """Ours, Captum's, and how many times more often a quick method is repeated."""
    k, one, last = int(net.logits(x[None]).argmax()), x[None], stock[1].get_submodule(stage)
    mean = viz.filled(net, x, "mean")[None]
    sizes = (1, 4, 8, 16, 32) if net.device.type == "cpu" else (16, 32, 64, 256)

    def fastest(work: Callable[[Tensor], Tensor], sizes: tuple[int, ...]) -> int:
        batches = [one.repeat(size, 1, 1, 1) for size in sizes]
        return len(
            min(batches, key=lambda batch: min(timed(lambda: work(batch)).seconds for _ in range(2)) / len(batch))
        )

    forward = fastest(stock, sizes)
    backward = fastest(lambda batch: attr.Saliency(stock).attribute(batch, k), sizes[:3])

    def occlusion() -> Tensor:
        method = attr.Occlusion(lambda images: stock(images).softmax(1))
        return method.attribute(one, (3, 32, 32), (3, 16, 16), mean, k, perturbations_per_eval=forward)[0, 0]

    def smoothgrad() -> Tensor:
        method = attr.NoiseTunnel(attr.Saliency(stock))
        return method.attribute(one, nt_samples=32, nt_samples_batch_size=backward, stdevs=0.15, target=k, abs=False)[0]

    def integrated() -> Tensor:
        method = attr.IntegratedGradients(stock)  # with the completeness error, which ours reports too
        return method.attribute(one, mean, k, internal_batch_size=backward, return_convergence_delta=True)[0][0]

    def grad_cam() -> Tensor:
        coarse = attr.LayerGradCam(stock, last).attribute(one, k, relu_attributions=True)
        return F.interpolate(coarse, x.shape[1:], mode="bilinear")[0, 0]

    def guided_grad_cam() -> Tensor:
        return attr.GuidedGradCam(stock, last).attribute(one, k, interpolate_mode="bilinear")[0]

    return {
        "occlusion": (lambda: viz.occlusion(net, x, k), occlusion, 1),
        "gradient": (lambda: viz.saliency(net, x, k), lambda: attr.Saliency(stock).attribute(one, k, abs=False)[0], 3),
        "smoothgrad": (lambda: viz.smoothgrad(net, x, k), smoothgrad, 1),
        "integrated": (lambda: viz.integrated_gradients(net, x, k).attribution, integrated, 1),
        "grad_cam": (lambda: viz.grad_cam(net, x, k), grad_cam, 3),
        "guided": (lambda: viz.guided_backprop(net, x, k), lambda: attr.GuidedBackprop(stock).attribute(one, k)[0], 3),
        "deconvnet": (lambda: viz.deconvnet(net, x, k), lambda: attr.Deconvolution(stock).attribute(one, k)[0], 3),
        "guided_grad_cam": (lambda: viz.guided_grad_cam(net, x, k), guided_grad_cam, 3),
    }

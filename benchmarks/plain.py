"""The plain recipe's parts, as tutorials write them for VGG-16. They also judge both results."""

import copy
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.transforms.functional import normalize

Objective = Callable[[Tensor], Tensor]

STYLE_LAYERS, CONTENT_LAYER = (1, 6, 11, 18, 25), 20


def vgg_features(module: nn.Module, device: torch.device) -> nn.Sequential:
    """Up to relu5_1."""
    return copy.deepcopy(module.get_submodule("features"))[:26].requires_grad_(False).to(device)  # type: ignore[index]


def activations(stock: nn.Sequential, image: Tensor) -> list[Tensor]:
    kept = [normalize(image, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])[None]]
    for layer in stock:
        kept.append(layer(kept[-1]))
    return kept[1:]


def grams(kept: list[Tensor]) -> list[Tensor]:
    return [f @ f.T / f.shape[1] for f in (kept[index][0].flatten(1) for index in STYLE_LAYERS)]


def gram_error(kept: list[Tensor], targets: list[Tensor]) -> Tensor:
    return torch.stack([F.mse_loss(g, t) / t.square().mean() for g, t in zip(grams(kept), targets, strict=True)]).mean()


def roughness(x: Tensor) -> Tensor:
    return x.diff(dim=1).square().mean() + x.diff(dim=2).square().mean()


def descent(objective: Objective, start: Tensor, steps: int) -> Tensor:
    x = start.clone().requires_grad_()
    optimizer = torch.optim.LBFGS([x], max_iter=steps, max_eval=2 * steps, tolerance_grad=0, tolerance_change=0)

    def closure() -> Tensor:
        x.data.clamp_(0, 1)
        optimizer.zero_grad()
        loss = 1e4 * objective(x)  # clear of the optimiser's fixed thresholds
        loss.backward()
        return loss

    optimizer.step(closure)
    return x.detach().clamp(0, 1)

"""Fooling images (Szegedy et al. 2014; Madry et al. 2018): another answer, from a change too small to see."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..checks import check_count, index_in
from ..network.network import Network
from ..network.record import OUTPUT
from .canvas import Budget
from .optimizers import Adam
from .plan import Plan
from .run import Run, Stage
from .terms import Term
from .transforms import Transform


def fool(net: Network, x: Tensor, target: int, budget: float = 4 / 255, steps: int = 40, seed: int = 0) -> Run:
    """Make `net` take `x` for the class `target`, moving no pixel further than `budget`.

    Every frame is exactly what an 8-bit PNG holds. It is optimised both as it is and as `net.prepare` would resize
    and crop it, so that the saved file still fools the network when it is opened like any other picture.
    """
    net.require_classes()
    target = index_in(target, len(net.labels), "class")
    if not 0.5 / 255 <= budget <= 1:
        raise ValueError(f"`budget` is {budget}. Give a share of the pixel range, from 0.5 / 255 to 1: 4 / 255, say.")
    net.preprocessing.check(x)
    net.logits(x[None])  # refuses a size that the network cannot take
    x = x.detach().to("cpu", torch.float32)

    def surprise(activations: list[Tensor]) -> Tensor:
        logits = activations[0].float()
        on_top = -logits.log_softmax(1)[:, target]
        return (on_top if net.head == "softmax" else on_top - F.logsigmoid(logits[:, target])).mean()

    views: list[Transform] = [
        lambda images, _: images,
        lambda images, _: net.preprocessing.transform_tensor(images[0])[None],
    ]
    noise = torch.rand(x.shape, generator=torch.Generator().manual_seed(seed)) - 0.5
    start = (x + noise * budget / 2).clamp(0, 1)
    plan = Plan([Term("class", [OUTPUT], surprise)], Budget(x, budget), Adam(budget / 3), views, float32=True)
    stage = Stage((x.shape[1], x.shape[2]), check_count(steps, "steps"))
    return Run(net, start, lambda size, **_: plan, {"class_weight": 1}, [stage], seed)

"""ReLUs that compute what they always do, and pass gradients back through a soft gate."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, fx


@dataclass(frozen=True)
class SoftGates:
    """The gate is sigmoid(input / width). A deep network's true gradient is mostly noise from its hard gates."""

    widths: tuple[tuple[str, float], ...]  # for each ReLU's key
    exempt: tuple[int, ...] = ()  # pictures of the batch that keep the true gradient

    def __call__(self, graph: fx.Graph) -> None:
        widths = dict(self.widths)
        for node in graph.nodes:
            if node.meta.get("key") in widths:
                node.target = partial(_SoftGate.apply, widths[node.meta["key"]], self.exempt)
                node.meta["op"] = "soft_relu"


class _SoftGate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, width: float, exempt: tuple[int, ...], x: Tensor) -> Tensor:
        ctx.width, ctx.exempt = width, exempt
        ctx.save_for_backward(x)
        return x.relu()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, None, Tensor]:
        (x,) = ctx.saved_tensors
        gate = (x / ctx.width).sigmoid_()
        for picture in ctx.exempt:
            gate[picture] = x[picture] > 0
        return None, None, gate.mul_(gradient)

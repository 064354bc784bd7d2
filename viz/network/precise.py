"""Convolutions in true float32 on CUDA.

By default cuDNN rounds their inputs to 11 bits (TF32). That flips enough ReLUs to move a gradient by about 15%.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, fx
from torch.backends import cudnn

from .ops import pair

Sizes = int | tuple[int, ...]


def without_tf32(graph: fx.Graph) -> None:
    """Call by call, since torch's own switch would also slow the user's other work. Going back, no ReLU can flip."""
    for node in graph.nodes:
        if node.meta["op"] == "conv2d":
            node.target = _conv2d


def _conv2d(
    x: Tensor, weight: Tensor, bias: Tensor | None, stride: Sizes, padding: Sizes | str, dilation: Sizes, groups: int
) -> Tensor:
    if padding == "same":
        down, across = (step * (size - 1) for step, size in zip(pair(dilation), weight.shape[2:], strict=True))
        x = F.pad(x, (across // 2, across - across // 2, down // 2, down - down // 2))
    window = pair(stride), pair(0 if isinstance(padding, str) else padding), pair(dilation)
    choices = cudnn.benchmark, cudnn.deterministic or torch.are_deterministic_algorithms_enabled(), cudnn.enabled
    return torch._convolution(x, weight, bias, *window, False, (0, 0), groups, *choices, allow_tf32=False)

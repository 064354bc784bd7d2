"""Gaussian blur."""

import torch
import torch.nn.functional as F
from torch import Tensor


def blurred(image: Tensor, sigma: float) -> Tensor:
    """(..., h, w), by one matrix product for each axis. Near the border it averages what there is."""
    places = (torch.arange(length, device=image.device) for length in image.shape[-2:])
    # Far weights would be subnormal numbers, which a CPU multiplies a hundred times more slowly.
    down, across = (F.threshold(F.softmax(-((at[:, None] - at) ** 2) / (2 * sigma**2), 1), 1e-12, 0) for at in places)
    return down @ image @ across.T

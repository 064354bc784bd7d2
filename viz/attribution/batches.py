"""How many pictures go through the network at once."""

import math

import torch
from torch import Tensor

from ..network.network import Network

CPU_LAYER_BYTES = 24 * 2**20  # a larger tensor gets fresh pages from the system each time, which is slow


def batch_size(net: Network, x: Tensor) -> int:
    """As many as fit, with every layer kept for a backward pass, in a quarter of a GPU's free memory."""
    sizes = [4 * layer.values * x[0].numel() / math.prod(net.input_size) for layer in net.layers.values()]
    if net.device.type == "cuda":
        fitting = torch.cuda.mem_get_info(net.device)[0] / 4 / sum(sizes)
    else:
        fitting = CPU_LAYER_BYTES / max(sizes)
    return max(1, min(int(fitting), 1024))

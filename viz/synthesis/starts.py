"""What recipes start from: a picture of a size that the layers can take, or seeded noise."""

from collections.abc import Sequence

import psutil
import torch
from torch import Tensor

from ..checks import check_count
from ..images.sizes import check_image, fitted, resize
from ..network.network import Network
from ..network.record import OUTPUT

MAX_SIZE = 2048  # of a picture that is not tiled, whose memory grows with its area: about 10 GB here, for VGG-16
MAX_TILED = 12_000
BYTES_PER_PIXEL = 230  # of a tiled one: some twenty copies of it, with the optimiser's


def at_size(image: Tensor, size: int | None, name: str = "image", limit: int = MAX_SIZE) -> Tensor:
    """The picture on the CPU, with `size` as its longer side; None keeps its own."""
    check_image(image, name)
    size = max(image.shape[1:]) if size is None else size
    check_size(fitted(image, check_count(size, "size")), limit)
    return resize(image.detach().cpu().float(), fitted(image, size))


def check_size(size: tuple[int, int], limit: int) -> None:
    if max(size) > limit:
        raise ValueError(
            f"The result would be {max(size)} px long. Give a `size`, its longer side, of at most {limit}."
        )
    if (needed := BYTES_PER_PIXEL * size[0] * size[1]) > (total := psutil.virtual_memory().total):
        raise ValueError(
            f"That size needs {needed / 1e9:.0f} GB of memory, and there are {total / 1e9:.0f}. Choose less."
        )


def noise(shape: Sequence[int], seed: int) -> Tensor:
    return torch.randn(*shape, generator=torch.Generator().manual_seed(check_count(seed, "seed", 0)))


def room_for(net: Network, size: tuple[int, int], layers: Sequence[str], maps: bool = False) -> int:
    """The shortest side that reaches `layers`. Refuses a smaller `size`, and with `maps` a layer in the head."""
    if isinstance(layers, str) or not layers:
        raise ValueError("The layers must be a list of at least one layer's name.")
    for layer in layers if maps else ():
        if layer == OUTPUT or net.layers[layer].layout is None:
            raise ValueError(f"{layer} is not a map of the picture. Choose a layer before the network's head.")
    if net.fixed_for(layers) and not net.takes(size, layers):
        raise ValueError(
            f"This network takes {net.input_size[1]} × {net.input_size[0]} px and not {size[1]} × {size[0]}. "
            "Use `net.prepare(image)`."
        )
    needed = net.smallest_side(layers)
    if min(size) < needed:
        raise ValueError(
            f"The result would be {size[1]} × {size[0]} px, and these layers need {needed} px on each side. "
            "Choose a larger size or earlier layers."
        )
    return needed


def scaled_for(net: Network, image: Tensor, longer_side: float, layers: Sequence[str]) -> Tensor:
    """The picture at `longer_side`, stretched where the layers need more; or the one size that they take."""
    if net.fixed_for(layers):
        return resize(image, net.input_size)
    height, width = (max(side, net.smallest_side(layers)) for side in fitted(image, longer_side))
    return resize(image, (height, width))

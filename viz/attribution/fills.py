"""What stands in for pixels that are taken away."""

from typing import Literal

import torch
from torch import Tensor

from ..images.blur import blurred
from ..network.network import Network

Fill = Literal["mean", "black", "white", "blur"] | float | tuple[float, float, float]


def filled(net: Network, x: Tensor, fill: Fill) -> Tensor:
    """A picture like `x` with nothing in it. The "mean" colour is zero after the network's normalisation."""
    if fill == "blur":
        return blurred(x, min(x.shape[1:]) / 20)
    named = {"mean": net.preprocessing.mean, "black": 0.0, "white": 1.0}
    colour = torch.tensor(named.get(fill, ()) if isinstance(fill, str) else fill, dtype=x.dtype).view(-1, 1, 1)
    if len(colour) not in (1, len(x)) or not ((colour >= 0) & (colour <= 1)).all():
        raise ValueError(f"{fill!r} is no fill. Give {', '.join(named)}, blur, or a grey or colour in [0, 1].")
    return colour.to(x.device).expand_as(x)

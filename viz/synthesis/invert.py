"""Feature inversion (Mahendran and Vedaldi 2015): a picture rebuilt from nothing but one layer's activations."""

import math
from collections.abc import Sequence

from torch import Tensor

from ..checks import check_count
from ..network import defaults
from ..network.network import Network
from . import excite, terms
from .canvas import Spectrum
from .optimizers import LBFGS, Adam
from .plan import Plan
from .run import Run, Stage
from .starts import at_size, noise, room_for
from .strip import Strip
from .transforms import Affine

CANVAS = Spectrum(decay=0.7)
SHAKEN_SHARE = 0.7


def invert(
    net: Network,
    image: Tensor,
    layer: str | Sequence[str],
    size: int | None = None,
    tv_weight: float = 1,
    steps: int = 200,
    seed: int = 0,
) -> Run | Strip:
    """From grey noise to a picture with the same activations at `layer`. A list of layers gives (N, 3, h, w)."""
    photo = at_size(image, size)
    full, start = (photo.shape[1], photo.shape[2]), 0.5 + 0.01 * noise(photo.shape, seed)

    def run(layer: str) -> Run:
        room_for(net, full, [layer])
        objective = [terms.content(layer, net.activations(photo[None], [layer])[layer]), terms.total_variation()]
        spacing = (net.layers[layer].stride if layer in net.layers else None) or net.size / 7  # between units

        def recipe(size: tuple[int, int], shaken: bool = False, **_: float) -> Plan:
            if shaken:
                view = Affine(spacing / 4, (0.95, 1.05), 4)
                return Plan(objective, Spectrum(), Adam(0.1), [view], rewrites=(excite.soft_gates(net),))
            return Plan(objective, CANVAS, LBFGS())

        # A deep layer is content with faint noise. Shaking the picture at first leaves only real shapes to settle on.
        first = int(check_count(steps, "steps") * SHAKEN_SHARE * defaults.is_deep(net.layers, layer))
        stages = [Stage(full, first, {"shaken": True}), Stage(full, steps - first)]
        return Run(net, start, recipe, {"tv_weight": tv_weight}, stages, seed)

    return run(layer) if isinstance(layer, str) else Strip([run(one) for one in layer])


def psnr(image: Tensor, original: Tensor) -> float:
    """Peak signal-to-noise ratio, in decibels: 20 more for each tenfold fall in the pixels' error."""
    error = float((image - original).square().mean())
    return -10 * math.log10(error) if error else math.inf

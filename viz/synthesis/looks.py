"""The two ways to say what a style is, and the sizes that each works through."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from ..network.network import Network
from ..network.padding import Padded
from . import terms
from .terms import Term

Size = tuple[int, int]

COARSE_STEP_FRACTION = 0.37

# Below a look's `full_ratio`, the result stays within (ratio / full_ratio)^distance_exponent of the distance to the
# full painting. The content term barely sees color, so by itself the result jumps from photo to painting near a ratio
# of 1. The exponents put a quarter of the distance at about 1.2, since the optimizer stalls at lower ratios.


@dataclass(frozen=True)
class Gatys:
    """Gram matrices at one size, as in the paper."""

    measure = staticmethod(terms.gram)
    full_ratio = 5  # The ratio of style weight to content weight from which the distance is unlimited.
    distance_exponent = 1.0

    def reader(self, net: Network) -> Network:
        return net

    def term(self, layers: Sequence[str], wanted: Sequence[Tensor], counted: Sequence[Tensor] = ()) -> Term:
        return terms.style(layers, wanted, counted=counted)

    def schedule(self, full: Size, steps: int, shortest: int) -> list[tuple[Size, int]]:
        """Ten steps at half the size show the colours early. More would settle on strokes that must be undone."""
        half = full[0] // 2, full[1] // 2
        coarse = min(steps // 5, 10) if min(half) >= shortest else 0
        return [(half, coarse), (full, steps - coarse)]


@dataclass(frozen=True)
class Painterly:
    """After Katherine Crowson's style-transfer-pytorch: broad strokes from small sizes, and true colours."""

    measure = staticmethod(terms.moments)
    full_ratio = 12
    distance_exponent = 0.6

    def reader(self, net: Network) -> Network:
        return net.rewritten(Padded("replicate", first_only=True))  # a border of zeros would leave marks along it

    def term(self, layers: Sequence[str], wanted: Sequence[Tensor], counted: Sequence[Tensor] = ()) -> Term:
        return terms.moment_style(layers, wanted, 0.6, counted)

    def schedule(self, full: Size, steps: int, shortest: int) -> list[tuple[Size, int]]:
        """Coarse stages √2 apart set the broad strokes, from about 128 px up to half the size.

        They barely lower the final loss, so the expensive stage at 1/√2 of the size is used only if no other fits, and
        smaller stages get more of the coarse steps.
        """
        sizes = [
            (round(full[0] / 2 ** (n / 2)), round(full[1] / 2 ** (n / 2))) for n in range(min(steps // 4, 14), 0, -1)
        ]
        sizes = [size for size in sizes if max(size) >= 120 and min(size) >= shortest]
        sizes = sizes[:-1] or sizes
        step_weights = [1 / max(size) for size in sizes]
        counts = [round(COARSE_STEP_FRACTION * steps * weight / sum(step_weights)) for weight in step_weights]
        return [*zip(sizes, counts, strict=True), (full, steps - sum(counts))]


LOOKS: dict[str, Gatys | Painterly] = {"classic": Gatys(), "painterly": Painterly()}

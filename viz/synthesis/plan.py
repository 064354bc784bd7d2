"""What a technique is made of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from torch import Tensor

from ..network.cut import Rewrite
from .canvas import Canvas, Pixels
from .optimizers import Adam, Optimizer
from .terms import Term
from .transforms import Transform

Tidy = Callable[[Tensor, Tensor, Tensor], Tensor]  # (pictures, their gradient, steps so far) -> pictures


@dataclass(frozen=True)
class Plan:
    """The objective, parameterization and optimizer of one stage."""

    terms: Sequence[Term]
    canvas: Canvas = field(default_factory=Pixels)
    optimizer: Optimizer = field(default_factory=Adam)
    views: Sequence[Transform] = ()  # each term is a mean over them; none means the picture as it is
    tidy: Tidy | None = None  # edits a canvas of `Pixels` after each step
    rewrites: tuple[Rewrite, ...] = ()  # that change what the network computes
    tiled: bool = False  # needs terms that have a `measure`, or read only the picture
    float32: bool = False  # where single grey levels matter, which 16 bits round away

"""Makes a descent fast without changing what it computes. Each fast path is checked against the plain one."""

import logging
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ..network.cut import Cut, Rewrite
from ..network.tuned import Halved
from ..replay import Recordable, record
from .descent import Descent
from .tiles import Mean, Tiles

log = logging.getLogger(__name__)

Step = Callable[[], None]

# Of the loss and the gradient. Rounding flips a few ReLUs and pooling winners, which moves the gradient far more: by a
# quarter in bfloat16. It is then the true gradient of a picture a grey level away, and descends as well.
TOLERANCES, HALVED_TOLERANCES = (0.02, 0.2), (0.1, 0.5)
CORNER = 192
WARM_UP_STEPS = 2  # libraries choose algorithms and allocate on their first calls, which cannot be captured


def first_that_agrees(descent: Descent, tunings: Sequence[tuple[Rewrite, ...]]) -> tuple[Rewrite, ...]:
    """The first of `tunings` that gives the loss and gradient of the descent's own cuts; failing all, none."""

    def probe(cuts: Sequence[Cut | Tiles]) -> tuple[Tensor, Tensor]:
        # Slightly off the start, where flat areas tie in max pooling and a term may be exactly zero.
        start = descent.start[..., :CORNER, :CORNER] if descent.plan.tiled else descent.start
        point = 0.05 * torch.randn(start.shape, generator=torch.Generator().manual_seed(0)).to(start.device)
        if not isinstance(tiles := cuts[0], Tiles):
            return descent.evaluate(cuts, point)[1::2]
        with torch.enable_grad():  # a whole step may take a minute, so a corner's activations stand in
            means = [Mean(layer, lambda features: features.float().square().mean()) for layer in tiles.layers]
            sizes = torch.stack(tiles.means(start + point.requires_grad_(), means))
            return sizes.detach(), torch.autograd.grad(sizes.log1p().sum(), point, descent.loss_scale / 64)[0]

    plain = probe(descent.cuts)
    for rewrites in tunings:
        try:
            tuned = probe(descent.rewritten(rewrites))
        except RuntimeError as error:  # typically a user's term that takes only float32
            log.info("A tuned network failed: %s", error)
            continue
        halved = any(isinstance(rewrite, Halved) for rewrite in rewrites)
        if all(map(_close, tuned, plain, HALVED_TOLERANCES if halved else TOLERANCES)):
            return rewrites
    log.warning("The tuned network fails or disagrees with the plain one, which is used instead.")
    return ()


class Stepper:
    """Calling it takes one step: at first eagerly, then as the replay of whatever `capture` makes of a step.

    It keeps the descent alive, since a CUDA graph does not own the tensors that it reads.
    """

    def __init__(self, descent: Descent, capture: Callable[[Descent], Step] | None) -> None:
        self.descent, self._capture = descent, capture
        self._replay: Step | None = None
        self._taken = 0

    def __call__(self) -> None:
        self._taken += 1
        if self._capture and self._taken == WARM_UP_STEPS + 1:
            self._first_replay(self._capture)
        else:
            (self._replay or self.descent.step)()

    def _first_replay(self, capture: Callable[[Descent], Step]) -> None:
        descent = self.descent
        try:
            with Recordable(descent.net.device):
                _, _, total, gradient = descent.evaluate(descent.cuts, descent.parameters)
            replay = capture(descent)
        except RuntimeError as error:  # typically a user's term that reads a value back
            log.warning("The step cannot be captured, so it runs eagerly: %s", error)
            descent.step()
            return
        replay()
        if torch.allclose(descent.tried, torch.stack([total, gradient.norm()]), rtol=TOLERANCES[0], atol=0):
            self._replay = replay
        else:
            log.warning("The captured step disagrees with the eager one, which is used instead.")


def cuda_graph(descent: Descent) -> Step:
    return record(descent.step, lambda: descent.evaluate(descent.cuts, descent.parameters), descent.net.device)


def _close(value: Tensor, reference: Tensor, tolerance: float) -> bool:
    return bool((value - reference).norm() <= tolerance * reference.norm())

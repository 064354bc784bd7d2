"""The one place where pixels are optimised: a step of descent on weighted terms, at one size."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..network.cut import Cut, Rewrite
from ..network.network import Network
from ..network.record import INPUT
from .fused import Held
from .plan import Plan
from .tiles import Tiles
from .transforms import DICE

LOSS_SCALE = 2.0**16  # lifts gradients out of float16's underflow; halved whenever they overflow
# The terms cannot see a pixel move outside [0, 1], so a spring pulls it back to this far inside.
MARGIN = 1 / 255
THROWS = 4096  # of the dice, all made beforehand; then they repeat


class Descent:
    """Everything that a step reads or writes is a tensor that stays where it is, and nothing returns to the host.

    So `step` can be captured once and replayed.
    `image` is the last good picture and `losses` are its unweighted terms.
    """

    def __init__(self, net: Network, start: Tensor, plan: Plan, seed: int = 0) -> None:
        self.plan, self.terms = plan, (terms := [term.to(net.device) for term in plan.terms])
        self.layers = list(dict.fromkeys(layer for term in terms for layer in term.layers))
        self.start = start.to(net.device)
        self.net, self.views = net, plan.views or [lambda images, dice: images]
        self.throws = (2 * torch.rand(THROWS, DICE, generator=torch.Generator().manual_seed(seed)) - 1).to(net.device)
        self.taken = torch.zeros(1, dtype=torch.long, device=net.device)
        self.cuts = self.rewritten(())
        self.paint = plan.canvas(self.start)
        self.parameters = torch.zeros(start.shape, device=net.device)
        self.optimizer = plan.optimizer(self.parameters)
        self.weights = self.start.new_zeros(len(terms))
        self.loss_scale = self.start.new_full((), LOSS_SCALE)
        self.image = self.start.clamp(0, 1)
        self.losses = self.start.new_full((len(terms),), torch.nan)
        self.failures = self.start.new_zeros(())  # steps in a row whose loss or gradient was not a number
        self.tried = self.start.new_zeros(2)  # the last step's loss and the length of its gradient

    def step(self) -> None:
        image, losses, total, gradient = self.evaluate(self.cuts, self.parameters)
        self.tried.copy_(torch.stack([total, gradient.norm()]))
        finite = self.tried.isfinite().all()
        self.loss_scale.mul_(torch.where(finite | ~total.isfinite(), 1.0, 0.5)).clamp_(min=1)
        self.failures.add_(1).mul_(~finite)
        good = self.optimizer.update(total, gradient.flatten())
        self.taken.add_(1)
        if self.plan.tidy:
            tidied = self.plan.tidy(self.start + self.parameters, gradient, self.taken) - self.start
            self.parameters.copy_(torch.where(good, tidied, self.parameters))
        # A tiled step is never captured, so its picture may be a new tensor, which a frame then need not copy.
        self.image = torch.where(good, image, self.image, out=image if self.plan.tiled else self.image)
        self.losses.copy_(torch.where(good, losses, self.losses))

    @torch.enable_grad()
    def evaluate(self, cuts: Sequence[Cut | Tiles], parameters: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The picture, its terms, their weighted sum and that sum's gradient."""
        parameters = parameters.detach().requires_grad_()
        image, straying = Held.apply(self.paint(parameters), MARGIN)
        dice = self.throws.index_select(0, self.taken % THROWS)[0]
        losses = torch.stack(
            [self._losses(cut, image, view(image, dice)) for cut, view in zip(cuts, self.views, strict=True)]
        ).mean(0)
        total = losses @ self.weights + straying
        (gradient,) = torch.autograd.grad(total, parameters, self.loss_scale)
        return image.detach(), losses.detach(), total.detach(), gradient.div_(self.loss_scale)

    def _losses(self, cut: Cut | Tiles, picture: Tensor, viewed: Tensor) -> Tensor:
        if isinstance(cut, Tiles):
            means = iter(cut.means(viewed, [mean for term in self.terms for mean in term.means]))
            inputs = [[next(means) if term.measure else viewed for _ in term.layers] for term in self.terms]
        else:
            activations = cut(viewed)
            inputs = [term.inputs(activations) for term in self.terms]
        return torch.stack([
            term.loss([picture] if term.unviewed else given, *term.targets).float().reshape(())
            for term, given in zip(self.terms, inputs, strict=True)
        ])  # fmt: skip

    def rewritten(self, rewrites: tuple[Rewrite, ...]) -> Sequence[Cut | Tiles]:
        """What `cuts` can be replaced with: the sub-network for each view."""
        rewrites = (*self.plan.rewrites, *rewrites)
        if self.plan.tiled:
            return [Tiles(self.net, [layer for layer in self.layers if layer != INPUT], rewrites)] * len(self.views)
        return [self.net.cut(self.layers, view(self.start, self.throws[0]).shape, rewrites) for view in self.views]

    def reweight(self, weights: Sequence[float]) -> None:
        """Set the weights before the first step. They are normalized to sum to 1, which keeps float16 in range."""
        self.weights.copy_(torch.tensor(weights) / (sum(map(abs, weights)) or 1))

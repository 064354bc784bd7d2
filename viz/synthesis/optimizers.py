"""Optimisers that work in place and never read a value back, so that a CUDA graph can replay them.

Every `if` on a value is a `torch.where`. An update takes the loss and gradient at `x`, moves `x` to the next point
to try, and returns whether the point just tried was good. It may overwrite a gradient that is not finite.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

HISTORY_BYTES = 2**30  # L-BFGS shortens its history to fit


class State(Protocol):
    def update(self, loss: Tensor, gradient: Tensor) -> Tensor: ...


Optimizer = Callable[[Tensor], State]  # takes the parameters that it is to move; gradients come flat


@dataclass(frozen=True)
class Adam:
    """For objectives that are noisy or have no minimum. `rate` is about the change of a pixel in one step."""

    rate: float = 0.02
    memory: float = 0.999  # β₂. Lower it where gradients shrink as the picture forms, or the steps shrink with them

    def __call__(self, x: Tensor) -> State:
        return _AdamState(x.view(-1), self.rate, (0.9, self.memory))


@dataclass(frozen=True)
class LBFGS:
    """For fixed objectives, where it needs several times fewer steps than Adam."""

    history: int = 50
    max_step: float = 0.1  # RMS, in pixel values

    def __call__(self, x: Tensor) -> State:
        return _LBFGSState(x.view(-1), min(self.history, max(3, HISTORY_BYTES // (2 * x.nbytes))), self.max_step)


@dataclass(frozen=True)
class Ascent:
    """Plain steps along the gradient, each moving a picture's numbers by `rate` on average."""

    rate: float = 0.01

    def __call__(self, x: Tensor) -> State:
        return _AscentState(x.view(len(x), -1), self.rate)


def _finite(loss: Tensor, gradient: Tensor) -> Tensor:
    return (loss + gradient.sum()).isfinite()


class _AscentState:
    def __init__(self, x: Tensor, rate: float) -> None:
        self.x, self.rate = x, rate

    def update(self, loss: Tensor, gradient: Tensor) -> Tensor:
        good = _finite(loss, gradient)
        rows = torch.where(good, gradient, 0).view_as(self.x)
        self.x -= self.rate * rows / (rows.abs().mean(1, keepdim=True) + 1e-20)
        return good


class _AdamState:
    def __init__(self, x: Tensor, rate: float, betas: tuple[float, float]) -> None:
        self.x, self.rate, self.betas = x, rate, betas
        self.mean, self.square, self.count = torch.zeros_like(x), torch.zeros_like(x), x.new_zeros(())

    def update(self, loss: Tensor, gradient: Tensor) -> Tensor:
        good = _finite(loss, gradient)
        gradient = torch.where(good, gradient, 0)
        self.count += 1
        self.mean.lerp_(gradient, 1 - self.betas[0])
        self.square.lerp_(gradient.square(), 1 - self.betas[1])
        mean_bias, square_bias = (1 - torch.exp(self.count * math.log(beta)) for beta in self.betas)
        # A mean over pixels has tiny gradients, which the usual epsilon of 1e-8 would swamp.
        self.x -= self.mean / ((self.square / square_bias).sqrt() + 1e-16) * (good * self.rate / mean_bias)
        return good


class _LBFGSState:
    """The compact form of Byrd, Nocedal and Schnabel (1994), with steps S and gradient changes Y as rows:

        H g = γ g + Sᵀ R⁻ᵀ ((D + γ Y Yᵀ) R⁻¹ S g - γ Y g) - γ Yᵀ R⁻¹ S g,    R = triu(S Yᵀ),  D = diag(R)

    R⁻¹ is kept instead of R. Dropping the oldest pair deletes its row and column and a new pair adds a column, so the
    pairs can stay in a ring buffer and nothing is solved or sorted. In place of a line search, a point that raises
    the loss still teaches its curvature, but the next, shorter step starts again from the last good point.
    """

    FIRST_STEP = 0.01  # root mean square, in pixel values
    TOLERATED_RISE = 0.02
    BOLDNESS = 2  # ReLU kinks inflate y·y; twice the usual γ = s·y / y·y saves about a tenth of the steps

    def __init__(self, x: Tensor, history: int, max_step: float) -> None:
        self.x, self.history = x, history
        self.max_step = max_step
        self.base, self.base_gradient, self.base_loss = x.clone(), torch.zeros_like(x), x.new_full((), torch.inf)
        self.pairs = x.new_zeros(2, history, len(x))  # S and Y
        self.r_inverse, self.yy = x.new_zeros(history, history), x.new_zeros(history, history)
        self.d = x.new_zeros(history)
        self.gamma, self.length = x.new_zeros(()), x.new_ones(())
        self.slot = torch.zeros(1, dtype=torch.long, device=x.device)

    def update(self, loss: Tensor, gradient: Tensor) -> Tensor:
        finite = _finite(loss, gradient)
        torch.where(finite, gradient, self.base_gradient, out=gradient)
        moved = self._remember(gradient)

        good = finite & (loss <= self.base_loss + self.TOLERATED_RISE * self.base_loss.abs())
        for kept, tried in ((self.base, self.x), (self.base_gradient, gradient), (self.base_loss, loss)):
            torch.where(good, tried, kept, out=kept)
        self.length.copy_(torch.where(good | ~moved, 2 * self.length, self.length / 2).clamp(1e-6, 1))

        step = self._inverse_hessian_times(self.base_gradient)
        size = (step @ step / len(step)).sqrt().clamp(min=1e-20)
        wanted = torch.where(self.gamma > 0, size.clamp(max=self.max_step), self.FIRST_STEP)
        torch.addcmul(self.base, step, -self.length * wanted / size, out=self.x)
        return good

    def _remember(self, gradient: Tensor) -> Tensor:
        """Returns whether the point had moved at all. At print size, each temporary here is 80 MB."""
        s, y = self.x - self.base, gradient - self.base_gradient
        ss, sy, yy = s @ s, s @ y, y @ y
        valid = self.base_loss.isfinite() & (sy > 1e-4 * ss.sqrt() * yy.sqrt()) & (yy > 1e-30)
        for kept, new in zip(self.pairs, (s, y), strict=True):
            kept.index_copy_(0, self.slot, new.mul_(valid)[None])
        s_y, y_y = (self.pairs.flatten(0, 1) @ y).view(2, -1)
        self.r_inverse.index_fill_(0, self.slot, 0).index_fill_(1, self.slot, 0)
        column = (-self.r_inverse @ s_y).index_fill(0, self.slot, 1) * torch.where(valid, 1 / sy, 0)
        self.r_inverse.index_copy_(1, self.slot, column[:, None])
        self.yy.index_copy_(0, self.slot, y_y[None]).index_copy_(1, self.slot, y_y[:, None])
        self.d.index_copy_(0, self.slot, (sy * valid)[None])
        self.gamma.copy_(torch.where(valid, self.BOLDNESS * sy / yy, self.gamma))
        self.slot.add_(valid).remainder_(self.history)
        return ss > 0

    def _inverse_hessian_times(self, g: Tensor) -> Tensor:
        s_g, y_g = (self.pairs.flatten(0, 1) @ g).view(2, -1)
        u = self.r_inverse @ s_g
        v = (self.d * u + self.gamma * (self.yy @ u - y_g)) @ self.r_inverse
        gamma = torch.where(self.gamma > 0, self.gamma, 1)  # until a pair is known, the step goes straight downhill
        return (torch.cat([v, -self.gamma * u]) @ self.pairs.flatten(0, 1)).addcmul_(g, gamma)

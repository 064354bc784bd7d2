import pytest
import torch
from torch.testing import assert_close

import viz

from .networks import error


def test_adam_equals_torch():
    x = torch.randn(20)
    reference = x.clone().requires_grad_()
    ours, theirs = viz.Adam(0.05)(x), torch.optim.Adam([reference], 0.05, eps=1e-16)
    for _ in range(30):
        ours.update(x.pow(4).sum(), 4 * x**3)
        reference.grad = 4 * reference.detach() ** 3
        theirs.step()
    assert_close(x, reference.detach(), atol=1e-4, rtol=1e-4)


def two_loop(pairs, gradient, gamma):
    """Nocedal and Wright, algorithm 7.4."""
    q, alphas = gradient.clone(), []
    for s, y in reversed(pairs):
        alphas.append(s @ q / (s @ y))
        q -= alphas[-1] * y
    q *= gamma
    for (s, y), alpha in zip(pairs, reversed(alphas), strict=True):
        q += s * (alpha - y @ q / (s @ y))
    return q


@pytest.mark.parametrize("history", [3, 7, 50])
def test_lbfgs_direction_equals_the_two_loop_recursion(history):
    state, pairs = viz.LBFGS(history)(torch.zeros(40, dtype=torch.float64)), []
    state.base_loss.zero_()
    curvature = torch.logspace(0, 2, 40, dtype=torch.float64)
    for _ in range(20):
        s, gradient = torch.randn(2, 40, dtype=torch.float64)
        y = curvature * s
        pairs.append((s, y))
        state.x.copy_(s)  # the last good point and its gradient are zero
        state._remember(y)
        expected = two_loop(pairs[-history:], gradient, state.BOLDNESS * (s @ y) / (y @ y))
        assert error(state._inverse_hessian_times(gradient), expected) < 1e-8


def minimise(function, x, steps):
    state = viz.LBFGS()(x)
    for _ in range(steps):
        point = x.clone().requires_grad_()
        loss = function(point)
        state.update(loss.detach(), torch.autograd.grad(loss, point)[0])
    return state.base


def test_lbfgs_solves_rosenbrock_and_stays_there():
    found = minimise(lambda x: (1 - x[0]) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2, torch.tensor([-1.2, 1.0]), 300)
    assert_close(found, torch.ones(2), atol=1e-3, rtol=0)


def test_lbfgs_backs_off_from_where_the_loss_is_not_a_number():
    found = minimise(lambda x: (x - 0.002 * x.log()).sum(), torch.full((5,), 0.25), 100)
    assert_close(found, torch.full((5,), 0.002), atol=1e-5, rtol=0)

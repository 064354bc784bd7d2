"""The loop's promises: users' own terms, divergence, and a step that a CUDA graph can replay."""

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import viz
from viz.network import tuned
from viz.replay import Recordable
from viz.synthesis import fast, run, terms
from viz.synthesis.descent import Descent
from viz.synthesis.plan import Plan

from .networks import error
from .test_recipes import EACH

GREY = torch.full((3, 24, 32), 0.5)
OPTIMIZERS = pytest.mark.parametrize("optimizer", [viz.Adam(), viz.LBFGS()])


@OPTIMIZERS
@pytest.mark.parametrize("canvas", [viz.Pixels(), viz.Fourier(0.5)])
def test_a_users_terms_reach_their_weighted_optimum(vgg, optimizer, canvas):
    dark = viz.Term("dark", ["input"], lambda x: (x[0] - 0.1).square().mean(), weight=3)
    light = viz.Term("light", ["input"], lambda x: (x[0] - 0.9).square().mean())
    job = viz.optimize(vgg, GREY, [dark, light], steps=160, canvas=canvas, optimizer=optimizer)
    assert job.result().mean() == pytest.approx(0.3, abs=0.01)
    job.tune(light_weight=9)
    assert job.result().mean() == pytest.approx(0.7, abs=0.02)


def test_a_saturated_pixel_comes_back(vgg):
    up = viz.Term("up", ["input"], lambda x: (x[0] - 2).square().mean())
    down = viz.Term("down", ["input"], lambda x: (x[0] - 0.5).square().mean(), weight=0)
    job = viz.optimize(vgg, GREY, [up, down], steps=80, optimizer=viz.LBFGS())
    assert job.result().min() == 1
    job.tune(up_weight=0, down_weight=1)
    assert_close(job.result(), GREY, atol=0.01, rtol=0)


def test_divergence_keeps_the_last_good_picture_and_says_why(vgg):
    cliff = viz.Term("cliff", ["input"], lambda x: (x[0] - 0.3).sqrt().mean())
    job = viz.optimize(vgg, GREY, [cliff], steps=10_000)
    *_, last = job
    assert job.step < 1000 and "finite" in job.problem
    assert 0.3 <= last.image.min() < 0.35
    assert last.losses["cliff"] == pytest.approx(float((last.image - 0.3).sqrt().mean()), rel=1e-4)


def descent_on(net, optimizer, shaken=False):
    x, other = torch.rand(2, 1, 3, 32, 40, generator=torch.Generator().manual_seed(0))
    layers = ["relu1_1", "relu3_1"]
    objective = [
        terms.content("relu2_2", net.activations(x, ["relu2_2"])["relu2_2"]),
        terms.style(layers, [viz.gram(f) for f in net.activations(other**3, layers).values()]),
        terms.total_variation(),
    ]
    descent = Descent(net, x, Plan(objective, viz.Fourier(0.4), optimizer, [viz.Affine(1, (1, 1.02), 1)] * shaken))
    descent.reweight([1, 5, 1])
    return descent


@EACH
def test_a_step_neither_reads_from_the_device_nor_copies_to_it(vgg, recipe):
    class Spy(Recordable):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            called.append(func)
            return super().__torch_dispatch__(func, types, args, kwargs)

    called, job = [], recipe(vgg, steps=10)
    job.advance()
    descent = getattr(job, "runs", [job])[0]._stepper.descent
    with Spy(vgg.device):
        descent.step()
    assert len(called) > 100
    assert [func for func in called if "lift_fresh" in str(func)] == []


@pytest.mark.parametrize(
    ("part", "recorded"),
    [(lambda x: x * x.mean().item(), False), (lambda x: x[x > 0], False), (lambda x: x if x.any() else -x, False),
     (lambda x: x.to("meta").numel() * x, False), (lambda x: x[:, torch.arange(2)].double(), True)],
)  # fmt: skip
def test_no_recording_begins_for_a_term_that_waits_for_the_device(vgg, part, recorded):
    begun, term = [], viz.Term("own", ["input"], lambda x: part(x[0]).square().mean())
    descent = Descent(vgg, GREY[None], Plan([term]))
    descent.reweight([1])
    stepper = fast.Stepper(descent, lambda descent: begun.append(descent) or descent.step)
    for _ in range(5):
        stepper()
    assert bool(begun) == recorded and descent.taken == 5 and descent.image.mean() < 0.48


def frozen(descent):
    """Like a CUDA graph: a fixed list of kernels on fixed tensors, recorded without taking the step."""
    state = [v for owner in (descent, descent.optimizer) for v in vars(owner).values() if isinstance(v, torch.Tensor)]
    saved = [value.clone() for value in state]
    graph = make_fx(lambda: descent.step())()
    for value, before in zip(state, saved, strict=True):
        value.copy_(before)
    return torch.no_grad()(graph)


@OPTIMIZERS
def test_a_replayed_step_equals_an_eager_one(vgg, optimizer):
    eager, replayed = (fast.Stepper(descent_on(vgg, optimizer, shaken=True), capture) for capture in (None, frozen))
    for stepper in (eager, replayed):
        for _ in range(12):
            stepper()
    assert replayed._replay is not None
    assert error(replayed.descent.image, eager.descent.image) < 1e-5


def refuses(descent):
    raise RuntimeError("operation not permitted when stream is capturing")


@pytest.mark.parametrize("capture", [refuses, lambda descent: lambda: descent.tried.fill_(torch.nan)])
def test_a_failed_or_wrong_capture_gives_way_to_eager_steps(vgg, capture, caplog):
    stepper = fast.Stepper(descent_on(vgg, viz.LBFGS()), capture)
    losses = [(stepper(), float(stepper.descent.tried[0]))[1] for _ in range(10)]
    assert losses[-1] < losses[4] < losses[0]
    assert "eager" in caplog.text


def test_a_wrong_rewrite_gives_way_to_the_plain_network(vgg, monkeypatch, caplog):
    def wrong(graph):
        tuned.nodes_of(graph, "relu")[0].target = torch.abs

    monkeypatch.setattr(run, "descent_tunings", lambda device: [(wrong,)])
    *_, last = viz.optimize(vgg, GREY, [viz.Term("mean", ["relu1_2"], lambda x: -x[0].mean())], steps=5)
    assert "disagrees" in caplog.text
    assert last.losses["mean"] == pytest.approx(
        -float(vgg.activations(last.image[None], ["relu1_2"])["relu1_2"].mean())
    )


def test_half_precision_descends_as_far_and_recovers_from_overflow(vgg):
    plain, half = descent_on(vgg, viz.LBFGS()), descent_on(vgg, viz.LBFGS())
    rewrites = tuned.tuning(torch.device("cuda"))
    assert fast.first_that_agrees(half, [rewrites]) == rewrites
    half.cuts = half.rewritten(rewrites)
    half.loss_scale.fill_(2.0**32)
    for descent, steps in ((plain, 25), (half, 40)):
        for _ in range(steps):
            descent.step()
    assert half.loss_scale < 2.0**32
    assert half.losses @ half.weights < 1.05 * plain.losses @ plain.weights


def test_bfloat16_descends_as_far_and_gives_way_to_a_term_that_needs_float32(vgg):
    tunings = [(tuned.Halved(torch.bfloat16),), tuned.tuning(vgg.device)]
    plain, half = descent_on(vgg, viz.LBFGS()), descent_on(vgg, viz.LBFGS())
    assert fast.first_that_agrees(half, tunings) == tunings[0]
    half.cuts = half.rewritten(tunings[0])
    for _ in range(25):
        plain.step(), half.step()
    assert plain.evaluate(plain.cuts, half.parameters)[2] < 1.05 * plain.losses @ plain.weights

    picky = viz.Term("mix", ["relu1_2"], lambda x: (x[0] @ torch.ones(x[0].shape[3])).mean())
    descent = Descent(vgg, GREY[None], Plan([picky]))
    descent.reweight([1])
    assert fast.first_that_agrees(descent, tunings) == tunings[1]

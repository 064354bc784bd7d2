import random

import pytest
import torch
import torchvision
from captum.attr import Occlusion
from torch import nn
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

import viz
from viz.network import tuned

from .networks import MEAN, OnPixels, error, randomised, small_resnet, small_vgg
from .test_attribution import grey_net
from .test_network import Branches, Everyday


def by_captum(score, x, window, stride, fill=MEAN):
    options = {"strides": (3, stride, stride), "baselines": fill.expand_as(x)[None], "perturbations_per_eval": 16}
    return Occlusion(score).attribute(x[None], (3, window, window), **options)[0, 0]


@pytest.mark.parametrize("build", [small_vgg, small_resnet, grey_net, lambda: randomised(Everyday())])
@pytest.mark.parametrize(("window", "stride"), [(8, 4), (7, 5), (5, 5), (41, 9)])
def test_it_equals_captum(build, window, stride):
    module, x = build(), torch.rand(3, 41, 58)
    stock, net = OnPixels(module), viz.Network(module, size=32, device="cpu")
    fill = MEAN.mean() if build is grey_net else MEAN
    target = int(stock(x[None]).argsort()[0, -2])
    expected = by_captum(lambda y: stock(y).softmax(1)[:, target], x, window, stride, fill)
    assert error(viz.occlusion(net, x, target, window, stride), expected) < 1e-3


def test_scores_fills_and_targets(resnet):
    stock, x, red = OnPixels(small_resnet()), torch.rand(3, 40, 40), torch.tensor([1.0, 0, 0]).view(3, 1, 1)
    logit = by_captum(lambda y: stock(y)[:, 1], x, 12, 6, red)
    assert error(viz.occlusion(resnet, x, 1, 12, 6, fill=(1, 0, 0), score="logit"), logit) < 1e-3
    contrast = by_captum(lambda y: stock(y)[:, 1] - stock(y)[:, 4], x, 12, 6, torch.zeros(1))
    assert error(viz.occlusion(resnet, x, viz.Contrast(1, 4), 12, 6, fill="black"), contrast) < 1e-3
    neuron = by_captum(lambda y: OnPixels(small_resnet()[:2])(y)[:, 2, 5, 7], x, 6, 3)
    assert error(viz.occlusion(resnet, x, viz.Unit("1", 2, (5, 7)), 6, 3), neuron) < 1e-3


class Gate(nn.Module):
    def forward(self, x):
        return x * x.mean((2, 3), keepdim=True).sigmoid()


class Position(nn.Module):
    def forward(self, x):
        return x + torch.linspace(0, 1, x.shape[3], device=x.device)


@pytest.mark.parametrize("seed", range(40))
def test_patches_through_random_networks_equal_whole_passes(seed):
    pick = random.Random(seed)
    parts = [
        lambda: nn.Conv2d(2, 2, (pick.randint(1, 4), pick.randint(1, 4)), pick.randint(1, 3), pick.randint(0, 2)),
        lambda: nn.Conv2d(2, 2, 3, dilation=2, padding=1, groups=2),
        lambda: nn.Conv2d(2, 2, 3, padding=1, padding_mode="reflect"),
        lambda: nn.MaxPool2d(3, 2, pick.randint(0, 1), ceil_mode=pick.random() < 0.5),
        lambda: nn.AvgPool2d(3, pick.randint(1, 2), 1, pick.random() < 0.3, pick.random() < 0.7),
        lambda: nn.ConstantPad2d((1, 2, 3, 0), 0.5),
        lambda: nn.Sequential(nn.BatchNorm2d(2), nn.ReLU(True)),
        lambda: nn.Upsample(scale_factor=2),
        lambda: nn.GroupNorm(1, 2),
        lambda: Branches(pick),
        Gate,
        Position,
    ]
    module = randomised(nn.Sequential(nn.Conv2d(3, 2, 3), *(pick.choice(parts)() for _ in range(3))))
    net, x, window = viz.Network(module, size=64, device="cpu"), torch.rand(3, 61, 74), pick.randint(1, 12)
    occluder = viz.Occluder(net, x, window, "white")
    for tops, lefts in [([0, 60, 30], [73, 0, 31]), ([pick.randrange(61)], [pick.randrange(74)])]:
        covered = x.repeat(len(tops), 1, 1, 1)
        for image, top, left in zip(covered, tops, lefts, strict=True):
            image[:, top : top + window, left : left + window] = 1
        assert_close(occluder(torch.tensor(tops), torch.tensor(lefts)), OnPixels(module)(covered), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "build",
    [
        lambda: torchvision.models.Inception3(10, aux_logits=False, init_weights=False),
        lambda: torchvision.models.DenseNet(8, (2, 2), 8, num_classes=10),
    ],
)
def test_branching_architectures(build):
    module, x = randomised(build()), torch.rand(3, 96, 112)
    expected = by_captum(lambda y: OnPixels(module)(y)[:, 0], x, 32, 32)
    assert (
        error(viz.occlusion(viz.Network(module, size=96, device="cpu"), x, 0, 32, 32, score="logit"), expected) < 1e-3
    )


def test_only_what_a_patch_reaches_is_recomputed(vgg):
    x = torch.rand(3, 128, 128)
    with FlopCounterMode(display=False) as one:
        vgg.logits(x[None])
    with FlopCounterMode(display=False) as all_windows:
        viz.occlusion(vgg, x, 0, 16, 16)
    assert all_windows.get_total_flops() < 64 * one.get_total_flops() / 5


def test_stride_one_goes_in_bounded_batches_and_fills_in(resnet, monkeypatch):
    monkeypatch.setattr("viz.attribution.occlusion.batch_size", lambda *_: 50)
    seen = []
    result = viz.occlusion(resnet, torch.rand(3, 32, 32), 0, 4, 1, progress=lambda *report: seen.append(report))
    shares = torch.tensor([0] + [share for share, _ in seen])
    assert shares[-1] == 1 and (shares.diff() * 29**2).max() <= 50
    assert 0 < seen[0][1].count_nonzero() < result.count_nonzero()


def test_half_precision_stays_close(resnet, monkeypatch):
    x = torch.rand(3, 40, 40)
    expected = viz.occlusion(resnet, x, 0, 16, 8, score="logit")
    monkeypatch.setattr("viz.attribution.occlusion.tuning", lambda _: tuned.tuning(torch.device("cuda")))
    assert 0 < error(viz.occlusion(resnet, x, 0, 16, 8, score="logit"), expected) < 2e-2


@pytest.mark.parametrize(
    ("options", "message"),
    [({"window": 33}, "larger than the picture"), ({"window": 8, "stride": 9}, "skip pixels"),
     ({"stride": 0}, "stride"), ({"fill": "pink"}, "no fill"), ({"fill": 128}, "no fill"), ({"score": "x"}, "logit")],
)  # fmt: skip
def test_bad_settings_are_named(resnet, options, message):
    with pytest.raises(ValueError, match=message):
        viz.occlusion(resnet, torch.rand(3, 32, 48), 0, **options)

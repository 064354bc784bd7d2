"""Deletion and insertion, weight randomisation, the cut-out, and fooling."""

import io
import math

import pytest
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter
from torch import nn
from torch.testing import assert_close

import viz
from viz.images.blur import blurred

from .networks import error


class Corner(nn.Module):
    """Class 0 is the brightness of the top left quarter, and nothing else."""

    def forward(self, x):
        return torch.stack([8 * x[:, :, :14, :14].mean((1, 2, 3)), 0 * x.mean((1, 2, 3))], 1)


def test_deletion_of_a_known_network_follows_its_formula():
    net, x, right = viz.Network(Corner(), size=28, mean=0.5, std=1), torch.ones(3, 28, 28), torch.zeros(28, 28)
    x[:, 14:], x[:, :, 14:], right[:14, :14] = 0, 0, 1
    good, chance, bad = (viz.faithfulness(net, x, 0, found, steps=8) for found in (right, None, -right))
    half = 4 * 24 / 49  # the corner has 49 of the 196 cells, and one step takes 25 of them
    expected = torch.tensor([4, half, 0, 0, 0, 0, 0, 0, 0]).sigmoid()
    assert_close(good.deletion, expected)
    assert_close(bad.deletion, torch.tensor([4, 4, 4, 4, 4, 4, 4, half, 0]).sigmoid())
    assert good.deletion_area == pytest.approx(float(expected.sum() - (expected[0] + expected[-1]) / 2) / 8)
    assert good.deletion_area < chance.deletion_area < bad.deletion_area
    assert good.insertion_area > chance.insertion_area > bad.insertion_area
    assert good.insertion[-1] == good.deletion[0]
    tied = [viz.faithfulness(net, x, 0, right.flip(0), steps=8, seed=seed).deletion for seed in (0, 1)]
    assert not torch.equal(*tied)  # Ties are broken by the seed, not from the top left.


def test_blur_equals_scipy_away_from_the_border():
    x = torch.rand(3, 40, 50)
    expected = torch.from_numpy(gaussian_filter(x.numpy(), (0, 2, 2)))
    assert_close(blurred(x, 2)[:, 10:-10, 10:-10], expected[:, 10:-10, 10:-10], atol=1e-4, rtol=0)


def test_randomising_changes_only_the_later_layers_of_a_twin(vgg):
    x, names = torch.rand(1, 3, 32, 32), ["conv3_2", "conv4_1", "output"]
    before, twin = vgg.activations(x, names), viz.randomised(vgg, share=0.5)
    after = twin.activations(x, names)
    assert torch.equal(after["conv3_2"], before["conv3_2"]) and error(after["conv4_1"], before["conv4_1"]) > 0.5
    assert_close(vgg.activations(x, names), before)
    assert_close(viz.randomised(vgg, share=0.5).logits(x), after["output"])


def test_similarity_is_about_ranks():
    a = torch.rand(20, 30)
    assert (viz.similarity(a, a**5), viz.similarity(a, -a)) == pytest.approx((1, -1))
    assert math.isnan(viz.similarity(a, torch.zeros(20, 30)))


@pytest.mark.slow
def test_guided_backprop_fails_the_randomisation_check_and_grad_cam_beats_chance(pretrained):
    net = pretrained("resnet18")[1]
    x, twin = net.prepare(viz.sample("cat")), viz.randomised(net)
    guided, plain = (viz.similarity(f(net, x, 285), f(twin, x, 285)) for f in (viz.guided_backprop, viz.saliency))
    assert guided > 0.6 > plain
    x = net.prepare(viz.sample("coffee"))
    cam, chance = (viz.faithfulness(net, x, 967, found) for found in (viz.grad_cam(net, x, 967), None))
    assert cam.insertion_area > 1.5 * chance.insertion_area


def test_the_cut_out_grows_from_a_blob_to_the_object():
    y, x = torch.meshgrid(torch.arange(120.0), torch.arange(160.0), indexing="ij")
    disc, decoy = (y - 60) ** 2 + (x - 60) ** 2 < 35**2, (y - 60) ** 2 + (x - 125) ** 2 < 6**2
    red, green = torch.tensor([[0.8, 0.1, 0.1], [0.1, 0.5, 0.2]]).view(2, 3, 1, 1)
    image = torch.where(disc | decoy, red, green) + 0.1 * torch.rand(3, 120, 160)
    cut = viz.cut_out(image, torch.exp(-((y - 55) ** 2 + (x - 62) ** 2) / 900)[::2, ::2])
    assert ((cut[3] > 0.5) != disc).sum() < 0.01 * disc.sum()
    assert Image.open(io.BytesIO(viz.encode(cut))).getpixel((0, 0))[3] == 0
    with pytest.raises(ValueError, match="flat"):
        viz.cut_out(image, torch.zeros(120, 160))


@pytest.mark.parametrize("levels", [1, 2.5, 12])
def test_fooling_keeps_to_its_budget_and_to_eight_bits(resnet, levels):
    x = torch.rand(3, 32, 44)
    run = viz.fool(resnet, x, 2, levels / 255, steps=10)
    first, *_, last = run
    run.release()
    run.extend()
    for image in (first.image, last.image, run.result()):
        assert (image - x).abs().max() <= levels / 255 + 1e-6
        assert torch.equal(viz.load_image(viz.encode(image)), image)
    assert last.losses["class"] < first.losses["class"]


@pytest.mark.slow
@pytest.mark.parametrize("crop", [True, False])
def test_the_saved_png_fools_as_it_is_and_when_prepared_again(pretrained, crop):
    net = pretrained("resnet18")[1]
    saved = viz.load_image(viz.encode(viz.fool(net, net.prepare(viz.sample("cat"), crop), 404).result()))
    for x in (saved, net.prepare(saved), net.prepare(saved, crop=False)):
        assert net.logits(x[None]).softmax(1)[0, 404] > 0.9


@pytest.mark.parametrize("value", [0, 0.3, math.nan])
def test_a_flat_map_gets_no_score(vgg, value):
    curves = viz.faithfulness(vgg, torch.rand(3, 32, 32), 1, torch.full((32, 32), value))
    assert math.isnan(curves.deletion_area) and math.isnan(curves.insertion_area)

import pytest
import torch
from torch.testing import assert_close

import viz

from .networks import small_vgg


def test_filters_are_a_copy_of_the_weights(vgg):
    viz.filters(vgg, "conv2_1").zero_()
    assert_close(viz.filters(vgg, "conv2_1"), small_vgg()[5].weight)
    with pytest.raises(ValueError, match="not a convolution"):
        viz.filters(vgg, "relu2_1")


def grating(cycles, degrees):
    y, x = torch.meshgrid(*[torch.arange(15.0) - 7] * 2, indexing="ij")
    angle = torch.tensor(float(degrees)).deg2rad()
    wave = torch.cos(2 * torch.pi * cycles * (x * angle.cos() + y * angle.sin()))
    return (wave * torch.exp(-(x**2 + y**2) / 30)).expand(3, 15, 15)


def test_filter_measures_recover_known_gratings():
    gratings = torch.stack([grating(0.2, 0), grating(0.3, 30), grating(0.25, 120)])
    assert viz.measure_filters(gratings, "frequency").tolist() == pytest.approx([0.2, 0.3, 0.25], abs=0.01)
    assert viz.measure_filters(gratings, "orientation").tolist() == pytest.approx([0, 30, 120], abs=1)
    colours = torch.tensor([[2.0, 2, 2], [3, -3, 0], [0, 0, 0]])[..., None, None]
    assert viz.measure_filters(colours, "colour").tolist() == pytest.approx([0, 1, 0])
    assert viz.measure_filters(colours, "strength").tolist() == pytest.approx([12**0.5, 18**0.5, 0])


def test_channel_summary():
    summary = viz.summarise_channels(torch.tensor([[[0.0, 0.0]], [[-4, 2]], [[-1, -3]]]))
    assert summary.mean.tolist() == [0, 1, 0]
    assert summary.peak.tolist() == [0, 2, -1]
    assert summary.dead.tolist() == [True, False, True]


def test_an_unpadded_map_lies_inside_the_picture():
    net = viz.Network(torch.nn.Sequential(torch.nn.Conv2d(3, 1, 5), torch.nn.MaxPool2d(2)), size=32)
    assert viz.map_box(net.layers["1"], (14, 18), (32, 40)) == (2, 2, 30, 38)


def test_colour_scales():
    signed = viz.Scale.of(torch.tensor([-1.0, 4.0]))
    blue, white, red = signed.paint(torch.tensor([[-4.0, 0, 4]]))[:, 0].T
    assert (signed.low, signed.high) == (-4, 4)
    assert white.min() > 0.95 and blue.argmax() == 2 and red.argmax() == 0
    flat = viz.Scale.of(torch.zeros(3, 3), 0.99)
    assert flat.paint(torch.zeros(3, 3)).max() < 0.05


def test_a_sheet_lays_tiles_out_in_rows():
    tiles = torch.rand(5, 3, 2, 4)
    sheet = viz.sheet(tiles, columns=3)
    assert sheet.shape == (3, 4, 12)
    assert_close(sheet[:, 2:, 4:8], tiles[4])

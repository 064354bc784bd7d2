import random

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import viz
from viz.network import kernel_selection, precise, tuned, winograd

from .networks import error, randomised


@pytest.mark.parametrize("seed", range(10))
def test_winograd_equals_direct_convolution(seed, monkeypatch):
    pick = random.Random(seed)
    monkeypatch.setattr(winograd, "BAND_TILE_COUNT", [1, 7, 20, 512][seed % 4])
    winograd.forget_tables()
    inputs, outputs, padding = pick.randint(1, 9), pick.randint(1, 9), pick.randint(0, 1)
    x = torch.randn(pick.randint(1, 3), inputs, pick.randint(12, 25), pick.randint(12, 25), requires_grad=True)
    weight, bias = torch.randn(outputs, inputs, 3, 3), torch.randn(outputs) if seed % 2 else None
    ours, direct = winograd.WinogradConv(weight)(x, bias, padding), F.conv2d(x, weight, bias, padding=padding)
    upstream = torch.randn_like(direct)
    assert type(ours.grad_fn) is not type(direct.grad_fn)
    assert error(ours, direct) < 1e-5
    assert error(torch.autograd.grad(ours, x, upstream)[0], torch.autograd.grad(direct, x, upstream)[0]) < 1e-5


def values_and_gradient(cut, x):
    x = x.clone().requires_grad_()
    values = {name: value.float() for name, value in cut(x).items()}
    return values, torch.autograd.grad(sum(value.square().sum() / 100 for value in values.values()), x)[0]


@pytest.mark.parametrize(("device", "tolerance"), [("cpu", 1e-5), ("cuda", 1e-2), ("mps", 1e-5)])
@pytest.mark.parametrize("seed", range(4))
def test_each_devices_rewrites_keep_any_layers_values(resnet, device, tolerance, seed):
    """The rewrites are plain graph edits, so all of them can be checked on the CPU."""
    layers, x = random.Random(seed).sample(list(resnet.layers), 6), torch.rand(2, 3, 30, 41)
    expected, gradient = values_and_gradient(resnet.cut(layers, x.shape), x)
    values, fast = values_and_gradient(resnet.cut(layers, x.shape, tuned.tuning(torch.device(device))), x)
    assert max(error(values[name], expected[name]) for name in layers) < tolerance
    assert error(fast, gradient) < 10 * tolerance


def test_wide_layers_go_through_winograd():
    module = randomised(nn.Sequential(nn.Conv2d(3, 64, 3), nn.ReLU(), nn.Conv2d(64, 128, 3, padding=1), nn.ReLU()))
    net, x = viz.Network(module, size=16, device="cpu"), torch.rand(1, 3, 18, 23)
    fast = net.cut(["3"], x.shape, (tuned.fewer_multiplications, tuned.channels_last))
    assert sum(isinstance(node.target, winograd.WinogradConv) for node in fast.graph.nodes) == 1
    assert error(values_and_gradient(fast, x)[1], values_and_gradient(net.cut(["3"], x.shape), x)[1]) < 1e-4


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(
    "options",
    [{"padding": "same", "dilation": (1, 3)}, {"padding": "valid"}, {"stride": (2, 1), "padding": (0, 2), "groups": 2},
     {"padding": 1, "padding_mode": "reflect", "bias": False}],
)  # fmt: skip
def test_convolutions_without_tf32_are_the_stock_ones(options):
    module = randomised(nn.Sequential(nn.Conv2d(3, 4, 1), nn.Conv2d(4, 6, (3, 4), **options)))
    net, x = viz.Network(module, size=16, device="cpu"), torch.rand(2, 3, 18, 23)
    twin = net.rewritten(precise.without_tf32)
    (values, gradient), (expected, plain) = (values_and_gradient(one.cut(["1"], x.shape), x) for one in (twin, net))
    assert error(values["1"], expected["1"]) < 1e-6 and error(gradient, plain) < 1e-6
    assert twin.digest == net.digest, "an index serves every device"


@pytest.mark.parametrize(
    ("seconds", "winograd_expected", "bfloat16_expected"),
    [
        ({"direct": 1.05, "winograd": 0.67}, True, False),
        ({"direct": 1, "winograd": 0.95}, False, False),
        ({"direct": 1, "winograd": 1.3, "bfloat16": 0.5}, False, True),
        ({"direct": 1, "winograd": 0.5, "bfloat16": 0.6}, True, False),
    ],
)
def test_kernels_follow_their_timings_which_are_measured_once(
    seconds, winograd_expected, bfloat16_expected, monkeypatch, tmp_path
):
    remaining_timings = [seconds]
    monkeypatch.setattr(kernel_selection, "time_kernels", remaining_timings.pop)
    monkeypatch.setattr(kernel_selection, "user_cache_path", lambda name: tmp_path)
    monkeypatch.setattr(kernel_selection, "_load_or_measure", kernel_selection._load_or_measure.__wrapped__)
    fastest, *_ = tuned.descent_tunings(torch.device("cpu"))
    assert (tuned.fewer_multiplications in tuned.tuning(torch.device("cpu"))) == winograd_expected
    assert (tuned.Halved(torch.bfloat16) in fastest) == bfloat16_expected
    assert not (tuned.fewer_multiplications in fastest and bfloat16_expected)

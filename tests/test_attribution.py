import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torchvision
from captum import attr
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.testing import assert_close

import viz

from .networks import MEAN, STD, OnPixels, error, randomised, small_resnet, small_vgg

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:captum")


def grey_net():
    layers = [nn.Conv2d(1, 4, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(16, 5)]
    return randomised(nn.Sequential(*layers))


@pytest.fixture(params=[small_vgg, small_resnet, grey_net])
def case(request):
    """A stock module that takes pixels, its network, and a picture that is not square."""
    module = request.param()
    return OnPixels(module), viz.Network(module, size=32, device="cpu"), torch.rand(3, 36, 50)


def test_gradient_methods_equal_captum(case):
    stock, net, x = case
    assert error(viz.saliency(net, x, 2), attr.Saliency(stock).attribute(x[None], 2, abs=False)[0]) < 1e-3
    assert error(viz.guided_backprop(net, x, 2), attr.GuidedBackprop(stock).attribute(x[None], 2)[0]) < 1e-3
    assert error(viz.deconvnet(net, x, 2), attr.Deconvolution(stock).attribute(x[None], 2)[0]) < 1e-3


def test_integrated_gradients_equal_captum_and_are_complete(case):
    stock, net, x = case
    ours = viz.integrated_gradients(net, x, 1, steps=200, baseline="black")
    theirs, delta = attr.IntegratedGradients(stock).attribute(
        x[None], target=1, n_steps=200, return_convergence_delta=True
    )
    assert error(ours.attribution, theirs[0]) < 1e-3
    assert ours.error == pytest.approx(float(delta), abs=1e-3 * abs(ours.difference))
    assert abs(ours.error) < 0.05 * abs(ours.difference)


def test_smoothgrad_is_the_mean_gradient_whatever_the_batch(case, monkeypatch):
    stock, net, x = case
    random = torch.Generator().manual_seed(4)
    noisy = torch.stack([x + 0.2 * torch.randn(x.shape, generator=random) for _ in range(7)])
    expected = attr.Saliency(stock).attribute(noisy, 0, abs=False).mean(0)
    for batch in (3, 100):
        monkeypatch.setattr("viz.attribution.gradients.batch_size", lambda *_, batch=batch: batch)
        assert error(viz.smoothgrad(net, x, 0, samples=7, noise=0.2, seed=4), expected) < 1e-3


@pytest.mark.parametrize(("layer", "module"), [(None, "5"), ("4", "4"), ("3", "3")])
def test_grad_cam_equals_captum(resnet, layer, module):
    stock, x = OnPixels(small_resnet()), torch.rand(3, 50, 70)
    at, largest = stock.module.get_submodule(module), 0
    for target in range(5):
        coarse = attr.LayerGradCam(stock, at).attribute(x[None], target, relu_attributions=True)
        expected = F.interpolate(coarse, (50, 70), mode="bilinear")[0, 0]
        assert_close(viz.grad_cam(resnet, x, target, layer), expected, atol=1e-5, rtol=1e-3)
        guided = attr.GuidedGradCam(stock, at).attribute(x[None], target, interpolate_mode="bilinear")[0]
        assert_close(viz.guided_grad_cam(resnet, x, target, layer), guided, atol=1e-6, rtol=1e-3)
        largest = max(largest, expected.max())
    assert largest > 0.01


def test_units_and_contrasts(vgg):
    stock, x = OnPixels(small_vgg()), torch.rand(3, 40, 56)
    assert error(viz.saliency(vgg, x, viz.Contrast(1, 3)), viz.saliency(vgg, x, 1) - viz.saliency(vgg, x, 3)) < 1e-5
    layer = stock.module[7]  # conv2_2
    neuron = viz.guided_backprop(vgg, x, viz.Unit("conv2_2", 3, (9, 15)))
    assert error(neuron, attr.NeuronGuidedBackprop(stock, layer).attribute(x[None], (3, 9, 15))[0]) < 1e-3
    top, left, bottom, right = viz.receptive_box(vgg.layers["conv2_2"], (9, 15), (40, 56))
    assert neuron[:, top:bottom, left:right].abs().sum() == pytest.approx(float(neuron.abs().sum()))
    channel = attr.NeuronGradient(stock, layer).attribute(x[None], lambda maps: maps[:, 3].mean((1, 2)))[0]
    assert error(viz.saliency(vgg, x, viz.Unit("conv2_2", 3)), channel) < 1e-3
    assert viz.cam_layers(vgg, 0)[-1].label == "relu5_2"
    assert viz.cam_layers(vgg, viz.Unit("pool3", 0))[-1].label == "relu3_2"


class ByDefinition(TorchFunctionMode):
    """Springenberg's rules around every ReLU that the stock module calls, however it calls it."""

    class Rule(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, top, guided):
            ctx.active = (x > 0) & (x < top) if guided else 1
            return x.clamp(0, top)

        @staticmethod
        def backward(ctx, gradient):
            return gradient * (gradient > 0) * ctx.active, None, None

    def __init__(self, guided):
        super().__init__()
        self.guided = guided

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func in (F.relu, F.hardtanh):
            return self.Rule.apply(args[0], torch.inf if func is F.relu else 6, self.guided)
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize(
    "build",
    [
        lambda: torchvision.models.GoogLeNet(10, aux_logits=False, init_weights=False),
        lambda: torchvision.models.Inception3(10, aux_logits=False, init_weights=False),
        lambda: torchvision.models.DenseNet(8, (2, 2), 8, num_classes=10),
        lambda: torchvision.models.MobileNetV2(10, width_mult=0.25),
    ],
    ids=["googlenet", "inception", "densenet", "relu6"],
)
def test_guided_backprop_is_right_where_captum_is_not(build):
    module, x = randomised(build()), torch.rand(3, 80, 96, requires_grad=True)
    net = viz.Network(module, size=80, device="cpu")
    for guided, ours in ((True, viz.guided_backprop), (False, viz.deconvnet)):
        with ByDefinition(guided):
            logit = module((x[None] - MEAN) / STD)[0, 3]
        assert error(ours(net, x, 3), torch.autograd.grad(logit, x)[0]) < 1e-3
    assert error(viz.guided_backprop(net, x, 3), viz.saliency(net, x, 3)) > 0.5


def test_a_relu_written_as_a_clamp_is_guided_too():
    class Clamped(nn.Module):
        def forward(self, x):
            return torch.stack([-x.clamp(min=0).sum((1, 2, 3)), x.clamp_(0, 6).sum((1, 2, 3))], 1)

    net, x = viz.Network(Clamped(), size=8, mean=0.5, std=0.05), torch.rand(3, 8, 8)
    assert viz.guided_backprop(net, x, 0).abs().max() == 0
    assert_close(viz.guided_backprop(net, x, 1), 20.0 * ((x > 0.5) & (x < 0.8)))


def test_without_relus_guided_backprop_says_so():
    net = viz.Network(nn.Sequential(nn.Conv2d(3, 4, 3), nn.GELU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()), size=8)
    for method in (viz.guided_backprop, viz.deconvnet, viz.guided_grad_cam):
        with pytest.raises(ValueError, match="do not apply"):
            method(net, torch.rand(3, 8, 8), 0)


def test_maps_work_in_any_autograd_mode_and_leave_the_picture_alone(resnet):
    x = torch.rand(3, 32, 32)
    methods = [viz.saliency, viz.guided_backprop, viz.grad_cam, viz.smoothgrad, viz.occlusion]
    methods.append(lambda *args: viz.integrated_gradients(*args).attribution)
    for method in methods:
        with torch.inference_mode():
            inside = method(resnet, x.clone(), 1)
        with torch.no_grad():
            assert_close(method(resnet, x, np.int64(1)), inside)
        assert not x.requires_grad and not inside.requires_grad


@pytest.mark.parametrize(
    ("target", "message"),
    [(5, "0 to 4"), (-1, "0 to 4"), ("cat", "whole number"), (viz.Unit("3", 8), "channel"),
     (viz.Unit("3", 0, (0, 8)), "column"), (viz.Unit("8", 0, (0, 0)), "no position"),
     (viz.Unit("nope", 0), "no layer")],
)  # fmt: skip
@pytest.mark.parametrize("method", [viz.saliency, viz.grad_cam, viz.occlusion])
def test_bad_targets_are_named(resnet, method, target, message):
    with pytest.raises(ValueError, match=message):
        method(resnet, torch.rand(3, 32, 32), target)


def test_grad_cam_refuses_a_layer_past_the_target(resnet):
    with pytest.raises(ValueError, match="on the way"):
        viz.grad_cam(resnet, torch.rand(3, 32, 32), viz.Unit("4", 0), "5")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["resnet18", "resnet50", "vgg16"])
def test_pretrained_maps_equal_captum(pretrained, name):
    module, net = pretrained(name)
    stock, x = OnPixels(module), net.prepare(viz.sample("cat"))[:, :160]
    assert error(viz.saliency(net, x, 285), attr.Saliency(stock).attribute(x[None], 285, abs=False)[0]) < 1e-3
    assert error(viz.guided_backprop(net, x, 285), attr.GuidedBackprop(stock).attribute(x[None], 285)[0]) < 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("name", ["resnet18", "resnet50", "vgg16", "inception_v3"])
def test_grad_cam_finds_the_dog_and_the_cat(pretrained, data, name):
    net = pretrained(name)[1]
    x = net.prepare(viz.load_image(data / "photos" / "dog_cat.jpg"))
    for label, (high, low) in {"bull mastiff": (0.05, 0.5), "tiger cat": (0.55, 0.98)}.items():
        row, column = divmod(int(viz.grad_cam(net, x, net.labels.index(label)).argmax()), net.size)
        assert high < row / net.size < low and 0.25 < column / net.size < 0.85

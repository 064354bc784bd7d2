import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close
from torchvision import transforms

import viz

from .networks import MEAN, STD, hooked, randomised, small_resnet, small_vgg


@pytest.mark.parametrize("build", [small_vgg, small_resnet])
@pytest.mark.parametrize("shape", [(1, 3, 32, 32), (3, 3, 45, 70)])
def test_activations_equal_hooks_on_the_module(build, shape):
    module, x = build(), torch.rand(shape)
    net = viz.Network(module, size=32)
    expected = hooked(module, (x - MEAN) / STD)
    assert_close(net.logits(x), expected.pop(""), atol=1e-3, rtol=1e-3)
    assert_close(net.activations(x, expected), expected, atol=1e-3, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["resnet18", "resnet50", "vgg16", "inception_v3"])
def test_pretrained_activations_equal_the_stock_model(pretrained, name):
    import timm

    _, net = pretrained(name)
    stock = timm.create_model(f"{name}.tv_in1k", pretrained=True).eval()
    photo = viz.sample("cat")
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(stock))
    x = net.prepare(photo)[None]
    normalised = transform.transforms[-1](x)
    assert torch.equal(normalised[0], transform(viz.to_pil(photo)))
    expected = hooked(stock, normalised)
    assert_close(net.logits(x), expected[""], atol=1e-3, rtol=1e-3)
    shared = {layer: value for layer, value in expected.items() if layer in net.layers}
    assert len(shared) > 30
    assert_close(net.activations(x, shared), shared, atol=1e-4, rtol=1e-4)
    assert net.labels[net.logits(x).argmax()] in ("tabby", "tiger cat", "Egyptian cat")


@pytest.mark.slow
def test_published_figures(pretrained):
    vgg, resnet = pretrained("vgg16")[1], pretrained("resnet50")[1]
    assert [vgg.layers[f"pool{n}"].receptive_field for n in range(1, 6)] == [6, 16, 44, 100, 212]
    assert (vgg.layers["relu4_2"].name, vgg.layers["fc7"].name) == ("features.20", "classifier.3")
    for net, parameters, billions in [(vgg, 138_357_544, 15.47), (resnet, 25_557_032, 4.09)]:
        assert sum(layer.parameters for layer in net.layers.values()) == parameters
        assert round(sum(layer.multiply_adds for layer in net.layers.values()) / 1e9, 2) == billions


def test_reused_and_functional_operations_are_layers(resnet):
    block = [name for name, layer in resnet.layers.items() if layer.block == "4"]
    assert block == ["4.conv1", "4.bn1", "4.relu", "4.conv2", "4.bn2", "4.add", "4.relu_2"]
    values = resnet.activations(torch.rand(1, 3, 32, 32), ["3", "4.bn2", "4.add", "4"])
    assert_close(values["4.add"], values["3"] + values["4.bn2"])
    assert_close(values["4"], values["4.add"].relu())
    assert values["4.add"].min() < 0


class Everyday(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.fc = nn.Conv2d(3, 4, 3), nn.Linear(8, 3)

    def forward(self, x):
        assert x.shape[1] == 3 and not x.isnan().any()
        if isinstance(x, torch.Tensor) and x.dim() == 4:
            x = F.relu6(self.conv(x), inplace=True)
        total = torch.ones(len(x), 4, *x.shape[2:], device=x.device)
        total += x
        total[:, 0] = 0.5
        a, b = total.chunk(2, dim=1)
        x = F.adaptive_avg_pool2d(a.mul(b).sigmoid_(), 2) * int(x.size(3)) / 10
        return self.fc(x.view(len(x), -1))


def test_everyday_forward_code_works_at_any_size():
    module = randomised(Everyday())
    net = viz.Network(module, size=16)
    for shape in [(1, 3, 16, 16), (2, 3, 16, 16), (3, 3, 9, 20), (1, 3, 16, 16)]:
        x = torch.rand(shape)
        assert_close(net.logits(x), module((x - MEAN) / STD), atol=1e-3, rtol=1e-3)
    assert {"conv", "relu6", "sigmoid", "fc"} <= set(net.layers)


def test_a_branch_on_pixel_values_is_refused_not_answered_wrongly():
    class Moody(nn.Module):
        def forward(self, x):
            return (x * 2 if x.mean() > 0 else x * 3).mean((2, 3))

    net = viz.Network(Moody(), size=8, mean=0.2, std=1)
    assert_close(net.logits(torch.ones(1, 3, 8, 8)), torch.full((1, 3), 1.6))
    with pytest.raises(ValueError, match=r"torch\.where"):
        net.logits(torch.zeros(1, 3, 8, 8))


def test_a_graph_that_differs_from_the_module_is_refused():
    class Sly(nn.Module):
        def forward(self, x):
            x = x + 1
            x[:, 0].mul_(5)
            return x.mean((2, 3))

    with pytest.raises(ValueError, match="does not give the module's output"):
        viz.Network(Sly(), size=8)


def test_the_callers_module_and_generator_are_left_alone():
    module, x = small_resnet().train(), torch.rand(2, 3, 32, 32)
    state = torch.get_rng_state()
    net = viz.Network(module, size=32)
    assert module.training and all(p.requires_grad for p in module.parameters())
    assert torch.equal(state, torch.get_rng_state())
    assert_close(net.logits(x), module.eval()((x - MEAN) / STD), atol=1e-3, rtol=1e-3)


def test_threads_get_their_own_results():
    module = randomised(Everyday())
    net = viz.Network(module, size=16, device="cpu")
    inputs = [torch.rand(1, 3, 10 + n, 12) for n in range(24)]
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(net.logits, inputs))
    assert_close(results, [module((x - MEAN) / STD) for x in inputs])


def test_one_channel_networks_see_luma():
    module = randomised(nn.Sequential(nn.Conv2d(1, 2, 3), nn.Flatten(), nn.Linear(72, 3)))
    net, x = viz.Network(module, size=8, mean=0.5, std=0.25, device="cpu"), torch.rand(1, 3, 8, 8)
    assert_close(net.logits(x), module((transforms.Grayscale()(x) - 0.5) / 0.25), atol=2e-3, rtol=0)
    assert net.fixed_size
    assert net.prepare(torch.rand(3, 20, 30), crop=False).shape == (3, 8, 8)


class Branches(nn.Module):
    def __init__(self, pick):
        super().__init__()
        k = pick.choice([3, 5])
        self.a, self.b = nn.Conv2d(2, 1, (1, k), padding="same"), nn.Conv2d(2, 1, 3, padding=1)

    def forward(self, x):
        return torch.cat([self.a(x), self.b(x)], 1) + x


@pytest.mark.parametrize("seed", range(12))
def test_receptive_box_is_where_the_gradient_reaches(seed):
    pick = random.Random(seed)
    parts = [
        lambda: nn.Conv2d(2, 2, (pick.randint(2, 4), pick.randint(2, 4)), pick.randint(1, 2), pick.randint(0, 1)),
        lambda: nn.Conv2d(2, 2, 3, dilation=2),
        lambda: nn.AvgPool2d(pick.randint(2, 3), 2),
        lambda: nn.ZeroPad2d((1, 2, 3, 0)),
        lambda: Branches(pick),
    ]
    module = nn.Sequential(nn.Conv2d(3, 2, 3), *(pick.choice(parts)() for _ in range(3)), nn.Tanh())
    net, x = viz.Network(module, size=64, device="cpu"), torch.rand(1, 3, 70, 90, requires_grad=True)
    values = module(x)[0]
    row, column = values.shape[1] // 2, values.shape[2] // 3
    rows, columns = torch.autograd.grad(values[:, row, column].sum(), x)[0][0].abs().sum(0).nonzero().T
    reached = (rows.min(), columns.min(), rows.max() + 1, columns.max() + 1)
    assert viz.receptive_box(net.layers["4"], (row, column), (70, 90)) == reached


@pytest.mark.parametrize("size", [(50, 77), (123, 41), (36, 36)])
def test_prepare_equals_torchvision(vgg, size):
    image = torch.rand(3, *size)
    assert_close(vgg.prepare(image), transforms.CenterCrop(32)(transforms.Resize(36)(image)))
    assert_close(vgg.prepare(image, crop=False), transforms.Resize(32)(image))


def test_default_layers(vgg, resnet):
    assert viz.style_layers(vgg.layers) == ["relu1_1", "relu2_1", "relu3_1", "relu4_1", "relu5_1"]
    assert viz.content_layer(vgg.layers) == "relu4_2"
    assert viz.style_layers(resnet.layers) == ["2", "4.relu", "5.relu"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda net: net.logits(torch.rand(3, 32, 32)), r"x\[None\]"),
        (lambda net: net.logits(torch.rand(1, 3, 32, 32) * 255), "255"),
        (lambda net: net.logits(torch.full((1, 3, 32, 32), torch.nan)), "nan"),
        (lambda net: net.logits(torch.rand(1, 3, 9, 40)), "40 × 9"),
        (lambda net: net.activations(torch.rand(1, 3, 32, 32), ["relu42"]), "relu4_2"),
        (lambda net: net.prepare(torch.rand(3, 4, 100)), "too small"),
        (lambda net: net.prepare(torch.rand(3, 10, 900), crop=False), "Crop it"),
        (lambda net: viz.Network(small_vgg(), size=32, labels=["a"]), "1 labels for 5"),
        (lambda net: viz.Network(small_vgg(), size=8), "size="),
    ],
)
def test_bad_input_names_its_cause(vgg, call, message):
    with pytest.raises(ValueError, match=message):
        call(vgg)


@pytest.mark.parametrize("seed", range(5))
def test_size_checks_agree_with_a_real_pass(seed):
    generator = random.Random(seed)
    blocks = [
        nn.Sequential(
            nn.Conv2d(3, 3, generator.randint(1, 5), generator.randint(1, 2)),
            nn.BatchNorm2d(3),
            nn.ReLU(),
            generator.choice([nn.MaxPool2d, nn.AvgPool2d])(generator.randint(2, 3), 2),
        )
        for _ in range(2)
    ]
    module = nn.Sequential(*blocks).eval()
    net = viz.Network(module, size=64, device="cpu")
    for size in range(1, 40):
        try:
            expected = module(torch.rand(1, 3, size, 50)).numel() > 0
        except RuntimeError:
            expected = False
        assert net.takes((size, 50), ["1"]) == expected

"""The network's input pixels, against timm's and torchvision's transforms."""

import random

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from torch import nn
from torch.testing import assert_close
from torchvision import transforms
from torchvision.transforms.functional import to_tensor

import viz
from viz.network.preprocess import INTERPOLATIONS, resolve_geometry

from .networks import MEAN, STD, error, randomised


def create_classifier(*first_layers, channel_count=3, **config):
    layers = [nn.Conv2d(channel_count, 4, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 5)]
    module = nn.Sequential(*first_layers, randomised(nn.Sequential(*layers))).eval()
    module.pretrained_cfg = config
    return module


def create_noise_image(height, width, seed=0):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8))


def transform_with_timm(image, config):
    return timm.data.create_transform(**config, normalize=False)(image) / 255


@pytest.mark.parametrize("seed", range(60))
def test_random_configurations_give_timms_pixels(seed):
    generator = random.Random(seed)
    height = generator.randint(16, 48)
    config = {
        "input_size": (3, height, generator.choice([height, generator.randint(16, 48)])),
        "crop_mode": generator.choice(["center", "squash", "border"]),
        "crop_pct": generator.choice([1.0, 0.875, 1.15, generator.uniform(0.5, 1)]),
        "interpolation": generator.choice(list(INTERPOLATIONS)),
        "mean": (0.2, 0.5, 0.7),
    }
    net = viz.Network(create_classifier(**config), device="cpu")
    image = create_noise_image(generator.randint(12, 300), generator.randint(12, 300), seed)
    expected = transform_with_timm(image, config)
    assert torch.equal(net.prepare(image), expected)
    assert torch.equal(net.prepare(to_tensor(image)), expected)
    if config["interpolation"] == "bilinear":  # The float path has the same geometry, and rounds nothing.
        assert_close(net.preprocessing.transform_tensor(to_tensor(image)), expected, atol=1.1 / 255, rtol=0)


def test_every_published_configuration_gives_timms_pixels():
    keys = ("input_size", "crop_mode", "crop_pct", "interpolation")
    published = (timm.models.get_pretrained_cfg(name) for name in timm.list_pretrained())
    distinct = {tuple(getattr(config, key) for key in keys) for config in published}
    image = create_noise_image(75, 101)
    assert len(distinct) > 50
    for values in distinct:
        config = dict(zip(keys, values, strict=True))
        actual = resolve_geometry(config, None, None, None, None, None).prepare(image)
        assert torch.equal(actual, transform_with_timm(image, config | {"mean": (0, 0, 0)})), config


@pytest.mark.parametrize(("resize", "size"), [(37, 32), ((40, 50), 32), (40, (36, 20)), (20, 32), ((24, 40), (24, 40))])
def test_resize_then_crop_equals_torchvision(resize, size):
    net = viz.Network(create_classifier(crop_mode="border"), size=size, resize=resize, interpolation="bicubic")
    image = create_noise_image(91, 140)
    resized = transforms.Resize(resize, transforms.InterpolationMode.BICUBIC)(image)
    assert torch.equal(net.prepare(image), to_tensor(transforms.CenterCrop(size)(resized)))


def test_a_configured_resize_size_is_exact_and_follows_size():
    module = create_classifier(input_size=(3, 224, 224), resize_size=[232])
    assert viz.Network(module).preprocessing.resize_size == (232, 232)
    assert viz.Network(module, size=112).preprocessing.resize_size == (116, 116)


def test_uncropped_and_long_images_equal_torchvision():
    net = viz.Network(create_classifier(), size=32)
    image = create_noise_image(50, 333)
    assert torch.equal(net.prepare(to_tensor(image), crop=False), to_tensor(transforms.Resize(32)(image)))
    strip = create_noise_image(20, 2001)
    assert torch.equal(net.prepare(strip), to_tensor(transforms.CenterCrop(32)(transforms.Resize(36)(strip))))


@pytest.mark.parametrize(
    ("mean", "std"),
    [((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)), ((104, 117, 123), 1), (0, 255), (127.5, 128)],
)
def test_statistics_on_the_byte_scale_apply_to_byte_values(mean, std):
    module = create_classifier()
    images = torch.rand(2, 3, 16, 16)
    expected = module((255 * images - torch.tensor(mean).view(-1, 1, 1)) / torch.tensor(std).view(-1, 1, 1))
    assert error(viz.Network(module, size=16, mean=mean, std=std).logits(images), expected) < 1e-5


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.mark.parametrize(
    ("first_layer", "white"),
    [
        (transforms.Normalize(MEAN.flatten(), STD.flatten()), 1),
        (Apply(lambda x: x * 2 - 1), 1),
        (Apply(lambda x: x - MEAN), 1),
        (Apply(lambda x: (255 * x).flip(1) - 255 * MEAN), 1),
        (Apply(lambda x: nn.functional.interpolate((x - MEAN) / STD, 24)), 1),
        (Apply(lambda x: x / 255), 255),
        (Apply(lambda x: (x - 255 * MEAN) / (255 * STD)), 255),
        (Apply(lambda x: x - 255 * MEAN), 255),
    ],
)
def test_a_module_that_normalizes_is_not_normalized_twice(first_layer, white):
    module = create_classifier(first_layer)
    images = torch.rand(2, 3, 16, 16)
    net = viz.Network(module, size=16)
    assert error(net.logits(images), module(white * images)) < 1e-5
    assert f"0 to {white} itself" in net.preprocessing.describe()


@pytest.mark.parametrize(
    "first_layer",
    [nn.ZeroPad2d(3), nn.Upsample(24), nn.BatchNorm2d(3), Apply(lambda x: x * (STD / 0.5) + (MEAN - 0.5) / 0.5)],
)
def test_other_first_layers_get_normalized_input(first_layer):
    module = create_classifier(first_layer)
    images = torch.rand(2, 3, 16, 16)
    assert error(viz.Network(module, size=16).logits(images), module((images - MEAN) / STD)) < 1e-5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"mean": 127.5}, "0 to 255"),
        ({"mean": 0.5, "std": 58}, "0 to 255"),
        ({"size": 100_000}, "2048"),
        ({"size": (3, 32, 32)}, "height, width"),
        ({"resize": 10**6}, "8192"),
        ({"resize": 40, "crop": 0.9}, "one of them"),
        ({"interpolation": "cubic"}, "bicubic"),
        ({"crop_mode": "pad"}, "border"),
    ],
)
def test_invalid_settings_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        viz.Network(create_classifier(), **arguments)


def test_a_fixed_non_square_network_works_with_every_kind_of_technique():
    layers = [nn.Conv2d(3, 4, 4, 4), nn.ReLU(), nn.Flatten(), nn.Linear(4 * 12 * 6, 5)]
    net = viz.Network(randomised(nn.Sequential(*layers)), size=(48, 24))
    x = net.prepare(viz.sample("cat"))
    assert x.shape == net.prepare(viz.sample("cat"), crop=False).shape == (3, 48, 24)
    assert viz.grad_cam(net, x, 1).shape == viz.occlusion(net, x, 1, 8, 8).shape == (48, 24)
    assert viz.maximize(net, 1, steps=2).result().shape == viz.fool(net, x, 1, steps=2).result().shape == x.shape
    assert viz.maximize(net, 1, size=96, steps=2).result().shape == (3, 96, 48)


def test_tokens_of_a_non_square_image_form_its_grid():
    module = timm.models.VisionTransformer((32, 64), 8, num_classes=5, embed_dim=16, depth=2, num_heads=2).eval()
    net = viz.Network(module, size=(32, 64), mean=0, std=1)
    images = torch.rand(1, 3, 32, 64)
    expected = module.forward_intermediates(images, [0], intermediates_only=True)[0]
    assert_close(net.activations(images, ["blocks.0"])["blocks.0"], expected)


@pytest.mark.parametrize("overlay", [viz.as_picture, lambda values, photo: viz.cut_out(photo, values)])
def test_the_map_of_a_crop_is_not_stretched_over_the_photo(overlay):
    with pytest.raises(ValueError, match=r"net\.prepare"):
        overlay(torch.rand(32, 32), torch.rand(3, 64, 96))


def test_a_wrapper_inherits_the_preprocessing_of_its_model():
    backbone = timm.create_model("test_vit", num_classes=0, img_size=160)
    module = nn.Sequential(backbone, nn.Linear(64, 5)).eval()
    image = create_noise_image(200, 300)
    expected = module(timm.data.create_transform(**timm.data.resolve_model_data_config(backbone))(image)[None])
    for wrapper in (module, nn.Sequential(transforms.Normalize(0.5, 0.5), module)):
        net = viz.Network(wrapper)
        assert_close(net.logits(net.prepare(image)[None]), expected)
        assert len(net.labels) == 5

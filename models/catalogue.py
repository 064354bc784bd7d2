"""The networks that ConvLens knows by name."""

import re
from dataclasses import dataclass

from . import weights


@dataclass(frozen=True)
class Entry:
    title: str
    source: str | None  # timm's name and tag, or "torchvision/" and its name; None for one trained on the spot
    accuracy: float | None  # top-1 on ImageNet in percent, as timm or torchvision publishes it
    parameters: int  # without auxiliary heads
    multiply_adds: float  # in billions


CATALOGUE = {
    "lenet5": Entry("LeNet-5 (digits)", None, None, 61_706, 0.000417),
    "alexnet": Entry("AlexNet", "torchvision/alexnet", 56.5, 61_100_840, 0.714),
    "vgg16": Entry("VGG-16", "vgg16.tv_in1k", 71.6, 138_357_544, 15.47),
    "vgg19": Entry("VGG-19", "vgg19.tv_in1k", 72.4, 143_667_240, 19.63),
    "googlenet": Entry("GoogLeNet", "torchvision/googlenet", 69.8, 6_624_904, 1.498),
    "inception_v3": Entry("Inception v3", "inception_v3.tv_in1k", 77.4, 23_834_568, 5.713),
    "resnet18": Entry("ResNet-18", "resnet18.tv_in1k", 69.8, 11_689_512, 1.814),
    "resnet34": Entry("ResNet-34", "resnet34.tv_in1k", 73.3, 21_797_672, 3.664),
    "resnet50": Entry("ResNet-50", "resnet50.tv_in1k", 76.1, 25_557_032, 4.089),
    "resnet101": Entry("ResNet-101", "resnet101.tv_in1k", 77.4, 44_549_160, 7.801),
    "resnet152": Entry("ResNet-152", "resnet152.tv_in1k", 78.3, 60_192_808, 11.51),
    "resnetv2_50": Entry("Pre-activation ResNet-50", "resnetv2_50.a1h_in1k", 80.4, 25_549_352, 4.089),
    "wide_resnet50_2": Entry("Wide ResNet-50", "wide_resnet50_2.tv_in1k", 78.5, 68_883_240, 11.40),
    "resnext50_32x4d": Entry("ResNeXt-50", "resnext50_32x4d.tv_in1k", 77.6, 25_028_904, 4.230),
    "densenet121": Entry("DenseNet-121", "densenet121.tv_in1k", 74.4, 7_978_856, 2.834),
    "squeezenet1_1": Entry("SqueezeNet 1.1", "torchvision/squeezenet1_1", 58.2, 1_235_496, 0.349),
    "mobilenetv2_100": Entry("MobileNetV2", "mobilenetv2_100.ra_in1k", 72.9, 3_504_872, 0.301),
    "convnext_tiny": Entry("ConvNeXt-T", "convnext_tiny.fb_in1k", 82.1, 28_589_128, 4.456),
    "vit_small_patch16_224": Entry("ViT-S/16", "vit_small_patch16_224.augreg_in21k_ft_in1k", 81.4, 22_050_664, 4.599),
}


def is_known(name: str) -> bool:
    """Whether it is the name of a network in the catalogue or in timm. A path or an address is not."""
    if name in CATALOGUE:
        return True
    import timm  # takes seconds

    try:
        return bool(re.fullmatch(r"[\w.]+", name) and timm.is_model(name) and timm.models.get_pretrained_cfg(name))
    except RuntimeError:  # an unknown tag
        return False


def title(name: str) -> str:
    return CATALOGUE[name].title if name in CATALOGUE else name


def source(name: str) -> str | None:
    return CATALOGUE[name].source if name in CATALOGUE else name


def is_cached(name: str) -> bool:
    """Whether `load(name)` works without a download."""
    origin = source(name)
    return origin is None or weights.cached(origin) is not None


def has_optional_classifier(name: str) -> bool:
    """Return whether `load(name, classifier=False)` is supported."""
    return name in CATALOGUE and name.startswith("vgg")

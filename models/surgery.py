"""Changing an architecture's stem and global pooling, as people do for their own images."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .architectures import ends

STEM_MODULE_COUNT = 5  # A stem's max pooling follows its convolution within this many modules.


@dataclass(frozen=True)
class Stem:
    """What a state dict does not store about a stem. None keeps the architecture's own."""

    stride: int | None = None
    has_maxpool: bool | None = None

    @property
    def details(self) -> list[str]:
        """Its parts of a name for `architecture=`."""
        details = [] if self.stride is None else [f"stride{self.stride}"]
        if self.has_maxpool is not None:
            details.append("maxpool" if self.has_maxpool else "no_maxpool")
        return details


class ConcatPool2d(nn.Module):
    """Global average and max pooling, concatenated along the channels: timm's order, or fastai's with `max_first`."""

    def __init__(self, max_first: bool) -> None:
        super().__init__()
        self.max_first = max_first

    def forward(self, features: Tensor) -> Tensor:
        pooled = [F.adaptive_avg_pool2d(features, 1), F.adaptive_max_pool2d(features, 1)]
        return torch.cat(pooled[::-1] if self.max_first else pooled, 1)


def get_stem_convolution(model: nn.Module) -> nn.Conv2d | None:
    module = model.get_submodule(ends(model)[0])
    return module if isinstance(module, nn.Conv2d) else None


def find_stem_maxpool(model: nn.Module) -> str | None:
    paths = [path for path, _ in model.named_modules()]
    start = paths.index(ends(model)[0])
    stem_paths = paths[start : start + STEM_MODULE_COUNT]
    return next((path for path in stem_paths if isinstance(model.get_submodule(path), nn.MaxPool2d)), None)


def has_other_kernel(model: nn.Module, tensors: Mapping[str, Tensor]) -> bool:
    """Return whether the first convolution in `tensors` has another kernel size than `model`'s."""
    convolution = get_stem_convolution(model)
    weight = tensors.get(f"{ends(model)[0]}.weight")
    if convolution is None or weight is None or weight.ndim != 4:
        return False
    return weight.shape[2:] != convolution.kernel_size


def replace_stem(model: nn.Module, tensors: Mapping[str, Tensor], stem: Stem) -> None:
    """Give the first convolution the input channels, kernel size and bias in `tensors`, and apply `stem`."""
    path = ends(model)[0]
    convolution = get_stem_convolution(model)
    weight = tensors.get(f"{path}.weight")
    if convolution is None or weight is None or weight.ndim != 4:
        return
    if stem.stride:
        convolution.stride = (stem.stride, stem.stride)
        if has_other_kernel(model, tensors):
            convolution.kernel_size = (weight.shape[2], weight.shape[3])
            convolution.padding = ((weight.shape[2] - 1) // 2, (weight.shape[3] - 1) // 2)
    convolution.in_channels = weight.shape[1]
    shape = (convolution.out_channels, convolution.in_channels, *convolution.kernel_size)
    convolution.weight = nn.Parameter(convolution.weight.new_zeros(shape))
    has_bias = f"{path}.bias" in tensors
    convolution.bias = nn.Parameter(convolution.weight.new_zeros(shape[0])) if has_bias else None
    if stem.has_maxpool is False and (maxpool_path := find_stem_maxpool(model)):
        model.set_submodule(maxpool_path, nn.Identity())


def list_poolings(model: nn.Module, stock_width: int, width: int) -> list[str]:
    """Return the global poolings that give a head `width` features where `model`'s own gives `stock_width`."""
    if (path := find_global_pool(model)) is None:
        return []
    output_size = model.get_submodule(path).output_size
    channel_count = stock_width // (output_size**2 if isinstance(output_size, int) else math.prod(output_size))  # type: ignore[arg-type]
    if width == 2 * channel_count:
        return ["avg_max_pool", "max_avg_pool"]
    side = math.isqrt(width // channel_count)
    if width != side**2 * channel_count:
        return []
    return ["global_avg_pool", "global_max_pool"] if side == 1 else [f"pool{side}x{side}", f"flatten{side}x{side}"]


def get_pooled_side(pooling: str) -> int:
    """Return 7 for "pool7x7" or "flatten7x7"."""
    return int(pooling.rpartition("x")[2])


def replace_pooling(model: nn.Module, pooling: str) -> None:
    module: nn.Module
    if pooling in ("avg_max_pool", "max_avg_pool"):
        module = ConcatPool2d(max_first=pooling == "max_avg_pool")
    elif pooling == "global_max_pool":
        module = nn.AdaptiveMaxPool2d(1)
    else:  # At the input size of "flatten", this is the identity.
        module = nn.AdaptiveAvgPool2d(1 if pooling == "global_avg_pool" else get_pooled_side(pooling))
    model.set_submodule(str(find_global_pool(model)), module)


def find_global_pool(model: nn.Module) -> str | None:
    modules = dict(model.named_modules())
    paths = ("avgpool", "global_pool.pool", "head.global_pool.pool")
    return next((path for path in paths if isinstance(modules.get(path), nn.AdaptiveAvgPool2d)), None)

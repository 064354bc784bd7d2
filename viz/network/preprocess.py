"""The resize and crop from an image to a network's input, with the same pixels as timm's and torchvision's."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Literal, get_args

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from ..images.colour import grey
from ..images.files import from_pil
from ..images.sizes import check_image, resize

CropMode = Literal["center", "squash", "border"]
Size = tuple[int, int]  # (height, width)

MAX_INPUT_SIZE = 2048
MAX_UNCROPPED_ASPECT_RATIO = 16  # Time and memory of a forward pass grow with it.
MAX_RESIZED_ASPECT_RATIO = 256  # A longer strip is cut to its center before it is resized.
MIN_CROP_FRACTION = 0.25
MAX_CROP_FRACTION = 2  # Above 1 the image is padded. One of timm's configurations has 1.15.
# Pillow's filters, each with the closest mode of torch, which resamples float images.
INTERPOLATIONS = {
    "bilinear": "bilinear",
    "bicubic": "bicubic",
    "nearest": "nearest-exact",
    "lanczos": "bicubic",
    "box": "area",
    "hamming": "bilinear",
}
SIZE_KEYS = ("input_size", "crop_pct", "crop_mode", "resize_size", "interpolation")


@dataclass(frozen=True)
class Preprocessing:
    """Resize to `resize_size`, crop or pad the center to `input_size`, then compute (x - mean) / std.

    `crop_mode` says how the aspect ratio is treated: the resized image covers `resize_size` ("center"), fits inside it
    ("border"), or is stretched to it ("squash").
    """

    input_size: Size
    resize_size: Size
    crop_mode: CropMode
    interpolation: str
    mean: tuple[float, ...] = (0, 0, 0)  # One value for each input channel, for pixels in [0, 1].
    std: tuple[float, ...] = (1, 1, 1)
    source: str = ""  # Where the settings come from, as a phrase for users.

    @property
    def min_side(self) -> int:
        """A smaller image would be enlarged so much that nothing is left to see."""
        return min(32, min(self.input_size) // 4)

    @property
    def keeps_whole_image(self) -> bool:
        return self.crop_mode != "center" and self.resize_size == self.input_size

    def describe(self) -> str:
        """Return the settings and their source as one sentence."""
        target = _format_size(self.resize_size)
        if self.crop_mode == "center" and self.resize_size[0] == self.resize_size[1]:
            steps = [f"resize the shorter side to {self.resize_size[0]} px"]
        else:
            verb = {"center": "resize to cover", "border": "resize to fit in", "squash": "stretch to"}[self.crop_mode]
            steps = [f"{verb} {target}"]
        steps[0] += f" ({self.interpolation})"
        if self.crop_mode == "border":
            steps.append(f"pad or crop to {_format_size(self.input_size)}")
        elif not self.keeps_whole_image:
            steps.append(f"crop the center {_format_size(self.input_size)}")
        steps.append(f"subtract {_format_values(self.mean)}")
        steps.append(f"divide by {_format_values(self.std)}")
        return f"Preprocessing from {self.source}: {'; '.join(steps)}."

    def check(self, image: Tensor) -> None:
        self.check_size(*check_image(image).shape[1:])

    def check_size(self, height: int, width: int) -> None:
        if min(height, width) < self.min_side:
            raise ValueError(
                f"The image is {width} × {height} px, too small for this network. "
                f"Use one of at least {self.min_side} px on each side."
            )

    def transform_pil(self, image: Image.Image) -> Image.Image:
        """Resize and crop an RGB image. Pillow computes on the calling thread, so decoder threads can share this."""
        self.check_size(image.height, image.width)
        if (center_size := self._limit_aspect_ratio((image.height, image.width))) != (image.height, image.width):
            image = _crop_center_pil(image, center_size, (0, 0, 0))
        resized = self._resize_pil(image, self.get_resized_size((image.height, image.width)))
        return _crop_center_pil(resized, self.input_size, self._padding_color)

    def transform_tensor(self, image: Tensor) -> Tensor:
        """Resize and crop a float image (3, H, W) without rounding. It is differentiable."""
        image = _crop_center(image, self._limit_aspect_ratio(_get_size(image)), (0, 0, 0))
        resized = self._resize_tensor(image, self.get_resized_size(_get_size(image)))
        return _crop_center(resized, self.input_size, self._padding_color)

    def prepare(self, image: Tensor | Image.Image) -> Tensor:
        """Return the input pixels in [0, 1]. An 8-bit image is resampled in 8 bits, as a data loader does."""
        image = _convert_8_bit_to_pil(image)
        if isinstance(image, Image.Image):
            return from_pil(self.transform_pil(image))
        self.check_size(*_get_size(image))
        return self.transform_tensor(image)

    def prepare_uncropped(self, image: Tensor | Image.Image, stretch: bool) -> Tensor:
        """Return the whole image, resized to cover `input_size`, or with `stretch` to exactly that size."""
        image = _convert_8_bit_to_pil(image)
        height, width = _get_size(image)
        self.check_size(height, width)
        if not stretch and max(height, width) > MAX_UNCROPPED_ASPECT_RATIO * min(height, width):
            raise ValueError(
                f"The image is {width} × {height} px, an aspect ratio above {MAX_UNCROPPED_ASPECT_RATIO}. Crop it."
            )
        uncropped = replace(self, resize_size=self.input_size, crop_mode="squash" if stretch else "center")
        size = uncropped.get_resized_size((height, width))
        if isinstance(image, Image.Image):
            return from_pil(self._resize_pil(image, size))
        return self._resize_tensor(image, size)

    def get_resized_size(self, image_size: Size) -> Size:
        """Return the size before the crop. torchvision truncates, and timm's `ResizeKeepRatio` rounds."""
        if self.crop_mode == "squash":
            return self.resize_size
        height, width = image_size
        target_height, target_width = self.resize_size
        if self.crop_mode == "center" and target_height == target_width:
            return target_height * height // min(image_size), target_width * width // min(image_size)
        ratios = (height / target_height, width / target_width)
        ratio = max(ratios) if self.crop_mode == "border" else min(ratios)
        return max(1, round(height / ratio)), max(1, round(width / ratio))

    def get_visible_fractions(self, image_size: Size) -> tuple[float, float]:
        """Return the fractions of an image's height and width that the crop keeps."""
        height, width = self.get_resized_size(image_size)
        return min(1, self.input_size[0] / height), min(1, self.input_size[1] / width)

    def scale(self, factor: int) -> "Preprocessing":
        """Return the preprocessing of the same view at `factor` times the resolution, for display."""
        return replace(
            self,
            input_size=(factor * self.input_size[0], factor * self.input_size[1]),
            resize_size=(factor * self.resize_size[0], factor * self.resize_size[1]),
            interpolation="bicubic",
        )

    def seen(self, image: Tensor) -> Tensor:
        """Return `image` in grayscale if the network has one input channel."""
        return image if len(self.mean) == 3 else grey(image)

    @property
    def _padding_color(self) -> tuple[int, ...]:
        if self.crop_mode != "border":
            return (0, 0, 0)
        return tuple(round(255 * value) for value in self.mean) * (3 // len(self.mean))

    def _limit_aspect_ratio(self, size: Size) -> Size:
        if self.crop_mode != "center":
            return size
        limit = MAX_RESIZED_ASPECT_RATIO * min(size)
        return min(size[0], limit), min(size[1], limit)

    def _resize_pil(self, image: Image.Image, size: Size) -> Image.Image:
        return image.resize(size[::-1], Image.Resampling[self.interpolation.upper()])

    def _resize_tensor(self, image: Tensor, size: Size) -> Tensor:
        mode = INTERPOLATIONS[self.interpolation]
        if mode in ("bilinear", "bicubic"):
            return resize(image, size, mode)
        return F.interpolate(image[None], size, mode=mode)[0]


def resolve_geometry(
    config: Mapping[str, Any],
    size: int | Sequence[int] | None,
    crop: float | str | None,
    crop_mode: str | None,
    resize: int | Sequence[int] | None,
    interpolation: str | None,
) -> Preprocessing:
    """Return the resize and crop for the arguments of `Network`, with defaults from a `pretrained_cfg`."""
    config_size = tuple(config.get("input_size") or (224, 224))[-2:]
    input_size = _parse_size(config_size if size is None else size, "size", MAX_INPUT_SIZE)
    if crop is not None and resize is not None:
        raise ValueError("`crop` and `resize` both set the size before the center crop. Give one of them.")

    if resize is not None:
        resize_size = _parse_size(resize, "resize", round(MAX_INPUT_SIZE / MIN_CROP_FRACTION))
        is_pair = isinstance(resize, Sequence) and len(resize) == 2
        default_mode = "squash" if is_pair else "center"  # As torchvision's `Resize` reads its argument.
    elif crop == "squeeze":
        resize_size = input_size
        default_mode = "squash"
    elif crop is not None:
        resize_size = _divide_size(input_size, crop)
        default_mode = "center"
    else:
        resize_size = _get_configured_resize_size(config, config_size, input_size)
        default_mode = config.get("crop_mode") or "center"

    selected_mode: Any = crop_mode or default_mode
    if selected_mode not in get_args(CropMode):
        raise ValueError(f"`crop_mode` is {selected_mode!r}. Give one of: {', '.join(get_args(CropMode))}.")
    interpolation = interpolation or config.get("interpolation") or "bilinear"
    if interpolation not in INTERPOLATIONS:
        raise ValueError(f"`interpolation` is {interpolation!r}. Give one of: {', '.join(INTERPOLATIONS)}.")
    return Preprocessing(input_size, resize_size, selected_mode, interpolation)


def _get_configured_resize_size(config: Mapping[str, Any], config_size: Sequence[int], input_size: Size) -> Size:
    if not config.get("resize_size"):
        return _divide_size(input_size, config.get("crop_pct") or 0.875)
    height, width = _parse_size(config["resize_size"], "resize_size", round(MAX_INPUT_SIZE / MIN_CROP_FRACTION))
    return height * input_size[0] // config_size[0], width * input_size[1] // config_size[1]


def _divide_size(size: Size, crop: object) -> Size:
    if not (isinstance(crop, Real) and MIN_CROP_FRACTION <= float(crop) <= MAX_CROP_FRACTION):
        raise ValueError(
            f'`crop` is {crop!r}. Give a fraction from {MIN_CROP_FRACTION} to {MAX_CROP_FRACTION}, or "squeeze".'
        )
    return math.floor(size[0] / float(crop)), math.floor(size[1] / float(crop))


def _parse_size(value: Any, name: str, limit: int) -> Size:
    sides = list(value) if isinstance(value, Sequence) else [value]
    if len(sides) not in (1, 2) or not all(isinstance(side, Integral) and 1 <= int(side) <= limit for side in sides):
        raise ValueError(f"`{name}` is {value!r}. Give one integer or (height, width), from 1 to {limit} px.")
    return int(sides[0]), int(sides[-1])


def _convert_8_bit_to_pil(image: Tensor | Image.Image) -> Tensor | Image.Image:
    """Return an RGB Pillow image if all values are multiples of 1 / 255, and otherwise a float32 CPU tensor."""
    if isinstance(image, Image.Image):
        if image.mode.startswith(("I", "F")):
            raise ValueError(f"Pillow would clip an image of mode {image.mode}. Open its file with `viz.load_image`.")
        return image if image.mode == "RGB" else image.convert("RGB")
    image = check_image(image).to("cpu", torch.float32)
    if image.requires_grad:
        return image
    levels = torch.empty(*image.shape[1:], 3, dtype=torch.uint8)
    for rows, row_levels in zip(image.split(64, 1), levels.split(64), strict=True):  # Bands stay in the CPU cache.
        scaled = rows * 255
        rounded = scaled.round().clamp_(0, 255)
        if scaled.sub_(rounded).abs_().max() > 1e-3:
            return image
        row_levels.copy_(rounded.permute(1, 2, 0))
    return Image.fromarray(levels.numpy())


def _get_size(image: Tensor | Image.Image) -> Size:
    return (image.height, image.width) if isinstance(image, Image.Image) else (image.shape[1], image.shape[2])


def _get_crop_offset(length: int, crop_length: int) -> int:
    """Return where a center crop starts, with torchvision's rounding. It is negative where the image is padded."""
    return round((length - crop_length) / 2) if length >= crop_length else -((crop_length - length) // 2)


def _crop_center_pil(image: Image.Image, size: Size, padding_color: tuple[int, ...]) -> Image.Image:
    result = Image.new("RGB", size[::-1], padding_color)
    result.paste(image, (-_get_crop_offset(image.width, size[1]), -_get_crop_offset(image.height, size[0])))
    return result


def _crop_center(image: Tensor, size: Size, padding_color: tuple[int, ...]) -> Tensor:
    height, width = _get_size(image)
    if (height, width) == size:
        return image
    top = _get_crop_offset(height, size[0])
    left = _get_crop_offset(width, size[1])
    margins = (-left, left + size[1] - width, -top, top + size[0] - height)  # A negative margin crops.
    channels = zip(image, padding_color, strict=True)
    return torch.stack([F.pad(channel, margins, value=level / 255) for channel, level in channels])


def _format_size(size: Size) -> str:
    return f"{size[1]} × {size[0]} px"


def _format_values(values: Sequence[float]) -> str:
    return ", ".join(f"{value:.4g}" for value in (values[:1] if len(set(values)) == 1 else values))

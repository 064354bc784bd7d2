"""Reading an image as a viewer shows it, and writing one."""

import contextlib
import io
from collections.abc import Iterable
from typing import Literal

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..checks import check_count
from ..notebook import displayed
from . import deep, headers, png
from .color_profiles import convert_to_srgb
from .deep import IntensityRange as IntensityRange
from .deep import Window as Window
from .deep import select_window as select_window
from .headers import Source as Source
from .limits import ImageError as ImageError
from .sizes import check_image

# EXIF orientation: the operation that makes the stored image upright.
TRANSPOSITIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
MODES_BY_CHANNEL_COUNT = {1: "L", 3: "RGB", 4: "CMYK"}


@displayed
def load_image(source: Source, max_side: int | None = None, window: Window = "auto") -> Tensor:
    """An image as float32 (3, H, W), sRGB, in [0, 1]: upright, over white, and an animation's first frame.

    `max_side` shrinks a larger image while decoding, which is faster and needs less memory.
    `window` is for 16-bit and float files: the stored values that become black and white. "auto" stretches
    an image that uses little of its range; "full" does not.
    """
    return from_pil(decode(source, max_side, window))


def decode(
    source: Source, max_side: int | None = None, window: Window = "auto", draft_size: int | None = None
) -> Image.Image:
    """`load_image` as a Pillow image. The decoder may downscale it until its shorter side is `draft_size`."""
    return _composite_over_white(*_decode_color_and_alpha(source, max_side, window, draft_size))


def load_mask(source: Source, max_side: int = 2048) -> Tensor:
    """(h, w) in [0, 1]: 1 where the image is white or, if part of it is transparent, where it is opaque."""
    color, alpha = _decode_color_and_alpha(source, max_side)
    if alpha is not None and alpha.getextrema() != (255, 255):
        return from_pil(alpha)[0]
    return from_pil(color).mean(0)


def read_image_size(source: Source) -> tuple[int, int]:
    """Return the upright image's (height, width) at full resolution, without decoding it."""
    with headers.open_source(source) as file:
        header = headers.read_header(file)
    width, height = header.size
    return (width, height) if header.orientation >= 5 else (height, width)


def stored_range(source: Source) -> tuple[float, float] | None:
    """The lowest and highest value in a 16-bit or float file, for selecting a `window`; None for an 8-bit one."""
    intensity_range = read_intensity_range(source)
    return None if intensity_range is None else (intensity_range.minimum, intensity_range.maximum)


def read_intensity_range(source: Source) -> IntensityRange | None:
    """Return the statistics that `select_window` needs; None, from the header alone, unless the file is deep."""
    with headers.open_source(source) as file:
        prefix = headers.read_prefix(file)
        if not png.is_16_bit_png(prefix) and not prefix.startswith(headers.TIFF_SIGNATURES):
            return None
        header = headers.read_header(file)
        if isinstance(header.pixels, Image.Image) or not header.is_deep:
            return None
        samples = header.pixels()
        return deep.measure_intensity_range(samples) if deep.has_intensity_window(samples) else None


def read_shared_window(sources: Iterable[Source]) -> Window:
    """Return the one `window` for all readable 16-bit and float images among `sources`."""
    ranges = []
    for source in sources:
        with contextlib.suppress(ImageError):
            ranges.append(read_intensity_range(source))
    return select_window(ranges) or "auto"


def encode(image: Tensor, format: Literal["PNG", "JPEG"] = "PNG") -> bytes:
    """The bytes of a file that holds these pixels and nothing about where they came from. A fourth channel is alpha."""
    file = io.BytesIO()
    options = {"compress_level": 3} if format == "PNG" else {"quality": 92, "subsampling": 0}
    to_pil(image).save(file, format, **options)
    return file.getvalue()


def to_pil(image: Tensor) -> Image.Image:
    pixels = check_image(image, channels=(3, 4)).detach().clamp(0, 1).mul(255).round().byte()
    return Image.fromarray(pixels.permute(1, 2, 0).cpu().numpy())


def from_pil(image: Image.Image) -> Tensor:
    return torch.from_numpy(np.array(image.convert("RGB"))).permute(2, 0, 1).contiguous().float().div_(255)


def _decode_color_and_alpha(
    source: Source, max_side: int | None, window: Window = "auto", draft_size: int | None = None
) -> tuple[Image.Image, Image.Image | None]:
    """Return the upright sRGB image and its alpha channel, if it has one."""
    deep.validate_window(window)
    if max_side:
        draft_size = check_count(max_side, "max_side")
    with headers.open_source(source) as file:
        header = headers.read_header(file)
        if isinstance(header.pixels, Image.Image):
            image = header.pixels
            if draft_size:
                image.draft(None, (draft_size, draft_size))
            image.load()
        else:
            image = _convert_samples(header.pixels(), window)
        if header.orientation in TRANSPOSITIONS:
            image = image.transpose(TRANSPOSITIONS[header.orientation])
        if image.has_transparency_data:
            image = image.convert("LA" if image.mode in ("1", "L", "LA") else "RGBA")
        elif image.mode not in MODES_BY_CHANNEL_COUNT.values():
            image = image.convert("RGB")
        if max_side:
            image.thumbnail((max_side, max_side), Image.Resampling.LANCZOS)
        alpha = None
        if image.mode in ("LA", "RGBA"):
            alpha = image.getchannel("A")
            image = image.convert(image.mode.removesuffix("A"))
        color = convert_to_srgb(image, header.info)
    color.info = {}  # The orientation and the profile have been applied.
    return color, alpha


def _convert_samples(samples: deep.Samples, window: Window) -> Image.Image:
    pixels = np.ascontiguousarray(deep.apply_window(samples, window))
    height, width, channel_count = pixels.shape
    image = Image.frombytes(MODES_BY_CHANNEL_COUNT[channel_count], (width, height), pixels.data)
    if samples.alpha is not None:
        image = image.convert("RGB") if image.mode == "CMYK" else image
        image.putalpha(Image.fromarray(deep.quantize_to_uint8(samples.alpha, 0, samples.full_scale)))
    return image


def _composite_over_white(color: Image.Image, alpha: Image.Image | None) -> Image.Image:
    return color if alpha is None else Image.composite(color, Image.new("RGB", color.size, "white"), alpha)

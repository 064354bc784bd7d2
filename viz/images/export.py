"""Files for others to open. They are made from pixels alone, so nothing of an input's metadata can reach them."""

import io
from collections.abc import Sequence
from typing import Any

from PIL import Image
from torch import Tensor

from .color_profiles import SRGB
from .files import to_pil

STILL: dict[str, dict[str, Any]] = {
    "PNG": {"compress_level": 3},
    "JPEG": {"quality": 95, "subsampling": 0},
    "TIFF": {"compression": "tiff_adobe_deflate"},
}


def export(image: Tensor, format: str = "PNG", dpi: float = 300) -> bytes:
    """With an sRGB profile and the size on paper."""
    if format not in STILL or not 1 <= dpi <= 10_000:
        raise ValueError(f"Choose one of {', '.join(STILL)}, and a `dpi` from 1 to 10,000.")
    file = io.BytesIO()
    to_pil(image).save(file, format, icc_profile=SRGB.tobytes(), dpi=(dpi, dpi), **STILL[format])
    return file.getvalue()


def animation(frames: Sequence[Tensor | Image.Image], format: str = "WEBP", seconds: float = 4) -> bytes:
    """A loop that rests on its last frame."""
    if format not in ("GIF", "WEBP") or not frames:
        raise ValueError("Give at least one frame, and GIF or WEBP.")
    first, *rest = (to_pil(frame) if isinstance(frame, Tensor) else frame for frame in frames)
    durations, file = [max(20, round(1000 * seconds / len(frames)))] * len(rest) + [1500], io.BytesIO()
    first.save(
        file, format, save_all=True, append_images=rest, duration=durations if rest else 1500, loop=0, quality=88
    )
    return file.getvalue()

"""Pictures on their way to the browser or to a download."""

import base64
from collections.abc import Sequence

from torch import Tensor

import viz


def sheet_png(tiles: Tensor) -> bytes:
    return viz.encode(viz.as_sheet(tiles))


def overlay_png(photo: Tensor, colours: Tensor, box: Sequence[float] = (), opacity: float = 0.65) -> bytes:
    """`colours` laid over the part `box` of `photo`, as the map component shows it."""
    zoom = max(1, round(640 / max(photo.shape[1:])))
    result = viz.resize(photo, (zoom * photo.shape[1], zoom * photo.shape[2])).clone()
    top, left, bottom, right = (round(zoom * edge) for edge in box or (0, 0, *photo.shape[1:]))
    result[:, top:bottom, left:right].lerp_(viz.resize(colours, (bottom - top, right - left), "bilinear"), opacity)
    return viz.encode(result)


def square(image: Tensor, side: int) -> Tensor:
    return cover(image, side, side)


def cover(image: Tensor, height: int, width: int) -> Tensor:
    """The middle of the picture, filling (height, width)."""
    scale = min(image.shape[1] / height, image.shape[2] / width)
    rows, columns = max(1, round(height * scale)), max(1, round(width * scale))
    top, left = (image.shape[1] - rows) // 2, (image.shape[2] - columns) // 2
    return viz.resize(image[:, top : top + rows, left : left + columns], (height, width))


def data_url(file: bytes) -> str:
    kind = "png" if file.startswith(b"\x89PNG") else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(file).decode()}"


def packed(values: Tensor) -> str:
    """For `unpack` in shared.js."""
    return base64.b64encode(values.numpy().astype("<f4").tobytes()).decode()

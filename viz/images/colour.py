"""Brightness."""

from torch import Tensor

LUMA = (0.299, 0.587, 0.114)


def grey(images: Tensor) -> Tensor:
    """(..., 3, H, W), with the luma in all three channels."""
    red, green, blue = (weight * channel for weight, channel in zip(LUMA, images.split(1, -3), strict=True))
    return (red + green + blue).expand_as(images)

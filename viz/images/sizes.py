"""Checking and resizing image tensors."""

import torch.nn.functional as F
from torch import Tensor


def check_image(image: Tensor, name: str = "image", channels: tuple[int, ...] = (3,)) -> Tensor:
    if not isinstance(image, Tensor) or image.ndim != 3 or image.shape[0] not in channels:
        found = f"shape {tuple(image.shape)}" if isinstance(image, Tensor) else f"a {type(image).__name__}"
        raise ValueError(f"The {name} must be a tensor (3, H, W), as `viz.load_image` returns, not {found}.")
    return check_pixels(image, name)


def check_pixels(images: Tensor, name: str = "image") -> Tensor:
    """Catches bytes, 0-255 floats and pictures that are already normalised, which would give wrong results."""
    if not images.numel():
        raise ValueError(f"The {name} is empty. Give one with at least one pixel.")
    low, high = (float(value) for value in images.detach().aminmax())
    if not images.is_floating_point() or not -0.5 <= low <= high <= 1.5:  # some room for noise and overshoot
        raise ValueError(
            f"The {name} must hold floats in [0, 1], not {images.dtype} from {low:g} to {high:g}. "
            "Divide bytes by 255, and leave normalisation to the network."
        )
    return images


def check_mask(mask: Tensor) -> Tensor:
    if not isinstance(mask, Tensor) or mask.ndim != 2:
        raise ValueError("The mask must be a tensor (h, w), as `viz.load_mask` returns.")
    if (mask := check_pixels(mask.detach().cpu().float(), "mask").clamp(0, 1)).mean() > 0.99:
        raise ValueError("The mask protects the whole picture. Leave a part of it free.")
    return mask


def resize(image: Tensor, size: tuple[int, int], mode: str = "bicubic") -> Tensor:
    """(C, H, W) or (N, C, H, W) to `size`, antialiased, within [0, 1]."""
    if tuple(image.shape[-2:]) == size:
        return image
    batch = image if image.ndim == 4 else image[None]
    return F.interpolate(batch, size, mode=mode, antialias=True).clamp(0, 1).reshape(*image.shape[:-2], *size)


def fitted(image: Tensor, longer_side: float) -> tuple[int, int]:
    """The (height, width) that keeps the image's proportions."""
    height, width = image.shape[-2:]
    scale = longer_side / max(height, width)
    return max(1, round(height * scale)), max(1, round(width * scale))


def shrunk(image: Tensor, longest: int) -> Tensor:
    """With no side above `longest`. A smaller picture stays as it is."""
    return resize(image, fitted(image, min(longest, max(image.shape[-2:]))))

"""Reducing 16-bit and float samples to 8 bits through an intensity window."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

Window = tuple[float, float] | Literal["auto", "full"]

BLOCK_SAMPLE_COUNT = 2**20  # Samples converted to float at once, so that the image has no full float copy.
OVERSHOOT = 0.1  # The fraction of full scale by which sharpening or resizing moves floats outside [0, 1].


@dataclass(frozen=True)
class Samples:
    """The stored values of an image."""

    color: np.ndarray  # (H, W, 1), (H, W, 3), or (H, W, 4) for CMYK
    full_scale: float  # the value of white in the sample format
    alpha: np.ndarray | None = None  # (H, W), from 0 to `full_scale`
    is_inverted: bool = False  # Zero is white.


class IntensityRange(NamedTuple):
    minimum: float
    maximum: float
    low: float  # the 0.1st percentile, which excludes dead pixels
    high: float  # the 99.9th percentile, which excludes hot pixels
    full_scale: float
    is_mask: bool = False  # It has exactly two values.


class IntegerWindow(tuple[float, float]):
    """The window of a dataset that mixes integer images with floats in [0, 1]. Those floats keep their full scale."""


def measure_intensity_range(samples: Samples) -> IntensityRange:
    color = samples.color
    finite = color[np.isfinite(color)] if color.dtype.kind == "f" else color
    if not finite.size:
        return IntensityRange(0.0, 0.0, 0.0, 0.0, samples.full_scale)
    minimum = float(finite.min())
    maximum = float(finite.max())
    stride = max(1, round((color[..., 0].size / 1e6) ** 0.5))
    subsample = color[::stride, ::stride]
    subsample = subsample[np.isfinite(subsample)].astype(np.float64)
    low, high = np.percentile(subsample, [0.1, 99.9]).tolist() if subsample.size else (minimum, maximum)
    is_mask = minimum < maximum and not ((finite > minimum) & (finite < maximum)).any()
    return IntensityRange(minimum, maximum, low, high, samples.full_scale, is_mask)


def select_window(ranges: Iterable[IntensityRange | None]) -> tuple[float, float] | None:
    """Return the one window for all `ranges`, or None if every image has 8 bits.

    It is the full scale, unless the images leave it or would look black or flat on it: a camera's 14 bits or fewer,
    or an eighth of the scale. Then it is the union of their percentile intervals. Binary masks do not count.
    """
    deep_ranges = [entry for entry in ranges if entry is not None]
    if not deep_ranges:
        return None
    deep_ranges = [entry for entry in deep_ranges if not entry.is_mask] or deep_ranges
    count_ranges = [entry for entry in deep_ranges if not _is_normalized_float(entry)]
    has_integers = any(entry.full_scale != 1 for entry in deep_ranges)
    if has_integers and len(count_ranges) < len(deep_ranges):
        return IntegerWindow(_select_common_window(count_ranges))
    return _select_common_window(deep_ranges)


def _is_normalized_float(entry: IntensityRange) -> bool:
    return entry.full_scale == 1 and entry.low > -OVERSHOOT and entry.high < 1 + OVERSHOOT


def _select_common_window(ranges: list[IntensityRange]) -> tuple[float, float]:
    minimums, maximums, lows, highs, full_scales, _ = zip(*ranges, strict=True)
    low = min(lows)
    high = max(highs)
    full_scale = max(full_scales)
    if low == high:
        low = min(minimums)
        high = max(maximums)
    if low == high:
        return 0.0, max(full_scale, high)
    is_in_range = low > -OVERSHOOT * full_scale and high < (1 + OVERSHOOT) * full_scale
    is_visible = high > full_scale / 4 and high - low > full_scale / 8
    return (0.0, full_scale) if is_in_range and is_visible else (low, high)


def validate_window(window: Window) -> None:
    if isinstance(window, str) and window in ("auto", "full"):
        return
    if isinstance(window, str) or len(window) != 2 or not -np.inf < window[0] < window[1] < np.inf:
        raise ValueError(f'`window` is {window!r}. Give "auto", "full", or finite (low, high) with low < high.')


def has_intensity_window(samples: Samples) -> bool:
    """8-bit samples are used as stored, and CMYK samples are ink coverage, not intensity."""
    return samples.color.dtype != np.uint8 and samples.color.shape[2] != 4


def apply_window(samples: Samples, window: Window) -> np.ndarray:
    """Return `samples.color` as uint8, with `window` running from 0 to 255."""
    is_mixed_float = isinstance(window, IntegerWindow) and samples.full_scale == 1
    if is_mixed_float and _is_normalized_float(measure_intensity_range(samples)):
        window = "full"
    if window == "full" or not has_intensity_window(samples):
        window = (0.0, samples.full_scale)
    elif window == "auto":
        window = select_window([measure_intensity_range(samples)]) or (0.0, samples.full_scale)
    pixels = samples.color if samples.color.dtype == np.uint8 else quantize_to_uint8(samples.color, *window)
    return 255 - pixels if samples.is_inverted else pixels


def quantize_to_uint8(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Map [`low`, `high`] to [0, 255], and NaN to 0."""
    pixels = np.empty(values.shape, np.uint8)
    dtype = np.float32 if values.dtype.itemsize <= 2 else np.float64
    row_count = max(1, BLOCK_SAMPLE_COUNT // values[0].size)
    for top in range(0, len(values), row_count):
        block = values[top : top + row_count].astype(dtype).clip(low, high)
        pixels[top : top + row_count] = np.nan_to_num((block - low) * (255 / (high - low)), copy=False).round()
    return pixels

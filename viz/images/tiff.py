"""The samples of a TIFF page, in any layout and sample format."""

import logging
import math
from typing import BinaryIO

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from .deep import Samples
from .limits import MAX_DECODED_BYTES, ImageError

COLOR_CHANNEL_COUNTS: dict[int, int] = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.SEPARATED: 4,
}

MIN_PEAK_OPACITY = 0.95  # A deep band that stays below it everywhere holds data.

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # It logs each malformed tag to stderr otherwise.


def read_first_page(file: BinaryIO) -> TiffPage:
    page = TiffFile(file, name="image.tif").pages.first
    if "PhotometricInterpretation" not in page.tags:  # tifffile's default is WhiteIsZero.
        page.photometric = PHOTOMETRIC.RGB if page.samplesperpixel >= 3 else PHOTOMETRIC.MINISBLACK
    return page


def has_direct_samples(page: TiffPage) -> bool:
    """Whether the samples are the channel values. Pillow decodes the others: bilevel, palette, YCbCr and Lab."""
    if page.photometric == PHOTOMETRIC.PALETTE:
        return has_deep_samples(page)
    is_packed = isinstance(page.bitspersample, int) and page.bitspersample < 8
    return page.photometric in COLOR_CHANNEL_COUNTS and not is_packed and page.compression != COMPRESSION.OJPEG


def has_deep_samples(page: TiffPage) -> bool:
    return page.dtype not in (np.uint8, np.bool_)


def read_tiff_samples(page: TiffPage) -> Samples:
    values = _read_bands(page)
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        return Samples((page.colormap >> 8).astype(np.uint8).T[values[..., 0]], 255.0)

    # 32-bit integers are counts or 16-bit data in a wider type: they never span their full range.
    bit_count = page.bitspersample if isinstance(page.bitspersample, int) else 8
    full_scale = 1.0 if values.dtype.kind == "f" else 2.0 ** min(bit_count, 16) - 1
    channel_count = COLOR_CHANNEL_COUNTS[page.photometric]
    data_band_count = values.shape[2] - sum(kind != EXTRASAMPLE.UNSPECIFIED for kind in page.extrasamples)
    if page.photometric == PHOTOMETRIC.MINISBLACK and data_band_count >= 3:
        channel_count = 3  # GDAL tags color images of more than 8 bits as gray with extra bands.
    color = values[..., :channel_count]
    if color.dtype.kind == "f" and "GDAL_NODATA" in page.tags:
        color[color == page.nodata] = np.nan

    extra_samples = page.extrasamples[channel_count - COLOR_CHANNEL_COUNTS[page.photometric] :]
    if not extra_samples and values.shape[2] == channel_count + 1:
        extra_samples = (EXTRASAMPLE.UNASSALPHA,)  # Writers that omit the tag mean alpha.
    alpha = None
    for index, kind in enumerate(extra_samples[: values.shape[2] - channel_count], channel_count):
        if kind == EXTRASAMPLE.UNSPECIFIED:  # a data band, such as near infrared
            continue
        alpha = values[..., index]
        if has_deep_samples(page) and kind == EXTRASAMPLE.UNASSALPHA and alpha.max() < MIN_PEAK_OPACITY * full_scale:
            alpha = None  # Writers tag any fourth band as alpha by default.
        elif kind == EXTRASAMPLE.ASSOCALPHA:
            _unpremultiply(color, alpha, full_scale)
        break
    return Samples(color, full_scale, alpha, is_inverted=page.photometric == PHOTOMETRIC.MINISWHITE)


def _read_bands(page: TiffPage) -> np.ndarray:
    """Return (H, W, bands)."""
    if page.dtype is None or page.dtype.kind not in "uif":
        raise ImageError("The TIFF's samples are neither integers nor real floats. Save it as 16-bit or float.")
    byte_count = max(page.nbytes, math.prod(page.chunks) * page.dtype.itemsize)
    if byte_count > MAX_DECODED_BYTES:
        raise ImageError(
            f"The TIFF's samples take {byte_count / 1e9:.1f} GB, above the limit of {MAX_DECODED_BYTES / 1e9:.0f} GB. "
            "Save fewer bands, or crop it."
        )
    segments = zip(page.dataoffsets, page.databytecounts, strict=True)
    if max(offset + length for offset, length in segments) > page.parent.filehandle.size:
        raise EOFError("A strip or tile ends after the end of the file.")
    values = page.asarray(squeeze=False)[:, 0]  # (planar bands, H, W, interleaved bands), of the first depth slice
    return values[0] if len(values) == 1 else np.moveaxis(values[..., 0], 0, -1)


def _unpremultiply(color: np.ndarray, alpha: np.ndarray, full_scale: float) -> None:
    """Divide `color` by the opacity, in place."""
    is_translucent = (alpha > 0) & (alpha < full_scale)
    straight = color[is_translucent] * (full_scale / alpha[is_translucent, None].astype(np.float32))
    color[is_translucent] = straight if color.dtype.kind == "f" else straight.round().clip(max=full_scale)

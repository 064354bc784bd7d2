"""Conversion to sRGB, from an ICC profile or from the code points of ITU-T H.273 (`nclx` in HEIC and AVIF)."""

import contextlib
import io
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image, ImageCms

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))

D65 = (0.3127, 0.3290)
BT709 = 1
# Code point: the (x, y) chromaticities of red, green and blue.
PRIMARIES = {
    BT709: (0.640, 0.330, 0.300, 0.600, 0.150, 0.060),
    5: (0.640, 0.330, 0.290, 0.600, 0.150, 0.060),  # BT.601, 625 lines
    6: (0.630, 0.340, 0.310, 0.595, 0.155, 0.070),  # BT.601, 525 lines
    7: (0.630, 0.340, 0.310, 0.595, 0.155, 0.070),  # SMPTE 240M
    9: (0.708, 0.292, 0.170, 0.797, 0.131, 0.046),  # BT.2020
    11: (0.680, 0.320, 0.265, 0.690, 0.150, 0.060),  # DCI-P3
    12: (0.680, 0.320, 0.265, 0.690, 0.150, 0.060),  # Display P3
}
WHITE_POINTS = {11: (0.314, 0.351)}
GAMMAS = {4: 2.2, 5: 2.8, 8: 1.0, 17: 2.6}
PQ = 16
HLG = 18
HDR_WHITE_NITS = 203  # BT.2408's reference white
HDR_KNEE = 0.75  # Linear values above it are compressed into the remainder of [0, 1].


def convert_to_srgb(image: Image.Image, info: Mapping[Any, Any]) -> Image.Image:
    """Return `image` in sRGB. `info` is the `Image.info` with its color space."""
    profile = info.get("icc_profile")
    if not profile and (nclx := info.get("nclx_profile")):
        profile = create_nclx_profile(nclx.get("color_primaries"), nclx.get("transfer_characteristics"))
    if profile and isinstance(profile, bytes):
        with contextlib.suppress(ImageCms.PyCMSError):  # Viewers ignore a profile that is invalid for the image.
            if image.mode != "RGB" or not _is_srgb(profile):
                return _apply_profile(image, profile)
    # A copy takes half as long as decoding a JPEG. Other plugins' images stay tied to their file without one.
    return image if image.mode == "RGB" and image.format in (None, "JPEG", "MPO") else image.convert("RGB")


def _apply_profile(image: Image.Image, profile: bytes) -> Image.Image:
    converted = ImageCms.profileToProfile(image, io.BytesIO(profile), SRGB, outputMode="RGB")
    assert converted is not None
    return converted


@lru_cache(4)
def _is_srgb(profile: bytes) -> bool:
    """Return whether `profile` moves no color of a 16³ grid by more than rounding. Most cameras embed such a one."""
    colors = (17 * np.indices((16, 16, 16))).reshape(3, 1, -1).T.astype(np.uint8)
    converted = np.asarray(_apply_profile(Image.fromarray(colors), profile))
    return bool(np.abs(converted.astype(int) - colors).max() <= 1)


@lru_cache(16)
def create_nclx_profile(primaries: int, transfer: int) -> bytes | None:
    """Return the ICC profile for two code points; None for sRGB, which also stands for unspecified values."""
    primaries = primaries if primaries in PRIMARIES else BT709
    if primaries == BT709 and transfer not in (*GAMMAS, PQ, HLG):
        return None
    import imagecodecs  # Few files need this import.

    chromaticities = np.reshape(PRIMARIES[primaries], (3, 2))
    return imagecodecs.cms_profile(
        "rgb",
        whitepoint=[*WHITE_POINTS.get(primaries, D65), 1.0],
        primaries=[value for x, y in chromaticities for value in (x, y, 1.0)],
        transferfunction=(65535 * _linearize(np.linspace(0, 1, 1024), transfer)).round().astype(np.uint16),
    )


def _linearize(signal: np.ndarray, transfer: int) -> np.ndarray:
    """Return display light in [0, 1]. As in browsers, the BT.709 family of curves is displayed as sRGB."""
    if transfer in GAMMAS:
        return signal ** GAMMAS[transfer]
    if transfer == PQ:  # BT.2100, table 4
        power = signal ** (1 / 78.84375)
        nits = 10_000 * ((power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)
    elif transfer == HLG:  # BT.2100, table 5, on a display of 1,000 nits
        upper_branch = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        nits = 1000 * np.where(signal <= 0.5, signal**2 / 3, upper_branch) ** 1.2
    else:
        return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    linear = nits / HDR_WHITE_NITS
    highlights = HDR_KNEE + (1 - HDR_KNEE) * np.tanh((linear - HDR_KNEE) / (1 - HDR_KNEE))
    return np.where(linear <= HDR_KNEE, linear, highlights)

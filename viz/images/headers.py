"""Opening an image file: its limits are checked and its header is parsed, but no pixel is decoded."""

import contextlib
import io
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import pillow_heif
from PIL import ExifTags, Image, UnidentifiedImageError

from . import avif, limits, png
from .deep import Samples
from .limits import ImageError

Source = str | os.PathLike[str] | bytes | BinaryIO

# Listed, because Pillow would otherwise pass some files to external programs. JPEG includes phones' MPO.
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF")
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
PREFIX_LENGTH = 32

pillow_heif.register_heif_opener()
if Image.MAX_IMAGE_PIXELS is not None:  # Pillow's AVIF decoder stops at half of this limit.
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, 2 * limits.MAX_PIXELS)


@dataclass(frozen=True)
class Header:
    size: tuple[int, int]  # (width, height), before `orientation` is applied
    orientation: int  # EXIF's, from 1 to 8
    info: Mapping[Any, Any]  # as `Image.info`
    pixels: Image.Image | Callable[[], Samples]  # an unloaded image, or the reader for what Pillow would misread
    is_deep: bool = False  # The samples are not unsigned 8-bit integers.


@contextlib.contextmanager
def open_source(source: Source) -> Iterator[BinaryIO]:
    """Yield a seekable file within the size limit. Any exception in the block becomes an `ImageError`."""
    with contextlib.ExitStack() as stack:
        file: BinaryIO
        if isinstance(source, bytes | bytearray | memoryview):
            file = io.BytesIO(source)
        elif isinstance(source, str | os.PathLike):
            try:
                file = stack.enter_context(Path(source).expanduser().open("rb"))
            except OSError as error:
                raise ImageError(f"{source} cannot be read: {error.strerror}. Check the path.") from error
        else:
            file = source
        if not file.seekable():
            file = io.BytesIO(file.read(limits.MAX_FILE_BYTES + 1))
        try:
            file.seek(0, os.SEEK_END)
            limits.validate_file_size(file.tell())
            file.seek(0)
            yield file
        except ImageError:
            raise
        except MemoryError as error:
            raise ImageError("The decoded image does not fit in memory. Shrink or crop it.") from error
        except Image.DecompressionBombError as error:
            pixel_count = int(re.findall(r"\d+", str(error))[0])
            raise limits.create_pixel_limit_error(f"{pixel_count:,} pixels") from error
        except UnidentifiedImageError as error:
            raise ImageError(
                "The file is not an image that can be read, or is truncated. "
                "Use JPEG, PNG, WebP, AVIF, HEIC, TIFF, BMP or GIF."
            ) from error
        except Exception as error:  # Decoders raise nearly every built-in type on malformed data.
            raise ImageError("The image is truncated or damaged. Save or copy it again.") from error


def read_prefix(file: BinaryIO) -> bytes:
    prefix = file.read(PREFIX_LENGTH)
    file.seek(0)
    return prefix


def read_header(file: BinaryIO) -> Header:
    prefix = read_prefix(file)
    if prefix.startswith(TIFF_SIGNATURES):
        return _read_tiff_header(file)
    info: dict[Any, Any] = {}
    if prefix.startswith(png.SIGNATURE):
        data, info = png.split_metadata(file.read())
        file = io.BytesIO(data)
    elif prefix.startswith(avif.BRANDS, 4):
        data, info = avif.split_metadata(file.read())
        file = io.BytesIO(data)
    image = Image.open(file, formats=FORMATS)
    limits.validate_pixel_count(*image.size)
    image.info.update(info)
    orientation = 1 if image.format == "HEIF" else _read_exif_orientation(image)  # libheif applies its own.
    if png.is_16_bit_png(prefix):
        return Header(image.size, orientation, image.info, partial(png.read_png_samples, image, data), is_deep=True)
    return Header(image.size, orientation, image.info, image)


def _read_tiff_header(file: BinaryIO) -> Header:
    from . import tiff  # Few files need tifffile, which is slow to import.

    page = tiff.read_first_page(file)
    size = (page.imagewidth, page.imagelength)
    limits.validate_pixel_count(*size)
    if not tiff.has_direct_samples(page):
        image = Image.open(file, formats=["TIFF"])
        return Header(image.size, 1, image.info, image)  # Pillow applies a TIFF's orientation itself.
    orientation = _parse_orientation(page.tags.valueof(ExifTags.Base.Orientation))
    info = {"icc_profile": page.iccprofile}
    return Header(size, orientation, info, partial(tiff.read_tiff_samples, page), tiff.has_deep_samples(page))


def _read_exif_orientation(image: Image.Image) -> int:
    with contextlib.suppress(Exception):  # A malformed EXIF block does not affect the pixels.
        exif = Image.Image.getexif(image)  # The PNG plugin's override would decode the pixels.
        return _parse_orientation(exif.get(ExifTags.Base.Orientation))
    return 1


def _parse_orientation(value: Any) -> int:
    """The tag should be one SHORT, but is also written as a BYTE, a string, a rational or an array."""
    if isinstance(value, bytes | tuple) and value:
        value = value[0]
    if isinstance(value, str) and value.strip("\0 ").isdecimal():
        value = int(value.strip("\0 "))
    return int(value) if value in range(1, 9) else 1

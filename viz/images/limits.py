"""The size limits of an image file, and the error for a file that cannot be read."""

MAX_FILE_BYTES = 2**30
MAX_PIXELS = 250_000_000
MAX_DECODED_BYTES = 16 * MAX_PIXELS  # Four float32 bands. A TIFF can have any number of bands.


class ImageError(ValueError):
    """A file cannot be read as an image."""


def validate_file_size(byte_count: int) -> None:
    if not byte_count:
        raise ImageError("The file is empty. Save or copy the image again.")
    if byte_count > MAX_FILE_BYTES:
        raise ImageError(f"The file has {byte_count / 2**20:,.0f} MB, above the limit of 1 GB. Shrink or crop it.")


def validate_pixel_count(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise create_pixel_limit_error(f"{width:,} × {height:,} px")


def create_pixel_limit_error(size: str) -> ImageError:
    return ImageError(f"The image has {size}, more than {MAX_PIXELS // 10**6} megapixels. Shrink or crop it.")

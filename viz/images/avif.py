"""The parts of an AVIF's `meta` box that Pillow does not report or cannot tolerate."""

import re
import struct
from typing import Any

BRANDS = (b"ftypavif", b"ftypavis")
EXIF_ITEM_ENTRY = re.compile(rb"(infe\x02.{7})Exif", re.DOTALL)  # version, flags, item id, protection index, type
NCLX_PROPERTY = re.compile(rb"colrnclx(.{4})", re.DOTALL)


def split_metadata(data: bytes) -> tuple[bytes, dict[Any, Any]]:
    """Return the file with its EXIF item disabled, and the entries for `Image.info` that affect color.

    Pillow rewrites the EXIF block on opening, and raises on a mistyped tag. The orientation is in other boxes.
    """
    start = 0
    while (length := int.from_bytes(data[start : start + 4])) >= 8 and data[start + 4 : start + 8] != b"meta":
        start += length
    meta = data[start : start + length]
    info: dict[str, Any] = {"xmp": b""}  # XMP may repeat the orientation, or contradict it.
    if match := NCLX_PROPERTY.search(meta):
        primaries, transfer = struct.unpack(">HH", match[1])
        info["nclx_profile"] = {"color_primaries": primaries, "transfer_characteristics": transfer}
    return data[:start] + EXIF_ITEM_ENTRY.sub(rb"\1skip", meta) + data[start + length :], info

"""A PNG's chunks. Pillow refuses a file whose text or ICC profile inflates past 1 MB, so those are read here."""

import contextlib
import zlib
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from .deep import Samples

SIGNATURE = b"\x89PNG\r\n\x1a\n"
BIT_DEPTH_OFFSET = 24
MAX_METADATA_BYTES = 2**26  # of one inflated chunk; the remainder is ignored
TEXT_CHUNK_TYPES = (b"tEXt", b"zTXt", b"iTXt")
METADATA_CHUNK_TYPES = (*TEXT_CHUNK_TYPES, b"iCCP", b"eXIf", b"cICP")
ORIENTATION_KEYWORDS = ("XML:com.adobe.xmp", "Raw profile type exif")


class Chunk(NamedTuple):
    type: bytes
    content: memoryview  # with the length, type and checksum

    @property
    def payload(self) -> bytes:
        return bytes(self.content[8:-4])


def is_16_bit_png(header: bytes) -> bool:
    return header.startswith(SIGNATURE) and header[BIT_DEPTH_OFFSET : BIT_DEPTH_OFFSET + 1] == b"\x10"


def iterate_chunks(data: bytes) -> Iterator[Chunk]:
    view = memoryview(data)
    offset = len(SIGNATURE)
    while offset < len(data):
        end = offset + 12 + int.from_bytes(view[offset : offset + 4])
        chunk = Chunk(data[offset + 4 : offset + 8], view[offset:end])
        yield chunk
        if chunk.type == b"IEND" or not chunk.type.isalpha():
            return
        offset = end


def read_text_chunks(data: bytes, keywords: Collection[str]) -> dict[str, str]:
    """Return the first text for each of `keywords`. Other chunks are not inflated."""
    texts: dict[str, str] = {}
    for chunk in iterate_chunks(data):
        if chunk.type not in TEXT_CHUNK_TYPES:
            continue
        name, _, text = chunk.payload.partition(b"\0")
        keyword = name.decode("latin-1")
        if keyword not in keywords or keyword in texts:
            continue
        if chunk.type == b"zTXt":
            text = _inflate(text[1:])
        elif chunk.type == b"iTXt":  # compression flag, method, language, translated keyword, text
            is_compressed = text.startswith(b"\1")
            text = text[2:].split(b"\0", 2)[-1]
            text = _inflate(text) if is_compressed else text
        texts[keyword] = text.decode("utf-8" if chunk.type == b"iTXt" else "latin-1", errors="replace")
    return texts


def split_metadata(data: bytes) -> tuple[bytes, dict[Any, Any]]:
    """Return the file without its metadata, and the entries for `Image.info` that affect orientation or color."""
    chunks = list(iterate_chunks(data))
    metadata = {chunk.type: chunk for chunk in chunks if chunk.type in METADATA_CHUNK_TYPES}
    if not metadata:
        return data, {}
    info: dict[str, Any] = dict(read_text_chunks(data, ORIENTATION_KEYWORDS))
    if b"iCCP" in metadata:
        info["icc_profile"] = _inflate(metadata[b"iCCP"].payload.partition(b"\0")[2][1:])
    if b"eXIf" in metadata:
        info["exif"] = metadata[b"eXIf"].payload
    if b"cICP" in metadata:
        code_points = metadata[b"cICP"].payload
        info["nclx_profile"] = dict(zip(("color_primaries", "transfer_characteristics"), code_points, strict=False))
    return b"".join([SIGNATURE, *(chunk.content for chunk in chunks if chunk.type not in metadata)]), info


def read_png_samples(image: Image.Image, data: bytes) -> Samples:
    """Return the samples of the 16-bit PNG `data`, which is open as `image`."""
    image.load()  # detects truncation
    if image.mode.startswith("I"):
        gray = np.asarray(image)
        alpha = (gray != image.info["transparency"]) * np.uint16(65535) if "transparency" in image.info else None
        return Samples(gray[..., None], 65535.0, alpha)
    import cv2  # Pillow keeps only the upper 8 bits of a multi-channel image. Few files need this slow import.

    bgra = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if bgra is None:
        raise OSError("OpenCV cannot decode the PNG.")
    return Samples(bgra[..., 2::-1], 65535.0, bgra[..., 3] if bgra.shape[2] == 4 else None)


def _inflate(compressed: bytes) -> bytes:
    with contextlib.suppress(zlib.error):
        return zlib.decompressobj().decompress(compressed, MAX_METADATA_BYTES)
    return b""

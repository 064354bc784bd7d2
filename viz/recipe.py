"""How an image was made, as JSON inside its PNG file."""

import hashlib
import json
import zlib
from dataclasses import asdict, dataclass, field
from typing import Any

from .images.png import SIGNATURE, read_text_chunks

FORMAT = 1
KEYWORD = "convlens"
AFTER_HEADER = 33  # bytes of a PNG's signature and first chunk


@dataclass(frozen=True)
class Recipe:
    technique: str  # the app's page
    model: str  # its name; or for the user's own, "own" and a digest
    settings: dict[str, Any]  # by their names in the page's link
    seed: int = 0
    inputs: dict[str, str] = field(default_factory=dict)  # a sample's name, or `digest_of` the file
    steered: bool = False  # The image is not the end of an unmodified run, so the settings only lead near it.


def digest_of(file: bytes) -> str:
    return f"upload-{hashlib.sha256(file).hexdigest()[:24]}"


def with_recipe(png: bytes, recipe: Recipe) -> bytes:
    """The pixels are not compressed again."""
    chunk = b"tEXt" + KEYWORD.encode() + b"\0" + json.dumps({"format": FORMAT, **asdict(recipe)}).encode()
    return b"".join(
        [png[:AFTER_HEADER], (len(chunk) - 4).to_bytes(4), chunk, zlib.crc32(chunk).to_bytes(4), png[AFTER_HEADER:]]
    )


def read_recipe(file: bytes) -> Recipe | None:
    """None for a file without one."""
    if not file.startswith(SIGNATURE):
        return None
    try:
        fields = json.loads(read_text_chunks(file, [KEYWORD])[KEYWORD])
        version = fields.pop("format")
        recipe = Recipe(**fields) if version <= FORMAT else None
    except (KeyError, ValueError, TypeError, AttributeError, RecursionError):
        return None
    if recipe is None:
        raise ValueError("This image's recipe is from a newer ConvLens. Upgrade to restore it.")
    kinds = zip(asdict(recipe).values(), (str, str, dict, int, dict, bool), strict=True)
    return recipe if all(isinstance(value, kind) for value, kind in kinds) else None

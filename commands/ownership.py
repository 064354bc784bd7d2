"""Which existing files ConvLens wrote, and with which job.

CSV and `.npy` have no field for such a mark, so the cache has one record for each output, named by the digest of its
content. An edited output has another digest, and counts as the user's file. A record holds digests only, no path.
"""

import contextlib
import hashlib
from collections.abc import Iterable
from pathlib import Path

from platformdirs import user_cache_path

from .libraries import viz


def compute_file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def create_tag(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def record_output(data: bytes, tags: Iterable[str]) -> None:
    path = _get_record_path(hashlib.sha256(data).hexdigest())
    with contextlib.suppress(OSError):  # Without a record, the output is merely protected from `--force`.
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a+") as file:
            file.seek(0)
            file.writelines(f"{tag}\n" for tag in set(tags) - set(file.read().split()))


def read_output_tags(path: Path) -> set[str]:
    """Return the tags recorded for the content of `path`; none if the command line did not write it."""
    try:
        return set(_get_record_path(compute_file_digest(path)).read_text(errors="replace").split())
    except OSError:
        return set()


def read_recipe_file(path: Path) -> viz.Recipe | None:
    with contextlib.suppress(OSError, ValueError):
        viz.read_image_size(path)  # applies the file size limit before the file is read
        return viz.read_recipe(path.read_bytes())
    return None


def has_embedded_mark(path: Path) -> bool:
    """Whether `path` is a PNG with a recipe or a trained style, which the app and the library write too."""
    if path.suffix.lower() != ".safetensors":
        return read_recipe_file(path) is not None
    try:
        viz.load_painter(path)
    except ValueError:
        return False
    return True


def _get_record_path(content_digest: str) -> Path:
    return user_cache_path("convlens") / "outputs-v1" / content_digest

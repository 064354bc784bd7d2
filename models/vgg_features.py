"""The convolutional part of a VGG, loaded without the classifier that makes up 89% of its weights file."""

import contextlib
import json
import re
from pathlib import Path

from huggingface_hub import get_hf_file_metadata, get_session, hf_hub_url
from huggingface_hub.utils import build_hf_headers
from platformdirs import user_cache_path
from safetensors import SafetensorError, safe_open
from torch import Tensor

from . import weights

KEY_PREFIX = "features."
LENGTH_FIELD_BYTES = 8  # A safetensors file starts with the length of its JSON header, as a little-endian integer.
MAX_HEADER_BYTES = 2**16  # VGG-19's header has about 4 KB.


def is_feature_layer(name: str) -> bool:
    """Return whether `name` is a module path or a paper name in the convolutional part of a VGG."""
    return bool(re.fullmatch(r"input|features(\.\d+)?|(conv|relu)\d_\d|pool\d", name))


def fetch_features(source: str, progress: weights.Progress | None = None) -> dict[str, Tensor]:
    """Return the `features.*` tensors of timm's `source`, from either cached file or else by a partial download."""
    path = user_cache_path("convlens") / "weights-v1" / f"{source}.features.safetensors"
    for cached_path in (weights.cached(source) or path, path):
        with contextlib.suppress(FileNotFoundError, SafetensorError):  # A corrupt file is downloaded again.
            return _read_features(cached_path)
    with weights.translate_download_errors(source):
        _download_features(weights.get_repository(source), path, progress)
        return _read_features(path)


def _read_features(path: str | Path) -> dict[str, Tensor]:
    with safe_open(path, "pt") as file:
        return {key: file.get_tensor(key) for key in file.keys() if key.startswith(KEY_PREFIX)}  # noqa: SIM118


def _download_features(repository: str, path: Path, progress: weights.Progress | None) -> None:
    """Write a safetensors file of the `features.*` tensors, which come first in the data of the hub's file."""
    commit = get_hf_file_metadata(hf_hub_url(repository, weights.FILE), timeout=weights.TIMEOUT_SECONDS).commit_hash
    url = hf_hub_url(repository, weights.FILE, revision=commit)  # Both requests must read the same revision.

    prefix = _download_prefix(url, MAX_HEADER_BYTES, None)
    data_offset = LENGTH_FIELD_BYTES + int.from_bytes(prefix[:LENGTH_FIELD_BYTES], "little")
    entries = json.loads(prefix[LENGTH_FIELD_BYTES:data_offset])
    entries = {key: entry for key, entry in entries.items() if key.startswith(KEY_PREFIX)}
    data_size = max(entry["data_offsets"][1] for entry in entries.values())
    data = _download_prefix(url, data_offset + data_size, progress)[data_offset:]

    header = json.dumps(entries).encode()
    header += b" " * (-len(header) % 8)  # Keeps the tensors aligned.
    with weights.appearing_whole(path) as file:
        file.writelines([len(header).to_bytes(LENGTH_FIELD_BYTES, "little"), header, data])


def _download_prefix(url: str, byte_count: int, progress: weights.Progress | None) -> bytearray:
    """Return the first `byte_count` bytes at `url`. It also stops there if a mirror ignores the Range header."""
    headers = build_hf_headers() | {"Range": f"bytes=0-{byte_count - 1}"}
    received = bytearray()
    request = get_session().stream("GET", url, headers=headers, follow_redirects=True, timeout=weights.TIMEOUT_SECONDS)
    with request as response:
        response.raise_for_status()
        for chunk in response.iter_bytes(min(byte_count, 2**20)):
            received += chunk[: byte_count - len(received)]
            if progress:
                progress(len(received), byte_count)
            if len(received) == byte_count:
                return received
    raise OSError(f"The response ended after {len(received)} of {byte_count} bytes.")

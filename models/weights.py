"""Pretrained weights: timm's from the Hugging Face hub and torchvision's from its own host, each in its usual cache."""

import contextlib
import hashlib
import io
import pickle
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO
from urllib.request import urlopen
from uuid import uuid4

import torch
from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from tqdm import tqdm

Progress = Callable[[int, int], None]
FILE, TORCHVISION = "model.safetensors", "torchvision/"
TIMEOUT_SECONDS = 10


class DownloadError(OSError):
    """Weights are not in the cache and could not be fetched."""


def cached(source: str) -> str | None:
    if source.startswith(TORCHVISION):
        return str(path) if (path := _torchvision_path(source)).exists() else None
    found = try_to_load_from_cache(get_repository(source), FILE)
    return found if isinstance(found, str) else None


def fetch(source: str, progress: Progress | None = None) -> dict[str, Tensor]:
    """The state dict. A cached one is read without a word to the network."""
    path = cached(source)
    if path is not None:
        with contextlib.suppress(SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError):
            return _read(path)  # a damaged file is downloaded again
    from_hub = not source.startswith(TORCHVISION)
    repository = get_repository(source) if from_hub else ""
    with translate_download_errors(source):
        return _read(
            _from_hub(repository, path is not None, progress) if from_hub else _from_torchvision(source, progress)
        )


@contextlib.contextmanager
def translate_download_errors(source: str) -> Iterator[None]:
    """Raise a `DownloadError` for any failure, since the HTTP clients pass on whatever their transport raises."""
    try:
        yield
    except Exception as error:
        host = "PyTorch" if source.startswith(TORCHVISION) else "the Hugging Face hub"
        raise DownloadError(
            f"The weights of {source} could not be downloaded from {host} ({type(error).__name__}). "
            "Check the connection and the free disk space, then try again."
        ) from error


def torchvision_url(source: str) -> str:
    from torchvision.models import get_model_weights

    return str(get_model_weights(source.removeprefix(TORCHVISION))["IMAGENET1K_V1"].url)


@contextlib.contextmanager
def appearing_whole(path: Path) -> Iterator[BinaryIO]:
    """A file to write, which gets its name only if nothing goes wrong."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{uuid4().hex}.part")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _read(path: str) -> dict[str, Tensor]:
    return load_file(path) if path.endswith(FILE) else torch.load(path, "cpu", weights_only=True)


def get_repository(source: str) -> str:
    import timm

    config = timm.models.get_pretrained_cfg(source)
    if config is None or not config.hf_hub_id or config.hf_hub_filename not in (None, FILE):
        raise ValueError(f"timm has no weights of its own for {source} on the hub. It can be opened untrained.")
    return config.hf_hub_id


def _from_hub(repository: str, again: bool, progress: Progress | None) -> str:
    # One try, so that a machine without a network hears at once; the download itself would retry for 20 s.
    get_hf_file_metadata(hf_hub_url(repository, FILE), timeout=TIMEOUT_SECONDS)
    bar = _reporting_to(progress) if progress else None
    return hf_hub_download(repository, FILE, force_download=again, tqdm_class=bar)


def _torchvision_path(source: str) -> Path:
    return Path(torch.hub.get_dir(), "checkpoints", torchvision_url(source).rpartition("/")[2])


def _from_torchvision(source: str, progress: Progress | None) -> str:
    """torch's own download reports only to a terminal, and waits for ever on a host that does not answer."""
    path, digest = _torchvision_path(source), hashlib.sha256()
    with appearing_whole(path) as file, urlopen(torchvision_url(source), timeout=TIMEOUT_SECONDS) as response:
        while chunk := response.read(2**20):
            digest.update(chunk)
            file.write(chunk)
            if progress:
                progress(file.tell(), int(response.headers.get("Content-Length", 0)))
        if not digest.hexdigest().startswith(re.split(r"[-.]", path.name)[-2]):  # the name ends in the digest's start
            raise OSError("wrong checksum")
    return str(path)


def _reporting_to(progress: Progress) -> type[tqdm]:
    class Bar(tqdm):
        def __init__(self, **options: Any) -> None:
            super().__init__(total=options.get("total"), initial=options.get("initial", 0), file=io.StringIO())

        def update(self, n: float | None = 1) -> None:
            super().update(n)
            progress(int(self.n), int(self.total or 0))

    return Bar

"""Collections that need no folder of the user's. Each is made once, as a labelled folder in the cache."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from platformdirs import user_cache_path

from ..images.files import encode
from ..images.samples import SAMPLES, digits
from ..images.sizes import resize
from ..progress import Progress

CROPS_EACH, CROP_SIDE = 40, 224
IMAGENETTE_BYTES = 342_000_000
# Model-labelled: the nearest ImageNet class to a whole sample, where there is one. A crop may not show it.
CLASSES = {
    "cat": "tabby", "coffee": "espresso", "motorcycle": "moped", "rocket": "missile", "temple": "palace",
    "flower": "daisy", "brick": "stone wall",
}  # fmt: skip


def sample_folder(name: str, progress: Progress | None = None) -> Path:
    """The samples' "crops", scikit-learn's "digits", or "imagenette", whose validation set is downloaded."""
    if name not in _MAKERS:
        raise ValueError(f"There is no collection named {name!r}. Choose one of: {', '.join(_MAKERS)}.")
    folder = user_cache_path("convlens") / "collections-v1" / name
    if not folder.is_dir():
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(".part", dir=folder.parent, ignore_cleanup_errors=True) as place:
                _MAKERS[name](Path(place), progress or (lambda share, partial: None)).rename(folder)
        except (OSError, RuntimeError) as error:  # torchvision's word for a wrong checksum
            if not folder.is_dir():  # else someone else was quicker
                raise ValueError(
                    f"The collection {name} could not be fetched and stored ({type(error).__name__}). "
                    "Check the connection and the free disk space, then try again."
                ) from error
    return folder


def _crops(place: Path, progress: Progress) -> Path:
    random = torch.Generator().manual_seed(0)
    names = [name for name, sample in SAMPLES.items() if sample.kind != "painting" and name != "digit"]
    for done, name in enumerate(names):
        image = SAMPLES[name].load()
        for n, (zoom, down, across) in enumerate(torch.rand(CROPS_EACH, 3, generator=random).tolist()):
            side = round(min(image.shape[1:]) * (0.3 + 0.7 * zoom))
            top, left = round(down * (image.shape[1] - side)), round(across * (image.shape[2] - side))
            crop = resize(image[:, top : top + side, left : left + side], (CROP_SIDE, CROP_SIDE))
            label = CLASSES.get(name, SAMPLES[name].title.lower())
            _write(place / "all" / label / f"{name}-{n:02}.jpg", encode(crop.flip(2) if n % 2 else crop, "JPEG"))
        progress((done + 1) / len(names), None)
    return place / "all"


def _digits(place: Path, progress: Progress) -> Path:
    for n, (image, label) in enumerate(zip(*digits(), strict=True)):
        _write(place / "all" / f"digit {label}" / f"{n:04}.png", encode(resize(image, (32, 32), "bilinear")))
    return place / "all"


def _imagenette(place: Path, progress: Progress) -> Path:
    from torchvision.datasets import Imagenette  # takes seconds

    pool = ThreadPoolExecutor(1)
    download = pool.submit(Imagenette, place, "val", "320px", download=True)
    pool.shutdown(wait=False)
    while wait([download], 0.2).not_done:
        progress(min(0.99, sum(file.stat().st_size for file in place.glob("*.tgz")) / IMAGENETTE_BYTES), None)
    download.result()
    return next(place.glob("*/val"))


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


_MAKERS: dict[str, Callable[[Path, Progress], Path]] = {"crops": _crops, "digits": _digits, "imagenette": _imagenette}

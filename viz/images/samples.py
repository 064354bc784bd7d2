"""Pictures to start from: those that scikit-image and scikit-learn ship, drawn styles, and paintings on request."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from PIL import Image
from platformdirs import user_cache_path
from torch import Tensor

from ..files import write_whole
from ..notebook import displayed
from . import drawn
from .files import encode, from_pil, load_image
from .paintings import PAINTINGS
from .sizes import resize


@dataclass(frozen=True)
class Sample:
    title: str
    kind: Literal["photo", "texture", "style", "painting"]
    load: Callable[[], Tensor]


@displayed
def sample(name: str) -> Tensor:
    """A built-in picture by its name in `SAMPLES`. A painting is downloaded the first time."""
    if name not in SAMPLES:
        raise ValueError(f"There is no sample named {name!r}. Choose one of: {', '.join(SAMPLES)}.")
    return SAMPLES[name].load()


def _shipped(package: str, path: str) -> Path:
    spec = find_spec(package)  # importing scikit-learn would take seconds
    assert spec is not None and spec.origin is not None
    return Path(spec.origin).parent / path


def digits() -> tuple[Tensor, list[int]]:
    """scikit-learn's 1,797 handwritten digits, (N, 3, 8, 8), and what each is."""
    table = torch.from_numpy(np.loadtxt(_shipped("sklearn", "datasets/data/digits.csv.gz"), np.float32, delimiter=","))
    return (table[:, :64] / 16).view(-1, 1, 8, 8).repeat(1, 3, 1, 1), table[:, 64].int().tolist()


def _digit() -> Tensor:
    return resize(digits()[0][1506], (256, 256), "bilinear")  # LeNet does not train on it


def _drawn(draw: Callable[[], Image.Image]) -> Callable[[], Tensor]:
    """Drawing all styles takes 0.6 s, so each is cached on disk."""

    def load() -> Tensor:
        path = user_cache_path("convlens") / "styles-v1" / f"{draw.__name__}.png"
        with contextlib.suppress(OSError, ValueError):  # A missing or corrupt file is drawn again.
            return load_image(path)
        image = from_pil(draw())
        with contextlib.suppress(OSError):
            write_whole(path, encode(image))
        return image

    return load


def _skimage(file: str) -> Callable[[], Tensor]:
    return lambda: load_image(_shipped("skimage", f"data/{file}"))


def _sklearn(file: str) -> Callable[[], Tensor]:
    return lambda: load_image(_shipped("sklearn", f"datasets/images/{file}"))


SAMPLES = {
    "cat": Sample("Cat", "photo", _skimage("chelsea.png")),
    "coffee": Sample("Coffee", "photo", _skimage("coffee.png")),
    "astronaut": Sample("Astronaut", "photo", _skimage("astronaut.png")),
    "motorcycle": Sample("Motorcycle", "photo", _skimage("motorcycle_left.png")),
    "rocket": Sample("Rocket", "photo", _skimage("rocket.jpg")),
    "temple": Sample("Temple", "photo", _sklearn("china.jpg")),
    "flower": Sample("Flower", "photo", _sklearn("flower.jpg")),
    "digit": Sample("Handwritten digit", "photo", _digit),
    "brick": Sample("Brick", "texture", _skimage("brick.png")),
    "grass": Sample("Grass", "texture", _skimage("grass.png")),
    "gravel": Sample("Gravel", "texture", _skimage("gravel.png")),
    "swirls": Sample("Night swirls", "style", _drawn(drawn.swirls)),
    "stained_glass": Sample("Stained glass", "style", _drawn(drawn.stained_glass)),
    "woodcut": Sample("Woodcut waves", "style", _drawn(drawn.woodcut)),
    "autumn_dabs": Sample("Autumn dabs", "style", _drawn(drawn.autumn_dabs)),
    **{name: Sample(painting.title, "painting", painting.load) for name, painting in PAINTINGS.items()},
}

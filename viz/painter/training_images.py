"""Random crops of a directory's images, which are decoded as training first needs them."""

from collections.abc import Sequence
from pathlib import Path

import torch
from PIL import ImageOps
from torch import Tensor

from ..images.files import decode, from_pil, read_image_size, read_shared_window
from ..network.network import Network

MAX_IMAGE_COUNT = 2000  # kept in memory, decoded


class TrainingImages:
    def __init__(self, net: Network, paths: Sequence[Path], crop_size: int, generator: torch.Generator) -> None:
        self.skipped: dict[Path, str] = {}  # with the reason
        self._net = net
        self._crop_size = crop_size
        self._image_size = round(1.5 * crop_size)
        self._generator = generator
        self._pending_paths = [paths[index] for index in torch.randperm(len(paths), generator=generator).tolist()]
        self._window = read_shared_window(self._pending_paths[-MAX_IMAGE_COUNT:])  # Paths are taken from the end.
        self._images: list[Tensor] = []

    def sample_crop(self) -> Tensor:
        """Return a crop (3, crop_size, crop_size): of a new image while there is one, and then of a random image."""
        is_new = self._load_next()
        if not self._images:
            raise ValueError("The directory holds no image that can be used. Select another to train on.")
        index, top, left, flip = torch.randint(2**30, (4,), generator=self._generator).tolist()
        offset_count = self._image_size - self._crop_size + 1
        top %= offset_count
        left %= offset_count
        image = self._images[-1 if is_new else index % len(self._images)]
        crop = image[:, top : top + self._crop_size, left : left + self._crop_size] / 255
        return crop.flip(2) if flip % 2 else crop

    def load_remaining(self) -> None:
        """Decode every image that longer training would use, which completes `skipped`."""
        while self._load_next():
            pass

    def _load_next(self) -> bool:
        """Return whether another image was added."""
        while self._pending_paths and len(self._images) < MAX_IMAGE_COUNT:
            path = self._pending_paths.pop()
            try:
                self._net.preprocessing.check_size(*read_image_size(path))
                image = decode(path, window=self._window, draft_size=self._image_size)
            except ValueError as error:
                self.skipped[path] = str(error)
                continue
            image = ImageOps.fit(image, (self._image_size, self._image_size))
            self._images.append(from_pil(image).mul(255).round().byte().to(self._net.device))
            return True
        return False

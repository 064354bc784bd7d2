"""The photo that is to be repainted, and what of it must stay: its colours, or a region."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ..images.colour import grey
from ..images.sizes import check_image, check_mask, resize, shrunk
from ..network.network import Network
from . import large
from .canvas import Brightness, Canvas, Leash, Protected
from .looks import Size
from .starts import noise
from .transforms import Transform

STYLIZED_CORRELATION = 0.85  # Typical correlation between the pixels of a photo and of its fully stylized image.
ENLARGEMENT_DISTANCE_FRACTION = 0.25  # An enlargement adds only fine strokes, a small part of the whole change.


class Subject:
    def __init__(self, photo: Tensor, keep_colours: bool, mask: Tensor | None, start: str | Tensor, seed: int) -> None:
        if not isinstance(start, Tensor) and start not in ("photo", "noise"):
            raise ValueError(f'`start` is {start!r}. Give "photo", "noise" or a smaller result.')
        self.size, self.keep_colours = (photo.shape[1], photo.shape[2]), keep_colours
        self.mask = None if mask is None else check_mask(mask)[None]
        self.preview = check_image(start, "start").detach().cpu().float() if isinstance(start, Tensor) else None
        self.start = self._first(photo, noise(photo.shape, seed), isinstance(start, str) and start == "noise")
        # From here on only the deep stages of an enlargement look at it, unless a region is to stay.
        self.photo = shrunk(photo, large.DEEP_SIDE) if self.preview is not None and mask is None else photo
        # Gatys et al. 2017 keep colours by showing the network brightness alone.
        self.views: list[Transform] = [lambda images, _: grey(images)] * keep_colours

    def _first(self, photo: Tensor, grain: Tensor, from_noise: bool) -> Tensor:
        """Half a grey level of noise gives flat areas something to grow strokes from."""
        if self.preview is not None:
            first = large.enlarged(self.preview, photo) + self.as_seen(grain) / 128
        elif from_noise:
            first = photo - self.as_seen(photo) + 0.5 + self.as_seen(grain) / 50
        else:
            first = photo + self.as_seen(grain) / 510
        return (first if self.mask is None else first.lerp(photo, self._mask(self.size))).clamp(0, 1)

    def as_seen(self, image: Tensor) -> Tensor:
        return grey(image) if self.keep_colours else image

    def seen(self, size: Size) -> Tensor:
        return self.as_seen(resize(self.photo, size))

    def matched(self, style: Tensor) -> Tensor:
        """To keep the colours, in grey with the photo's brightness and contrast."""
        if not self.keep_colours:
            return style
        theirs, ours = grey(style), grey(self.photo)[0]
        return ((theirs - theirs.mean()) * ours.std() / theirs.std().clamp(min=0.02) + ours.mean()).clamp(0, 1)

    def estimate_distance(self, style: Tensor) -> float:
        """Estimate the RMS difference between the photo and a result with the color mean and variance of `style`."""
        photo_std, photo_mean = torch.std_mean(self.as_seen(self.photo), (1, 2), correction=0)
        style_std, style_mean = torch.std_mean(style, (1, 2), correction=0)
        variance = photo_std**2 + style_std**2 - 2 * STYLIZED_CORRELATION * photo_std * style_std
        unprotected_fraction = 1 if self.mask is None else (1 - self.mask).square().mean()
        return float((((photo_mean - style_mean) ** 2 + variance).mean() * unprotected_fraction).sqrt())

    def canvas(self, free: Canvas, size: Size, max_distance: float | None) -> Canvas:
        """Constrain `free` by the colors, the mask and `max_distance`, an RMS difference from the photo."""
        canvas = Brightness(free) if self.keep_colours else free
        if self.mask is not None:
            canvas = Protected(canvas, resize(self.photo, size), self._mask(size))
        if max_distance is None:
            return canvas
        if self.preview is None:
            return Leash(canvas, resize(self.photo, size), max_distance)
        return Leash(canvas, resize(self.start, size), ENLARGEMENT_DISTANCE_FRACTION * max_distance)

    def counted(self, net: Network, size: Size, layers: Sequence[str]) -> list[Tensor]:
        """How much each unit counts for the style. Else the rest would be overdone, to make up for the region."""
        if self.mask is None:
            return []
        shapes = [[math.ceil(side / (net.layers[name].stride or 1)) for side in size] for name in layers]
        free = [1 - F.adaptive_avg_pool2d(self.mask[None], (rows, columns)) for rows, columns in shapes]
        return [F.pad(one / one.mean(), (0, 2, 0, 2), "replicate") for one in free]  # some layers pad beyond the border

    def _mask(self, size: Size) -> Tensor:
        assert self.mask is not None
        return resize(self.mask, size, "bilinear").mul(1.002).sub(0.001).clamp(0, 1)  # rounding must not nudge a 1

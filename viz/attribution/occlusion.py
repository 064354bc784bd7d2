"""Occlusion (Zeiler and Fergus 2014): cover each part of the picture in turn, and see what the score loses."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor

from ..checks import check_count
from ..network.incremental import Incremental, IndexCache
from ..network.network import Network
from ..network.record import OUTPUT
from ..network.tuned import tuning
from ..notebook import displayed
from ..progress import Progress
from . import targets
from .batches import batch_size
from .fills import Fill, filled
from .targets import Target

MIN_BATCH = 16  # patches are small, so at least this many fit where one whole picture does


@displayed
def occlusion(
    net: Network,
    x: Tensor,
    target: Target,
    window: int = 32,
    stride: int = 16,
    fill: Fill = "mean",
    score: Literal["probability", "logit"] = "probability",
    progress: Progress | None = None,
) -> Tensor:
    """(h, w): the mean drop in the score over the windows that cover a pixel.

    Windows start at the top left, and the last ones are clipped at the border. `score` is for a class; a unit or a
    contrast is scored by its value.
    """
    if score not in ("probability", "logit"):
        raise ValueError(f'`score` is {score!r}. Give "probability" or "logit".')
    if check_count(stride, "stride") > check_count(window, "window"):
        raise ValueError(f"A stride of {stride} px would skip pixels. Make it at most the window, {window} px.")
    occluder = Occluder(net, x, window, fill, targets.get_target_layer(net, target))
    probabilities = net.probabilities if score == "probability" else None
    tops, lefts = (torch.arange(math.ceil((length - window) / stride) + 1) * stride for length in x.shape[1:])
    down, across = _coverage(tops, window, x.shape[1]), _coverage(lefts, window, x.shape[2])
    drops, done = torch.zeros(2, len(tops), len(lefts))

    def mean_drop() -> Tensor:
        return (down.T @ drops @ across) / (down.T @ done @ across).clamp(min=1)

    for rows, columns in _batches(len(tops), len(lefts), max(MIN_BATCH, batch_size(net, x))):
        scores = targets.score(occluder.evaluate_batch(tops[rows], lefts[columns]), target, probabilities).cpu()
        drops[rows, columns] = scores[0] - scores[1:]
        done[rows, columns] = 1
        if progress:
            progress(float(done.mean()), mean_drop())
    return mean_drop()


class Occluder:
    """Calling it with windows' tops and lefts gives `layer` for the picture with each of those windows covered."""

    def __init__(self, net: Network, x: Tensor, window: int, fill: Fill = "mean", layer: str = OUTPUT) -> None:
        self._x, self._window = targets.on_device(net, x), window
        if check_count(window, "window") > min(x.shape[1:]):
            raise ValueError(
                f"A window of {window} px is larger than the picture, {x.shape[2]} × {x.shape[1]} px. Make it smaller."
            )
        self._fill = filled(net, self._x, fill)
        self._net = net
        self._layer = layer

    @property
    def unoccluded(self) -> Tensor:
        return self._incremental.output

    def __call__(self, tops: Tensor, lefts: Tensor) -> Tensor:
        return self._occlude(self._incremental, self._x, self._fill, tops, lefts, IndexCache())

    def evaluate_batch(self, tops: Tensor, lefts: Tensor) -> Tensor:
        """Return `layer` for the unoccluded image in row 0, and for each window in the following rows.

        On CUDA, a repeated window geometry is replayed as a graph, for any image, fill and target.
        """
        if not self._net.graph_cache.is_enabled:
            return torch.cat([self.unoccluded, self(tops, lefts)])
        indices = IndexCache()

        def evaluate(image: Tensor, fill: Tensor) -> Tensor:
            incremental = self._create_incremental(image)
            return torch.cat([incremental.output, self._occlude(incremental, image, fill, tops, lefts, indices)])

        with self._net.naming_size_errors(self._x.shape):
            shapes = [(batch_size, *self._x.shape) for batch_size in (1, len(tops))]
            subgraphs = [self._net.cut([self._layer], shape, tuning(self._net.device)) for shape in shapes]
        key = ("occlusion", *subgraphs, self._window, *tops.tolist(), *lefts.tolist())
        return self._net.graph_cache.call(key, evaluate, self._x, self._fill)

    @cached_property
    def _incremental(self) -> Incremental:
        return self._create_incremental(self._x)

    def _create_incremental(self, image: Tensor) -> Incremental:
        with self._net.naming_size_errors(image.shape):
            return Incremental(self._net, image, self._layer, tuning(self._net.device))

    def _occlude(
        self, incremental: Incremental, image: Tensor, fill: Tensor, tops: Tensor, lefts: Tensor, indices: IndexCache
    ) -> Tensor:
        # A clipped window is a whole patch at the border, of which only a part is covered.
        starts = torch.stack([tops, lefts])
        corners = torch.minimum(starts, torch.tensor(image.shape[1:])[:, None] - self._window)
        positions = corners[..., None] + torch.arange(self._window)
        rows, columns = indices.get_or_create(lambda: positions.to(image.device), "positions")
        covered_y, covered_x = indices.get_or_create(lambda: (positions >= starts[..., None]).to(image.device), "mask")
        fill_pixels, image_pixels = (source[:, rows[:, :, None], columns[:, None]] for source in (fill, image))
        patches = torch.where(covered_y[:, :, None] & covered_x[:, None], fill_pixels, image_pixels)
        return incremental(patches.transpose(0, 1), corners, indices)


def _coverage(starts: Tensor, window: int, length: int) -> Tensor:
    """(windows, pixels): 1 where a window covers a pixel, along one axis."""
    offsets = torch.arange(length) - starts[:, None]
    return ((offsets >= 0) & (offsets < window)).float()


def _batches(rows: int, columns: int, size: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Windows equally far from the border reach equally many units, so they go together, from the middle out."""
    groups = []
    for count in (rows, columns):
        inside_out = (torch.arange(count) - (count - 1) / 2).abs().argsort(stable=True)
        groups.append(inside_out.tensor_split(math.ceil(count / math.isqrt(size))))
    for some_rows in groups[0]:
        for some_columns in groups[1]:
            pairs = torch.cartesian_prod(some_rows, some_columns)
            yield pairs[:, 0], pairs[:, 1]

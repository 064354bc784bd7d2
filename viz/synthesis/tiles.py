"""Means over a whole picture's maps, and their exact gradient, in the memory of one tile.

The idea is that of Galerne et al. (Scaling Painting Style Transfer, 2024). Each unit belongs to one tile, whose margin
holds all that the unit sees. A first pass adds up the means. The loss says how it depends on each of them, and a
second pass sends that back through every tile.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any, TypeVar

import torch
from torch import Tensor

from ..device import return_memory
from ..network.cut import Rewrite
from ..network.network import Network

T = TypeVar("T")

WHOLE_SIDE = {"cuda": 1536, "cpu": 1100}  # of the largest square that is not tiled
TILE_SIDE = {"cuda": 1024, "cpu": 208}  # at least; small tiles stay in the caches, but margins are wasted work
MARGINS = 5  # that a tile is wide
SMALLEST_TILE = 64
HISTORY_PIXELS = 8 * 10**6
after_tile: ContextVar[Callable[[], None]] = ContextVar("after_tile", default=lambda: None)  # to pause or stop there


@dataclass(frozen=True)
class Mean:
    """`measure(features, *maps)` is a mean over the positions of `layer`; `maps` are cut up with the features."""

    layer: str
    measure: Callable[..., Tensor]
    maps: Sequence[Tensor] = ()


def tileable(net: Network, layers: Sequence[str]) -> bool:
    return bool(layers) and all(
        name in net.layers and net.layers[name].spans and net.layers[name].is_map for name in layers
    )


def history(size: Sequence[int]) -> int:
    """Of L-BFGS on a tiled picture. Each entry is two copies of it."""
    return max(1, min(50, HISTORY_PIXELS // (size[0] * size[1])))


def wanted(net: Network, layers: Sequence[str], size: Sequence[int], final: Sequence[int] = (0, 0)) -> bool:
    """On the way to a `final` size that needs tiles, memory is scarce, and so half the side needs them too."""
    most = WHOLE_SIDE.get(net.device.type, WHOLE_SIDE["cpu"]) ** 2
    return size[-2] * size[-1] > (most / 4 if final[-2] * final[-1] > most else most) and tileable(net, layers)


class Tiles:
    def __init__(self, net: Network, layers: Sequence[str], rewrites: tuple[Rewrite, ...] = ()) -> None:
        self.net, self.layers, self.rewrites = net, list(dict.fromkeys(layers)), rewrites
        spans = [span for name in layers for span in net.layers[name].spans or ()]
        self.grid = math.lcm(*(span.stride for span in spans))  # tiles start on it, so units line up
        reach = max(max(-span.start, span.start + span.size - span.stride) for span in spans)
        self.margin = self.grid * math.ceil(reach / self.grid)
        self.side = max(TILE_SIDE.get(net.device.type, TILE_SIDE["cpu"]), min(MARGINS * self.margin, WHOLE_SIDE["cpu"]))

    def means(self, images: Tensor, means: Sequence[Mean]) -> tuple[Tensor, ...]:
        """Differentiable in `images`."""
        return _Means.apply(images, self, means)

    @torch.no_grad()
    def whole(self, images: Tensor, layer: str) -> Tensor:
        """A layer's map, put together."""

        def gathered() -> Tensor:
            rows: dict[int, list[Tensor]] = {}
            for box, core in self.boxes(images.shape[2:]):
                features, (down, _) = self._own(self._run(images[:, :, box[0], box[1]]), layer, box, core)
                rows.setdefault(down.start, []).append(features.float().cpu())
            return torch.cat([torch.cat(row, 3) for row in rows.values()], 2)

        return self.shrinking(gathered)

    def boxes(self, size: Sequence[int]) -> list[tuple[tuple[slice, ...], tuple[slice, ...]]]:
        """Each tile's pixels, and those without its margin. A core at the far border has no end."""
        axes = []
        for length in size:
            count = max(1, min(math.ceil(length / self.side), length // (self.margin + 2 * self.grid)))
            edges = [self.grid * round(length * n / count / self.grid) for n in range(count)]
            axes.append([
                (slice(max(0, start - self.margin), end and end + self.margin), slice(start, end))
                for start, end in pairwise([*edges, None]) if start is not None
            ])  # fmt: skip
        return [((down[0], across[0]), (down[1], across[1])) for down, across in product(*axes)]

    def sums(self, pixels: Tensor, means: Sequence[Mean], box: Any, core: Any) -> Iterator[tuple[Tensor, int]]:
        """For one tile: each mean times its number of positions, and that number."""
        activations = self._run(pixels)
        for mean in means:
            features, place = self._own(activations, mean.layer, box, core)
            count = features[0, 0].numel()
            maps = (whole[:, :, place[0], place[1]].to(features.device) for whole in mean.maps)
            yield count * mean.measure(features, *maps), count

    def shrinking(self, work: Callable[[], T]) -> T:
        """Out of memory, it starts the pass again with smaller tiles."""
        while True:
            try:
                return work()
            except RuntimeError as error:
                full = isinstance(error, torch.OutOfMemoryError) or "allocate memory" in str(error)
                if not full or self.side <= SMALLEST_TILE:
                    raise
            self.side = self.side * 2 // 3

    def _run(self, pixels: Tensor) -> dict[str, Tensor]:
        return self.net.cut(self.layers, pixels.shape, self.rewrites)(pixels.to(self.net.device))

    def _own(self, activations: dict[str, Tensor], layer: str, box: Any, core: Any) -> tuple[Tensor, list[slice]]:
        """The units that belong to the tile, and where they lie in the whole map."""
        features, place = activations[layer], []
        for axis, span, outer, inner in zip((2, 3), self.net.layers[layer].spans or (), box, core, strict=True):
            first = (inner.start - outer.start) // span.stride
            count = features.shape[axis] - first if inner.stop is None else (inner.stop - inner.start) // span.stride
            features = features.narrow(axis, first, count)
            place.append(slice(inner.start // span.stride, inner.start // span.stride + count))
        return features, place


class _Means(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, tiles: Tiles, means: Sequence[Mean]) -> tuple[Tensor, ...]:
        ctx.save_for_backward(images)
        ctx.tiles, ctx.means, ctx.after_tile = tiles, means, after_tile.get()  # CUDA's backward has its own thread

        def first_pass() -> tuple[Tensor, ...]:
            totals: list[Any] = [0] * len(means)
            ctx.counts = [0] * len(means)
            for box, core in tiles.boxes(images.shape[2:]):
                for n, (total, count) in enumerate(tiles.sums(images[:, :, box[0], box[1]], means, box, core)):
                    totals[n], ctx.counts[n] = totals[n] + total, ctx.counts[n] + count
                ctx.after_tile()
            return tuple(total / count for total, count in zip(totals, ctx.counts, strict=True))

        return tiles.shrinking(first_pass)

    @staticmethod
    def backward(ctx: Any, *wishes: Tensor) -> tuple[Tensor, None, None]:
        (images,) = ctx.saved_tensors
        shares = [wish / count for wish, count in zip(wishes, ctx.counts, strict=True)]

        @torch.enable_grad()
        def second_pass() -> Tensor:
            gradient = torch.zeros_like(images)
            for box, core in ctx.tiles.boxes(images.shape[2:]):
                pixels = images[:, :, box[0], box[1]].detach().requires_grad_()
                totals = [total for total, _ in ctx.tiles.sums(pixels, ctx.means, box, core)]
                gradient[:, :, box[0], box[1]] += torch.autograd.grad(totals, pixels, shares)[0]
                ctx.after_tile()
            return gradient

        gradient = ctx.tiles.shrinking(second_pass)
        if not images.is_cuda:
            return_memory()  # the tiles' memory, before the optimiser needs its own
        return gradient, None, None

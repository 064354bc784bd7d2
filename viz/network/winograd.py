"""3 × 3 convolutions with a quarter of the multiplications: Winograd's F(4 × 4, 3 × 3) (Lavin and Gray 2016).

A 4 × 4 tile of output is  Aᵀ [ (G g Gᵀ) ⊙ (Bᵀ d B) ] A,  with d its 6 × 6 tile of input and g the filter. Summed
over channels, the products are 36 matrix multiplications. The two transforms around them are sparse weighted sums of
whole pixels, which `embedding_bag` does in one pass each, with the padding, tiling and cropping included.
"""

import math
import threading
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import torch
import torch.nn.functional as F
from cachetools import LRUCache, cached
from torch import Tensor

from .ops import pair

B_T = torch.tensor([
    [4, 0, -5, 0, 1, 0], [0, -4, -4, 1, 1, 0], [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0], [0, 2, -1, -2, 1, 0], [0, 4, 0, -5, 0, 1.0],
])  # fmt: skip
G = torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
A_T = torch.tensor([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1.0]])

MIN_CHANNELS = 64  # with fewer, the transforms cost what the multiplications save
MIN_PIXELS = 64  # with fewer, reading the four times larger filters does
MAX_PIXELS = 2**18  # bounds the index tables
BAND_TILE_COUNT = 512  # Tiles per band. A band's buffers stay in the cache, and the allocator reuses their pages.


class WinogradConv:
    """Stands in for `F.conv2d` with these frozen 3 × 3 filters and a padding of 0 or 1; differentiable in `x`."""

    def __init__(self, weight: Tensor) -> None:
        self.weight = weight

    def __call__(self, x: Tensor, bias: Tensor | None, padding: Any, **_: Any) -> Tensor:
        if MIN_PIXELS <= x[:, 0].numel() <= MAX_PIXELS:
            return _Convolution.apply(x, self, bias, pair(padding)[0])
        return F.conv2d(x, self.weight, bias, padding=padding)

    @cached_property
    def forward_filters(self) -> Tensor:
        return _transformed(self.weight.permute(2, 3, 1, 0))

    @cached_property
    def backward_filters(self) -> Tensor:
        """The input's gradient is a convolution too, with the filters flipped and their channels swapped."""
        return _transformed(self.weight.permute(2, 3, 0, 1).flip(0, 1))


_in_use: WeakValueDictionary[int, WinogradConv] = WeakValueDictionary()


def shared(weight: Tensor) -> WinogradConv:
    """Transformed filters are eight times the weights, so all cuts of a network use the same ones."""
    return _in_use.setdefault(id(weight), WinogradConv(weight))


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, conv: WinogradConv, bias: Tensor | None, padding: int) -> Tensor:
        ctx.conv, ctx.padding = conv, padding
        return _convolve(x, conv.forward_filters, padding, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return _convolve(gradient, ctx.conv.backward_filters, 2 - ctx.padding), None, None, None


def _transformed(filters: Tensor) -> Tensor:
    """(3, 3, in, out) -> (36, in, out)"""
    return (torch.kron(G, G) @ filters.reshape(9, -1)).view(36, *filters.shape[2:])


def _convolve(x: Tensor, filters: Tensor, padding: int, bias: Tensor | None = None) -> Tensor:
    batch, channels, height, width = x.shape
    input_pixels = x.permute(0, 2, 3, 1).reshape(-1, channels)
    bands = []
    for to_tiles, to_pixels in _transforms(batch, height, width, padding):
        tiles = to_tiles.apply(input_pixels)
        products = torch.bmm(tiles.view(-1, 36, channels).transpose(0, 1), filters)  # (36, tiles, out)
        if bias is not None:
            products[7] += bias  # Aᵀ's second column is all ones, so entry (1, 1) reaches each pixel of a tile once
        bands.append(to_pixels.apply(products.flatten(0, 1)))
    pixels = torch.cat(bands) if len(bands) > 1 else bands[0]
    return pixels.view(batch, height + 2 * padding - 2, width + 2 * padding - 2, -1).permute(0, 3, 1, 2)


class _Sums(NamedTuple):
    """A sparse matrix, in the form that `embedding_bag` takes."""

    indices: Tensor
    offsets: Tensor
    weights: Tensor

    @staticmethod
    def of(indices: Tensor, weights: Tensor, counts: Tensor) -> "_Sums":
        offsets = F.pad(counts.flatten().cumsum(0), (1, 0))
        return _Sums(indices.flatten().int(), offsets.int(), weights.flatten())

    def apply(self, rows: Tensor) -> Tensor:
        return F.embedding_bag(
            self.indices, rows, self.offsets, mode="sum", per_sample_weights=self.weights, include_last_offset=True
        )


def forget_tables() -> None:
    _transforms.cache_clear()


def _count_entries(bands: list[tuple[_Sums, _Sums]]) -> int:
    return sum(len(transform.indices) for band in bands for transform in band)


@cached(LRUCache(2**25, getsizeof=_count_entries), lock=threading.Lock())
def _transforms(batch: int, height: int, width: int, padding: int) -> list[tuple[_Sums, _Sums]]:
    """Return the input and output transform of each band, which is a range of whole tile rows."""
    out_height, out_width = height + 2 * padding - 2, width + 2 * padding - 2
    rows, columns = -(-out_height // 4), -(-out_width // 4)
    count = batch * rows * columns

    # Input: number the pixels, with -1 for padding, and cut the numbers into tiles. Padding gets weight zero.
    numbers = torch.arange(batch * height * width, dtype=torch.int32).view(batch, height, width)
    margins = (padding, 4 * columns + 2 - width - padding, padding, 4 * rows + 2 - height - padding)
    numbers = F.pad(numbers, margins, value=-1).unfold(1, 6, 4).unfold(2, 6, 4).reshape(count, 36)

    # Output: each pixel has a tile, and a position in that tile which selects a row of the matrix.
    y, x = torch.arange(out_height)[:, None], torch.arange(out_width)
    tile_indices = (torch.arange(batch)[:, None, None] * rows + y // 4) * columns + x // 4
    positions = (y % 4 * 4 + x % 4).expand_as(tile_indices)

    band_size = columns * math.ceil(batch * rows / math.ceil(count / BAND_TILE_COUNT))
    pixel_counts = (tile_indices // band_size).flatten().bincount().tolist()
    band_tiles = (tile_indices % band_size).flatten().split(pixel_counts)
    band_positions = positions.flatten().split(pixel_counts)
    return [
        (_build_input_transform(sources), _build_output_transform(tiles, tile_positions, len(sources)))
        for sources, tiles, tile_positions in zip(numbers.split(band_size), band_tiles, band_positions, strict=True)
    ]


def _build_input_transform(pixel_indices: Tensor) -> _Sums:
    """Bᵀ d B for tiles given as `pixel_indices`, shape (tiles, 36), in which -1 is padding."""
    matrix = torch.kron(B_T, B_T)
    sources = pixel_indices[:, matrix.nonzero()[:, 1]]
    counts = (matrix != 0).sum(1).repeat(len(pixel_indices))
    return _Sums.of(sources.clamp(min=0), matrix[matrix != 0] * (sources >= 0), counts)


def _build_output_transform(tile_indices: Tensor, positions: Tensor, tile_count: int) -> _Sums:
    """Aᵀ M A for the output pixels at `positions` (0 to 15) of the tiles at `tile_indices`."""
    weights = torch.kron(A_T, A_T)[positions]
    pixel, entry = weights.nonzero().T
    return _Sums.of(entry * tile_count + tile_indices[pixel], weights[pixel, entry], (weights != 0).sum(1))

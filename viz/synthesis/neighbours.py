"""Texture synthesis with no network (Efros and Leung 1999; Wei and Levoy 2000).

In reading order, each pixel is copied from the place in the sample whose surroundings are nearest to those that
it has so far.
"""

import torch
from torch import Tensor

from ..checks import check_count
from ..images.sizes import check_image
from ..notebook import displayed
from ..progress import Progress
from .texture import result_size

SEARCHED = 3000  # places tried for every pixel, besides those that continue what its neighbours copied
SEED_RUN = 24  # the margin that it starts from is made of pieces of the sample, this large


@displayed
@torch.no_grad()
def neighbour_texture(
    sample: Tensor, size: int | tuple[int, int] = 256, radius: int = 6, seed: int = 0, progress: Progress | None = None
) -> Tensor:
    """More of `sample`, from surroundings that reach `radius` pixels up, left and right."""
    sample = check_image(sample, "sample").detach().cpu().float()
    (height, width), (rows, columns), r = result_size(sample, size), sample.shape[1:], check_count(radius, "radius")
    if min(rows, columns) <= 2 * r + 1:
        raise ValueError(f"The sample is {columns} × {rows} px. For a radius of {r} it needs {2 * r + 2} px a side.")
    random, colours = torch.Generator().manual_seed(seed), sample.flatten(1).T.contiguous()
    dy, dx = torch.cartesian_prod(torch.arange(-r, 1), torch.arange(-r, r + 1))[: -r - 1].T  # what precedes a pixel
    weights = torch.exp(-(dy**2 + dx**2) / (2 * r**2))[:, None]

    def surroundings(places: Tensor) -> Tensor:
        return (colours[places] * weights).flatten(-2)

    usable = torch.zeros(rows, columns, dtype=torch.bool)
    usable[r:, r:-r] = True
    usable = usable.flatten()
    searched = usable.nonzero()[:, 0][torch.randperm(int(usable.sum()), generator=random)[:SEARCHED]]
    table = surroundings(searched[:, None] + dy * columns + dx)
    lengths = table.square().sum(1)

    # The result holds, for each pixel, its place in the sample.
    stride = width + 3 * r
    source = _pieces((height + r, stride), (rows, columns), random).flatten()
    waves = width + r + (r + 1) * (height - 1)
    for wave in range(waves):  # pixels that lie r + 1 further left on each next row do not depend on each other
        y = torch.arange(height)
        x = wave - (r + 1) * y
        at = ((y + r) * stride + x + r)[(x >= 0) & (x < width + r)]
        known = surroundings(source[at[:, None] + dy * stride + dx])
        nearest = searched[torch.addmm(lengths, known, table.T, alpha=-2).min(1).indices]
        continued = [source[at - down * stride - across] + down * columns + across for down, across in _BEFORE]
        tried = torch.stack([nearest, *continued], 1).clamp(max=len(usable) - 1)
        tried = torch.where(usable[tried], tried, nearest[:, None])
        distances = (surroundings(tried[..., None] + dy * columns + dx) - known[:, None]).square().sum(2)
        source[at] = tried.gather(1, distances.argmin(1, keepdim=True))[:, 0]
        if progress and wave % 100 == 99:
            progress(wave / waves, None)
    return colours[source.view(-1, stride)[r:, r : r + width]].permute(2, 0, 1).contiguous()


_BEFORE = ((0, 1), (1, 1), (1, 0), (1, -1))


def _pieces(size: tuple[int, int], sample: tuple[int, int], random: torch.Generator) -> Tensor:
    side = min(SEED_RUN, *sample)
    y, x = torch.arange(size[0])[:, None], torch.arange(size[1])
    count = size[0] // side + 1, size[1] // side + 1
    top, left = (torch.randint(length - side + 1, count, generator=random)[y // side, x // side] for length in sample)
    return (top + y % side) * sample[1] + left + x % side

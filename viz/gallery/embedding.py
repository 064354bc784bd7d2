"""Features laid out in a plane, by t-SNE (van der Maaten and Hinton 2008) or PCA."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..checks import check_count
from ..device import best_device
from ..progress import Progress

EARLY_STEPS, LATE_STEPS = 125, 375
FFT_FROM = 6000  # points; with fewer, Barnes-Hut is quicker


def embed(
    features: Tensor, method: str = "tsne", perplexity: float = 30, seed: int = 0, progress: Progress | None = None
) -> Tensor:
    """(N, 2) for features (N, D). t-SNE compares their directions, as `Gallery.neighbours` does.

    Up to three points lie in a plane as they are, so it leaves them to PCA.
    """
    features = _checked(features, method)
    if not 1 <= perplexity <= 1000:
        raise ValueError(f"`perplexity` is {perplexity}. Give one from 1 to 1000.")
    if method == "pca" or len(features) <= 3:
        return _pca(features)
    if not (flat := _pca(features := F.normalize(features))).any():
        return flat
    return _tsne(features, flat, min(perplexity, (len(features) - 1) / 3), check_count(seed, "seed", 0), progress)


def place(features: Tensor, points: Tensor, new: Tensor, method: str = "tsne") -> Tensor:
    """(2,): where features `new` belong in the map `points = embed(features, method)`, which stays as it is."""
    features, new = _checked(features, method), new.cpu().float()
    if new.shape != features.shape[1:]:
        raise ValueError(f"The map is of {features.shape[1]} features, and the new picture has {tuple(new.shape)}.")
    if method == "pca" or len(features) <= 3:  # the axes can be read back from the points
        mean = features.mean(0)
        return (features @ (new - mean) - mean @ (new - mean)) @ points / points.square().sum(0).clamp(min=1e-20)

    # t-SNE's attraction, Σ p log(1 + d²), for one point. A mean would fall between clusters, so start from the best.
    distances, nearest = torch.cdist(F.normalize(new[None]), F.normalize(features))[0].topk(
        min(10, len(features)), largest=False
    )
    weights, anchors = (distances / distances[-1].clamp(min=1e-12)).clamp(min=1e-3) ** -4, points[nearest]
    spot = anchors[(torch.cdist(anchors, anchors).square().log1p() @ weights).argmin()]
    for _ in range(20):
        pull = weights / (1 + (anchors - spot).square().sum(1))
        spot = pull @ anchors / pull.sum()
    return spot


def grid_layout(points: Tensor, aspect: float = 1.6, limit: int = 1000) -> Tensor:
    """(rows, columns) of indices into `points`, each as near to its point as can be; -1 is an empty cell.

    More than `limit` points are represented by an even sample.
    """
    from scipy.optimize import linear_sum_assignment  # takes half a second

    chosen = torch.linspace(0, len(points) - 1, min(len(points), check_count(limit, "limit"))).round().long()
    rows = max(1, round((len(chosen) / aspect) ** 0.5))
    columns = math.ceil(len(chosen) / rows)
    cells = torch.cartesian_prod(torch.linspace(1, 0, rows), torch.linspace(0, 1, columns)).flip(1)
    low, high = points[chosen].aminmax(dim=0)
    owners, places = linear_sum_assignment(torch.cdist((points[chosen] - low) / (high - low + 1e-12), cells) ** 2)
    layout = torch.full((rows * columns,), -1)
    layout[places] = chosen[owners]
    return layout.view(rows, columns)


def _checked(features: Tensor, method: str) -> Tensor:
    if method not in ("tsne", "pca"):
        raise ValueError(f'There is no method {method!r}. Choose "tsne" or "pca".')
    features = torch.as_tensor(features).detach().cpu().float()
    if features.ndim != 2 or not features.numel() or not all(end.isfinite() for end in features.aminmax()):
        raise ValueError(
            f"The features must be finite numbers (N, D), N ≥ 1. These have shape {tuple(features.shape)}."
        )
    return features


def _pca(features: Tensor) -> Tensor:
    from sklearn.decomposition import PCA  # takes seconds

    points, axes = torch.zeros(len(features), 2), min(2, len(features) - 1, features.shape[1])
    if axes and (features != features[0]).any():
        points[:, :axes] = torch.from_numpy(PCA(axes, random_state=0).fit_transform(features.numpy()))
    return points


def _tsne(features: Tensor, flat: Tensor, perplexity: float, seed: int, progress: Progress | None) -> Tensor:
    """openTSNE, from the PCA map, on exact neighbours that matrix products find faster than a tree finds rough ones."""
    import openTSNE  # takes seconds
    from openTSNE.nearest_neighbors import PrecomputedNeighbors

    report = progress or (lambda share, partial: None)
    distances, nearest = _neighbours(features, int(3 * perplexity), report)
    threads, reports = torch.get_num_threads(), iter(range(25, 10**6, 25))
    neighbours = PrecomputedNeighbors(nearest.numpy(), (distances / distances.mean().clamp(min=1e-20)).double().numpy())
    affinities = openTSNE.affinity.PerplexityBasedNN(perplexity=perplexity, knn_index=neighbours, n_jobs=threads)
    start = flat / flat[:, 0].std() + 0.01 * torch.randn(flat.shape, generator=torch.Generator().manual_seed(seed))

    def stepped(*_: Any) -> None:
        report(0.2 + 0.8 * next(reports) / (EARLY_STEPS + LATE_STEPS), None)

    tsne = openTSNE.TSNE(
        early_exaggeration_iter=EARLY_STEPS,
        n_iter=LATE_STEPS,
        negative_gradient_method="fft" if len(features) >= FFT_FROM else "bh",
        n_jobs=threads,
        callbacks=stepped if progress else None,
        callbacks_every_iters=25,
    )
    return torch.tensor(tsne.fit(affinities=affinities, initialization=1e-4 * start.double().numpy())).float()


def _neighbours(features: Tensor, count: int, report: Progress) -> tuple[Tensor, Tensor]:
    """Each row's nearest other rows, by Euclidean distance."""
    rows = (features - features.mean(0)).to(best_device())
    lengths, found, size = rows.square().sum(1), [], max(1, 2**22 // len(rows))
    for first in range(0, len(rows), size):
        squares = torch.addmm(lengths, rows[first : first + size], rows.T, alpha=-2)
        squares.diagonal(first).fill_(torch.inf)
        found.append(squares.topk(count, largest=False))
        report(0.2 * first / len(rows), None)
    squares, nearest = (torch.cat(column) for column in zip(*found, strict=True))
    return (squares + lengths[:, None]).clamp(min=0).sqrt().cpu(), nearest.cpu()

"""Indexing against ImageFolder and DataLoader; t-SNE against scikit-learn; and how both grow."""

import multiprocessing
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from sklearn.manifold import TSNE
from torch import Tensor
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

import models
import viz

from . import rows
from .rows import Row
from .timing import camera_photo, indexed_afresh, timed


def measure(options: Namespace) -> Iterator[Row]:
    parts = {"small": small, "camera": camera, "tsne": tsne, "growth": growth}
    for part in options.method or parts:
        yield from parts[part](options)


def small(options: Namespace) -> Iterator[Row]:
    yield indexing(Path(options.folder or viz.sample_folder("crops")), options.repeats, rows.goal(1.5, 3))


def camera(options: Namespace) -> Iterator[Row]:
    with TemporaryDirectory() as place:
        (Path(place) / "all").mkdir()
        for name in ("cat", "coffee", "temple", "rocket"):
            viz.to_pil(camera_photo(name)).save(first := Path(place, "all", f"{name}.jpg"), quality=92)
            for n in range(15):
                first.with_stem(f"{name}{n}").hardlink_to(first)
        yield indexing(Path(place), options.repeats, rows.goal(1.2, 3))


def indexing(folder: Path, repeats: int, goal: float) -> Row:
    module = models.load("resnet18")
    net = viz.Network(module)
    stock, preprocessing = module.to(net.device), net.preprocessing
    steps = [transforms.Resize(256), transforms.CenterCrop(224), transforms.ToTensor()]
    pictures = datasets.ImageFolder(
        folder, transforms.Compose([*steps, transforms.Normalize(preprocessing.mean, preprocessing.std)])
    )

    @torch.inference_mode()
    def plain(size: int, workers: int) -> Tensor:
        batches = (images.to(net.device) for images, _ in DataLoader(pictures, size, num_workers=workers))
        return torch.cat([stock.forward_features(images).mean((2, 3)).cpu() for images in batches])  # type: ignore[operator]

    cores = torch.get_num_threads()
    settings = [
        (size, workers) for size in ((8, 32) if net.device.type == "cpu" else (64, 256)) for workers in (0, cores)
    ]
    best = min(settings, key=lambda setting: timed(lambda: plain(*setting)).seconds)

    ours = partial(indexed_afresh, net, folder)
    times, features, expected = rows.side_by_side(net, ours, lambda: plain(*best), repeats)
    width, height = pictures.loader(pictures.samples[0][0]).size
    quality = f"Features differ by {(features - expected).norm() / expected.norm():.0e}"
    work = f"Indexing {len(pictures)} of {width} × {height}"
    return Row(work, reference="DataLoader", goal=goal, quality=quality, **times)


def tsne(options: Namespace) -> Iterator[Row]:
    """Features are blends of the built-in crops' own, so they have a network's clusters and few true dimensions."""
    net = viz.Network(models.load("resnet18"))
    real = viz.index_folder(net, options.folder or viz.sample_folder("crops")).features
    alike = torch.cdist(real, real).topk(20, largest=False).indices
    random = torch.Generator().manual_seed(0)
    for count in (2000, 20_000):
        mixes = torch.randn(count, 3, generator=random).softmax(1)
        near = alike[torch.randint(len(real), (count,), generator=random)]
        features = (mixes[..., None] * real[near.gather(1, torch.randint(20, (count, 3), generator=random))]).sum(1)
        features = torch.nn.functional.normalize(features)  # so that both go by the cosine
        stock = partial(TSNE(random_state=0).fit_transform, features.numpy())
        times, *maps = rows.side_by_side(net, partial(viz.embed, features), stock, 1)
        ours, theirs = (trust(features, torch.as_tensor(points)) for points in maps)
        yield Row(
            f"t-SNE of {count:,} × {features.shape[1]}",
            reference="scikit-learn",
            goal=2 if count == 20_000 else None,
            quality=f"Trustworthiness {ours:.4f}; {theirs:.4f}",
            fair=ours > 0.98 * theirs,
            **times,
        )


def trust(features: Tensor, points: Tensor, k: int = 5) -> float:
    """scikit-learn's `trustworthiness`, averaged over 2,000 of the points: it would need N² numbers."""
    shown = torch.cdist(points[:2000].double(), points.double()).topk(k + 1, largest=False).indices[:, 1:]
    ranks = torch.cdist(features[:2000], features).argsort(1).argsort(1).gather(1, shown)
    return 1 - 2 * float((ranks - k).clamp(min=0).sum(1).float().mean()) / (k * (2 * len(points) - 3 * k - 1))


def growth(options: Namespace) -> Iterator[Row]:
    """Each size in a new process. Links to the crops stand in for as many files."""
    crops = sorted(viz.sample_folder("crops").glob("*/*"))
    for count in options.count or (5000, 50_000):
        with TemporaryDirectory() as place, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            for n in range(count):
                (path := Path(place, "pictures", str(n % 50), f"{n}.jpg")).parent.mkdir(parents=True, exist_ok=True)
                path.symlink_to(crops[n % len(crops)])
            yield process.submit(_grown, (options.model or ["resnet18"])[0], Path(place)).result()


def _grown(model: str, place: Path) -> Row:
    index = partial(viz.index_folder, viz.Network(models.load(model)), place / "pictures", cache=place)
    (seconds, peak, gallery), again = timed(index), timed(index).seconds
    disk = sum(file.stat().st_size for file in place.rglob("*.safetensors")) / 1e6
    quality = f"Reopens in {rows.duration(again)}; {disk:,.0f} MB on disk"
    return Row(f"Indexing {len(gallery):,}, {models.title(model)}", seconds, peak=peak, quality=quality)

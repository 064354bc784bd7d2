"""A collection's pictures on the page. A click makes one the current picture."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

import viz

from . import components, look, pictures
from .pixels import data_url, square


def label(gallery: viz.Gallery, index: int) -> str:
    """As the network names that class, so that a WordNet id reads as a word."""
    classes = gallery.class_sets[index]
    if classes and gallery.net.has_class_names:
        return gallery.format_classes(classes)
    return look.printable(gallery.labels[index] or "no label")


def labels(gallery: viz.Gallery) -> list[str]:
    names = {text: label(gallery, index) for text, index in {text: n for n, text in enumerate(gallery.labels)}.items()}
    return [names[text] for text in gallery.labels]


def adopt(gallery: viz.Gallery, index: int) -> None:
    pictures.borrow(gallery.paths[index], gallery.net, gallery.window)


def wall(
    key: str,
    gallery: viz.Gallery,
    indices: Sequence[int],
    captions: Sequence[str],
    across: int,
    images: Sequence[Tensor] | None = None,
    then: Callable[[int], None] | None = None,
) -> None:
    """Thumbnails, or `images` in their place. `then` follows a click."""
    files = map(gallery.thumbnail, indices) if images is None else map(viz.encode, images)
    items = [
        {
            "key": index,
            "title": look.shown(gallery.paths[index], gallery.folder),
            "url": data_url(file),
            "caption": text,
        }
        for index, file, text in zip(indices, files, captions, strict=True)
    ]

    def picked(index: int) -> None:
        adopt(gallery, index)
        if then:
            then(index)

    components.mount("thumbs", key, {"items": items, "across": across}, picked)


def mosaic(gallery: viz.Gallery, points: Tensor) -> tuple[Tensor, bytes]:
    """Which picture lies in each cell, and the whole as a JPEG."""
    layout = viz.grid_layout(points)
    side = min(112, 2200 // layout.shape[1])
    cells = [
        square(viz.load_image(gallery.thumbnail(index)), side) if index >= 0 else torch.full((3, side, side), 0.08)
        for index in layout.flatten().tolist()
    ]
    return layout, viz.encode(viz.sheet(torch.stack(cells), layout.shape[1]), "JPEG")


def show_mosaic(gallery: viz.Gallery, layout: Tensor, file: bytes, marked: int) -> None:
    data = {"url": data_url(file), "layout": layout.tolist(), "marked": marked}
    components.mount("mosaic", "mosaic", data, lambda index: adopt(gallery, index))


def download_table(title: str, gallery: viz.Gallery, indices: Sequence[int], key: str = "", **columns: Tensor) -> None:
    """`columns` have a number for each of `indices`."""
    name, key = f"{title.lower()}.csv", f"table-{title}-{key}"
    look.download(f"{title} (CSV)", name, lambda: viz.as_csv(viz.gallery_table(gallery, indices, **columns)), key=key)

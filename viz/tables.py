"""Results as columns, and columns as a file for a spreadsheet."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from .gallery.gallery import Gallery
from .network.network import Network

Columns = Mapping[str, Sequence[Any]]


def as_csv(columns: Columns) -> bytes:
    """Beyond ASCII, a mark at its start tells a spreadsheet that it is UTF-8."""
    file = io.StringIO()
    csv.writer(file).writerows(map(_cell, row) for row in [list(columns), *zip(*columns.values(), strict=True)])
    return file.getvalue().encode("ascii" if file.getvalue().isascii() else "utf-8-sig", errors="replace")


def gallery_table(gallery: Gallery, indices: Sequence[int], **more: Tensor) -> Columns:
    """One row for each of `indices`; each tensor in `more` is another column.

    A network without classes has no prediction columns. A multi-label network also gets the missed and extra classes.
    """
    columns: dict[str, Sequence[Any]] = {
        "file": [gallery.paths[index].relative_to(gallery.folder).as_posix() for index in indices],
        "label": [gallery.labels[index] or "" for index in indices],
    }
    if gallery.net.labels:
        columns["prediction"] = [gallery.format_classes(gallery.predicted_sets[index]) for index in indices]
        columns["confidence"] = gallery.confidence[list(indices)].tolist()
    if gallery.is_multi_label:
        errors = [gallery.find_errors(index) for index in indices]
        columns["missed"] = [gallery.format_classes(missed) for missed, _ in errors]
        columns["extra"] = [gallery.format_classes(extra) for _, extra in errors]
    return columns | {name: values.tolist() for name, values in more.items()}


def layer_table(net: Network) -> Columns:
    layers = net.layers.values()
    return {
        "Layer": [layer.label for layer in layers],
        "Operation": [layer.op for layer in layers],
        "Output": [" × ".join(map(str, layer.shape)) for layer in layers],
        "Parameters": [layer.parameters for layer in layers],
        "Multiply-adds": [layer.multiply_adds for layer in layers],
        "Memory (kB)": [round(4 * layer.values / 1000, 1) for layer in layers],
        "Receptive field (px)": [layer.receptive_field for layer in layers],
    }


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(value, str):
        return f"'{value}" if value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")) else value
    return f"{value:.6g}" if isinstance(value, float) else value

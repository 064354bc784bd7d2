"""The confusion matrix, small enough to read whatever the number of classes."""

from collections import Counter
from collections.abc import Callable

import torch
from torch import Tensor

import viz

from . import components

MAX_CLASSES = 20
OTHER = -1


def cells(gallery: viz.Gallery) -> tuple[list[int], list[int], Tensor]:
    """Rows are the labels with most mistakes. Columns add the commonest other answers. Last, each picture's column."""
    wrong = gallery.mistakes()
    mistakes, answers = Counter(gallery.classes[wrong].tolist()), Counter(gallery.predictions[wrong].tolist())
    present = gallery.classes[gallery.classes >= 0].unique().tolist()
    rows = sorted(sorted(present, key=lambda k: -mistakes[k])[:MAX_CLASSES])
    columns = [*rows, *[k for k, _ in answers.most_common() if k not in rows][: min(5, MAX_CLASSES - len(rows))], OTHER]
    return (
        rows,
        columns,
        torch.where(torch.isin(gallery.predictions, torch.tensor(columns)), gallery.predictions, OTHER),
    )


def show(gallery: viz.Gallery, chosen: tuple[int, int] | None, on_pick: Callable[[list[int]], None]) -> None:
    """A click gives [class, column]."""
    rows, columns, column_of = cells(gallery)
    counts = Counter(zip(gallery.classes.tolist(), column_of.tolist(), strict=True))
    data = {
        "classes": columns,
        "names": ["any other class" if k == OTHER else gallery.net.labels[k] for k in columns],
        "counts": [[counts[row, column] for column in columns] for row in rows],
        "chosen": chosen,
    }
    components.mount("confusion", "confusion", data, on_pick)

"""A table of architectures by size, so that a checkpoint is tried on a few of them and not on a thousand.

`python -m models.survey` writes it anew for the installed timm and torchvision, in a few minutes.
"""

import csv
import math
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from torch import Tensor

from . import architectures
from .checkpoint_files import MAX_BYTES
from .weights import TORCHVISION

TABLE = Path(__file__).with_suffix(".csv")
AUXILIARY = ("aux1.", "aux2.", "AuxLogits.")  # heads that only training uses
NEAR_MISSES = 8


class Row(NamedTuple):
    source: str
    first: str  # the first convolution's path
    head: str  # the outermost module around the classifier
    tensors: int  # in the body, which is all the rest
    numbers: int


def candidates(tensors: Mapping[str, Tensor]) -> list[str]:
    """Return the architectures whose body is as large as that of `tensors`; failing that, the nearest."""
    import timm

    ranked, sizes = [], dict[tuple[str, str, str], tuple[int, int]]()
    for row in _rows():
        prefix = prefix_of(tensors, row.first)
        if prefix is not None and (row.source.startswith(TORCHVISION) or timm.is_model(row.source)):
            if (key := (prefix, row.first, row.head)) not in sizes:
                sizes[key] = _body(tensors, *key)
            distance = sum(abs(math.log((1 + a) / (1 + b))) for a, b in zip(sizes[key], row[3:], strict=True))
            ranked.append((distance, row.source))
    ranked.sort(key=lambda entry: entry[0])
    return [entry[1] for entry in [entry for entry in ranked if not entry[0]] or ranked[:NEAR_MISSES]]


def prefix_of(tensors: Mapping[str, Tensor], first: str) -> str | None:
    """What stands before the first convolution's key: "module.", say."""
    found = [key.removesuffix(f"{first}.weight") for key in tensors if f".{key}".endswith(f".{first}.weight")]
    return min(found, key=len, default=None)


def _body(tensors: Mapping[str, Tensor], prefix: str, first: str, head: str) -> tuple[int, int]:
    free = tuple(prefix + start for start in (f"{first}.", head, "pos_embed", "encoder.pos_embedding", *AUXILIARY))
    body = [
        value for key, value in tensors.items() if key.startswith(prefix) and not key.startswith(free) and value.ndim
    ]
    return len(body), sum(value.numel() for value in body)


@cache
def _rows() -> list[Row]:
    with TABLE.open(encoding="utf-8") as file:
        return [Row(source, first, head, int(a), int(b)) for source, first, head, a, b in csv.reader(file)]


def row_for(source: str) -> Row:
    model = architectures.outline(source, **architectures.get_classifier_options(source))
    first, last = architectures.ends(model)
    head = last.partition(".")[0]
    return Row(source, first, head, *_body(model.state_dict(), "", first, head))


def _survey() -> Iterator[Row]:
    """Of timm's, those with published weights: the rest are hardly used, and would each be a question to the user."""
    import timm
    import torchvision

    sources = [TORCHVISION + name for name in torchvision.models.list_models(torchvision.models)]
    for source in [*sources, *timm.list_models(pretrained=True, include_tags=False)]:
        if 2 * (row := row_for(source)).numbers <= MAX_BYTES:
            yield row


if __name__ == "__main__":
    rows = list(_survey())
    with TABLE.open("w", encoding="utf-8", newline="") as table:
        csv.writer(table, lineterminator="\n").writerows(rows)

"""The one intensity window for all 16-bit and float images of a dataset."""

import hashlib
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from torch import Tensor

from ..images.files import IntensityRange, read_intensity_range, select_window
from ..progress import Progress
from .listing import File
from .store import Column

CHUNK_FILE_COUNT = 256  # Files between two calls of `progress`, which may cancel the pass.
NO_RANGE = (math.nan,) * len(IntensityRange._fields)  # An 8-bit image, or no image.

IntensityWindow = tuple[float, float]


def select_dataset_window(
    directory: Path, files: Sequence[File], cache: Column, progress: Progress | None = None
) -> tuple[IntensityWindow | None, Tensor]:
    """Return the window, and each file's row id in the index. The id of a deep image depends on the window.

    Only files that are missing from `cache` are opened.
    """
    ids = torch.tensor([file.id for file in files], dtype=torch.long)
    missing = (~cache.has(ids)).nonzero()[:, 0].tolist()
    try:
        with ThreadPoolExecutor(torch.get_num_threads(), "intensity") as pool:
            for start in range(0, len(missing), CHUNK_FILE_COUNT):
                indices = missing[start : start + CHUNK_FILE_COUNT]
                results = pool.map(_read_range, [directory / files[index].name for index in indices])
                rows = {index: row for index, row in zip(indices, results, strict=True) if row is not None}
                if rows:
                    cache.add(ids[list(rows)], {"ranges": torch.tensor(list(rows.values()), dtype=torch.float64)})
                if progress:
                    progress(0.0, None)
    finally:
        cache.save()
    measured = cache.has(ids).nonzero()[:, 0]
    if len(measured) == 0:
        return None, ids
    ranges = cache.keep(ids[measured]).gather(lambda shard: shard["ranges"])
    is_deep = ~ranges.isnan().all(1)
    window = select_window([IntensityRange(*row) for row in ranges[is_deep].tolist()])
    ids[measured[is_deep]] ^= int.from_bytes(
        hashlib.blake2b(repr(window).encode(), digest_size=8).digest(), signed=True
    )
    return window, ids


def _read_range(path: Path) -> tuple[float, ...] | None:
    """Return None after a failure that may not recur. Indexing reports the files that cannot be read."""
    try:
        return tuple(read_intensity_range(path) or NO_RANGE)
    except ValueError as error:
        return None if is_transient(error) else NO_RANGE


def is_transient(error: ValueError) -> bool:
    """Whether the cause may lie outside the file's contents, as with permissions or free memory."""
    return isinstance(error.__cause__, MemoryError) or bool(getattr(error.__cause__, "errno", None))

"""A few labeled images from a dataset, without indexing it."""

import contextlib
import itertools
import os
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PIL import Image

from ..images.files import decode, read_image_size, read_shared_window
from ..network.network import Network
from .class_mapping import count_label_values, get_class_names, map_labels
from .labels import read_directories, read_tables
from .listing import has_image_suffix, list_files


def sample_labeled_images(
    net: Network, directory: str | os.PathLike[str], count: int, within: Path | None = None
) -> tuple[list[Callable[[], Image.Image]], list[int]]:
    """Return loaders of up to `count` images, spread deterministically over the classes, and their classes in `net`.

    Only images with exactly one class qualify, so both lists are empty if no label names a class. Deep images share
    the intensity window of the sample. Nothing outside `within` is read.
    """
    directory = Path(directory).expanduser().resolve()
    within = within and Path(within).expanduser().resolve()
    if within and not directory.is_relative_to(within):
        raise ValueError("`directory` is outside the root directory that may be read.")
    file_names = [file.name for file in list_files(directory, within)[0]]
    image_names = list(filter(has_image_suffix, file_names))
    table_labeling, _ = read_tables(directory, file_names, get_class_names(net), class_count=count_label_values(net))
    labeling = table_labeling or read_directories(image_names, get_class_names(net), count_label_values(net))
    by_class = defaultdict[int, list[tuple[Path, int]]](list)
    for name, classes in zip(image_names, map_labels(net, labeling, image_names).class_sets, strict=True):
        if classes and len(classes) == 1:
            by_class[classes[0]].append((directory / name, classes[0]))

    # Visiting every `stride`-th class first covers the whole range when there are more classes than `count`.
    groups = [by_class[index] for index in sorted(by_class)]
    stride = max(1, len(groups) // max(1, count))
    groups = [group for offset in range(stride) for group in groups[offset::stride]]
    candidates = list(filter(None, itertools.chain.from_iterable(itertools.zip_longest(*groups))))
    window = read_shared_window(path for path, _ in candidates[:count])
    loaders: list[Callable[[], Image.Image]] = []
    class_indices = []
    for path, class_index in candidates:
        if len(loaders) >= count:
            break
        with contextlib.suppress(ValueError):  # Indexing reports the files that cannot be read.
            net.preprocessing.check_size(*read_image_size(path))
            decode(path, window=window, draft_size=1)
            loaders.append(partial(decode, path, window=window))  # Full-size images would take gigabytes.
            class_indices.append(class_index)
    return loaders, class_indices

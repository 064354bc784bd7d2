"""One pass over a folder, which records only what the cache does not hold yet."""

import contextlib
import hashlib
import io
import os
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from platformdirs import user_cache_path
from torch import Tensor

from ..attribution.batches import batch_size
from ..network import defaults
from ..network.network import Network
from ..network.record import OUTPUT
from ..network.tuned import tuning
from ..progress import Progress
from .class_mapping import count_label_values, get_class_names
from .gallery import Gallery, pooled, read, small_pixels
from .intensity import IntensityWindow, is_transient, select_dataset_window
from .labels import is_table, read_directories, read_tables
from .listing import File, has_image_suffix, list_files
from .store import FORMAT, Column

THUMBNAIL_SIDE = 112
MAX_BATCH = 256
SAVE_SECONDS, SAVE_PICTURES = 20, 512  # the most that a killed process loses

PathLike = str | os.PathLike[str]


class _Picture(NamedTuple):
    pixels: np.ndarray
    thumbnail: bytes


def index_folder(
    net: Network,
    folder: PathLike,
    layers: Sequence[str] | None = None,
    labels: PathLike | None = None,
    progress: Progress | None = None,
    cache: PathLike | None = None,
    within: PathLike | None = None,
) -> Gallery:
    """Features, predictions and thumbnails of every picture under `folder`, and every channel's peak in `layers`.

    `layers` defaults to the end of each stage. `labels` is a table's path; without it, the tables in `folder`
    or else its subdirectories give the labels. An exception, from `progress` or Ctrl-C, stops the pass, and the next
    call resumes it. `cache` replaces the user's cache folder. Nothing outside `within` is read.
    """
    folder, root = (Path(os.path.realpath(Path(path).expanduser())) for path in (folder, within or "/"))
    if within and not folder.is_relative_to(root):
        raise ValueError("That folder lies outside the place that may be read.")
    last = defaults.feature_layer(net.layers)
    layers = defaults.stage_layers(net.layers) if layers is None else [layers] if isinstance(layers, str) else layers
    for layer in (net.layers[name] for name in layers if not net.layers[name].has_channels):
        raise ValueError(f"{layer.label} is neither a map nor a vector, so it has no features. Choose another.")
    files, skipped = list_files(folder, root if within else None)
    table_path = Path(labels).expanduser() if labels else None
    # An unreadable table is reported before the long pass.
    table_labeling, unused_tables = read_tables(
        folder, [file.name for file in files], get_class_names(net), table_path, count_label_values(net)
    )
    files = [
        file
        for file in files
        if not is_table(file.name) and not (table_path and (folder / file.name) == table_path.absolute())
    ]

    cache_root = Path(cache or user_cache_path("convlens"))
    _delete_superseded_indexes(cache_root, folder)
    dataset_directory = cache_root / f"galleries-v{FORMAT}" / _digest(folder)
    window, ids = select_dataset_window(folder, files, Column(dataset_directory / "intensity"), progress)
    home = dataset_directory / net.digest[:24]
    pictures, refusals = Column(home / "pictures"), Column(home / "refusals")
    columns = {name: Column(home / _digest(name)) for name in (net.layers[layer].name for layer in (*layers, last))}
    skipped |= _record(net, folder, files, ids, window, {OUTPUT: pictures, **columns}, refusals, progress)

    refused = refusals.has(ids).nonzero()[:, 0]
    reasons = refusals.keep(ids[refused])
    skipped |= {files[n].name: reasons.bytes_of(row).decode() for row, n in enumerate(refused.tolist())}
    good = [n for n, file in enumerate(files) if file.name not in skipped]
    if not good:
        reason = "".join(f" {name}: {why}" for name, why in sorted(skipped.items())[:1])
        raise ValueError(f"{folder} holds no picture that can be read.{reason}")
    names, ids = [files[n].name for n in good], ids[good]
    # ImageFolder counts a class directory even if all its images are damaged.
    image_names = [file.name for file in files if file.name not in skipped or has_image_suffix(file.name)]
    labeling = table_labeling or read_directories(image_names, get_class_names(net), count_label_values(net))
    return Gallery(
        net=net,
        folder=folder,
        paths=[folder / name for name in names],
        skipped={folder / name: reason for name, reason in sorted((skipped | unused_tables).items())},
        feature_layer=last,
        key=_digest((home, ids.tolist(), labeling)),
        window=window,
        _file_names=names,
        _labeling=labeling,
        _pictures=pictures.keep(ids),
        _layers={name: column.keep(ids) for name, column in columns.items()},
    )


def _delete_superseded_indexes(cache_root: Path, directory: Path) -> None:
    for version in range(1, FORMAT):
        shutil.rmtree(cache_root / f"galleries-v{version}" / _digest(directory), ignore_errors=True)
        with contextlib.suppress(OSError):  # It may hold the indexes of other directories.
            (cache_root / f"galleries-v{version}").rmdir()


@torch.no_grad()
def _record(
    net: Network,
    folder: Path,
    files: Sequence[File],
    ids: Tensor,
    window: IntensityWindow | None,
    columns: Mapping[str, Column],
    refusals: Column,
    progress: Progress | None,
) -> dict[str, str]:
    """Fills the gaps in `columns`. Returns why files could not be opened, which may pass and so is not kept."""
    missing = {name: ~column.has(ids) for name, column in columns.items()}
    wanted = (torch.stack(list(missing.values())).any(0) & ~refusals.has(ids)).nonzero()[:, 0].tolist()
    size = min(batch_size(net, torch.empty(1, *net.input_size)), MAX_BATCH)
    batches = [wanted[n : n + size] for n in range(0, len(wanted), size)]
    unopened, saved, saved_at = {}, 0, time.monotonic()
    try:
        path_batches = [[folder / files[index].name for index in batch] for batch in batches]
        for number, results in enumerate(_read_ahead(net, path_batches, window)):
            good = {}
            for n, result in zip(batches[number], results, strict=True):
                if isinstance(result, _Picture):
                    good[n] = result
                elif is_transient(result):
                    unopened[files[n].name] = str(result)
                else:
                    refusals.add(ids[[n]], {}, [str(result).encode(errors="replace")])
            needed = {name: column for name, column in columns.items() if missing[name][list(good)].any()}
            if needed:
                _add(net, ids[list(good)], list(good.values()), needed)
            done = min((number + 1) * size, len(wanted))
            if done >= saved + SAVE_PICTURES or time.monotonic() > saved_at + SAVE_SECONDS:
                _save(*columns.values(), refusals)
                saved, saved_at = done, time.monotonic()
            if progress:
                progress(done / len(wanted), None)
    finally:
        _save(*columns.values(), refusals)
    return unopened


def _add(net: Network, ids: Tensor, pictures: Sequence[_Picture], columns: Mapping[str, Column]) -> None:
    images = torch.from_numpy(np.stack([picture.pixels for picture in pictures])).to(net.device).movedim(3, 1) / 255
    layer_names = [name for name in columns if name != OUTPUT or net.labels]
    outputs = net.cut(layer_names, images.shape, tuning(net.device))(images) if layer_names else {}
    if OUTPUT in columns:
        fields = {"pixels": small_pixels(images)}
        if net.labels:
            logits = outputs[OUTPUT]
            fields |= {"predictions": logits.argmax(1), "confidence": net.probabilities(logits).amax(1)}
            if net.head == "sigmoid":
                fields["logits"] = logits.float()
        columns[OUTPUT].add(ids, fields, [picture.thumbnail for picture in pictures])
    for name, values in outputs.items():
        if name == OUTPUT:
            continue
        if values.ndim == 4:
            peaks, places = (part.flatten(1) for part in F.adaptive_max_pool2d(values, 1, return_indices=True))
            columns[name].add(ids, {"means": pooled(values), "peaks": peaks.float(), "places": places.int()})
        else:
            columns[name].add(ids, {"means": pooled(values)})


def _read_ahead(
    net: Network, batches: Sequence[Sequence[Path]], window: IntensityWindow | None
) -> Iterator[list[_Picture | ValueError]]:
    """Threads decode the next batch while the caller works on this one."""

    def read_image(path: Path) -> _Picture | ValueError:
        try:
            picture = read(net, path, window)
        except ValueError as error:
            return error
        except MemoryError as cause:
            memory_error = ValueError("There is not enough free memory to decode the image.")
            memory_error.__cause__ = cause
            return memory_error
        file = io.BytesIO()
        picture.reduce(max(1, net.size // THUMBNAIL_SIDE)).save(file, "JPEG", quality=85)
        return _Picture(np.asarray(picture), file.getvalue())

    with ThreadPoolExecutor(torch.get_num_threads(), "decode") as pool:
        coming = pool.map(read_image, batches[0] if batches else [])
        for following in [*batches[1:], []] if batches else []:
            ready, coming = list(coming), pool.map(read_image, following)
            yield ready


def _save(*columns: Column) -> None:
    for column in columns:
        column.save()


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:24]

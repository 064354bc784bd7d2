"""Clocks, memory and inputs."""

import threading
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import psutil
import torch
from torch import Tensor

import viz


class Timing(NamedTuple):
    seconds: float
    peak: int  # bytes: a GPU's in use, else the whole process's
    result: Any


def clock() -> float:
    """Seconds, once the device has caught up."""
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
    return time.perf_counter()


def timed(work: Callable[[], Any]) -> Timing:
    process, ended, on_gpu = psutil.Process(), threading.Event(), torch.cuda.is_available()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not ended.wait(0.02):
            sizes.append(process.memory_info().rss)

    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
    threading.Thread(target=watch, daemon=True).start()
    began, result, end = clock(), work(), clock()
    ended.set()
    return Timing(end - began, torch.cuda.max_memory_allocated() if on_gpu else max(sizes), result)


def indexed_afresh(net: viz.Network, folder: Path) -> Tensor:
    """Its features, with no help from a cache."""
    with TemporaryDirectory() as cache:
        return viz.index_folder(net, folder, cache=cache).features


def picture(name: str, longer_side: int | None = None) -> Tensor:
    """A sample or a file."""
    image = viz.sample(name) if name in viz.SAMPLES else viz.load_image(name, 4000)
    return viz.resize(image, viz.fitted(image, longer_side)) if longer_side else image


def camera_photo(name: str) -> Tensor:
    """12 megapixels, with a sensor's noise so that its JPEG is as slow to decode as a real one."""
    grain = torch.randn(3000, 4000, generator=torch.Generator().manual_seed(0))
    return viz.resize(picture(name), (3000, 4000)) + 0.015 * grain

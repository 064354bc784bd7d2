"""How near the machine's peak the work runs, and what each fast path gains."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import models
import viz
from viz.network import tuned
from viz.network.cut import Rewrite

from . import traffic
from .rows import Row, duration
from .timing import indexed_afresh, picture, timed


def measure(options: Namespace) -> Iterator[Row]:
    vgg, small, deep = (viz.Network(models.load(name)) for name in ("vgg16", "resnet18", "resnet50"))
    photo, fastest = picture("flower"), tuned.descent_tunings(vgg.device)[0]
    narrowest = next((rewrite.dtype for rewrite in fastest if isinstance(rewrite, tuned.Halved)), torch.float32)
    full, half = _peak(vgg.device, torch.float32), _peak(vgg.device, narrowest)

    flow = traffic.bandwidth(vgg.device)

    def against_peak(title: str, work: Callable[[], int], products: float, rate: float) -> Row:
        """`work` returns how many times it did the `products`."""
        timings = [timed(work) for _ in range(7)]
        seconds = median(timing.seconds / timing.result for timing in timings)
        quality = f"{2 * products / 1e9:.0f} GFLOP at {rate / 1e9:.0f} a second"
        if vgg.device.type == "cpu":
            with traffic.Traffic() as counted:
                times = work()
            size = counted.bytes / times
            quality += f"; {size / 1e9:.2f} GB at {flow / 1e9:.0f} a second is {duration(size / flow)}"
        return Row(title, seconds, reference="At peak", theirs=2 * products / rate, quality=quality)

    for title, run, layer in [
        ("A step of style, 448 px", viz.stylize(vgg, photo, viz.sample("woodcut"), 448, steps=5), "relu5_1"),
        ("A step of a dream, 448 px", viz.dream(vgg, photo, size=448, steps=8), "relu5_1"),
        ("A step of maximisation", viz.maximize(small, viz.Unit("layer3", 5), steps=5), "layer3"),
    ]:
        run.result()
        yield against_peak(title, partial(_steps, run), _products(run.net, 2 * run.start[0].numel(), layer), half)
    for net, name in ((deep, "ResNet-50"), (vgg, "VGG-16")):
        work = partial(_gradient, net, net.prepare(photo))
        yield against_peak(f"A gradient, {name}", work, _products(net, 2 * net.size**2), full)
    rate = half if vgg.device.type == "cuda" else full
    yield against_peak("Indexing a picture, ResNet-18", partial(_index, small), _products(small, small.size**2), rate)

    for rewrite in fastest:
        others = tuple(other for other in fastest if other is not rewrite)
        name = getattr(rewrite, "__name__", "16 bits").replace("_", " ").capitalize()
        for net, title, layer in ((vgg, "VGG-16", "relu5_1"), (deep, "ResNet-50", "layer4")):
            pairs = [[_typical(partial(_there_and_back, net, layer, r)) for r in (fastest, others)] for _ in "123"]
            ours, without = map(median, zip(*pairs, strict=True))
            yield Row(f"{name}, {title}", ours, reference="Without", theirs=without)


def _peak(device: torch.device, dtype: torch.dtype) -> float:
    """Operations a second, in the stock convolution that suits the device best."""
    x, weight = (
        torch.randn(shape, device=device, dtype=dtype).contiguous(memory_format=torch.channels_last)
        for shape in ((4 if device.type == "cpu" else 256, 256, 56, 56), (256, 256, 3, 3))
    )
    seconds = min(timed(partial(F.conv2d, x, weight, padding=1)).seconds for _ in range(300))  # outlasts a slow spell
    return 2 * weight.numel() * x[:, 0].numel() / seconds


def _products(net: viz.Network, pixels: int, layer: str | None = None) -> float:
    """`pixels` go one way, up to `layer` or to the end; a gradient counts them twice."""
    order = list(net.layers.values())
    passed = order[: order.index(net.layers[layer]) + 1] if layer else order
    return sum(one.multiply_adds for one in passed) * pixels / net.size**2


def _typical(work: Callable[[], Any]) -> float:
    work()
    return median(timed(work).seconds for _ in range(3))


def _steps(run: viz.Run) -> int:
    before = run.step
    run.extend()
    return run.advance().step - before


def _gradient(net: viz.Network, x: Tensor) -> int:
    viz.saliency(net, x, 0)
    return 1


def _index(net: viz.Network) -> int:
    return len(indexed_afresh(net, viz.sample_folder("crops")))


def _there_and_back(net: viz.Network, layer: str, rewrites: tuple[Rewrite, ...]) -> None:
    x = torch.rand(1, 3, 256, 384, device=net.device, requires_grad=True)
    torch.autograd.grad(net.cut([layer], x.shape, rewrites)(x)[layer].float().square().sum(), x)

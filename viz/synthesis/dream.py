"""DeepDream (Mordvintsev, Olah and Tyka 2015): whatever a layer sees in a picture, more of it."""

from collections.abc import Sequence
from functools import lru_cache, partial

import torch
import torch.nn.functional as F
from torch import Tensor

from ..attribution.targets import Unit
from ..checks import check_amounts, check_count, index_in
from ..images.sizes import check_image, fitted, resize
from ..network import defaults
from ..network.network import Network
from . import excite, large, terms, tiles
from .canvas import Leash, Spectrum
from .optimizers import Adam
from .plan import Plan
from .run import Run, Stage
from .starts import at_size, room_for, scaled_for
from .terms import Term
from .transforms import Jitter

OCTAVE = 1.4  # each is this much larger than the one before
GUIDE_SIDE = 320
HOLD = 10  # the weight of an enlarged result's composition
CANVAS = Spectrum(decay=0.75)


@torch.inference_mode(False)  # the terms hold tensors
def dream(
    net: Network,
    image: Tensor,
    layer: str | None = None,
    size: int | None = None,
    strength: float = 1,
    octaves: int = 4,
    jitter: float = 16,
    channels: Sequence[int] | None = None,
    guide: Tensor | None = None,
    tv_weight: float = 3,
    steps: int | None = None,
    seed: int = 0,
    start: Tensor | None = None,
) -> Run:
    """Amplify all of `layer`, or a few `channels`, or the features of `guide`, from the smallest octave up.

    The result differs from the picture by at most 0.15 × `strength`, as a root mean square. Octaves too small for
    the layer are left out. `strength`, `jitter` and `tv_weight` can be tuned. A smaller result as `start` is
    enlarged, and gains finer dreams inside its own.
    """
    layer = layer or defaults.dream_layer(net.layers)
    photo = at_size(image, size, limit=large.limit(net, [layer]))
    held = [] if start is None else [terms.composition(start := check_image(start, "start").cpu().float(), HOLD)]
    photo = photo if start is None else large.enlarged(start, photo)
    full = photo.shape[1], photo.shape[2]
    needed = room_for(net, full, [layer], maps=True)
    typical = excite.typical_sizes(net, [layer], net.input_size)[layer]
    if channels is not None and guide is not None:
        raise ValueError("Give `channels` or a `guide`, not both.")
    if guide is not None:
        guide = check_image(guide, "guide").detach().cpu().float()
        guide = scaled_for(net, guide, min(GUIDE_SIDE, max(guide.shape)), [layer])
        features = net.activations(guide[None], [layer])[layer][0].flatten(1)
        wish = Term(
            "dream", [layer], _only, measure=partial(_guided, F.normalize(features, dim=0).to(net.device) / typical)
        )
    elif channels is not None:
        wish = _chosen(net, layer, channels, typical, tiles.wanted(net, [layer], full))
    else:
        wish = Term("dream", [layer], _only, measure=lambda features: _everything(features) / typical)

    @lru_cache(1)
    def original(size: tuple[int, int]) -> Tensor:
        return resize(photo, size)

    def recipe(size: tuple[int, int], strength: float, jitter: float, **_: float) -> Plan:
        check_amounts({"strength": strength, "jitter": jitter})
        reach = (0.15 if start is None else 0.08) * strength
        canvas, tiled = Leash(CANVAS, original(size), reach), tiles.wanted(net, [layer], size, full)
        return Plan([wish, terms.total_variation(), *held], canvas, Adam(1.3 * reach), [Jitter(jitter)], tiled=tiled)

    if start is None:
        steps = check_count(60 if steps is None else steps, "steps")
        sizes = [fitted(photo, max(full) / OCTAVE**n) for n in range(min(check_count(octaves, "octaves"), 24))]
        sizes = [size for size in sizes if size == full or min(size) >= max(needed, 16)][: max(1, steps // 2)]
        schedule = list(zip(reversed(sizes), map(len, torch.arange(steps).tensor_split(len(sizes))), strict=True))
    else:
        schedule = large.schedule(net, start, full, steps)
    stages = [Stage(size, count, layers=[layer]) for size, count in schedule]
    recipe(full, strength, jitter)
    return Run(net, photo, recipe, {"strength": strength, "jitter": jitter, "tv_weight": tv_weight}, stages, seed)


def _only(measured: Sequence[Tensor]) -> Tensor:
    return measured[0]


def _everything(features: Tensor) -> Tensor:
    """Departing from the original's sum of squares, a root at each position keeps one spot from taking all."""
    return -(features.float().square().mean(1) + terms.TINY).sqrt().mean()


def _chosen(net: Network, layer: str, channels: Sequence[int], typical: float, tiled: bool) -> Term:
    if not len(channels):
        raise ValueError("Give at least one channel, or `channels=None` for all.")
    units = [Unit(layer, index_in(channel, net.layers[layer].shape[0], f"channel of {layer}")) for channel in channels]
    if tiled:  # a large picture has some position awake, so it needs no leak through the ReLU
        chosen = torch.tensor(channels, device=net.device)
        return Term("dream", [layer], _only, measure=lambda features: -features[:, chosen].float().mean() / typical)
    responses = [excite.response(net, [unit]) for unit in units]
    layers = list(dict.fromkeys(name for read, _ in responses for name in read))

    def loss(activations: Sequence[Tensor]) -> Tensor:
        values = dict(zip(layers, activations, strict=True))
        return -torch.cat([respond(values) for _, respond in responses]).mean() / typical

    return Term("dream", layers, loss)


def _guided(guide: Tensor, features: Tensor) -> Tensor:
    """Each position moves towards the guide's position that it already resembles most."""
    rows = features.float().flatten(2).mT
    return -(rows @ guide).max(2).values.mean() / len(guide) ** 0.5

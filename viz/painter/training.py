"""Training a painter to lower, for any photo, what `stylize` lowers for one."""

import copy
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..checks import check_amounts, check_count
from ..gallery.listing import list_files
from ..images.sizes import resize
from ..network import defaults
from ..network.network import Network
from ..network.record import INPUT
from ..network.tuned import descent_tunings
from ..synthesis import terms
from ..synthesis.fused import Held
from ..synthesis.run import Frame, Frames
from ..synthesis.starts import at_size, room_for
from .painter import Painter
from .training_images import TrainingImages

FRAME_SECONDS = 0.5
SAMPLE_EVERY = 2  # seconds
WARM_UP = 20
LOSS_SCALE = 2.0**12  # lifts gradients out of float16's underflow on a GPU


@dataclass(frozen=True)
class Preset:
    width: int
    blocks: int
    crop: int  # the side of a training picture
    batch: int
    steps: int
    rate: float


PRESETS = {"small": Preset(16, 4, 128, 1, 2800, 4e-3), "full": Preset(32, 5, 256, 4, 2000, 3e-3)}


def train_style(
    net: Network,
    style: Tensor,
    folder: str | os.PathLike[str],
    preset: str | None = None,
    style_weight: float = 12,
    tv_weight: float = 1,
    style_size: int = 384,
    samples: Sequence[Tensor] = (),
    resume: Painter | None = None,
    steps: int | None = None,
    seed: int = 0,
    within: Path | None = None,
) -> "Training":
    """Teach a painter `style`, scaled to a longer side of `style_size`, on the pictures under `folder`.

    `preset` is "full" on a GPU and else "small". Frames show the `samples`, painted. `resume` goes on from a painter.
    """
    preset = preset or ("full" if net.device.type == "cuda" else "small")
    if preset not in PRESETS:
        raise ValueError(f"There is no preset named {preset!r}. Choose one of: {', '.join(PRESETS)}.")
    directory = Path(folder).expanduser().resolve()
    files, listing_errors = list_files(directory, within)
    paths = [directory / file.name for file in files]
    about = dict(check_amounts({"style_weight": style_weight, "tv_weight": tv_weight}))
    steps = check_count(PRESETS[preset].steps if steps is None else steps, "steps")
    style = at_size(style, style_size, "style")
    training = Training(net, style, paths, PRESETS[preset], about, samples, resume, steps, seed)
    training.images.skipped.update({directory / name: reason for name, reason in listing_errors.items()})
    return training


def style_loss(net: Network, painter: Painter, image: Tensor, photo: Tensor) -> float:
    """The total that `painter` was trained to lower, for any `image` that is to be a painting of `photo`."""
    layer = defaults.content_layer(net.layers)
    target = terms.features_of(net, resize(photo, (image.shape[1], image.shape[2])), layer)
    objective = [terms.content(layer, target), *_style_terms(net, painter.style, painter.about)]
    activations = net.activations(image[None], [name for term in objective for name in term.layers])
    return sum(term.weight * float(term.value(activations)) for term in objective)


def _style_terms(net: Network, style: Tensor, about: dict[str, Any], crop: int = 0) -> list[terms.Term]:
    """Much of a small crop is border, which colours its Gram matrices. So training compares it with crops."""
    layers, side = defaults.style_layers(net.layers), min(crop, *style.shape[1:])
    places = product(*(torch.linspace(0, length - side, 4).int().tolist() for length in style.shape[1:]))
    parts = [style[:, top : top + side, left : left + side] for top, left in places] if crop else [style]
    each = [terms.measured(net, part, max(part.shape), layers) for part in parts]
    grams = [torch.stack(matrices).mean(0) for matrices in zip(*each, strict=True)]
    return [terms.style(layers, grams, about["style_weight"]), terms.total_variation(about["tv_weight"])]


class Training(Frames):
    """Iterate over it, or call `result()`; `painter` is the network so far, and `images.skipped` the unusable files."""

    @torch.inference_mode(False)
    def __init__(
        self, net: Network, style: Tensor, paths: list[Path], preset: Preset, about: dict[str, Any],
        samples: Sequence[Tensor], resume: Painter | None, steps: int, seed: int,
    ) -> None:  # fmt: skip
        self.net, self.preset, self.settings, self.steps, self.step = net, preset, about, steps, 0
        self.problem: str | None = None
        self._random = torch.Generator().manual_seed(seed + (resume.about.get("steps", 0) if resume else 0))
        self._content, layers = defaults.content_layer(net.layers), defaults.style_layers(net.layers)
        self._side = net.size if net.fixed_for([self._content, *layers]) else preset.crop
        room_for(net, (self._side, self._side), [self._content, *layers], maps=True)
        self._terms = [term.to(net.device) for term in _style_terms(net, style, about, self._side)]
        self.images = TrainingImages(net, paths, self._side, self._random)
        first = self.images.sample_crop()

        self.painter = (copy.deepcopy(resume) if resume else _fresh(preset, style, self._random)).to(net.device)
        self._earlier_steps, self._planned = self.painter.about.get("steps", 0), steps
        self.painter.style, self.painter.about = style, {**about, "steps": self._earlier_steps}
        # Muon takes matrices, and needs a fraction of Adam's steps. They share the filters' memory.
        filters = [p for p in self.painter.parameters() if p.ndim == 4 and p is not self.painter.colours.weight]
        self._matrices = {p: p.data.view(len(p), -1) for p in filters}
        others = [p for p in self.painter.parameters() if p not in self._matrices]
        self._optimizers = [
            (torch.optim.Muon(list(self._matrices.values()), weight_decay=0, momentum=0.9), 5 * preset.rate),
            (torch.optim.Adam(others, betas=(0.9, 0.99)), preset.rate),
        ]
        self.start = self.image = torch.stack([at_size(sample, None) for sample in samples] or [first.cpu()])
        self._sampled = 0.0

    @property
    def done(self) -> bool:
        return self.step >= self.steps or self.problem is not None

    def extend(self) -> None:
        self.steps = max(self.steps, self.step + max(1, self._planned // 2))

    @torch.inference_mode(False)
    def advance(self) -> Frame:
        began, seen = time.perf_counter(), [self._step()]
        while self.step < self.steps and time.perf_counter() < began + FRAME_SECONDS:
            seen.append(self._step())
        losses = dict(zip(("content", "style", "tv", "total"), torch.stack(seen).nanmean(0).tolist(), strict=True))
        if self.done or time.perf_counter() > self._sampled + SAMPLE_EVERY:
            with torch.no_grad():
                self.image = self.painter(self.start.to(self.net.device)).clamp(0, 1).cpu()
            self._sampled = time.perf_counter()
        return Frame(self.image, self.step, losses)

    @torch.enable_grad()
    def _step(self) -> Tensor:
        photos, device = torch.stack([self.images.sample_crop() for _ in range(self.preset.batch)]), self.net.device
        layers, fastest = [self._content, *self._terms[0].layers, INPUT], descent_tunings(device)[0]
        with torch.no_grad():
            target = self.net.cut([self._content], photos.shape, fastest)(photos)[self._content].float()
        with torch.autocast("cuda", torch.bfloat16, enabled=device.type == "cuda"):
            raw = self.painter(photos, self._random)
        image, straying = Held.apply(raw, 0)
        activations = self.net.cut(layers, photos.shape, fastest)(image)
        objective = [terms.content(self._content, target), *self._terms]
        losses = [term.value(activations).float() for term in objective]
        total = torch.stack([term.weight * loss for term, loss in zip(objective, losses, strict=True)]).sum()

        self.painter.zero_grad()
        (LOSS_SCALE * (total + 10 * straying)).backward()  # neither optimiser minds the scale
        # A gradient that overflowed counts as none.
        gradients = [p.grad.nan_to_num_(0, 0, 0) for p in self.painter.parameters() if p.grad is not None]
        size = nn.utils.get_total_norm(gradients)  # a photo of clear sky has an enormous relative error
        nn.utils.clip_grads_with_norm_(self.painter.parameters(), 5 * LOSS_SCALE, size)
        for weight, matrix in self._matrices.items():
            matrix.grad = weight.grad.reshape(matrix.shape)  # type: ignore[union-attr]
        self.step += 1
        self.painter.about["steps"] = self._earlier_steps + self.step
        for optimizer, rate in self._optimizers:
            falling = min(1, 1.5 * (self.steps + 1 - self.step) / self._planned)
            optimizer.param_groups[0]["lr"] = rate * min(self.step / WARM_UP, falling)
            optimizer.step()
        return torch.stack([*losses, total]).detach()


def _fresh(preset: Preset, style: Tensor, random: torch.Generator) -> Painter:
    with torch.device("meta"):  # so that the global generator is not drawn on
        painter = Painter(preset.width, preset.blocks, style, {})
    for module in painter.to_empty(device="cpu").modules():
        if isinstance(module, nn.Conv2d):
            nn.init.kaiming_uniform_(module.weight, a=20 if module is painter.colours else 2, generator=random)
            if module.bias is not None:
                nn.init.zeros_(module.bias)
        elif isinstance(module, nn.InstanceNorm2d):
            module.reset_parameters()
    return painter

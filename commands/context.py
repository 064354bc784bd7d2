"""What every command starts from: the network, the image, the target, and a progress bar."""

import argparse
import contextlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from tqdm import tqdm

from .architecture_selection import select_architecture
from .libraries import Window, from_pil, models, viz
from .messages import Report, print_message

MAX_SIDE = 2048  # as in the app, so that a recipe gives the same image there
MIN_SIDE_WITHOUT_NETWORK = 32
# Their default layers are convolutional.
FEATURE_COMMANDS = ("filters", "activations", "dream", "invert", "texture", "stylize", "train-style")


class SourceError(ValueError):
    """The current job's source image cannot be used."""

    def __init__(self, source: str, reason: str) -> None:
        super().__init__(f"{source}: {reason}")
        self.reason = reason


class Context:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.report = Report()
        self.batch_sources: Sequence[str] = ()

    def begin(self, source: str, out: Path | None) -> None:
        self.source = source
        self.out = out
        self.inputs: dict[str, str] = {}
        vars(self).pop("x", None)

    @cached_property
    def window(self) -> Window:
        """The intensity window that all 16-bit and float images of a batch share."""
        return viz.read_shared_window(self.batch_sources)

    @property
    def uses_network(self) -> bool:
        return bool(self.options.command != "paint")

    @property
    def model_id(self) -> str:
        return self.options.model if models.is_known(self.options.model) else f"own {self.net.digest[:24]}"

    @cached_property
    def device(self) -> torch.device:
        try:
            return torch.empty(0, device=self.options.device or viz.best_device()).device
        except (RuntimeError, AssertionError) as error:
            raise ValueError(f"There is no device {self.options.device!r} here. Try --device cpu.") from error

    @cached_property
    def net(self) -> viz.Network:
        o = self.options
        arguments = _parse_network_options(o)
        if ".py:" in o.model:
            module, given = models.load_function(o.model)
            module = models.untrained(module) if o.untrained else module
        else:
            architecture = o.architecture or self._select_architecture(arguments)
            with bar("Loading", delay=1) as show:
                module = models.load(
                    o.model,
                    lambda done, all: show(done / (all or done or 1), None),
                    not o.untrained,
                    architecture,
                    classifier=self._needs_classifier(),
                )
            given = {}
        if o.labels:
            current_names = getattr(module, "pretrained_cfg", {}).get("label_names") or ()
            arguments["labels"] = self._read_labels(current_names)
        if "crop" in arguments or "resize" in arguments:  # Either replaces the other, if the function returned it.
            given = {name: value for name, value in given.items() if name not in ("crop", "resize")}
        net = viz.Network(module, **given | arguments, device=self.device)
        if not models.is_known(o.model):
            print_message(net.preprocessing.describe())
        return net

    def _select_architecture(self, arguments: Mapping[str, Any]) -> str | None:
        options = self.options
        checkpoint_path = Path(options.model).expanduser()
        if not hasattr(options, "input") or models.is_known(options.model) or not checkpoint_path.is_file():
            return None
        directory = Path(options.input).expanduser()
        if not directory.is_dir():
            return None
        network_options = {**arguments, "device": self.device}
        if options.labels:
            current_names = models.read_checkpoint(checkpoint_path).metadata.class_names
            network_options["labels"] = self._read_labels(current_names)
        with bar("Comparing architectures") as show:
            return select_architecture(checkpoint_path, directory, network_options, options.command == "mistakes", show)

    def _read_labels(self, current_names: Sequence[str]) -> list[str]:
        return models.read_names(Path(self.options.labels).expanduser().read_bytes(), current_names)

    def _needs_classifier(self) -> bool:
        options = self.options
        if options.untrained or options.labels or not models.has_optional_classifier(options.model):
            return True
        layer = getattr(options, "layer", None)
        if layer is None:
            return options.command not in FEATURE_COMMANDS
        return options.command not in (*FEATURE_COMMANDS, "maximize") or not models.is_feature_layer(layer)

    @cached_property
    def x(self) -> Tensor:
        """The source as the network's input, resized from its full resolution."""
        return self.net.prepare(self._decode_source("image", None), crop=not getattr(self.options, "whole", False))

    def load_source(self, max_side: int = MAX_SIDE, role: str = "image") -> Tensor:
        return _convert_to_tensor(self._decode_source(role, max(max_side, MAX_SIDE)))

    def load_image(self, name: str, role: str) -> Tensor:
        return _convert_to_tensor(self.decode_image(name, role, MAX_SIDE))

    def decode_image(self, name: str, role: str, max_side: int | None, window: Window = "auto") -> Image.Image | Tensor:
        """Return the file or the sample `name`, and record it under `role` for the recipe."""
        path = Path(name).expanduser()
        if not path.exists() and name in viz.SAMPLES:
            self.inputs[role] = name
            return viz.sample(name)
        min_side = self.net.preprocessing.min_side if self.uses_network else MIN_SIDE_WITHOUT_NETWORK
        try:
            height, width = viz.read_image_size(path)
            if min(height, width) < min_side:
                raise viz.ImageError(
                    f"The image is {width} × {height} px, too small. Use one of at least {min_side} px on each side."
                )
            image = viz.decode(path, max_side, window)
        except viz.ImageError as error:
            if name == self.source and role in ("image", "sample"):
                raise SourceError(name, str(error)) from error
            raise ValueError(f"{name}: {error}") from error
        self.inputs[role] = viz.digest_of(path.read_bytes())
        return image

    def _decode_source(self, role: str, max_side: int | None) -> Image.Image | Tensor:
        return self.decode_image(self.source, role, max_side, self.window)

    def a_class(self, typed: str) -> int:
        self.net.require_classes()
        (k,) = (
            [int(typed)]
            if typed.isdecimal() and typed not in self.net.labels
            else viz.classes_of([typed], self.net.labels)
        )
        if k < 0:
            raise ValueError(f"{typed!r} is not the name of exactly one class. Give its number.")
        return k

    def target(self) -> tuple[viz.Target, dict[str, Any]]:
        """And the page's settings for it."""
        o = self.options
        if getattr(o, "layer", None) is not None or getattr(o, "channel", None) is not None:
            if o.layer is None or o.channel is None or o.target is not None:
                raise ValueError("Give --layer and --channel together, or else --target.")
            return viz.Unit(o.layer, o.channel), {"explain": "channel", "of": "channel"}
        if o.target is None and not self.source:
            raise ValueError("Give --target, or --layer and --channel.")
        self.net.require_classes()
        k = int(self.net.logits(self.x[None]).argmax()) if o.target is None else self.a_class(o.target)
        return k, {"explain": "class", "of": "class", "target": k}

    def gallery(self, layers: Sequence[str] = ()) -> viz.Gallery:
        with bar("Reading") as show:
            gallery = viz.index_folder(self.net, self.source, layers, progress=show)
        for path, reason in gallery.skipped.items():
            if self.out is None or path != self.out.resolve():  # An earlier output is about to be replaced.
                self.report.add_skipped(path, reason)
        return gallery

    def recipe(self, page: str, options: Sequence[Any], more: Mapping[str, Any]) -> viz.Recipe:
        values = {o.link or o.name: getattr(self.options, o.name) for o in options if o.link != ""}
        settings = {name: value for name, value in values.items() if value is not None} | dict(more)
        settings["model_untrained"] = self.options.untrained
        return viz.Recipe(page, self.model_id, settings, self.options.seed, self.inputs)


@contextlib.contextmanager
def bar(label: str, delay: float = 0.3) -> Iterator[viz.Progress]:
    """Only on a terminal."""
    shape = "{desc} {percentage:3.0f}% {bar} {remaining} left"
    with tqdm(desc=label, total=1, bar_format=shape, leave=False, disable=None, delay=delay) as shown:

        def show(share: float, _: object) -> None:
            shown.update(min(share, 1) - shown.n)

        yield show


def _parse_network_options(options: argparse.Namespace) -> dict[str, Any]:
    """Return the arguments of `viz.Network` that the command line sets."""
    if options.multi_label and options.head not in (None, "sigmoid"):
        raise ValueError(f"--multi-label means --head sigmoid, and conflicts with --head {options.head}.")
    output = options.model_output
    arguments = {
        "size": options.input_size,
        "resize": options.resize,
        "crop": options.crop if options.crop in (None, "squeeze") else _numbers(options.crop, "--crop")[0],
        "crop_mode": options.crop_mode,
        "interpolation": options.interpolation,
        "mean": options.mean and _numbers(options.mean, "--mean"),
        "std": options.std and _numbers(options.std, "--std"),
        "head": "sigmoid" if options.multi_label else options.head,
        "output": int(output) if output and output.isdecimal() else output,
    }
    return {name: value for name, value in arguments.items() if value is not None}


def _convert_to_tensor(image: Image.Image | Tensor) -> Tensor:
    return image if isinstance(image, Tensor) else from_pil(image)


def _numbers(text: str, flag: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError as error:
        raise ValueError(f"{flag} is {text!r}. Give numbers, such as 0.5 or 0.4,0.5,0.6.") from error

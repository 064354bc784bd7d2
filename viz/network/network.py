"""`Network`: what every technique takes instead of an `nn.Module`."""

import contextlib
import copy
import gc
import hashlib
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal

import torch
from cachetools import LRUCache
from PIL import Image
from torch import Tensor, nn

from ..device import best_device, return_memory
from ..graph_cache import GraphCache
from ..images.sizes import check_pixels
from ..notebook import displayed
from . import heads, winograd
from .auxiliary import Auxiliary, auxiliaries
from .cut import Cut, Rewrite
from .layers import Layers
from .layouts import AsMaps
from .module_copy import copy_module, find_config
from .normalization import Statistic
from .outputs import is_embedding_name, select_output
from .precise import without_tf32
from .preprocess import CropMode, resolve_geometry
from .record import INPUT, OUTPUT, Recording, record
from .tracing import create_example, trace_module, verify_trace

MAX_CUTS = 16


class Network:
    """A frozen copy of `module` as a graph. It takes sRGB images in [0, 1] and is safe to share between threads.

    Arguments default to the module's `pretrained_cfg`, as timm and `models.load` set it, and else to torchvision's
    ImageNet preprocessing.

    Args:
        size: The input size, as one side or (height, width).
        mean, std: For pixels in [0, 1], or both for pixels from 0 to 255.
        labels: The class names.
        crop: The fraction of the resized image that the center crop keeps, or "squeeze" to stretch the whole image.
        head: What the output means. It is inferred, except for "regression".
        crop_mode: timm's "center", "squash" or "border".
        resize: In place of `crop`, the argument of torchvision's `Resize` before `CenterCrop(size)`.
        interpolation: The name of a Pillow filter, such as "bicubic".
        output: The index or key of the tensor to use, if the module returns several.
    """

    def __init__(
        self,
        module: nn.Module,
        size: int | Sequence[int] | None = None,
        mean: Statistic | None = None,
        std: Statistic | None = None,
        labels: Sequence[str] | None = None,
        device: torch.device | str | None = None,
        crop: float | Literal["squeeze"] | None = None,
        head: heads.Head | None = None,
        crop_mode: CropMode | None = None,
        resize: int | Sequence[int] | None = None,
        interpolation: str | None = None,
        output: int | str | None = None,
    ) -> None:
        configured_module, config = find_config(module)
        geometry = resolve_geometry(config, size, crop, crop_mode, resize, interpolation)
        self.input_size = geometry.input_size
        self.size = max(self.input_size)
        self.device = torch.device(device) if device else best_device()
        self._lock = threading.RLock()
        self._cuts: LRUCache[object, Cut] = LRUCache(MAX_CUTS)
        self.graph_cache = GraphCache(self.device)
        self._smallest_sides: dict[tuple[str, ...], int] = {}
        self._fixed: dict[tuple[str, ...], bool] = {}
        self._rewrites: tuple[Rewrite, ...] = (without_tf32,) if self.device.type == "cuda" else ()
        with torch.inference_mode(False):
            self._module = copy_module(module, self.device)

        trace = trace_module(self._module, config, geometry, mean, std, self.device)
        self.preprocessing = trace.preprocessing
        if any(value is not None for value in (size, mean, std, crop, crop_mode, resize, interpolation)):
            self.preprocessing = replace(self.preprocessing, source=f"your settings and {self.preprocessing.source}")
        self._recording = trace.recording
        self._normalise = trace.normalize

        labels = [] if labels is None else [str(label) for label in labels]
        self.configured_labels: list[str] = list(config.get("label_names") or ())
        names = labels or self.configured_labels
        self._output_key = select_output(self._recording, output, len(names))
        verify_trace(trace, self._module, self._output_key, self.device)
        self._recording.set_output(self._output_key)
        output_node = self._recording.nodes[OUTPUT]
        values = trace.outputs[self._output_key]
        configured_head = "embedding" if is_embedding_name(self._output_key) else config.get("head")
        if labels and configured_head == "embedding":
            configured_head = None  # Labels from the caller declare a classifier.
        self.head = heads.select_head(head or configured_head, configured_module, output_node, len(names))
        self.layers = Layers(self._recording, self._module, self.input_size, self.head == "embedding")
        self._as_maps = AsMaps({layer.key: layer.layout for layer in self.layers.values()})

        class_count = 2 if self.head == "binary" else values.numel() if self.head in heads.CLASSIFIER_HEADS else 0
        if labels and len(labels) != class_count:
            reason = heads.NO_CLASS_REASONS.get(self.head, "Give one for each class.")
            raise ValueError(f"There are {len(labels)} labels for {class_count} classes. {reason}")
        # The names in a configuration outlive a replaced head.
        self.has_class_names = len(names) == class_count > 0
        self.labels = names if self.has_class_names else [f"class {index}" for index in range(class_count)]
        self._is_distribution = self.head == "softmax" and heads.is_averaged_distribution(output_node, values)
        heads.attach_head(self._recording, self.head, class_count, self._is_distribution)

    @displayed
    def prepare(self, image: Tensor | Image.Image, crop: bool = True) -> Tensor:
        """The network's own resize and center crop. With `crop=False` the whole image, its shorter side `size`."""
        preprocessing = self.preprocessing
        if crop:
            return preprocessing.prepare(image)
        return preprocessing.prepare_uncropped(image, stretch=preprocessing.crop_mode == "squash" or self.fixed_size)

    def require_classes(self) -> None:
        """Raise a ValueError that names the cause if the output is not one score per class."""
        if not self.labels:
            hint = ' If it does return class scores, give `head="softmax"`.' if self.head == "embedding" else ""
            raise NoClassesError(
                f"{heads.NO_CLASS_REASONS[self.head]} It has no classes to predict or explain, but its layers and "
                f"channels can be inspected.{hint}"
            )

    def logits(self, images: Tensor) -> Tensor:
        """(N, classes) for images (N, 3, H, W)."""
        return self.activations(images, [OUTPUT])[OUTPUT]

    def probabilities(self, logits: Tensor) -> Tensor:
        """Along the last axis: the softmax, or for a binary or multi-label head the sigmoid."""
        self.require_classes()
        return heads.probabilities(logits, self.head)

    def activations(self, images: Tensor, layers: Iterable[str]) -> dict[str, Tensor]:
        """The outputs of `layers`, from one pass that stops at the deepest of them."""
        if not isinstance(images, Tensor) or images.ndim != 4 or images.shape[1] not in (3, self.channels):
            found = tuple(images.shape) if isinstance(images, Tensor) else type(images).__name__
            raise ValueError(f"Expected a batch of images (N, 3, H, W), not {found}. For one image, pass `x[None]`.")
        names = [layers] if isinstance(layers, str) else list(layers)
        return {name: value.cpu() for name, value in self._run(check_pixels(images), names).items()}

    def cut(self, layers: Iterable[str], shape: Sequence[int], rewrites: tuple[Rewrite, ...] = ()) -> Cut:
        """The sub-network up to `layers`, for batches of `shape` on this network's device. It is differentiable.

        Besides layers there are "input", the images themselves, and "output", the logits.
        """
        keys = {name: name if name in (INPUT, OUTPUT) else self.layers[name].key for name in layers}
        known = set(keys.values()) <= self._recording.any_size or tuple(shape) == (1, 3, *self.input_size)
        identity = (tuple(keys), None if known else tuple(shape), self._rewrites, rewrites)
        with self._lock, torch.inference_mode(False):
            if identity not in self._cuts:
                recording = self._recording if known else self._record_again(shape, frozenset(keys.values()))
                outputs = {name: recording.nodes[key] for name, key in keys.items()}
                self._cuts[identity] = Cut(recording.graph, outputs, (self._as_maps, *self._rewrites, *rewrites))
            return self._cuts[identity]

    @property
    def channels(self) -> int:
        return len(self.preprocessing.mean)

    @property
    def fixed_size(self) -> bool:
        """Whether the whole network takes only its own size. Its early layers may still take others."""
        return self.fixed_for([OUTPUT])

    def fixed_for(self, layers: Sequence[str]) -> bool:
        """Whether pictures of any but its own size may fail before `layers`."""
        if (key := tuple(layers)) not in self._fixed:
            self._fixed[key] = not self.takes((self.size, self.size * 3 // 2 + 1), layers)
        return self._fixed[key]

    @property
    def parameters(self) -> int:
        """How many it has, without those that only training uses."""
        return sum(p.numel() for p in self._module.parameters()) - sum(head.parameters for head in self.training_only)

    @cached_property
    def weight_bytes(self) -> int:
        return sum(tensor.nbytes for tensor in (*self._module.parameters(), *self._module.buffers()))

    @cached_property
    def training_only(self) -> list[Auxiliary]:
        """Heads that the module runs only while it is trained."""
        with self._lock:
            return auxiliaries(self._module, self._normalise, self._example((1, 3, *self.input_size)), self.layers)

    @cached_property
    def digest(self) -> str:
        """Tells this network from one with other weights, operations or preprocessing."""
        whole = self.cut([OUTPUT, *self.layers], (1, 3, *self.input_size))
        settings = replace(self.preprocessing, source="")
        return hashlib.sha256(f"{whole.digest()} {settings} {self.head}".encode()).hexdigest()

    def takes(self, size: tuple[int, int], layers: Sequence[str]) -> bool:
        """Whether a picture of (height, width) gets as far as `layers`."""
        # Convolutions and poolings check the shape of an empty batch too, at no cost. Other layers need a real pass.
        is_local = all(
            name in self.layers and self.layers[name].spans and self.layers[name].key in self._recording.any_size
            for name in layers
        )
        reads_values = any(node.meta["op"] == "guard" for node in self._recording.graph.nodes)
        try:
            self._run(self._example((0 if is_local and not reads_values else 1, 3, *size)), layers)
        except SizeError:
            return False
        return True

    def scale_input_size(self, longer_side: int) -> tuple[int, int]:
        """Return the (height, width) with that longer side and the aspect ratio of `input_size`."""
        height, width = (max(1, round(side * longer_side / self.size)) for side in self.input_size)
        return height, width

    def smallest_side(self, layers: Sequence[str]) -> int:
        """The side of the smallest picture, in multiples of 8 px, that gets as far as `layers`."""
        if (key := tuple(layers)) not in self._smallest_sides:
            smaller = range(8, 0 if self.fixed_for(layers) else self.size, 8)
            sides = (side for side in smaller if self.takes((side, side), layers))
            self._smallest_sides[key] = next(sides, min(self.input_size))
        return self._smallest_sides[key]

    def rewritten(self, rewrite: Rewrite) -> "Network":
        """A twin that computes with `rewrite` applied to its graph. Its `layers` still describe this one."""
        twin = copy.copy(self)
        twin._rewrites = (*self._rewrites, rewrite)
        twin._smallest_sides, twin._fixed = {}, {}
        vars(twin).pop("digest", None)
        return twin

    def make_room(self) -> None:
        """Forget the tuned sub-networks, whose filters are many times the weights. They are made again as needed."""
        with self._lock:
            self._cuts.clear()
        self.graph_cache.clear()
        winograd.forget_tables()
        gc.collect()  # graphs refer to themselves
        return_memory()

    @torch.no_grad()
    def _run(self, images: Tensor, layers: Sequence[str]) -> dict[str, Tensor]:
        with self.naming_size_errors(images.shape):
            values = self.cut(layers, images.shape)(images.to(self.device, torch.float32))
            if self.labels and OUTPUT in values and len(values[OUTPUT]) != len(images):
                raise RuntimeError(f"`forward` returns {len(values[OUTPUT])} rows for {len(images)} images")
        return values

    @contextlib.contextmanager
    def naming_size_errors(self, shape: Sequence[int]) -> Iterator[None]:
        """Around a pass on pictures of `shape`: torch's complaint about some inner tensor becomes a remedy."""
        try:
            yield
        except torch.OutOfMemoryError:
            raise
        except (RuntimeError, AssertionError) as error:
            height, width = shape[-2:]
            raise SizeError(
                f"The network cannot take a picture of {width} × {height} px that deep; "
                f"it was made for {self.input_size[1]} × {self.input_size[0]} px. "
                f"Use `net.prepare(image)` or an earlier layer. ({error})"
            ) from error

    def _record_again(self, shape: Sequence[int], keys: frozenset[str]) -> Recording:
        """`forward` looked at a size before reaching these layers, so it may act otherwise at another."""
        recording, _ = record(self._module, self._normalise, self._example(shape), until=keys)
        recording.set_output(self._output_key)
        heads.attach_head(recording, self.head, len(self.labels), self._is_distribution)
        if missing := keys - recording.nodes.keys():
            raise SizeError(f"At this size the network does not run {', '.join(missing)}. Use `net.prepare(image)`.")
        return recording

    def _example(self, shape: Sequence[int]) -> Tensor:
        return create_example(tuple(shape), self.device)


class SizeError(ValueError):
    """A picture's size does not fit the network."""


class NoClassesError(ValueError):
    """A technique needs class scores, and the network's output is something else."""

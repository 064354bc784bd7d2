"""An indexed collection, and the questions that it answers without reading a picture."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from ..checks import check_count, index_in
from ..images.files import decode
from ..images.sizes import check_image
from ..network.network import Network
from ..network.record import INPUT
from .class_mapping import ClassSet, Targets, map_labels
from .intensity import IntensityWindow
from .labels import Labeling
from .store import Rows

PIXEL_SIDE = 32  # of the copies that are compared in pixel space


def read(net: Network, path: Path, window: IntensityWindow | None = None) -> Image.Image:
    """Return the file at `path` as `net` receives it. `window` applies to 16-bit and float files."""
    return net.preprocessing.transform_pil(decode(path, window=window or "auto"))


def pooled(activations: Tensor) -> Tensor:
    """(N, C): each channel's mean over its map."""
    return activations.mean((2, 3), dtype=torch.float32) if activations.ndim == 4 else activations.flatten(1).float()


def small_pixels(images: Tensor) -> Tensor:
    return F.adaptive_avg_pool2d(images, PIXEL_SIDE).mul(255).round().byte().flatten(1)


@dataclass(frozen=True, eq=False, repr=False)
class Gallery:
    """The pictures are in the order of their paths. A `layer` must be one that was indexed."""

    net: Network
    folder: Path
    paths: list[Path]
    skipped: dict[Path, str]  # with the reason
    feature_layer: str
    key: str  # equal keys mean equal network, pictures and labels
    window: IntensityWindow | None  # Shared by all 16-bit and float images; None if there are none.
    _file_names: list[str]  # `paths` relative to `folder`.
    _labeling: Labeling
    _pictures: Rows
    _layers: Mapping[str, Rows] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.paths)

    @property
    def layers(self) -> list[str]:
        return [self.net.layers[name].label for name in self._layers]

    @cached_property
    def features(self) -> Tensor:
        """(N, D): what the classifier at the end of the network reads."""
        return self.features_at(self.feature_layer)

    def features_at(self, layer: str) -> Tensor:
        return self._rows(layer).gather(lambda shard: shard["means"])

    def describe(self, x: Tensor, layer: str | None = None) -> Tensor:
        """(D,): the features of another picture, which `net.prepare` has cropped."""
        layer = layer or self.feature_layer
        return pooled(self.net.activations(x[None], [layer])[layer])[0]

    @cached_property
    def labels(self) -> list[str | None]:
        """Each image's label as the dataset spells it. Several labels are joined with "; "."""
        return ["; ".join(self._labeling.label_sets.get(name, ())) or None for name in self._file_names]

    @property
    def unmatched_rows(self) -> dict[str, str]:
        """The part of `unmatched` that does not depend on classes: table rows that cannot be used."""
        return self._labeling.unmatched_rows

    @cached_property
    def unmatched(self) -> dict[str, str]:
        """Table rows that name no image, unlabeled images of a labeled dataset, and labels that name no class."""
        unlabeled = {}
        if self._labeling.source == "table" or any(self.labels):
            reason = (
                "No table row gives it a label." if self._labeling.source == "table" else "It is in no class directory."
            )
            for name, label, class_set in zip(self._file_names, self.labels, self.class_sets, strict=True):
                is_negative = class_set is not None or (not self.net.labels and name in self._labeling.label_sets)
                if label is None and not is_negative:
                    unlabeled[name] = reason
        return self.unmatched_rows | unlabeled | self._targets.unmatched_labels

    @property
    def is_multi_label(self) -> bool:
        """Whether the network decides on each class independently."""
        return self.net.head == "sigmoid"

    @cached_property
    def predictions(self) -> Tensor:
        """Each image's most probable class."""
        self.net.require_classes()
        return self._pictures.gather(lambda shard: shard["predictions"])

    @cached_property
    def confidence(self) -> Tensor:
        """The probability of each prediction."""
        self.net.require_classes()
        return self._pictures.gather(lambda shard: shard["confidence"])

    @cached_property
    def predicted_sets(self) -> list[ClassSet]:
        """For a multi-label network all classes with a probability above 0.5; otherwise the top class."""
        if not self.is_multi_label:
            return [(index,) for index in self.predictions.tolist()]
        return [tuple(row.nonzero()[0].tolist()) for row in (self._logits > 0).numpy()]

    @property
    def class_sets(self) -> list[ClassSet | None]:
        """The classes that each image's labels name; None if it has no label, or one that names no class."""
        return self._targets.class_sets

    @property
    def label_rule(self) -> str:
        """How the labels were mapped to classes, such as "by name"."""
        return self._targets.rule

    @cached_property
    def classes(self) -> Tensor:
        """The class that each image's label names; -1 unless it names exactly one."""
        return torch.tensor([classes[0] if classes and len(classes) == 1 else -1 for classes in self.class_sets])

    @cached_property
    def scored(self) -> Tensor:
        """(N,) bool: the images that `accuracy` counts."""
        if self.is_multi_label:
            return torch.tensor([classes is not None for classes in self.class_sets])
        return self.classes >= 0

    @cached_property
    def correct(self) -> Tensor:
        """(N,) bool: the images whose predicted set equals their label set."""
        return torch.tensor(list(map(operator.eq, self.predicted_sets, self.class_sets)))

    @property
    def accuracy(self) -> float:
        """Over the `scored` images: top-1 accuracy, or for a multi-label network the exact-match ratio."""
        self.require_targets()
        return float(self.correct[self.scored].double().mean())

    def mistakes(self) -> Tensor:
        """The misclassified images, the one with the most confident wrong decision first."""
        self._require_valid_targets()
        indices = (self.scored & ~self.correct).nonzero()[:, 0]
        if self.is_multi_label:
            margins = torch.tensor([self.find_worst_error(index)[1] for index in indices.tolist()])
        else:
            margins = self.confidence[indices]
        return indices[margins.argsort(descending=True, stable=True)]

    def require_targets(self) -> None:
        """Raise a ValueError that names the cause unless the labels can be compared with the predictions."""
        self._require_valid_targets()
        if not self.scored.any():
            raise ValueError(
                "No label is one of the network's classes. Name the class directories, or the labels in labels.csv, "
                f"as the classes are named, such as {self.net.labels[0]}."
            )

    def format_classes(self, classes: ClassSet) -> str:
        return "; ".join(self.net.labels[index] for index in classes)

    def find_errors(self, index: int) -> tuple[ClassSet, ClassSet]:
        """Return the missed and the extra classes of image `index`; both empty if it is not `scored`."""
        expected = self.class_sets[index]
        if expected is None:
            return (), ()
        predicted = set(self.predicted_sets[index])
        return tuple(sorted(set(expected) - predicted)), tuple(sorted(predicted - set(expected)))

    def find_worst_error(self, index: int) -> tuple[int, float]:
        """Return the class that a multi-label network is most wrong about in image `index`, and its |logit|."""
        logits = self._logits[index].numpy()
        missed, extra = self.find_errors(index)
        worst = max(missed + extra, key=lambda class_index: abs(logits[class_index]))
        return worst, abs(float(logits[worst]))

    @cached_property
    def _logits(self) -> Tensor:
        return self._pictures.gather(lambda shard: shard["logits"])

    @cached_property
    def _targets(self) -> Targets:
        predictions = None
        if len(self.net.labels) == 1:  # The label values are absent (0) and present (1).
            predictions = list(map(len, self.predicted_sets))
        elif self.net.labels:
            predictions = self.predictions.tolist()
        return map_labels(self.net, self._labeling, self._file_names, predictions)

    def _require_valid_targets(self) -> None:
        self.net.require_classes()
        if self._targets.error:
            raise ValueError(self._targets.error)
        indices = [index for index, classes in enumerate(self.class_sets) if classes and len(classes) > 1]
        if indices and not self.is_multi_label:
            raise ValueError(
                f"{self._file_names[indices[0]]} has several labels ({self.labels[indices[0]]}), but the network "
                f"predicts one class for each image. Images with several labels: {len(indices):,}. Keep one label "
                'each or, for a multi-label model, set `head="sigmoid"` (--multi-label).'
            )

    def thumbnail(self, index: int) -> bytes:
        """A small JPEG of what the network saw."""
        return self._pictures.bytes_of(index)

    def peaks(self, layer: str, channel: int) -> tuple[Tensor, Tensor]:
        """A channel's largest value in each picture, and its place in the flattened map."""
        rows = self._rows(layer)
        channel = index_in(channel, rows.shards[0]["means"].shape[1], f"channel of {layer}")
        if "peaks" not in rows.shards[0]:
            return rows.gather(lambda shard: shard["means"][:, channel]), torch.zeros(len(self), dtype=torch.int32)
        values, places = (rows.gather(lambda shard: shard[name][:, channel]) for name in ("peaks", "places"))  # noqa: B023
        return values, places

    def neighbours(self, x: Tensor, layer: str | None = None, count: int = 8) -> tuple[Tensor, Tensor]:
        """The nearest pictures to `x` and their distances: 1 − cosine, or for "input" the pixels' root mean square."""
        if layer == INPUT:
            pixels = small_pixels(check_image(x).cpu()[None])[0].float()
            distances = self._pictures.gather(lambda shard: (shard["pixels"] - pixels).square().mean(1).sqrt() / 255)
        else:
            rows, direction = self._rows(layer or self.feature_layer), F.normalize(self.describe(x, layer), dim=0)
            distances = rows.gather(lambda shard: 1 - F.normalize(shard["means"]) @ direction).clamp(min=0)
        nearest = distances.topk(min(check_count(count, "count"), len(self)), largest=False)
        return nearest.indices, nearest.values

    def _rows(self, layer: str) -> Rows:
        if (name := self.net.layers[layer].name) not in self._layers:
            raise ValueError(f"{layer} was not indexed. Add it to `layers=` in `index_folder`.")
        return self._layers[name]

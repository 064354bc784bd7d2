"""One network that a checkpoint's weights fit: its name, its modules and its preprocessing."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from . import architectures, head_layouts, published, surgery
from .head_layouts import Activations, HeadLayout
from .metadata import Metadata

CIFAR_SIZE = 32


@dataclass(frozen=True, eq=False)
class Fit:
    source: str  # The architecture, without a tag.
    tensors: Mapping[str, Tensor] = field(repr=False)
    head: HeadLayout = field(repr=False)
    metadata: Metadata = field(repr=False)
    tag: str = ""  # Of the published weights whose preprocessing fills in what `metadata` lacks.
    is_tag_named: bool = False  # Whether `name` includes `tag`.
    options: Mapping[str, Any] = field(default_factory=dict)  # For the constructor.
    part: str = ""  # Of a file with several state dicts.
    stem: surgery.Stem = field(default_factory=surgery.Stem)
    pooling: str = ""
    activations: Activations = ()
    is_alternative: bool = False  # Possible, but so unusual that it alone does not make a checkpoint ambiguous.
    other_normalization: str = ""  # Published weights that compute the same, with another mean and std.

    @property
    def details(self) -> list[str]:
        """What `name` adds to the architecture."""
        activations = head_layouts.format_activations(self.head, self.activations)
        if activations == head_layouts.NO_ACTIVATION and not self.head.is_ambiguous:
            activations = ""
        input_step = {True: "transform_input", False: "plain_input", None: ""}[self.options.get("transform_input")]
        return list(filter(None, [*self.stem.details, self.pooling, activations, input_step, self.part]))

    @property
    def name(self) -> str:
        """What `architecture=` takes."""
        return "+".join([f"{self.source}.{self.tag}" if self.is_tag_named else self.source, *self.details])

    @property
    def backbone_key(self) -> tuple[object, ...]:
        """Equal for the fits of one checkpoint that differ only in the head's activations."""
        return self.source, self.tag, tuple(self.options.items()), self.part, self.stem, self.pooling

    def build(self) -> nn.Module:
        """Return the network in evaluation mode, with its weights and its `pretrained_cfg`."""
        with architectures.seeded():
            model: Any = architectures.build(self.source, **self.options)
            config = self._create_config(model)
            self.modify(model)
        model.load_state_dict(self.tensors, strict=False)  # All keys but the batch norms' counters were compared.
        model.pretrained_cfg = config
        return model.eval()

    def modify(self, model: nn.Module) -> None:
        """Replace the stem, the pooling and the head of the stock `model`."""
        surgery.replace_stem(model, self.tensors, self.stem)
        if self.pooling:
            surgery.replace_pooling(model, self.pooling)
        if not self.head.layers and hasattr(model, "reset_classifier"):
            model.reset_classifier(0)  # type: ignore[operator]  # Also removes timm's distillation heads.
        else:
            model.set_submodule(self.head.path, self._create_head())

    def build_head(self) -> nn.Module:
        """Return the head alone, in evaluation mode and with its weights."""
        with architectures.seeded():
            head = self._create_head()
        head.load_state_dict(head_layouts.select_prefix(self.tensors, f"{self.head.path}."), strict=False)
        return head.eval()

    def _create_head(self) -> nn.Module:
        width = self.head.matrices[0].shape[1] if self.pooling else self.head.stock_width
        return head_layouts.build_head(self.head, width, self.activations)

    def _create_config(self, stock: nn.Module) -> dict[str, Any]:
        defaults = published.get_config(self.source, self.tag)
        config = {key: defaults[key] for key in published.PREPROCESSING_KEYS if key in defaults}
        origin = defaults["preprocessing_source"]
        if self.other_normalization:
            origin += f" (assumed: {self.other_normalization} has the same layers and another mean and std)"
        size = self._infer_input_size() or defaults["input_size"][1:]
        if self.stem.stride == 1 and max(size) <= CIFAR_SIZE:
            config["crop_pct"] = 1.0
            origin = f"CIFAR's uncropped input for a stride-1 stem, with the mean and std of {origin}"

        saved = self.metadata.preprocessing
        size = saved.get("input_size", size)
        if tuple(size) != tuple(defaults["input_size"][1:]) or saved.keys() & {"crop_pct", "crop_mode"}:
            config.pop("resize_size", None)
        config |= saved
        if {"mean", "std", "input_size", "interpolation"} <= saved.keys() and saved.keys() & {
            "crop_pct",
            "resize_size",
        }:
            origin = self.metadata.origin
        elif saved:
            origin = f"{self.metadata.origin} for {', '.join(saved)}, and otherwise {origin}"

        stem_weight = self.tensors[f"{architectures.ends(stock)[0]}.weight"]
        channel_count = stem_weight.shape[1] if stem_weight.ndim == 4 else 3
        for key in ("mean", "std"):
            if len(config[key]) != channel_count:
                config[key] = (sum(config[key]) / len(config[key]),) * channel_count
        config |= {"input_size": (channel_count, *size), "preprocessing_source": origin}
        return config | self._describe_output()

    def _infer_input_size(self) -> tuple[int, ...] | None:
        """Return the (height, width) that the weights' shapes or the stem imply."""
        if size := self.options.get("img_size") or self.options.get("image_size"):
            return (size, size) if isinstance(size, int) else tuple(size)
        if self.pooling.startswith("flatten"):
            probe_side = 256
            side = surgery.get_pooled_side(self.pooling) * probe_side // self._measure_feature_side(probe_side)
            return side, side
        return (CIFAR_SIZE, CIFAR_SIZE) if self.stem.stride == 1 else None

    def _measure_feature_side(self, input_side: int) -> int:
        """Return the side of the feature map before global pooling, from a forward pass on the meta device."""
        model = architectures.outline(self.source, **self.options).to("meta")
        surgery.replace_stem(model, self.tensors, self.stem)
        sides = []
        pool = model.get_submodule(str(surgery.find_global_pool(model)))
        pool.register_forward_pre_hook(lambda _, inputs: sides.append(inputs[0].shape[-1]))
        channel_count = self.tensors[f"{architectures.ends(model)[0]}.weight"].shape[1]
        model(torch.empty(1, channel_count, input_side, input_side, device="meta"))
        return int(sides[0])

    def _describe_output(self) -> dict[str, Any]:
        if not self.head.matrices or self._is_projection():
            return {"head": "embedding", "label_names": []}
        output_count = len(self.head.matrices[-1])
        names = self.metadata.class_names
        if len(names) != max(output_count, 2):
            names = ["negative", "positive"] if output_count == 1 else []
        return {"label_names": names}

    def _is_projection(self) -> bool:
        """Return whether the head is a CLIP-style projection: it has a published one's width, and no trained bias."""
        configs = [published.get_config(self.source, tag) for tag in published.list_tags(self.source)]
        widths = {config["num_classes"] for config in configs if published.is_embedding(config)} - {1000}
        bias = self.tensors.get(f"{self.head.path}.bias")
        return len(self.head.matrices[-1]) in widths and (bias is None or not bias.any())


def build_candidates(fits: Iterable[Fit]) -> Iterator[tuple[str, nn.Module, nn.Module]]:
    """Yield (name, backbone, head) for each fit, where `head(backbone(x))` is its output.

    Consecutive fits that differ only in the head's activations share one backbone, so its features can be reused.
    """
    backbone_key = None
    for fit in fits:
        if fit.backbone_key != backbone_key:
            backbone_key = fit.backbone_key
            backbone = fit.build()
            if fit.head.slots:
                backbone.set_submodule(fit.head.path, nn.Identity())
        yield fit.name, backbone, fit.build_head() if fit.head.slots else nn.Identity()

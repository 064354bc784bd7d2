"""Comparing one architecture with a state dict, key by key."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from . import architectures, catalogue, head_layouts, published, surgery, survey, variants
from .checkpoint import State
from .fit import Fit
from .metadata import Metadata
from .weights import TORCHVISION

MAX_LISTED_KEY_COUNT = 8
MAX_PREFIX_TOKENS = 8  # Class and register tokens in a position embedding.
HEAD_NAME = re.compile(r"(cls_|class_|classification_)?head|classifier|fc|linear|last_linear|output|out|logits?")
OUTPUT_SCALE_NAME = re.compile(r"temp|scale|calib|mean|std|(^|\.)(bias|p)$", re.IGNORECASE)


class Mismatch(NamedTuple):
    key_count: int
    message: str


def fit_source(
    tagged_source: str, state: State, metadata: Metadata, details: Collection[str], allow_changes: bool
) -> tuple[bool, list[Fit]] | Mismatch:
    """Return whether `state` lists all of the architecture's modules, and its variants that take the weights.

    `allow_changes` admits another kernel size in the stem, and another global pooling.
    """
    source, _, tag = tagged_source.partition(".")
    catalogue_tag = str(catalogue.source(source)).partition(".")[2]
    tag = tag or find_saved_tag(source, metadata) or catalogue_tag or published.list_tags(source)[0]
    options = architectures.get_classifier_options(source)
    stock = architectures.outline(source, **options)
    stem_path, classifier_path = architectures.ends(stock)
    prefix = survey.prefix_of(state.tensors, stem_path) or ""
    tensors, module_paths = _extract_model(state, prefix, classifier_path)
    if inferred_options := _infer_options(source, tag, stock, tensors, metadata, allow_changes):
        try:
            stock = architectures.outline(source, **options | inferred_options)
            options |= inferred_options
        except (TypeError, AssertionError, KeyError, ValueError):  # The constructor does not take them.
            pass

    head_name = classifier_path.partition(".")[0]
    optional_paths = ("", surgery.find_stem_maxpool(stock))
    stock_paths = {path for path, _ in stock.named_modules() if path.partition(".")[0] != head_name}
    is_listed = stock_paths.difference(optional_paths) <= set(module_paths)
    head = head_layouts.read_head_layout(stock, tensors, module_paths)
    base = Fit(source, tensors, head, metadata, tag, options=options)
    source_fits = list(variants.list_variants(base, stock, module_paths, details))

    probe = source_fits[0]  # The variants' weights have the same shapes.
    if not allow_changes:
        probe = replace(probe, stem=surgery.Stem(), pooling="")
    with torch.device("meta"):
        probe.modify(stock)
    return _compare_shapes(source, stock, tensors) or (is_listed, source_fits)


def find_saved_tag(source: str, metadata: Metadata) -> str:
    """Return the tag that `metadata` names for `source`, or that timm's training script has used by default."""
    tags = published.list_tags(source)
    for name in metadata.architectures:
        architecture, _, tag = name.partition(".")
        if architecture == source and (tag in tags or metadata.is_timm):
            return tag if tag in tags else tags[0]
    return ""


def _extract_model(state: State, prefix: str, classifier_path: str) -> tuple[dict[str, Tensor], list[str]]:
    """Return the tensors and module paths below `prefix`, and those outside it that may affect the output."""
    tensors = head_layouts.select_prefix(state.tensors, prefix)
    tensors = {key: value for key, value in tensors.items() if not key.startswith(survey.AUXILIARY)}
    module_paths = [path.removeprefix(prefix) for path in state.modules if path.startswith(prefix)]
    outside = {key: value for key, value in state.tensors.items() if not key.startswith(prefix)}

    # A wrapper around a backbone keeps the classifier as the backbone's sibling.
    wrapper_prefix = "".join(f"{name}." for name in prefix.split(".")[:-2])
    sibling_names = {key.partition(".")[0] for key in head_layouts.select_prefix(outside, wrapper_prefix)}
    head_names = list(filter(HEAD_NAME.fullmatch, sibling_names))
    if len(head_names) == 1:
        head_prefix = f"{wrapper_prefix}{head_names[0]}."
        head_path = classifier_path
        # The sibling may read the backbone's own classifier, perhaps through an activation at index 1.
        for key in head_layouts.select_prefix(tensors, f"{classifier_path}."):
            tensors[f"{classifier_path}.0.{key}"] = tensors.pop(f"{classifier_path}.{key}")
            head_path = f"{classifier_path}.2"
        for key, value in head_layouts.select_prefix(outside, head_prefix).items():
            tensors[f"{head_path}.{key}"] = value
            del outside[head_prefix + key]
        head_paths = [path.removeprefix(head_prefix) for path in state.modules if path.startswith(head_prefix)]
        module_paths += [f"{head_path}.{path}" for path in head_paths]

    # Metric states and class weights are neither layers nor scales of the output.
    for key, value in outside.items():
        is_layer = value.ndim > 1 and value.is_floating_point()
        if is_layer or (OUTPUT_SCALE_NAME.search(key) and not key.endswith("mean_value")):
            tensors[f"{key} (outside {prefix[:-1]})"] = value
    return tensors, module_paths


def _infer_options(
    source: str, tag: str, stock: nn.Module, tensors: Mapping[str, Tensor], metadata: Metadata, allow_changes: bool
) -> dict[str, Any]:
    """Return the constructor options that the weights' shapes and the metadata imply."""
    if source.startswith(TORCHVISION):
        if "encoder.pos_embedding" in tensors and "conv_proj.weight" in tensors:
            grid_side = math.isqrt(tensors["encoder.pos_embedding"].shape[1])
            return {"image_size": grid_side * tensors["conv_proj.weight"].shape[-1]}
        return {}

    options = dict(metadata.model_options)
    classifier_weight = tensors.get(f"{architectures.ends(stock)[1]}.weight")
    if classifier_weight is not None and len(classifier_weight) != getattr(stock, "num_classes", None):
        options["num_classes"] = len(classifier_weight)  # Also resizes a distillation head.
    config = published.get_config(source, tag)
    size = metadata.preprocessing.get("input_size") if config.get("fixed_input_size") else None

    stock_embedding = getattr(stock, "pos_embed", None)
    embedding = tensors.get("pos_embed")
    if isinstance(stock_embedding, Tensor) and embedding is not None and embedding.ndim == stock_embedding.ndim == 3:
        stock_size = tuple(published.get_config(source)["input_size"][1:])
        stock_token_count = stock_embedding.shape[1]
        # The grid gives the patch size, which in a hybrid or overlapping stem differs from the kernel size.
        patch_size = stock_size[0] // math.isqrt(stock_token_count * stock_size[0] // stock_size[1])
        if allow_changes and surgery.has_other_kernel(stock, tensors):
            patch_size = options["patch_size"] = tensors[f"{architectures.ends(stock)[0]}.weight"].shape[-1]
        if allow_changes and "fc_norm.weight" in tensors:
            options.setdefault("global_pool", "avg")
        token_count = embedding.shape[1]
        if not size or not 0 <= token_count - (size[0] // patch_size) * (size[1] // patch_size) <= MAX_PREFIX_TOKENS:
            is_stock_grid = token_count == stock_token_count and "patch_size" not in options
            size = stock_size if is_stock_grid else (math.isqrt(token_count) * patch_size,) * 2
    if size:
        options["img_size"] = size
    return options


def _compare_shapes(source: str, model: nn.Module, tensors: Mapping[str, Tensor]) -> Mismatch | None:
    expected = {key: value for key, value in model.state_dict().items() if not key.endswith("num_batches_tracked")}
    keys_by_kind = {
        "Missing": [key for key in expected if key not in tensors],
        "Extra": [key for key in tensors if key not in expected],
        "Of another shape": [
            f"{key} {tuple(tensors[key].shape)} for {tuple(value.shape)}"
            for key, value in expected.items()
            if key in tensors and tensors[key].shape != value.shape
        ],
    }
    message = f"The weights come nearest to {source}, but do not fit it."
    for kind, keys in keys_by_kind.items():
        if keys:
            omitted_count = len(keys) - MAX_LISTED_KEY_COUNT
            message += f" {kind}: {', '.join(keys[:MAX_LISTED_KEY_COUNT])}"
            message += f" and {omitted_count} more." if omitted_count > 0 else "."
    key_count = sum(map(len, keys_by_kind.values()))
    return Mismatch(key_count, message) if key_count else None

"""Fits that compute the same function, and the published normalizations that still tell them apart."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from . import published
from .fit import Fit, build_candidates
from .head_layouts import NONE
from .matching import find_saved_tag
from .weights import TORCHVISION


@torch.no_grad()
def group_equivalent_fits(matches: list[Fit]) -> list[list[Fit]]:
    """Group the fits whose outputs are equal on a random input."""
    if len(matches) == 1:
        return [matches]
    groups: list[tuple[object, Tensor, list[Fit]]] = []
    inputs: dict[str, Tensor] = {}  # By pooling, which may fix the input size.
    previous_backbone = None
    for fit, (_, backbone, head) in zip(matches, build_candidates(matches), strict=True):
        if backbone is not previous_backbone:
            previous_backbone = backbone
            shape = backbone.pretrained_cfg["input_size"]  # type: ignore[index]
            random_input = torch.randn(1, *shape, generator=torch.Generator().manual_seed(0))
            try:
                features = backbone(inputs.setdefault(f"{fit.stem} {fit.pooling}", random_input))
            except (RuntimeError, AssertionError):  # The architecture requires another input size.
                features = None
        output = torch.tensor(torch.nan) if features is None else head(features)
        # One input may saturate a head, so different activations count as equal only if one is provably redundant.
        activations = {slot: name for slot, name in zip(fit.head.slots, fit.activations, strict=True) if name != NONE}
        if activations.get(0) in ("relu", "leaky_relu") and features is not None and features.min() >= 0:
            del activations[0]
        signature = (activations, fit.stem, fit.pooling, output.shape)
        for other_signature, other, group in groups:
            if signature == other_signature and (output - other).norm() <= 1e-5 * other.norm():
                group.append(fit)
                break
        else:
            groups.append((signature, output, [fit]))
    return [group for _, _, group in groups]


def list_other_normalizations(group: Sequence[Fit]) -> list[Fit]:
    """Return a fit for each other mean and std that `group`'s architectures publish, unless its own are known."""
    first = group[0]
    is_known = first.is_tag_named or "mean" in first.metadata.preprocessing
    # For Inception v3, `transform_input` already covers timm's mean and std.
    if is_known or find_saved_tag(first.source, first.metadata) or "transform_input" in first.options:
        return []
    tagged_fits = [first]
    for fit in group:
        if not fit.source.startswith(TORCHVISION):  # torchvision's classifiers share one mean and std.
            tags = published.list_tags(fit.source)
            tagged_fits += [replace(fit, tag=tag, is_tag_named=True, is_alternative=True) for tag in tags]
    fit_by_normalization: dict[object, Fit] = {}
    for fit in tagged_fits:
        config = published.get_config(fit.source, fit.tag)
        fit_by_normalization.setdefault((tuple(config["mean"]), tuple(config["std"])), fit)
    return list(fit_by_normalization.values())[1:]

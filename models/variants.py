"""The variants of an architecture that take the same weights, because a state dict does not store the difference."""

import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from torch import nn

from . import architectures, head_layouts, surgery
from .fit import Fit
from .surgery import Stem

MAX_SMALL_IMAGE_SIZE = 64  # Up to this input size, people commonly reduce a stem's downsampling.

Choice = tuple[dict[str, Any], bool]  # The fields of `Fit` to replace, and whether that is an alternative.


def list_variants(fit: Fit, stock: nn.Module, module_paths: Sequence[str], details: Collection[str]) -> Iterator[Fit]:
    """Yield `fit` for each stem, pooling, `transform_input` value and head activation that `details` leaves open."""
    dimensions = [
        _list_stems(fit, stock, module_paths, details),
        _list_poolings(fit, stock, details),
        _list_input_transforms(fit),
        _list_activations(fit, details),
    ]
    for choices in itertools.product(*dimensions):
        fields = {name: value for changes, _ in choices for name, value in changes.items()}
        yield replace(fit, **fields, is_alternative=any(is_alternative for _, is_alternative in choices))


def _list_stems(fit: Fit, stock: nn.Module, module_paths: Sequence[str], details: Collection[str]) -> list[Choice]:
    if (convolution := surgery.get_stem_convolution(stock)) is None:
        return [({}, False)]
    stock_stride = convolution.stride[0]
    maxpool_path = surgery.find_stem_maxpool(stock)
    has_other_kernel = surgery.has_other_kernel(stock, fit.tensors)
    lacks_maxpool = architectures.ends(stock)[0] in module_paths and maxpool_path not in module_paths

    strides: Sequence[int | None] = [
        int(match[1]) for text in details if (match := re.fullmatch(r"stride([1-8])", text))
    ]
    if not strides:
        strides = sorted({1, stock_stride}) if has_other_kernel else [None]
    maxpools: Sequence[bool | None] = [detail == "maxpool" for detail in details if detail in ("maxpool", "no_maxpool")]
    if maxpool_path is None:
        maxpools = [None]
    elif not maxpools:
        maxpools = [False, True] if has_other_kernel or lacks_maxpool else [None]
    stems = [Stem(stride, has_maxpool) for stride in strides for has_maxpool in maxpools]
    choices: list[Choice] = [({"stem": stem}, False) for stem in stems]

    is_small = max(fit.metadata.preprocessing.get("input_size", [MAX_SMALL_IMAGE_SIZE + 1])) <= MAX_SMALL_IMAGE_SIZE
    if stems == [Stem()] and is_small and maxpool_path:
        choices += [({"stem": stem}, True) for stem in (Stem(None, False), Stem(1, False), Stem(1, True))]
    return choices


def _list_poolings(fit: Fit, stock: nn.Module, details: Collection[str]) -> list[Choice]:
    if not fit.head.matrices:
        return [({}, False)]
    width = fit.head.matrices[0].shape[1]
    poolings = surgery.list_poolings(stock, fit.head.stock_width, width)
    if width == fit.head.stock_width:
        poolings = [pooling for pooling in poolings if pooling in details]
    return [({"pooling": pooling}, False) for pooling in poolings or [""]]


def _list_input_transforms(fit: Fit) -> list[Choice]:
    if fit.source not in architectures.WITH_AUXILIARY_HEADS:
        return [({}, False)]
    # torchvision enables `transform_input` whenever it starts from its own weights.
    return [({"options": {**fit.options, "transform_input": value}}, False) for value in (True, False)]


def _list_activations(fit: Fit, details: Collection[str]) -> list[Choice]:
    for detail in details:
        if activations := head_layouts.parse_activations(fit.head, detail):
            return [({"activations": activations}, False)]
    assumes_dropout = fit.head.leading_module_count == 1  # In the slot before the first layer.
    return [
        ({"activations": activations}, assumes_dropout and activations[0] != head_layouts.NONE)
        for activations in head_layouts.list_activations(fit.head)
    ]

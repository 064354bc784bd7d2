"""Which architectures a checkpoint fits exactly."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from . import catalogue, head_layouts, published, survey
from .checkpoint import Checkpoint, State, read_checkpoint
from .equivalence import group_equivalent_fits, list_other_normalizations
from .fit import Fit
from .matching import Mismatch, fit_source
from .metadata import Metadata
from .weights import TORCHVISION


class AmbiguousCheckpoint(ValueError):
    """Several architectures take the weights, and compute differently."""


def fits(checkpoint: Checkpoint, architecture: str | None = None, include_alternatives: bool = False) -> list[Fit]:
    """Return one fit for each different computation that takes exactly these weights, the likeliest first.

    `include_alternatives` appends fits that only labeled images or the user can select, such as the mean and std of
    another published tag. The list is never empty: a `ValueError` describes the closest mismatch.
    """
    name, *details = (architecture or "").split("+")
    matches: list[Fit] = []
    mismatches: list[Mismatch] = []
    for part, state in checkpoint.states.items():
        for fit in _fit_state(checkpoint, state, name, details, mismatches):
            matches.append(replace(fit, part=part if len(checkpoint.states) > 1 else ""))
    if not matches:
        raise ValueError(
            min(mismatches).message if mismatches else
            "The weights are of no architecture in torchvision or timm. For one of your own, start the app with "
            "`--model file.py:function`."
        )  # fmt: skip

    selected = [fit for fit in matches if all(_has_detail(fit, detail) for detail in details)]
    if not selected:
        raise ValueError(f"`architecture={architecture!r}` does not fit the weights. These do: {_join_names(matches)}.")
    selected = [fit for fit in selected if fit.source == name] or selected
    selected = [fit for fit in selected if include_alternatives or not fit.is_alternative]
    selected.sort(key=lambda fit: fit.is_alternative)
    results = []
    for group in group_equivalent_fits(selected):
        fit = group[0]
        alternatives = list_other_normalizations(group)
        if alternatives:
            fit = replace(fit, other_normalization=f"{alternatives[0].source}.{alternatives[0].tag}")
        results += [fit, *alternatives] if include_alternatives else [fit]
    first_indices = {fit.backbone_key: index for index, fit in reversed(list(enumerate(results)))}
    return sorted(results, key=lambda fit: (fit.is_alternative, first_indices[fit.backbone_key]))


def list_candidates(
    path: str | os.PathLike[str], size: int | Sequence[int] | None = None
) -> tuple[list[Fit], str | None]:
    """Return all fits of the checkpoint at `path`, with alternatives, and the name of one that needs no question.

    `size` is the user's input size. A small one adds the stems with less downsampling.
    """
    checkpoint = read_checkpoint(path)
    if size is not None:
        input_size = (size, size) if isinstance(size, int) else (size[0], size[-1])
        preprocessing = {**checkpoint.metadata.preprocessing, "input_size": input_size}
        checkpoint = replace(checkpoint, metadata=replace(checkpoint.metadata, preprocessing=preprocessing))
    candidates = fits(checkpoint, include_alternatives=True)
    is_ambiguous = sum(not fit.is_alternative for fit in candidates) > 1
    return candidates, None if is_ambiguous else candidates[0].name


def get_only_fit(matches: Sequence[Fit]) -> Fit:
    if len(matches) > 1:
        hint = ""
        if any(len(fit.activations) > 1 for fit in matches):
            hint = " A suffix such as +none-relu names any activation for each gap between the head's layers."
        raise AmbiguousCheckpoint(
            f"The weights fit networks that compute differently.{hint} Give `architecture=`: {_join_names(matches)}."
        )
    return matches[0]


def _join_names(matches: Sequence[Fit]) -> str:
    return ", ".join(fit.name for fit in matches if not fit.is_alternative)


def _has_detail(fit: Fit, detail: str) -> bool:
    return detail in fit.details or head_layouts.parse_activations(fit.head, detail) == fit.activations


def _fit_state(
    checkpoint: Checkpoint, state: State, name: str, details: Collection[str], mismatches: list[Mismatch]
) -> list[Fit]:
    """Return the fits of the first group of sources that has any. Append the failed attempts to `mismatches`."""
    for sources in _list_source_groups(checkpoint, state, name):
        for allow_changes in (False, True):
            matches = []
            for source in sources:
                metadata = _select_metadata(checkpoint, state, source.partition(".")[0])
                result = fit_source(source, state, metadata, details, allow_changes)
                if isinstance(result, Mismatch):
                    mismatches.append(result)
                else:
                    is_listed, source_fits = result
                    matches += [(is_listed, replace(fit, is_tag_named="." in name)) for fit in source_fits]
            # A file that lists its modules rules out an architecture with others, such as a blur without weights.
            if matches:
                source_fits = [fit for is_listed, fit in matches if is_listed] or [fit for _, fit in matches]
                return sorted(source_fits, key=_has_unpublished_size)
    return []


def _list_source_groups(checkpoint: Checkpoint, state: State, name: str) -> Iterator[list[str]]:
    """Yield the architectures that `name` means; without it, those that the metadata names, then the survey's."""
    if name:
        if not (sources := _resolve_name(name)):
            raise ValueError(f"Neither torchvision nor timm has an architecture named {name!r}.")
        yield sources
        return
    for metadata in (checkpoint.metadata, checkpoint.sidecar):
        for saved_name in metadata.architectures:
            sources = _resolve_name(saved_name.partition(".")[0])
            timm_sources = [source for source in sources if not source.startswith(TORCHVISION)]
            if metadata.is_timm or "." in saved_name:
                yield timm_sources
            yield sources
    yield sorted(survey.candidates(state.tensors), key=_rank_source)


def _resolve_name(name: str) -> list[str]:
    import timm
    import torchvision

    architecture, _, tag = name.partition(".")
    bare_name = architecture.removeprefix(TORCHVISION)
    sources = []
    if bare_name in torchvision.models.list_models(torchvision.models):
        sources.append(TORCHVISION + bare_name)
    if timm.is_model(architecture):
        sources.append(architecture)
    if tag:  # `get_config` reports a tag that no source has.
        sources = [source for source in sources if tag in published.list_tags(source)] or sources[-1:]
    return [f"{source}.{tag}" if tag else source for source in sources]


def _rank_source(source: str) -> tuple[bool, bool, int]:
    return not source.startswith(TORCHVISION), source not in catalogue.CATALOGUE, len(source)


def _has_unpublished_size(fit: Fit) -> bool:
    size = fit.options.get("img_size")
    return size is not None and size != tuple(published.get_config(fit.source, fit.tag)["input_size"][1:])


def _select_metadata(checkpoint: Checkpoint, state: State, source: str) -> Metadata:
    """Merge a wrapper's buffers, the file's metadata and a config.json that names `source`, in order of priority."""
    metadata = checkpoint.metadata
    sidecar = checkpoint.sidecar
    if source.removeprefix(TORCHVISION) in (name.partition(".")[0] for name in sidecar.architectures):
        metadata = Metadata(
            f"{metadata.origin} and {sidecar.origin}" if metadata.preprocessing else sidecar.origin,
            sidecar.preprocessing | metadata.preprocessing,
            metadata.architectures + sidecar.architectures,
            metadata.is_timm or sidecar.is_timm,
            sidecar.model_options | metadata.model_options,
            metadata.class_names or sidecar.class_names,
        )
    if state.normalization:
        origin = "the checkpoint's normalization buffers"
        origin += f" and {metadata.origin}" if metadata.preprocessing else ""
        metadata = replace(metadata, origin=origin, preprocessing=metadata.preprocessing | state.normalization)
    return metadata

"""The state dicts, class names and metadata in a user's checkpoint."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from .checkpoint_files import QUANTIZED_MESSAGE, load_content
from .metadata import MEAN_KEY, STD_KEY, Metadata, read_metadata, read_sidecar_config
from .reparametrization import fold_reparametrizations

QUANTIZED_KEY = re.compile(r"_packed_params|(^|\.)zero_point$|fake_quant|activation_post_process")
RESNET_CHILD_NAMES = {0: "conv1", 1: "bn1", 4: "layer1", 5: "layer2", 6: "layer3", 7: "layer4"}
LOSS_OR_METRIC_KEY = re.compile(r"(^|[._])(loss(es)?|criteri(on|a)|metrics?|(class|pos)_weights?)([._\d]|$)", re.I)


@dataclass(frozen=True)
class State:
    """A state dict, without the buffers of losses, metrics and input normalization."""

    tensors: dict[str, Tensor]
    modules: tuple[str, ...]  # Paths of all modules in registration order; empty if the file does not list them.
    normalization: dict[str, tuple[float, ...]]  # "mean" and "std" of a normalizing wrapper, or empty.


@dataclass(frozen=True)
class Checkpoint:
    states: dict[str, State]  # By key path in the file, which may also hold an averaged copy.
    metadata: Metadata
    sidecar: Metadata  # From a timm config.json in the same directory, which may describe another file.


def read_checkpoint(path: str | os.PathLike[str]) -> Checkpoint:
    path = Path(path).expanduser()
    content = load_content(path)
    states = dict(_find_states(content, ""))
    if not states:
        raise ValueError("The file holds no state dict. Save one with torch.save(model.state_dict(), path).")
    max_tensor_count = max(len(state.tensors) for state in states.values())
    states = {part: state for part, state in states.items() if 2 * len(state.tensors) > max_tensor_count}
    feature_counts = {
        value.shape[1] for state in states.values() for value in state.tensors.values() if value.ndim == 2
    }
    return Checkpoint(states, read_metadata(content, feature_counts=feature_counts), read_sidecar_config(path))


def _find_states(content: Any, path: str, depth: int = 0) -> Iterator[tuple[str, State]]:
    if not isinstance(content, Mapping) or depth > 4 or "param_groups" in content:
        return
    if any(isinstance(key, str) and isinstance(value, Tensor) and value.ndim > 1 for key, value in content.items()):
        yield path, _create_state(content)
    for key, value in content.items():
        yield from _find_states(value, f"{path}/{key}".lstrip("/"), depth + 1)


def _create_state(content: Mapping[Any, Any]) -> State:
    entries = {_strip_compile_wrapper(key): value for key, value in content.items() if isinstance(key, str)}
    if any(_is_quantized(key, value) for key, value in entries.items()):
        raise ValueError(QUANTIZED_MESSAGE)
    tensors = {
        key: value
        for key, value in entries.items()
        if isinstance(value, Tensor) and not key.endswith("num_batches_tracked")
    }
    # A model may be wrapped in a module named after its loss, so a weight matrix rules out that whole key prefix.
    layer_roots = {key.partition(".")[0] for key, value in tensors.items() if value.ndim == 4}
    for key in list(tensors):
        root, _, rest = key.partition(".")
        if LOSS_OR_METRIC_KEY.search(rest if root in layer_roots else key):
            del tensors[key]
    normalization = _pop_normalization(tensors)
    modules = tuple(map(_strip_compile_wrapper, getattr(content, "_metadata", ())))
    tensors = _rename_cifar_resnet_keys(fold_reparametrizations(tensors))
    if renamed := _rename_sequential_resnet_keys(tensors):
        return State(renamed, (), normalization)
    return State(tensors, modules, normalization)


def _is_quantized(key: str, value: Any) -> bool:
    is_matrix = isinstance(value, Tensor) and value.ndim > 1
    return bool(QUANTIZED_KEY.search(key)) or (is_matrix and key.endswith("weight") and value.element_size() == 1)


def _pop_normalization(tensors: dict[str, Tensor]) -> dict[str, tuple[float, ...]]:
    """Remove the `mean` and `std` buffers of a normalizing wrapper from `tensors`, and return their values."""
    keys = {}
    for name, pattern in (("mean", MEAN_KEY), ("std", STD_KEY)):
        matches = [
            key
            for key, value in tensors.items()
            if pattern.fullmatch(key.rpartition(".")[2]) and value.numel() in (1, 3) and "target" not in key
        ]
        if len(matches) != 1:
            return {}
        keys[name] = matches[0]
    return {name: tuple(tensors.pop(key).flatten().tolist()) for name, key in keys.items()}


def _rename_cifar_resnet_keys(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The widely copied CIFAR ResNet has `shortcut` and `linear` for torchvision's `downsample` and `fc`."""
    if not any(key.endswith("layer2.0.shortcut.1.running_mean") for key in tensors):
        return tensors
    return {
        re.sub(r"\blinear(?=\.(weight|bias)$)", "fc", key.replace(".shortcut.", ".downsample.")): value
        for key, value in tensors.items()
    }


def _rename_sequential_resnet_keys(tensors: dict[str, Tensor]) -> dict[str, Tensor] | None:
    """Restore the names that `nn.Sequential(*resnet.children())` replaces by indices, if that is what was saved."""
    prefixes = [key.removesuffix("4.0.conv1.weight") for key in tensors if f".{key}".endswith(".4.0.conv1.weight")]
    if len(prefixes) != 1 or f"{prefixes[0]}1.running_mean" not in tensors:
        return None
    prefix = prefixes[0]
    matches = {key: re.fullmatch(rf"{re.escape(prefix)}(\d+)\.(.+)", key) for key in tensors}
    head_indices = {int(match[1]) for match in matches.values() if match} - RESNET_CHILD_NAMES.keys()

    def rename(match: re.Match[str]) -> str:
        index = int(match[1])
        head_name = "fc" if len(head_indices) == 1 else f"fc.{index - min(head_indices, default=0)}"
        return f"{prefix}{RESNET_CHILD_NAMES.get(index, head_name)}.{match[2]}"

    return {rename(match) if match else key: tensors[key] for key, match in matches.items()}


def _strip_compile_wrapper(key: str) -> str:
    return ".".join(part for part in key.split(".") if part != "_orig_mod")

"""Pruning, weight norm and spectral norm, which store a weight as several tensors."""

import re
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize


def fold_reparametrizations(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return `tensors` with each reparametrized weight replaced by the value that it has in evaluation mode."""
    remaining = {_get_hook_style_key(key): value for key, value in tensors.items()}
    keys = dict.fromkeys(remaining)
    folded = {}
    for key in keys:
        name, _, suffix = key.rpartition("_")
        if suffix == "orig" and f"{name}_mask" in remaining:
            folded[name] = remaining.pop(key) * remaining.pop(f"{name}_mask")
        elif suffix == "orig" and f"{name}_u" in remaining and f"{name}_v" in remaining:
            weight, left, right = (remaining.pop(f"{name}_{part}").float() for part in ("orig", "u", "v"))
            folded[name] = weight / (left @ weight.flatten(1) @ right)
        elif suffix == "g" and f"{name}_v" in remaining:
            magnitude, direction = (remaining.pop(f"{name}_{part}").float() for part in ("g", "v"))
            folded[name] = magnitude * direction / _compute_norm(direction, magnitude.shape)
        elif suffix == "orig":
            raise ValueError(
                f"{name} is stored through a parametrization other than pruning, weight norm or spectral norm. "
                "Call torch.nn.utils.parametrize.remove_parametrizations before saving the state dict."
            )
        elif key in remaining:
            folded[key] = remaining[key]
    return {key: value for key, value in folded.items() if key in remaining or key not in keys}


def reset_source_parameters(module: nn.Module) -> None:
    """Reinitialize the tensors from which `module` computes its weight; `reset_parameters` does not reach them."""
    if parametrize.is_parametrized(module, "weight"):
        module.weight = nn.init.normal_(torch.empty_like(module.weight), std=0.02)  # type: ignore[arg-type]
        return
    parameters = dict(module.named_parameters(recurse=False))
    if not isinstance(weight := vars(module).get("weight"), Tensor):  # `reset_parameters` has initialized it.
        return
    if "weight_orig" in parameters:
        parameters["weight_orig"].copy_(weight)
    elif "weight_g" in parameters:
        parameters["weight_v"].copy_(weight)
        parameters["weight_g"].copy_(_compute_norm(weight, parameters["weight_g"].shape))


def _get_hook_style_key(key: str) -> str:
    """Translate a key of `torch.nn.utils.parametrizations` to the key that the hook-based functions use."""
    suffixes = {"original": "orig", "original0": "g", "original1": "v", "0._u": "u", "0._v": "v"}
    match = re.fullmatch(r"(.*)parametrizations\.(\w+)\.(.+)", key)
    return f"{match[1]}{match[2]}_{suffixes[match[3]]}" if match and match[3] in suffixes else key


def _compute_norm(weight: Tensor, shape: torch.Size) -> Tensor:
    return weight.square().sum_to_size(shape).sqrt()

"""A private, frozen copy of a user's module, and the checks for modules that cannot be recorded."""

import copy
import inspect
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.overrides import TorchFunctionMode

HOOK_ATTRIBUTES = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


def copy_module(module: object, device: torch.device) -> nn.Module:
    """Return a float32 copy of `module` on `device`, in evaluation mode. A `torch.compile` wrapper is removed."""
    if not isinstance(module, nn.Module):
        raise ValueError(
            f"`module` is a {type(module).__name__}, not a torch.nn.Module. For a model's name or a checkpoint, pass "
            "`models.load(...)`. An ONNX model has no gradients: use the PyTorch module that it was exported from."
        )
    module = _unwrap_compiled(module)
    _validate_module(module)
    try:
        with _DetachOnCopy():
            copied = copy.deepcopy(module, _find_hook_owners(module))
        for parent in list(copied.modules()):
            for name, child in parent.named_children():
                setattr(parent, name, _unwrap_compiled(child))
        copied.eval()
        copied.requires_grad_(False)
        return copied.to(device, torch.float32)
    except (TypeError, NotImplementedError) as error:
        raise ValueError(f"The module cannot be copied to {device} in evaluation mode: {error}") from error


def find_config(module: nn.Module) -> tuple[nn.Module, dict[str, Any]]:
    """Return the module that has a `pretrained_cfg`, and that: `module` itself, or the one model that it wraps."""
    if config := getattr(module, "pretrained_cfg", None):
        return module, config
    children = module.children() if isinstance(module, nn.Module) else ()
    matches = [match for match in map(find_config, children) if match[1]]
    if not matches or any(config != matches[0][1] for _, config in matches):
        return module, {}
    # A wrapper may add a classifier or a normalization of its own.
    return matches[0][0], {**matches[0][1], "head": None, "is_inherited": True}


def _unwrap_compiled(module: nn.Module) -> nn.Module:
    return dict(module.named_children()).get("_orig_mod", module)


def _validate_module(module: nn.Module) -> None:
    for path, child in module.named_modules():
        subject = f"The submodule `{path}`" if path else "The module"
        if isinstance(child, torch.jit.ScriptModule):
            raise ValueError(
                f"{subject} is TorchScript, whose operations cannot be recorded. "
                "Pass the nn.Module that it was scripted or traced from."
            )
        if isinstance(child, fx.GraphModule) and any(
            getattr(node.target, "namespace", None) == "aten" for node in child.graph.nodes
        ):
            raise ValueError(
                f"{subject} is a torch.export program, whose layers are not recognizable. "
                "Pass the nn.Module that it was exported from."
            )
        package = type(child).__module__.split(".")
        if package[:2] == ["torch", "ao"] and "quantized" in package and not isinstance(child, _FLOAT_STUBS):
            raise ValueError(
                f"{subject} is quantized, and integer kernels have no gradients. Pass the float model instead."
            )
    required = [
        name
        for name, parameter in inspect.signature(module.forward).parameters.items()
        if parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    if len(required) > 1:
        raise ValueError(
            f"`forward` requires {len(required)} inputs ({', '.join(required)}), and only the image can be supplied. "
            "Wrap the module in one whose `forward` supplies the others."
        )


# A model that is only prepared for quantization holds these, and computes in float.
_FLOAT_STUBS = (torch.ao.nn.quantized.FloatFunctional, torch.ao.nn.quantized.FXFloatFunctional)


def _find_hook_owners(module: nn.Module) -> dict[int, Any]:
    """Return a `deepcopy` memo that shares the objects whose methods are hooks. They may hold files or locks."""
    owners = [
        getattr(hook, "__self__", None)
        for child in module.modules()
        for attribute in HOOK_ATTRIBUTES
        for hook in getattr(child, attribute).values()
    ]
    return {id(owner): owner for owner in owners if owner is not None and not isinstance(owner, nn.Module)}


class _DetachOnCopy(TorchFunctionMode):
    """Lets `deepcopy` copy non-leaf tensors, which weight norm, pruning and stored activations leave on a module."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **(kwargs or {}))

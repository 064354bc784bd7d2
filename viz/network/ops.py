"""One spelling and one kind for each operation that the rest of the package needs to recognise."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

Call = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]

# Everything after the input becomes a keyword, so that rewrites read `node.kwargs["stride"]`.
KEYWORDS: dict[str, dict[str, Any]] = {
    "conv2d": {"weight": None, "bias": None, "stride": 1, "padding": 0, "dilation": 1, "groups": 1},
    "linear": {"weight": None, "bias": None},
    "batch_norm": {
        "running_mean": None, "running_var": None, "weight": None, "bias": None,
        "training": False, "momentum": 0.1, "eps": 1e-5,
    },
    "max_pool2d": {"kernel_size": None, "stride": None, "padding": 0, "dilation": 1, "ceil_mode": False},
    "avg_pool2d": {
        "kernel_size": None, "stride": None, "padding": 0,
        "ceil_mode": False, "count_include_pad": True, "divisor_override": None,
    },
    "pad": {"pad": None, "mode": "constant", "value": None},
    "cat": {"dim": 0},
}  # fmt: skip

KINDS = {
    "convolution": "conv2d",
    "linear": "linear",
    "attention": "scaled_dot_product_attention multi_head_attention_forward",
    "normalisation": "batch_norm layer_norm rms_norm group_norm instance_norm local_response_norm",
    "activation": "relu relu6 leaky_relu prelu elu gelu silu mish hardswish hardsigmoid hardtanh sigmoid tanh",
    "pooling": "max_pool2d avg_pool2d adaptive_avg_pool2d adaptive_max_pool2d mean",
    "merge": "add sub mul div cat",
}
LEARNED_KINDS = ("convolution", "linear", "attention", "normalisation")
_KIND_OF = {op: kind for kind, ops in KINDS.items() for op in ops.split()}


def kind(op: str) -> str:
    return _KIND_OF.get(op, "other")


def op_name(func: Callable[..., Any]) -> str:
    """`torch.relu`, `F.relu` and `Tensor.relu_` are all "relu"; the getter of `Tensor.shape` is "shape"."""
    name = getattr(func, "__name__", "call")
    if name == "__get__":
        name = func.__self__.__name__  # type: ignore[attr-defined]
    return name.strip("_")


def pair(value: Any) -> tuple[int, int]:
    """A size that torch accepts as one number or two."""
    return (value, value) if isinstance(value, int) else (value[0], value[-1])


def canonical(func: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], in_place: bool) -> Call:
    """An equal call that overwrites nothing and takes any memory layout."""
    op = op_name(func)
    kwargs = {key: value for key, value in kwargs.items() if key not in ("inplace", "out")}
    if not args and "input" in kwargs:
        args = (kwargs.pop("input"),)
    limits = (*args[1:3], *(value for value in kwargs.values() if value is not None))
    if op in ("hardtanh", "clamp", "clamp_min") and "max" not in kwargs and all(map(_is_number, limits)):
        op = {(0,): "relu" if op != "hardtanh" else op, (0, 6): "relu6"}.get(limits, op)
    if op in ("relu", "relu6"):
        return torch.relu if op == "relu" else F.relu6, args[:1], {}
    if op in ("concat", "concatenate") and "axis" not in kwargs:
        func, op = torch.cat, "cat"
    if op == "view" and not isinstance(args[-1], torch.dtype):
        return Tensor.reshape, args, kwargs
    if op in KEYWORDS and args:
        return func, args[:1], KEYWORDS[op] | dict(zip(KEYWORDS[op], args[1:], strict=False)) | kwargs
    if in_place and func.__name__.endswith("_"):
        twin = getattr(Tensor, op, None) or getattr(F, op, None)
        return (twin, args, kwargs) if twin else (on_copy, (func, *args), kwargs)
    return func, args, kwargs


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float)


def on_copy(func: Callable[..., Any], tensor: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """An in-place operation with no out-of-place twin, such as `x[:, 0] = 1`."""
    tensor = tensor.clone()
    func(tensor, *args, **kwargs)
    return tensor

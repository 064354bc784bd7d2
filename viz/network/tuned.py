"""Rewrites that make a cut faster and leave its values alone, up to rounding."""

from dataclasses import dataclass

import torch
from torch import Tensor, fx
from torch.nn.utils.fusion import fuse_conv_bn_weights

from . import ops, winograd
from .cut import Rewrite
from .kernel_selection import get_kernel_selection


def tuning(device: torch.device, half: bool = True) -> tuple[Rewrite, ...]:
    """The rewrites that pay on `device`. Without `half` they keep to float32, as gradients that are shown must."""
    if device.type == "cuda" and half:  # float16 has three more bits than bfloat16, which saves L-BFGS steps
        return fold_batch_norm, channels_last, Halved(torch.float16)
    if device.type == "cpu" and get_kernel_selection().winograd:
        return fold_batch_norm, fewer_multiplications, channels_last
    if device.type == "cpu":
        return fold_batch_norm, channels_last
    return (fold_batch_norm,)


def descent_tunings(device: torch.device) -> list[tuple[Rewrite, ...]]:
    """For gradients that only steer an optimiser, the fastest first. bfloat16 is too coarse for anything else."""
    fastest = tuning(device)
    if device.type == "cpu" and get_kernel_selection().bfloat16:
        fastest = (fold_batch_norm, channels_last, Halved(torch.bfloat16))
    return list(dict.fromkeys([fastest, tuning(device, half=False)]))


def fold_batch_norm(graph: fx.Graph) -> None:
    for norm in nodes_of(graph, "batch_norm"):
        conv = norm.all_input_nodes[0]
        if conv.meta["op"] == "conv2d" and len(conv.users) == 1 and not norm.kwargs["training"]:
            statistics = (norm.kwargs[key] for key in ("running_mean", "running_var", "eps", "weight", "bias"))
            weight, bias = fuse_conv_bn_weights(conv.kwargs["weight"], conv.kwargs["bias"], *statistics)  # type: ignore[arg-type]
            conv.kwargs = {**conv.kwargs, "weight": weight, "bias": bias}
            norm.replace_all_uses_with(conv)
            graph.erase_node(norm)


def channels_last(graph: fx.Graph) -> None:
    _convert_input(graph, memory_format=torch.channels_last)
    for conv in nodes_of(graph, "conv2d"):
        weight = conv.kwargs["weight"]
        if isinstance(weight, Tensor) and not isinstance(conv.target, winograd.WinogradConv):
            conv.update_kwarg("weight", weight.contiguous(memory_format=torch.channels_last))


@dataclass(frozen=True)
class Halved:
    """Weights and activations in 16 bits. Pixels and their normalisation stay float32."""

    dtype: torch.dtype

    def __call__(self, graph: fx.Graph) -> None:
        def halved(value: fx.node.Argument) -> fx.node.Argument:
            return value.to(self.dtype) if isinstance(value, Tensor) and value.is_floating_point() else value

        for node in graph.nodes:
            node.args, node.kwargs = fx.node.map_aggregate((node.args, node.kwargs), halved)
        _convert_input(graph, dtype=self.dtype)


def fewer_multiplications(graph: fx.Graph) -> None:
    for conv in nodes_of(graph, "conv2d"):
        weight, _, stride, padding, dilation, groups = (conv.kwargs[key] for key in ops.KEYWORDS["conv2d"])
        if (
            isinstance(weight, Tensor)
            and weight.shape[2:] == (3, 3)
            and min(weight.shape[:2]) >= winograd.MIN_CHANNELS
            and (ops.pair(stride), ops.pair(dilation), groups) == ((1, 1), (1, 1), 1)
            and ops.pair(padding) in ((0, 0), (1, 1))
        ):
            conv.target = winograd.shared(weight)


def nodes_of(graph: fx.Graph, op: str) -> list[fx.Node]:
    return [node for node in graph.nodes if node.meta["op"] == op]


def _convert_input(graph: fx.Graph, **options: torch.dtype | torch.memory_format) -> None:
    for normalised in nodes_of(graph, "normalise"):
        with graph.inserting_after(normalised):
            converted = graph.create_node("call_function", Tensor.to, (normalised,), dict(options), "convert")
        converted.meta["op"] = "convert"
        normalised.replace_all_uses_with(converted, lambda user: user is not converted)  # noqa: B023

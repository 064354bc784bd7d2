"""What one operation costs. As in torchvision's figures, only products of matrices and convolutions count."""

import math
from typing import Any

from torch import Tensor, fx, nn


def parameters(node: fx.Node, counted: set[int]) -> int:
    """Those that no earlier operation used, which are added to `counted`."""
    arguments: list[Any] = []
    for part in (node, *(source for source in node.all_input_nodes if source.meta["shape"] is None)):
        fx.node.map_aggregate((part.args, part.kwargs), arguments.append)
    bases = (a if a._base is None else a._base for a in arguments if isinstance(a, Tensor))  # a class token is a view
    new = {id(base): base.numel() for base in bases if isinstance(base, nn.Parameter) and id(base) not in counted}
    counted.update(new)
    return sum(new.values())


def multiply_adds(node: fx.Node) -> int:
    op, shape = node.meta["op"], node.meta["shape"]
    if op in ("conv2d", "linear"):
        return math.prod(shape) * math.prod(_shape(node.kwargs["weight"])[1:])
    if op in ("matmul", "bmm", "mm"):
        return math.prod(shape) * _shape(node.args[0])[-1]
    if op == "scaled_dot_product_attention" and len(node.args) > 1:
        query, key = map(_shape, node.args[:2])
        return (math.prod(query) + math.prod(shape)) * key[-2]
    if op == "part" and node.args[1] == 0 and node.all_input_nodes[0].meta["op"] == "multi_head_attention_forward":
        return math.prod(shape) * (4 * shape[-1] + 2 * shape[0])  # four projections and two products, for (T, N, C)
    return 0


def _shape(value: Any) -> tuple[int, ...]:
    return tuple(value.meta["shape"] if isinstance(value, fx.Node) else value.shape)

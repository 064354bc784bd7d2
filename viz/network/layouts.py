"""Which values are maps of the picture, and where their channels lie. Every map is handed out as (N, C, h, w)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, fx

from . import ops

SPATIAL = {
    "normalise", "conv2d", "conv_transpose2d", "batch_norm", "group_norm", "instance_norm", "interpolate",
    "max_pool2d", "avg_pool2d", "adaptive_avg_pool2d", "adaptive_max_pool2d",
}  # fmt: skip
ON_LAST_AXIS = {"linear", "layer_norm", "rms_norm"}
REARRANGING = {"permute", "transpose", "movedim", "view", "reshape", "flatten", "unflatten", "matmul", "einsum"}


@dataclass(frozen=True)
class Planes:
    """(N, C, h, w), as convolutions have it."""

    channel_axis = 1


@dataclass(frozen=True)
class ChannelsLast:
    """(N, h, w, C), as ConvNeXt and Swin have it."""

    channel_axis = -1

    def to_map(self, value: Tensor, images: Tensor) -> Tensor:
        return value.permute(0, 3, 1, 2)

    def from_map(self, maps: Tensor, value: Tensor) -> Tensor:
        return maps.permute(0, 2, 3, 1)


@dataclass(frozen=True)
class Tokens:
    """(N, tokens, C): patches in reading order, with `before` and `after` others such as a class token."""

    grid_size: tuple[int, int]  # (rows, columns), for an image of `input_size`
    input_size: tuple[int, int]
    before: int = 0
    after: int = 0
    sequence_first: bool = False  # (tokens, N, C), the default of nn.MultiheadAttention
    channel_axis = -1

    def to_map(self, value: Tensor, images: Tensor) -> Tensor:
        value = self._swap_batch_axis(value)
        patches = value[:, self.before : value.shape[1] - self.after]
        for rounded in (math.floor, math.ceil):  # what is left over is dropped, or padded to a whole patch
            rows, columns = (
                rounded(images.shape[2 + axis] * self.grid_size[axis] / self.input_size[axis]) for axis in (0, 1)
            )
            if rows * columns == patches.shape[1]:
                return patches.unflatten(1, (rows, columns)).permute(0, 3, 1, 2)
        raise RuntimeError(f"{patches.shape[1]} tokens do not make a grid over it")

    def from_map(self, maps: Tensor, value: Tensor) -> Tensor:
        value = self._swap_batch_axis(value)
        parts = [value[:, : self.before], maps.flatten(2).mT, value[:, value.shape[1] - self.after :]]
        return self._swap_batch_axis(torch.cat(parts, 1))

    def _swap_batch_axis(self, value: Tensor) -> Tensor:
        return value.transpose(0, 1) if self.sequence_first else value


Layout = Planes | ChannelsLast | Tokens


def layouts(graph: fx.Graph, input_size: tuple[int, int]) -> dict[fx.Node, Layout]:
    """For a recording of one image. What is left out is a vector, or cut up for attention."""
    found: dict[fx.Node, Layout] = {}
    grids: dict[int, Tokens] = {}  # by the number of tokens
    for node in graph.nodes:
        shape: Any = node.meta["shape"] or ()
        layout: Layout | None = None
        if len(shape) == 4 and shape[0] == 1:
            layout = _of_four_axes(node, found, input_size)
        elif len(shape) == 3 and 1 in shape[:2]:
            layout = _of_tokens(node, found, grids, input_size)
        if isinstance(layout, Tokens):
            found[node] = grids[shape[0] * shape[1]] = replace(layout, sequence_first=shape[0] > 1)
        elif layout is not None:
            found[node] = layout
            _, rows, columns = map_shape(shape, layout)
            if node.meta["op"] != "normalise" and rows * columns > 1:
                grids.setdefault(rows * columns, Tokens((rows, columns), input_size))
    return found


def map_shape(shape: tuple[int, ...], layout: Layout | None) -> tuple[int, ...]:
    """Without the batch."""
    if isinstance(layout, Tokens):
        return shape[2], *layout.grid_size
    return (shape[3], *shape[1:3]) if isinstance(layout, ChannelsLast) else shape[1:]


@dataclass(frozen=True)
class AsMaps:
    """A rewrite that turns a cut's outputs into maps. Later layers read those maps, so gradients reach them."""

    by_key: Mapping[str, Layout | None]

    def __call__(self, graph: fx.Graph) -> None:
        output, images = graph.output_node(), next(iter(graph.nodes))
        for node in output.all_input_nodes:
            layout = self.by_key.get(node.meta["key"])
            if isinstance(layout, ChannelsLast | Tokens):
                later = [user for user in node.users if user is not output]
                maps = _insert(graph, node, layout.to_map, (node, images))
                output.replace_input_with(node, maps)
                restored = _insert(graph, maps, layout.from_map, (maps, node)) if later else maps
                for user in later:
                    user.replace_input_with(node, restored)


def _insert(graph: fx.Graph, after: fx.Node, function: Any, args: tuple[fx.Node, ...]) -> fx.Node:
    with graph.inserting_after(after):
        node = graph.create_node("call_function", function, args, {}, function.__name__)
    node.meta["op"] = function.__name__
    return node


def _of_four_axes(node: fx.Node, found: Mapping[fx.Node, Layout], input_size: tuple[int, int]) -> Layout | None:
    op, shape = node.meta["op"], node.meta["shape"]
    inherited = next((found[s] for s in node.all_input_nodes if s in found and len(s.meta["shape"]) == 4), None)
    if op in SPATIAL or any(user.meta["op"] in SPATIAL - {"normalise"} for user in node.users):
        return Planes()
    if op == "permute" and inherited:
        order = node.kwargs.get("dims") or (node.args[1:] if len(node.args) > 2 else node.args[1])
        turns: dict[Any, Layout] = {(Planes(), 0, 2, 3, 1): ChannelsLast(), (ChannelsLast(), 0, 3, 1, 2): Planes()}
        return turns.get((inherited, *order))  # type: ignore[misc]
    if op in REARRANGING:
        return inherited if shape == node.all_input_nodes[0].meta["shape"] and op in ("view", "reshape") else None
    has_input_aspect_ratio = shape[1] * input_size[1] == shape[2] * input_size[0]
    return inherited or (ChannelsLast() if op in ON_LAST_AXIS and has_input_aspect_ratio else None)


def _of_tokens(
    node: fx.Node, found: Mapping[fx.Node, Layout], grids: Mapping[int, Tokens], input_size: tuple[int, int]
) -> Layout | None:
    op, shape = node.meta["op"], node.meta["shape"]
    token_axis = 0 if shape[0] > 1 else 1
    count = shape[token_axis]
    if op == "cat" and node.kwargs["dim"] in (token_axis, token_axis - 3):
        parts: Any = node.args[0]
        lengths = [(part.meta["shape"] if isinstance(part, fx.Node) else part.shape)[token_axis] for part in parts]
        at = lengths.index(max(lengths))
        if isinstance(parts[at], fx.Node) and (grid := grids.get(lengths[at])):
            return replace(grid, before=grid.before + sum(lengths[:at]), after=grid.after + sum(lengths[at + 1 :]))
    if op in ON_LAST_AXIS and not grids and count > 1:  # patches that were cut out without a convolution
        height, width = input_size
        patch_size = max(1, math.isqrt(height * width // count))
        if patch_size**2 * count == height * width and height % patch_size == width % patch_size == 0:
            return Tokens((height // patch_size, width // patch_size), input_size)
    if op in ON_LAST_AXIS or op == "add":
        return grids.get(count)
    alike = [found[s] for s in node.all_input_nodes if s in found and s.meta["shape"][:2] == shape[:2]]
    kept = op not in REARRANGING and (ops.kind(op) in ("activation", "merge") or op in ("clone", "contiguous"))
    return alike[0] if alike and kept and isinstance(alike[0], Tokens) else None

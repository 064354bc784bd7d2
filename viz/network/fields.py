"""Receptive fields: which pixels can reach a unit."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from torch import fx

from . import ops
from .layouts import ON_LAST_AXIS, ChannelsLast, Layout

POINTWISE = {"normalise", "convert", "batch_norm", "local_response_norm", "clone", "contiguous", "clamp", "neg", "abs"}


@dataclass(frozen=True)
class Span:
    """Along one axis, unit `i` sees pixels from `start + i * stride`, `size` of them (some may be padding)."""

    start: int = 0
    size: int = 1
    stride: int = 1

    def through(self, kernel: int, stride: int, padding: int) -> "Span":
        return Span(self.start - padding * self.stride, self.size + (kernel - 1) * self.stride, self.stride * stride)

    def centre(self, index: int) -> float:
        return self.start + index * self.stride + self.size / 2

    def pixels(self, index: int, length: int) -> tuple[int, int]:
        """The first pixel and the one past the last, within a picture `length` long."""
        first = self.start + index * self.stride
        return min(max(first, 0), length), max(min(first + self.size, length), 0)


Field = tuple[Span, Span]  # vertical, horizontal


def receptive_fields(graph: fx.Graph, layouts: Mapping[fx.Node, Layout]) -> dict[fx.Node, Field | None]:
    """The field of every node; None from the first operation that is not known to be local."""
    fields: dict[fx.Node, Field | None] = {}
    for node in graph.nodes:
        inputs = [fields[source] for source in node.all_input_nodes]
        local = [field for field in inputs if field is not None]
        across_channels = node.meta["op"] in ON_LAST_AXIS and layouts.get(node) == ChannelsLast()
        in_place = across_channels or (node.meta["op"] == "permute" and node in layouts) or _picks_channels(node)
        if node.op == "placeholder":
            fields[node] = (Span(), Span())
        elif len(local) < len(inputs) or (window := [(1, 1, 0)] * 2 if in_place else window_of(node)) is None:
            fields[node] = None
        else:
            rows, columns = (_union([field[axis] for field in local]) for axis in (0, 1))
            fields[node] = (rows.through(*window[0]), columns.through(*window[1])) if rows and columns else None
    return fields


def window_of(node: fx.Node) -> list[tuple[int, int, int]] | None:
    """(kernel, stride, padding) for each axis of a local operation, else None."""
    op = node.meta["op"]
    options: dict[str, Any] = node.kwargs
    if op in ("conv2d", "max_pool2d", "avg_pool2d"):
        kernel = ops.pair(options["weight"].shape[2:] if op == "conv2d" else options["kernel_size"])
        reach = [d * (k - 1) + 1 for k, d in zip(kernel, ops.pair(options.get("dilation", 1)), strict=True)]
        named = {"valid": 0, "same": [(k - 1) // 2 for k in reach]}
        padding = named[options["padding"]] if isinstance(options["padding"], str) else options["padding"]
        return list(zip(reach, ops.pair(options["stride"] or kernel), ops.pair(padding), strict=True))
    if op == "pad" and options["mode"] == "constant":
        left, _, top, *_ = list(options["pad"]) + [0, 0]  # noqa: RUF005 (mypy cannot unpack the other form)
        return [(1, 1, top), (1, 1, left)]
    if op == "cat" and options.get("dim") not in (1, -3):
        return None
    if op in POINTWISE or ops.kind(op) in ("activation", "merge"):
        return [(1, 1, 0)] * 2
    return None


def _picks_channels(node: fx.Node) -> bool:
    """`x[:, 0].unsqueeze(1)`, as GoogLeNet writes it."""
    if node.meta["op"] == "unsqueeze":
        return node.args[1:] == (1,)
    picks = node.meta["op"] == "getitem" and isinstance(node.args[1], tuple) and len(node.args[1]) == 2
    return picks and node.meta["shape"][-2:] == node.all_input_nodes[0].meta["shape"][-2:]


def _union(spans: list[Span]) -> Span | None:
    if len({span.stride for span in spans}) != 1:
        return None
    start = min(span.start for span in spans)
    return Span(start, max(span.start + span.size for span in spans) - start, spans[0].stride)

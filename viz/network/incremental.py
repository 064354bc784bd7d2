"""Runs a network on pictures that differ from a known one in a patch, recomputing only what the patch can reach.

The idea is that of Nakandala et al. (Krypton, 2019). A value is carried as a patch over the known picture's value
for as long as operations are local and the patch is smaller than the map; from there on it is an ordinary tensor.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx

from .cut import Rewrite, call
from .fields import window_of
from .network import Network

Size = tuple[int, int]


class IndexCache:
    """Index tensors on the device, by the geometry that determines them.

    CUDA graph capture forbids host-to-device copies, so a captured pass reads the indices that an eager pass stored.
    """

    def __init__(self) -> None:
        self._indices: dict[str, Tensor] = {}

    def get_or_create(self, create: Callable[[], Tensor], *geometry: object) -> Tensor:
        key = repr([part.tolist() if isinstance(part, Tensor) else part for part in geometry])
        if key not in self._indices:
            self._indices[key] = create()
        return self._indices[key]


@dataclass(frozen=True)
class _Patch:
    values: Tensor  # (N, C, h, w)
    corners: Tensor  # (2, N) on the CPU: where each one's top left lies in the map
    reached: Tensor  # (2, 2, N): the first row and column that may differ from the known map, and those past the last


class Incremental:
    """Use it from one thread at a time."""

    @torch.no_grad()
    def __init__(self, net: Network, image: Tensor, layer: str, rewrites: tuple[Rewrite, ...]) -> None:
        self._cut_for = lambda count: net.cut([layer], (count, *image.shape), rewrites)
        self._layer = layer
        self._known: dict[str, Any] = {}  # by the node's name, which is the same at every batch size

        def remembered(node: fx.Node, values: dict[fx.Node, Any]) -> Any:
            value = self._known[node.name] = call(node, values)
            return value

        cut = self._cut_for(1)
        self._known[next(iter(cut.graph.nodes)).name] = image[None]
        self.output: Tensor = cut(image[None], remembered)[layer]
        self._tables: dict[str, Tensor] = {}

    @torch.no_grad()
    def __call__(self, patches: Tensor, corners: Tensor, indices: IndexCache) -> Tensor:
        """The layer's values with each of `patches` (N, C, h, w) laid on the picture at its corner (2, N)."""
        self._indices = indices
        cut = self._cut_for(len(patches))
        reached = torch.stack([corners, corners + torch.tensor(patches.shape[2:])[:, None]])
        result = cut(_Patch(patches, corners, reached), self._apply)[self._layer]
        return self._whole(cut.graph.output_node().all_input_nodes[0], result)

    def _apply(self, node: fx.Node, values: dict[fx.Node, Any]) -> Any:
        inputs = {source: values[source] for source in node.all_input_nodes}
        if all(isinstance(value, _Patch) for value in inputs.values()) and (window := self._window(node)):
            patch = self._local(node, window, inputs)
            if patch is not None:
                return patch
        return call(node, {source: self._whole(source, value) for source, value in inputs.items()})

    def _window(self, node: fx.Node) -> list[tuple[int, int, int]] | None:
        """Like `window_of`, but only where cutting out a patch leaves the operation as it is."""
        constants: list[Any] = []
        fx.node.map_aggregate((node.args, node.kwargs), constants.append)
        op, options = node.meta["op"], node.kwargs
        if op not in ("conv2d", "batch_norm", "prelu") and any(
            isinstance(value, Tensor) and value.shape[-2:].numel() > 1 for value in constants
        ):
            return None  # such as a position embedding
        if op == "avg_pool2d" and (options["ceil_mode"] or not options["count_include_pad"]):
            return None  # its divisor changes at the border
        sizes = {self._known[source.name].shape[2:] for source in node.all_input_nodes}
        return window_of(node) if len(sizes) == 1 else None

    def _local(self, node: fx.Node, window: list[tuple[int, int, int]], inputs: dict[fx.Node, _Patch]) -> _Patch | None:
        patches = list(inputs.values())
        if len(patches) == 1 and window == [(1, 1, 0)] * 2 and node.meta["op"] != "pad":
            values = call(node, {source: patch.values for source, patch in inputs.items()})
            return _Patch(values, patches[0].corners, patches[0].reached)

        kernel, stride, padding = torch.tensor(window).T[..., None]
        extent = torch.tensor(self._known[node.name].shape[2:])[:, None]
        reached = torch.stack([patch.reached for patch in patches])
        first = ((reached[:, 0].amin(0) + padding - kernel) // stride + 1).clamp(min=0)
        end = torch.minimum((reached[:, 1].amax(0) - 1 + padding) // stride + 1, extent)
        size = (end - first).amax(1, keepdim=True).clamp(min=1)
        if (size >= extent).all():
            return None
        corners = torch.minimum(first, extent - size)

        # The operation runs without padding, on a cut-out that includes it.
        height, width = ((size - 1) * stride + kernel).flatten().tolist()
        outside = -torch.inf if node.meta["op"] == "max_pool2d" else node.kwargs.get("value") or 0
        regions = {
            source: self._region(source, patch, corners * stride - padding, (height, width), outside)  # type: ignore[arg-type]
            for source, patch in inputs.items()
        }
        unpadded = {"padding": 0} if "padding" in node.kwargs else {}
        values = regions[node.all_input_nodes[0]] if node.meta["op"] == "pad" else call(node, regions, **unpadded)
        return _Patch(values, corners, torch.stack([first, end]))

    def _whole(self, node: fx.Node, value: Any) -> Any:
        if not isinstance(value, _Patch):
            return value
        return self._region(node, value, torch.zeros_like(value.corners), self._known[node.name].shape[2:], 0)

    def _region(self, node: fx.Node, patch: _Patch, corners: Tensor, size: Size, outside: float) -> Tensor:
        """Parts of the patched maps, gathered at once from a table of pixels: padding, known map, patches."""
        count, channels, height, width = patch.values.shape
        if (height, width) == size and torch.equal(corners, patch.corners):
            return patch.values
        known = self._known[node.name]
        first_patch = 1 + known[0, 0].numel()
        needed = first_patch + count * height * width
        table = self._tables.get(node.name)
        if table is None or len(table) < needed:
            table = self._tables[node.name] = known.new_empty(needed, channels)
            table[1:first_patch] = known[0].flatten(1).T
        table[0].fill_(outside)
        table[first_patch:needed].view(count, height, width, channels).copy_(patch.values.permute(0, 2, 3, 1))

        def compute_rows() -> Tensor:
            origins = torch.stack([corners, patch.corners]).to(known.device)
            (top, left), (patch_top, patch_left) = origins[..., None, None]
            y = top + torch.arange(size[0], device=known.device)[:, None]
            x = left + torch.arange(size[1], device=known.device)
            own = first_patch + torch.arange(count, device=known.device)[:, None, None] * height * width
            rows = _numbered(y, x, known.shape[2:], 1, 0)
            return _numbered(y - patch_top, x - patch_left, (height, width), own, rows).flatten()

        rows = self._indices.get_or_create(compute_rows, corners, patch.corners, size, known.shape[2:], height, width)
        return table.index_select(0, rows).view(count, *size, channels).permute(0, 3, 1, 2)


def _numbered(y: Tensor, x: Tensor, size: Size, first: Tensor | int, otherwise: Tensor | int) -> Tensor:
    inside = ((y >= 0) & (y < size[0])) & ((x >= 0) & (x < size[1]))
    return torch.where(inside, first + y * size[1] + x, otherwise)

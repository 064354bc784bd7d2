"""A sub-network: the part of a recording that leads to some layers, as a function."""

import hashlib
from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor, fx
from torch.fx.node import map_aggregate, map_arg

Rewrite = Callable[[fx.Graph], None]


def call(node: fx.Node, values: Mapping[fx.Node, Any], **changes: Any) -> Any:
    """Run one operation on the `values` of its inputs, with `changes` to its keywords."""
    args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
    return node.target(*args, **{**kwargs, **changes})  # type: ignore[operator]


class Cut:
    """Maps a batch of images to `{name: activations}`. It holds no state, so threads may share it."""

    def __init__(self, graph: fx.Graph, outputs: Mapping[str, fx.Node], rewrites: tuple[Rewrite, ...] = ()) -> None:
        self.graph = _pruned(graph, outputs)
        for rewrite in rewrites:
            rewrite(self.graph)
        # A value is dropped after its last use, so that memory holds a few layers and not all of them.
        last_user = {used: node for node in self.graph.nodes for used in node.all_input_nodes}
        self._steps = [
            (node, [used for used in node.all_input_nodes if last_user[used] is node]) for node in self.graph.nodes
        ]

    def __call__(self, images: Any, apply: Callable[[fx.Node, dict[fx.Node, Any]], Any] = call) -> dict[str, Tensor]:
        values: dict[fx.Node, Any] = {self._steps[0][0]: images}
        for node, finished in self._steps[1:-1]:
            values[node] = apply(node, values)
            for used in finished:
                del values[used]
        return {name: values[node] for name, node in self._steps[-1][0].args[0].items()}

    def digest(self) -> str:
        """Equal for cuts with the same operations and weights, in any process."""
        state = hashlib.sha256()

        def absorb(value: Any) -> Any:
            if not isinstance(value, Tensor):
                return getattr(value, "__name__", value)
            state.update(value.detach().cpu().contiguous().numpy().data)
            return tuple(value.shape)

        for node in self.graph.nodes:
            state.update(repr((node.name, map_aggregate((node.args, node.kwargs), absorb))).encode())
        return state.hexdigest()


def _pruned(graph: fx.Graph, outputs: Mapping[str, fx.Node]) -> fx.Graph:
    needed = set(outputs.values())
    for node in reversed(graph.nodes):
        if node in needed or (node.meta["op"] == "guard" and node < max(outputs.values())):
            needed.update([node, *node.all_input_nodes])
    pruned, copies = fx.Graph(), dict[fx.Node, fx.Node]()
    for node in graph.nodes:
        if node in needed:
            copies[node] = pruned.node_copy(node, copies.__getitem__)
    pruned.output({name: copies[node] for name, node in outputs.items()}).meta["op"] = "output"
    return pruned

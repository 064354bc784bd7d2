"""A network with one channel switched off."""

import torch
from torch import Tensor, fx

from ..checks import index_in
from ..network.network import Network


def switched_off(net: Network, layer: str, channel: int) -> Network:
    """A twin of `net` in which that channel is zero everywhere, for all the layers that read it."""
    key, channel = net.layers[layer].key, index_in(channel, net.layers[layer].shape[0], f"channel of {layer}")
    layout = net.layers[layer].layout
    axis, index = layout.channel_axis if layout else 1, torch.tensor([channel], device=net.device)

    def switch_off(graph: fx.Graph) -> None:
        for node in [node for node in graph.nodes if node.meta.get("key") == key]:
            users = list(node.users)
            with graph.inserting_after(node):
                zeroed = graph.create_node(
                    "call_function", Tensor.index_fill, (node, axis, index, 0), {}, "switched_off"
                )
            zeroed.meta["op"] = "index_fill"
            for user in users:
                user.replace_input_with(node, zeroed)

    return net.rewritten(switch_off)

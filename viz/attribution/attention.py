"""Where a transformer's tokens look, and attention rollout (Abnar and Zuidema 2020)."""

from dataclasses import dataclass, replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, fx

from ..checks import index_in
from ..network.cut import call
from ..network.layouts import Tokens
from ..network.network import Network
from ..network.record import OUTPUT
from ..notebook import displayed
from .targets import on_device


@dataclass(frozen=True)
class Attention:
    weights: Tensor  # (blocks, heads, tokens, tokens); a row says what one token reads, and adds up to 1
    tokens: Tokens
    x: Tensor

    def rollout(self, patch: int | None = None) -> Tensor:
        """(rows, columns): each patch's share in what a token ends up holding. Half of each block is its shortcut."""
        identity = flow = torch.eye(self.weights.shape[-1])
        for block in self.weights:
            flow = (block.mean(0) + identity) / 2 @ flow
        return self._grid(flow[None], patch)[0]

    def heads(self, block: int, patch: int | None = None) -> Tensor:
        """(heads, rows, columns): what a token reads in one block."""
        return self._grid(self.weights[index_in(block, len(self.weights), "block")], patch)

    def _grid(self, matrices: Tensor, patch: int | None) -> Tensor:
        """`patch` counts in reading order. None is the class token, or without one the mean of all."""
        before, count = self.tokens.before, matrices.shape[1] - self.tokens.before - self.tokens.after
        if patch is None:
            rows = matrices[:, 0 if before else count] if before or self.tokens.after else matrices.mean(1)
        else:
            rows = matrices[:, before + index_in(patch, count, "patch")]
        return self.tokens.to_map(rows.T[None], self.x[None])[0]


@torch.no_grad()
def attention(net: Network, x: Tensor) -> Attention:
    """The weights of every attention that spans the whole picture."""
    grids = [layer for layer in net.layers.output_path if isinstance(layer.layout, Tokens)]
    images, found = on_device(net, x)[None], list[Tensor]()

    def watch(node: fx.Node, values: dict[fx.Node, Any]) -> Any:
        result = call(node, values)
        if (weights := _weights(node, values, result)) is not None:
            found.append(weights.float().cpu())
        return result

    with net.naming_size_errors(x.shape):
        net.cut([OUTPUT], images.shape)(images, watch)
    if not found:
        raise ValueError("This network has no attention, so there is none to show. Choose a ViT.")
    if not grids or any(w.shape != (1, found[0].shape[1], found[0].shape[3], found[0].shape[3]) for w in found):
        raise ValueError(
            "This network attends within windows or across sizes, which one map cannot show. Choose a ViT."
        )
    assert isinstance(grids[-1].layout, Tokens)
    return Attention(torch.cat(found), replace(grids[-1].layout, sequence_first=False), x.cpu())


@displayed
def attention_rollout(net: Network, x: Tensor) -> Tensor:
    """The class token's rollout, enlarged bilinearly to (h, w). It is the same for every class."""
    return F.interpolate(attention(net, x).rollout()[None, None], x.shape[1:], mode="bilinear")[0, 0]


def _weights(node: fx.Node, values: dict[fx.Node, Any], result: Any) -> Tensor | None:
    """Fused attention keeps no weights, but gives them back as its output if the values are the identity."""
    match node.meta["op"]:
        case "softmax" if result.ndim == 4:
            return result
        case "multi_head_attention_forward":
            return call(node, values, need_weights=True, average_attn_weights=False)[1]
        case "scaled_dot_product_attention":
            arguments: Any = fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
            (query, key, _, *rest), options = arguments
            identity = torch.eye(key.shape[-2]).to(key).expand(*key.shape[:-1], -1)
            return F.scaled_dot_product_attention(query, key, identity, *rest, **options)
    return None

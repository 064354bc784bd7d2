"""Rewrites that change what a network sees beyond the picture's border."""

from dataclasses import dataclass
from typing import Literal

import torch.nn.functional as F
from torch import fx

from .fields import window_of


@dataclass(frozen=True)
class Padded:
    """Every window is centred on its unit and padded by `mode`. With "circular", the picture has no border at all."""

    mode: Literal["circular", "replicate"]
    first_only: bool = False

    def __call__(self, graph: fx.Graph) -> None:
        for node in list(graph.nodes):
            if node.meta["op"] not in ("conv2d", "max_pool2d", "avg_pool2d") or not (window := window_of(node)):
                continue
            margins = [side for size, step, _ in reversed(window) for side in _margins(size, step)]
            node.update_kwarg("padding", 0)
            if any(margins):
                options = {"pad": margins, "mode": self.mode}
                with graph.inserting_before(node):
                    padded = graph.create_node("call_function", F.pad, node.args[:1], options, "pad")  # type: ignore[arg-type]
                padded.meta["op"] = "pad"
                node.update_arg(0, padded)
            if self.first_only:
                return


def _margins(size: int, step: int) -> tuple[int, int]:
    return ((size - 1) // 2, size // 2) if size > step else (0, 0)

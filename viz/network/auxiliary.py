"""Parts of a module that run only in training, such as GoogLeNet's auxiliary classifiers."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn

from .layers import Layers
from .record import record


@dataclass(frozen=True)
class Auxiliary:
    name: str
    reads: str  # a layer
    parameters: int


def auxiliaries(module: nn.Module, normalise: Callable[[Tensor], Tensor], x: Tensor, layers: Layers) -> list[Auxiliary]:
    idle = {
        name: count
        for name, child in module.named_children()
        if (count := sum(p.numel() for p in child.parameters()))
        and not any(f"{layer}.".startswith(f"{name}.") for layer in layers)
    }
    if not idle:
        return []
    module.training = True  # the outermost module alone, so that no batch norm learns anything
    try:
        recording, _ = record(module, normalise, x)
    except (RuntimeError, ValueError, TypeError, AssertionError):  # it may want labels then
        return []
    finally:
        module.training = False
    names, found = {layer.key: layer.name for layer in layers.values()}, dict[str, Auxiliary]()
    for node in recording.graph.nodes:
        owner = "".join(node.meta["scope"][:1])
        if owner in idle and (source := names.get(node.all_input_nodes[0].meta["key"])):
            found.setdefault(owner, Auxiliary(owner, source, idle[owner]))
    return list(found.values())

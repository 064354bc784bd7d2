"""The table of a network's layers: their names, shapes and costs."""

import difflib
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from torch import Tensor, fx, nn

from . import costs, ops
from .fields import Field, receptive_fields
from .layouts import Layout, layouts, map_shape
from .record import INPUT, OUTPUT, Recording, find_ancestors


@dataclass(frozen=True)
class Layer:
    name: str  # the module's path, or for a functional call the enclosing module and the operation
    label: str  # the name to show: the paper's where there is one, else `name`
    op: str  # "conv2d", "relu", "add", ...
    kind: str  # "convolution", "activation", "pooling", ...
    block: str  # the outermost module around it that is more than a list of modules
    inputs: tuple[str, ...]
    shape: tuple[int, ...]  # without the batch, at the network's own input size; a map's is (C, h, w)
    values: int  # how many numbers it gives for a picture
    parameters: int
    multiply_adds: int
    receptive_field: int  # in pixels, along the longer axis
    spans: Field | None  # where that field lies; None for a layer that sees the whole picture
    stride: int | None  # pixels between a map's neighbouring units
    reaches_output: bool = field(repr=False)  # False in a branch that the selected output does not depend on
    layout: Layout | None = field(repr=False)  # of a map, inside the network
    key: str = field(repr=False)  # of its node in a recording
    weight: Tensor | None = field(repr=False, compare=False)

    @property
    def is_map(self) -> bool:
        return self.layout is not None and self.shape[1] * self.shape[2] > 1

    @property
    def has_channels(self) -> bool:
        """Whether it is a map or a vector. Inside attention, values are neither."""
        return self.layout is not None or self.shape == (self.values,)


class Layers(Mapping[str, Layer]):
    """Layers in running order. Paper names ("relu4_2") and enclosing modules ("layer4") work as keys too."""

    def __init__(self, recording: Recording, module: nn.Module, input_size: tuple[int, int], is_backbone: bool) -> None:
        size = max(input_size)
        ancestors = find_ancestors(recording.nodes[OUTPUT])
        nodes = [node for node in recording.graph.nodes if _is_layer(node)]
        names, aliases = _names(recording, nodes)
        labels = _vgg_names(nodes)
        laid = layouts(recording.graph, input_size)
        fields = receptive_fields(recording.graph, laid)
        counted: set[int] = set()
        if not nodes:
            raise ValueError("The module has no layer: it returns its input.")
        first = next((node for node in nodes if node.meta["scope"]), nodes[0])
        lists = {path for path, m in module.named_modules() if type(m) in (nn.Sequential, nn.ModuleList)}
        lists |= _wrappers(nodes)
        self._layers: dict[str, Layer] = {}
        for node in nodes:
            name, op, spans = names[node], node.meta["op"], fields[node]
            inputs = tuple(_sources(node, names))
            weight = node.kwargs.get("weight")
            weight = weight if isinstance(weight, Tensor) else None
            reach = [span.size for span in spans] if spans else [size, *(self._reach(other) for other in inputs)]
            shape, layout = map_shape(node.meta["shape"], laid.get(node)), laid.get(node)
            self._layers[name] = Layer(
                name=name,
                label=labels.get(node, name),
                op=op,
                kind=ops.kind(op),
                block=next((path for path in node.meta["scope"] if path not in lists), INPUT if node < first else name),
                inputs=inputs,
                shape=shape,
                values=math.prod(node.meta["shape"]),
                parameters=costs.parameters(node, counted),
                multiply_adds=costs.multiply_adds(node),
                receptive_field=max(reach),
                spans=spans,
                stride=spans[0].stride
                if spans
                else round(input_size[0] / shape[1])
                if layout and shape[1] > 1
                else None,
                reaches_output=node in ancestors,
                layout=layout,
                key=node.meta["key"],
                weight=weight,
            )
        self._aliases = aliases | {label: names[node] for node, label in labels.items()}
        self.output_path = [layer for layer in self._layers.values() if layer.reaches_output]
        self.is_backbone = is_backbone  # The output is an embedding.

    def _reach(self, name: str) -> int:
        return self._layers[name].receptive_field if name in self._layers else 1

    def __getitem__(self, name: str) -> Layer:
        layer = self._layers.get(name) or self._layers.get(self._aliases.get(name, ""))
        if layer is None:
            close = difflib.get_close_matches(str(name), [*self._layers, *self._aliases])
            hint = f"Did you mean {' or '.join(close)}?" if close else "`list(net.layers)` gives the names."
            raise UnknownLayer(f"This network has no layer named {name!r}. {hint}")
        return layer

    def __contains__(self, name: object) -> bool:
        return name in self._layers or name in self._aliases

    def __iter__(self) -> Iterator[str]:
        return iter(self._layers)

    def __len__(self) -> int:
        return len(self._layers)


class UnknownLayer(ValueError, KeyError):
    __str__ = ValueError.__str__  # KeyError would wrap the message in quotes


def _is_layer(node: fx.Node) -> bool:
    return node.meta["op"] not in (INPUT, "normalise") and len(node.meta["shape"] or ()) >= 1


def _wrappers(nodes: list[fx.Node]) -> set[str]:
    """Modules that hold nearly the whole network, such as a "backbone" or an "encoder", and so are no block."""
    held = Counter(path for node in nodes for path in node.meta["scope"])
    return {path for path, count in held.items() if count > 0.8 * len(nodes) > 16}


def _sources(node: fx.Node, names: Mapping[fx.Node, str]) -> Iterator[str]:
    for source in node.all_input_nodes:
        if source in names:
            yield names[source]
        elif source.op == "placeholder":
            yield INPUT
        else:
            yield from _sources(source, names)


def _names(recording: Recording, nodes: list[fx.Node]) -> tuple[dict[fx.Node, str], dict[str, str]]:
    """A node that a module computes and returns takes the module's path; further calls get "_2", "_3", ..."""
    calls: Counter[str] = Counter()
    returned: dict[str, fx.Node] = {}
    for path, node in recording.module_outputs:
        calls[path] += 1
        returned[_unused(path if calls[path] == 1 else f"{path}_{calls[path]}", returned)] = node
    # Only a module with no modules inside lends its name: a block's last addition stays "block.add".
    enclosing = {path for node in nodes for path in node.meta["scope"][:-1]}
    names: dict[fx.Node, str] = {}
    for path, node in returned.items():
        scope = node.meta["scope"]
        if scope and scope[-1] not in enclosing and path.startswith(scope[-1]):
            names.setdefault(node, path)
    taken = dict(returned)
    for node in nodes:
        if node not in names:
            key = node.meta["key"]
            names[node] = key if taken.get(key) is node else _unused(key, taken)
            taken[names[node]] = node
    return names, {path: names[node] for path, node in returned.items() if node in names}


def _unused(name: str, taken: Mapping[str, fx.Node]) -> str:
    while name in taken:
        name += "_"
    return name


def _vgg_names(nodes: list[fx.Node]) -> dict[fx.Node, str]:
    """Simonyan and Zisserman's names, for any network with VGG's plan: five blocks, then three linear layers."""
    letters = {"conv2d": "c", "batch_norm": "b", "relu": "r", "max_pool2d": "p", "linear": "f", "add": "+", "cat": "+"}
    plan = [node for node in nodes if node.meta["op"] in letters]
    if not re.fullmatch(r"((cb?r)+p){5}(frfrf)?", "".join(letters[node.meta["op"]] for node in plan)):
        return {}
    names, block, index = {}, 1, 0
    for node in plan:
        match node.meta["op"]:
            case "conv2d":
                index += 1
                names[node] = f"conv{block}_{index}"
            case "batch_norm":
                names[node] = f"bn{block}_{index}"
            case "relu":
                names[node] = f"relu{block}_{index}" if index else f"relu{block - 1}"
            case "max_pool2d":
                names[node], block, index = f"pool{block}", block + 1, 0
            case "linear":
                names[node], block = f"fc{block}", block + 1
    return names

"""A replaced classifier head: its layers, which a state dict stores, and its activations, which it does not."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from torch import Tensor, nn

from .architectures import ends

ACTIVATIONS: dict[str, type[nn.Module]] = {
    "relu": nn.ReLU, "gelu": nn.GELU, "silu": nn.SiLU, "leaky_relu": nn.LeakyReLU, "tanh": nn.Tanh,
    "hardswish": nn.Hardswish, "elu": nn.ELU, "selu": nn.SELU, "mish": nn.Mish, "relu6": nn.ReLU6,
    "sigmoid": nn.Sigmoid,
}  # fmt: skip
COMMON_ACTIVATIONS = ("relu", "gelu", "silu", "leaky_relu", "tanh")  # The others are accepted by name.
NONE = "none"
NO_ACTIVATION = "no_activation"
MAX_VARIANT_COUNT = 40
MAX_ENUMERATED_SLOT_COUNT = 10

Activations = tuple[str, ...]  # One name, or NONE, for each of a layout's slots.


@dataclass(frozen=True)
class HeadLayout:
    path: str  # Of the replaced module in the model.
    stock: nn.Module = field(repr=False)  # The module that the architecture has at `path`.
    layers: dict[str, dict[str, Tensor]] = field(repr=False)  # By path below `path`, in order; none for a backbone.
    slots: tuple[int, ...]  # Indices of the layers that follow a module without parameters.
    leading_module_count: int  # Modules without parameters before the first layer.

    @property
    def matrices(self) -> list[Tensor]:
        return [tensors["weight"] for tensors in self.layers.values() if _is_linear(tensors)]

    @property
    def stock_width(self) -> int:
        """The number of features that the architecture's own head takes."""
        return next(
            module.weight.shape[1] for module in self.stock.modules() if isinstance(module, nn.Linear | nn.Conv2d)
        )

    @property
    def is_ambiguous(self) -> bool:
        """Whether a slot may well hold an activation. A single module before the first layer is taken for dropout."""
        return any(self.slots) or self.leading_module_count > 1

    def get_block(self, slot: int) -> int:
        """Return the number of linear layers before `slot`."""
        return sum(map(_is_linear, list(self.layers.values())[:slot]))


def read_head_layout(model: nn.Module, tensors: Mapping[str, Tensor], module_paths: Sequence[str]) -> HeadLayout:
    """Return the layout of the head in `tensors`. `module_paths` lists the saved model's modules, or is empty."""
    path = _find_replaced_path(model, tensors)
    layers: dict[str, dict[str, Tensor]] = {}
    for key, value in select_prefix(tensors, f"{path}.").items():
        layer_path, _, name = key.rpartition(".")
        layers.setdefault(layer_path, {})[name] = value

    children = [child.removeprefix(f"{path}.") for child in module_paths if child.startswith(f"{path}.")]
    children = [child for child in children if "parametrizations" not in child]
    leaves = [child for child in children if not any(other.startswith(f"{child}.") for other in children)]
    is_listed = set(layers) <= set(leaves)
    order = [leaf for leaf in leaves if leaf in layers] if is_listed else sorted(layers, key=_get_natural_sort_key)
    is_sequential = all(re.fullmatch(r"[\d.]*", layer_path) for layer_path in order)
    if not is_listed and not is_sequential:  # Only the order of linear layers is confirmed by their shapes.
        order = [layer_path for layer_path in order if _is_linear(layers[layer_path])]

    def is_adjacent(previous: str, following: str) -> bool:
        if not is_sequential:  # A custom `forward` may call any function between two layers.
            return False
        if is_listed:
            return leaves.index(following) == leaves.index(previous) + 1
        return following == _get_next_sibling(previous)

    leading_count = 0
    if order and is_listed:
        leading_count = leaves.index(order[0])
    elif order and is_sequential:
        leading_count = sum(map(int, re.findall(r"\d+", order[0])))
    slots = [0] if leading_count else []
    slots += [index for index in range(1, len(order)) if not is_adjacent(order[index - 1], order[index])]
    ordered_layers = {layer_path: layers[layer_path] for layer_path in order}
    return HeadLayout(path, model.get_submodule(path), ordered_layers, tuple(slots), leading_count)


def build_head(layout: HeadLayout, width: int, activations: Activations) -> nn.Module:
    """Return the head for `width` input features, without its weights."""
    is_flattening = any(isinstance(module, nn.Flatten) for module in layout.stock.children())
    if not layout.layers:
        return nn.Flatten() if is_flattening else nn.Identity()
    if list(layout.layers) == [""] and not is_flattening:
        return _build_layer(layout.layers[""], width, layout.stock)

    head = nn.Sequential()
    if is_flattening:
        head.add_module("flatten", nn.Flatten())
    activation_by_slot = dict(zip(layout.slots, activations, strict=True))
    previous_path = ""
    for index, (path, tensors) in enumerate(layout.layers.items()):
        if (activation := activation_by_slot.get(index, NONE)) != NONE:
            _add_nested_module(head, _get_next_sibling(previous_path), ACTIVATIONS[activation]())
        stock_layer = dict(layout.stock.named_children()).get(path)
        _add_nested_module(head, path or "fc", _build_layer(tensors, width, stock_layer))
        width = len(tensors["weight"]) if _is_linear(tensors) else width
        previous_path = path
    return head


def list_activations(layout: HeadLayout) -> list[Activations]:
    """Return up to `MAX_VARIANT_COUNT` assignments of activations to `layout.slots`, the most common designs first."""
    slot_count = len(layout.slots)
    blocks = [layout.get_block(slot) for slot in layout.slots]
    stock_names = [name for name, kind in ACTIVATIONS.items() if kind in map(type, layout.stock.modules())]
    names = list(dict.fromkeys([*COMMON_ACTIVATIONS, *stock_names]))

    def count_irregular_blocks(activations: Activations) -> int:
        """A regular head has one activation after each hidden linear layer, and none before the first."""
        active_blocks = [block for block, name in zip(blocks, activations, strict=True) if name != NONE]
        return sum(active_blocks.count(block) != min(block, 1) for block in set(blocks))

    other_variants: list[Activations] = []
    if slot_count <= MAX_ENUMERATED_SLOT_COUNT:
        other_variants = [variant for name in names for variant in itertools.product((name, NONE), repeat=slot_count)]
        other_variants.sort(key=count_irregular_blocks)
    if slot_count == 2:
        other_variants += [pair for pair in itertools.permutations(names, 2) if not count_irregular_blocks(pair)]
    variants = [*(_fill_first_slots(layout, name) for name in names), (NONE,) * slot_count, *other_variants]
    return list(dict.fromkeys(variants))[:MAX_VARIANT_COUNT]


def format_activations(layout: HeadLayout, activations: Activations) -> str:
    """Return "relu" for a ReLU in the first slot after each linear layer, else one name per slot: "none-relu"."""
    names = set(activations) - {NONE}
    if not names:
        return NO_ACTIVATION
    name = min(names)
    return name if activations == _fill_first_slots(layout, name) else "-".join(activations)


def parse_activations(layout: HeadLayout, text: str) -> Activations | None:
    """Invert `format_activations`. Return None if `text` names no activations for `layout`."""
    names = tuple(text.split("-"))
    if text == NO_ACTIVATION:
        return (NONE,) * len(layout.slots)
    if len(names) == len(layout.slots) and set(names) <= {NONE, *ACTIVATIONS}:
        return names
    if text in ACTIVATIONS and text in (activations := _fill_first_slots(layout, text)):
        return activations
    return None


def select_prefix(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """Return the entries whose key starts with `prefix`, without it."""
    return {key.removeprefix(prefix): value for key, value in tensors.items() if key.startswith(prefix)}


def _find_replaced_path(model: nn.Module, tensors: Mapping[str, Tensor]) -> str:
    """Return the classifier's path, or that of the `Sequential` around it if its other layers differ too."""
    path = ends(model)[1]
    parent_path, _, name = path.rpartition(".")
    parent = model.get_submodule(parent_path)
    if not parent_path or not isinstance(parent, nn.Sequential) or isinstance(model.get_submodule(path), nn.Conv2d):
        return path

    def get_sibling_shapes(state: Mapping[str, Tensor]) -> dict[str, tuple[int, ...]]:
        return {key: value.shape for key, value in state.items() if value.ndim and not key.startswith(f"{name}.")}

    saved = select_prefix(tensors, f"{parent_path}.")
    return path if get_sibling_shapes(saved) == get_sibling_shapes(parent.state_dict()) else parent_path


def _build_layer(tensors: Mapping[str, Tensor], width: int, stock: nn.Module | None) -> nn.Module:
    weight = tensors.get("weight")
    if weight is not None and weight.ndim == 4 and isinstance(stock, nn.Conv2d):
        return nn.Conv2d(width, len(weight), stock.kernel_size, bias="bias" in tensors)  # type: ignore[arg-type]
    if weight is not None and weight.ndim > 1:
        return nn.Linear(width, len(weight), "bias" in tensors)
    if "running_mean" in tensors:
        return nn.BatchNorm1d(width, affine=weight is not None)
    if weight is not None and weight.numel() == 1 and "bias" not in tensors:
        return nn.PReLU()
    return nn.LayerNorm(width, stock.eps if isinstance(stock, nn.LayerNorm) else 1e-5)


def _add_nested_module(container: nn.Module, path: str, module: nn.Module) -> None:
    *parent_names, name = path.split(".")
    for parent_name in parent_names:
        if not hasattr(container, parent_name):
            container.add_module(parent_name, nn.Sequential())
        container = container.get_submodule(parent_name)
    container.add_module(name, module)


def _fill_first_slots(layout: HeadLayout, name: str) -> Activations:
    blocks = [layout.get_block(slot) for slot in layout.slots]
    return tuple(name if block and blocks.index(block) == index else NONE for index, block in enumerate(blocks))


def _get_next_sibling(path: str) -> str:
    parent_path, separator, name = path.rpartition(".")
    if name.isdecimal():
        return f"{parent_path}{separator}{int(name) + 1}"
    return f"{path}_activation" if path else "activation"


def _get_natural_sort_key(path: str) -> list[str | int]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", path)]


def _is_linear(tensors: Mapping[str, Tensor]) -> bool:
    return "weight" in tensors and tensors["weight"].ndim > 1

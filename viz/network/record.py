"""Turns one real run of a module into a `torch.fx` graph.

Symbolic tracing fails on everyday `forward` code and patches `nn.Module` for the whole process. A
`TorchFunctionMode` sees every operation that really runs, and only in its own thread.
"""

import contextlib
import operator
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, is_dataclass
from itertools import chain, takewhile
from types import SimpleNamespace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, fx, nn
from torch.fx.node import map_aggregate
from torch.overrides import TorchFunctionMode
from torch.utils.hooks import RemovableHandle
from torch.utils.weak import WeakIdKeyDictionary

from . import ops

INPUT, OUTPUT = "input", "output"
READS_SIZE = {"shape", "size", "len", "numel", "nelement", "stride"}
READS_VALUES = {"item", "bool", "int", "float", "index", "tolist", "equal", "allclose"}
LEAVES_TORCH = {"numpy", "array"}


@dataclass
class Recording:
    """A graph whose nodes are plain function calls, with the weights as arguments.

    `node.meta` holds `key`, `op`, `scope` (the modules being run, outermost first) and `shape`. A key is the
    scope, the operation and a count, so it names the same operation in recordings at different sizes.
    """

    graph: fx.Graph = field(default_factory=fx.Graph)
    nodes: dict[str, fx.Node] = field(default_factory=dict)
    module_outputs: list[tuple[str, fx.Node]] = field(default_factory=list)  # in the order that modules return
    any_size: set[str] = field(default_factory=set)  # keys recorded before `forward` first looked at a size
    outputs: dict[str, fx.Node] = field(default_factory=dict)  # By the keys of `flatten_outputs`.
    may_differ_from_module: bool = False  # It holds a constant of unknown origin, or a changed `squeeze()`.
    uses_autocast: bool = False  # `forward` enables autocast, which the recording ignores.

    def set_output(self, key: str) -> None:
        """Make the entry `key` of `outputs` the node named OUTPUT. A recording that stopped early has none."""
        if key in self.outputs:
            self.nodes[OUTPUT] = self.outputs[key]


class _Complete(Exception):
    """Everything wanted has been recorded."""


@torch.inference_mode(False)  # inference tensors have no version counter
@torch.no_grad()
def record(
    module: nn.Module, normalise: Callable[[Tensor], Tensor], images: Tensor, until: frozenset[str] = frozenset()
) -> tuple[Recording, dict[str, Tensor]]:
    """Record `module(normalise(images))`, stopping once the keys in `until` exist. Returns the outputs too.

    Hooks sit on the module meanwhile, so the caller must not share it between threads.
    """
    recorder = _Recorder(module, until)
    outputs = {}
    source = recorder.add(INPUT, None, (), {}, images)
    x = normalise(images)
    recorder.add("normalise", normalise, (source,), {}, x)
    with contextlib.suppress(_Complete), recorder.following(module), recorder:
        outputs = flatten_outputs(module(x))
        if not recorder.read_size:
            recorder.recording.any_size.add(OUTPUT)
    outputs = {key: value for key, value in outputs.items() if value in recorder.node_of and value.is_floating_point()}
    recorder.recording.outputs = {key: recorder.node_of[value] for key, value in outputs.items()}
    return recorder.recording, outputs


def flatten_outputs(value: Any, key: str = "") -> dict[str, Tensor]:
    """Return the tensors in nested tuples, mappings and dataclasses by paths such as "0" or "heads.logits"."""
    if isinstance(value, Tensor):
        return {key: value}
    if hasattr(value, "_asdict"):
        value = value._asdict()
    elif isinstance(value, tuple | list):
        value = dict(enumerate(value))
    elif not isinstance(value, Mapping):
        value = vars(value) if is_dataclass(value) or isinstance(value, SimpleNamespace) else {}
    tensors: dict[str, Tensor] = {}
    for name, item in value.items():
        tensors |= flatten_outputs(item, f"{key}.{name}" if key else str(name))
    return tensors


def find_ancestors(node: fx.Node) -> set[fx.Node]:
    """Return `node` and all nodes that its value depends on."""
    ancestors = {node}
    for other in reversed(node.graph.nodes):
        if other in ancestors:
            ancestors.update(other.all_input_nodes)
    return ancestors


class _Recorder(TorchFunctionMode):
    def __init__(self, module: nn.Module, until: frozenset[str]) -> None:
        super().__init__()
        self.recording = Recording()
        self.until = until
        self.node_of = WeakIdKeyDictionary()  # tensor -> the node that holds its current value
        self.constants = WeakIdKeyDictionary(dict.fromkeys(chain(module.parameters(), module.buffers())))
        self.scope: list[str] = []
        self.seen: Counter[str] = Counter()
        self.read_size = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self.until and self.until <= self.recording.nodes.keys():
            raise _Complete
        tensors = _find_tensors((args, kwargs))
        if tensors and torch.is_autocast_enabled(device_type := tensors[0].device.type):
            self.recording.uses_autocast = True
            with torch.autocast(device_type, enabled=False):
                return self.__torch_function__(func, types, args, kwargs)
        if not all(tensor in self.node_of or tensor in self.constants for tensor in tensors):
            self.recording.may_differ_from_module = True
        if not any(tensor in self.node_of for tensor in tensors):
            result = func(*args, **kwargs)  # Arithmetic on weights alone ends up in the graph as a constant.
            self.constants.update(dict.fromkeys(_find_tensors(result)))
            return result

        op = ops.op_name(func)
        if op in ("register_hook", "retain_grad"):  # They would raise, since no tensor requires a gradient here.
            return RemovableHandle(OrderedDict())
        if op in ("detach", "data") and len(tensors) == 1:  # Gradients must reach the image through a frozen backbone.
            return tensors[0]
        if op == "squeeze" and len(args) + len(kwargs) == 1 and tensors[0].ndim > 1:
            # As for the batches that the module was trained on, the batch dimension is kept.
            func, args, kwargs = Tensor.squeeze, (tensors[0], tuple(range(1, tensors[0].ndim))), {}
            self.recording.may_differ_from_module = True
        if op in LEAVES_TORCH:
            self.recording.may_differ_from_module = True
        node_args, node_kwargs = map_aggregate((args, kwargs), self.argument)
        first, version = tensors[0], tensors[0]._version
        if first not in self.node_of and func.__name__.endswith("_") and args and args[0] is first:
            node_args = (first.clone(), *node_args[1:])  # `total = torch.zeros(...); total += x`
        result = func(*args, **kwargs)
        in_place = first._version != version

        if in_place or (isinstance(result, Tensor) and result is not first):
            call = ops.canonical(func, node_args, node_kwargs, in_place)
            if call[0] in (torch.relu, F.relu6, torch.cat):  # they have other spellings
                op = ops.op_name(call[0])
            self.add(op, *call, first if in_place else result)
        elif isinstance(result, tuple | list) and any(isinstance(part, Tensor) for part in result):
            parts = self.add(op, func, node_args, node_kwargs, None)
            for index, part in enumerate(result):
                self.add("part", operator.getitem, (parts, index), {}, part)
        elif op in READS_SIZE:
            self.read_size = True
        elif op in READS_VALUES and not isinstance(result, Tensor):
            self.add("guard", _same_branch, (func, node_args, node_kwargs, result), {}, None)
        return result

    def argument(self, value: Any) -> Any:
        return self.node_of.get(value, value) if isinstance(value, Tensor) else value

    def add(self, op: str, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> fx.Node:
        graph, key = self.recording.graph, ".".join([*self.scope[-1:], op])
        self.seen[key] += 1
        if self.seen[key] > 1:
            key += f"_{self.seen[key]}"
        node = graph.placeholder(op) if func is None else graph.create_node("call_function", func, args, kwargs, op)
        node.meta.update(key=key, op=op, scope=tuple(self.scope), shape=None)
        if isinstance(result, Tensor):
            node.meta["shape"] = tuple(result.shape)
            self.node_of[result] = node
        self.recording.nodes[key] = node
        if not self.read_size:
            self.recording.any_size.add(key)
        return node

    @contextlib.contextmanager
    def following(self, root: nn.Module) -> Iterator[None]:
        """Keep `scope` up to date, and note which node each module returns."""
        paths = {module: path for path, module in root.named_modules() if path}

        hook_starts: list[tuple[fx.Node, Any]] = []  # The last node and the output before a module's own hooks ran.

        def begin_hooks(module: nn.Module, _: Any, output: Any) -> None:
            hook_starts.append((next(iter(reversed(self.recording.graph.nodes))), self.get_nodes(output)))

        def leave(module: nn.Module, _: Any, output: Any) -> None:
            last_node, output_nodes = hook_starts.pop()
            if self.get_nodes(output) == output_nodes:  # Hooks that only log values do not constrain the input.
                self.remove_guards_after(last_node)
            if module is root:
                return
            path = self.scope.pop()
            if isinstance(output, Tensor) and output in self.node_of:
                self.recording.module_outputs.append((path, self.node_of[output]))

        with contextlib.ExitStack() as hooks:
            for module in paths:
                hooks.enter_context(module.register_forward_pre_hook(lambda m, _: self.scope.append(paths[m])))
            for module in root.modules():
                hooks.enter_context(module.register_forward_hook(begin_hooks, prepend=True))
                hooks.enter_context(module.register_forward_hook(leave))
            yield

    def get_nodes(self, value: Any) -> list[fx.Node | None]:
        return [self.node_of.get(tensor) for tensor in flatten_outputs(value).values()]

    def remove_guards_after(self, last_node: fx.Node) -> None:
        later_nodes = takewhile(lambda node: node is not last_node, reversed(self.recording.graph.nodes))
        for guard in [node for node in later_nodes if node.meta["op"] == "guard"]:
            del self.recording.nodes[guard.meta["key"]]
            self.recording.graph.erase_node(guard)


def _find_tensors(value: Any) -> list[Tensor]:
    tensors: list[Tensor] = []
    map_aggregate(value, lambda item: tensors.append(item) if isinstance(item, Tensor) else None)
    return tensors


def _same_branch(func: Callable[..., Any], args: Any, kwargs: Any, recorded: Any) -> None:
    if func(*args, **kwargs) != recorded:
        raise ValueError(
            "The network's `forward` reads values into Python, and for this picture they differ from the recorded "
            "ones. Express the choice with tensor operations, such as `torch.where`."
        )

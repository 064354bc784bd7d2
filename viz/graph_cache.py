"""Replays repeated calls of a tensor function as CUDA graphs, which removes their kernel launch overhead."""

import logging
import threading
from collections.abc import Callable, Hashable, Sequence

import torch
from cachetools import LRUCache
from torch import Tensor

from .replay import Recordable, record

log = logging.getLogger(__name__)

MAX_GRAPHS = 6  # Each captured graph keeps a private memory pool with its intermediate tensors.
REPLAY_TOLERANCE = 1e-2  # Maximum relative error of the first replay against the eager result.

TensorFunction = Callable[..., Tensor]


class GraphCache:
    """A thread-safe LRU cache of CUDA graphs. On other devices it calls the function directly."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self.is_enabled = device.type == "cuda"
        self._lock = threading.Lock()
        self._entries: LRUCache[Hashable, _GraphedFunction] = LRUCache(MAX_GRAPHS)

    def call(self, key: Hashable, function: TensorFunction, *inputs: Tensor) -> Tensor:
        """Return `function(*inputs)`: eagerly on the first call with `key`, by graph replay on later calls.

        Equal keys must mean equivalent functions. A graph does not own the tensors that it reads, so `key` or the
        closure of `function` must reference all of them; the cache keeps both from the first call.
        """
        if not self.is_enabled:
            return function(*inputs)
        key = (key, *(tensor.shape for tensor in inputs))
        with self._lock:
            entry = self._entries.setdefault(key, _GraphedFunction(function, self._device))
        return entry(inputs)

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()


class _GraphedFunction:
    def __init__(self, function: TensorFunction, device: torch.device) -> None:
        self._function = function
        self._device = device
        self._lock = threading.Lock()
        self._call_count = 0
        self._replay: TensorFunction | None = None

    @torch.inference_mode(False)
    def __call__(self, inputs: Sequence[Tensor]) -> Tensor:
        with self._lock:
            if self._replay:
                return self._replay(*inputs)
            result = self._function(*inputs)
            self._call_count += 1
            if self._call_count == 2:
                self._replay = self._capture(inputs, result)
            return result

    def _capture(self, inputs: Sequence[Tensor], expected: Tensor) -> TensorFunction | None:
        """Return the replay function, or None if capture fails or does not reproduce `expected`."""
        static_inputs = [tensor.clone() for tensor in inputs]
        static_output = torch.zeros_like(expected)
        function = self._function

        def write_output() -> None:
            static_output.copy_(function(*static_inputs))

        try:
            with Recordable(self._device):
                function(*static_inputs)
            replay_graph = record(write_output, lambda: function(*static_inputs), self._device)
        except RuntimeError as error:  # Typically a model whose `forward` reads a value back to the host.
            log.warning("CUDA graph capture failed, so the function runs eagerly: %s", error)
            return None

        def replay(*new_inputs: Tensor) -> Tensor:
            for static_input, new_input in zip(static_inputs, new_inputs, strict=True):
                static_input.copy_(new_input)
            replay_graph()
            return static_output.clone()

        if (replay(*inputs) - expected).float().norm() <= REPLAY_TOLERANCE * expected.float().norm():
            return replay
        log.warning("The CUDA graph's output differs from the eager output, so the function runs eagerly.")
        return None

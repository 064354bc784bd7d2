"""The bytes that work moves outside its convolutions, and how fast the machine can move them."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.fx.node import map_aggregate
from torch.utils._python_dispatch import TorchDispatchMode

from .timing import timed

UNCOUNTED = ("convolution", "bmm", "empty", "_unsafe_view")  # counted as arithmetic, or touching no memory


class Traffic(TorchDispatchMode):
    """Adds up each operation's inputs and outputs, forward and back. It cannot see into a replayed CUDA graph."""

    bytes = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if not func.is_view and not any(word in func.__name__ for word in UNCOUNTED):
            map_aggregate((args, result), self._add)
        return result

    def _add(self, value: Any) -> None:
        if isinstance(value, Tensor):
            self.bytes += min(value.nbytes, value.untyped_storage().nbytes())  # an expanded one is read once


def bandwidth(device: torch.device) -> float:
    """Bytes read and written a second, in a copy that no cache holds."""
    source, target = torch.ones(2, 2**26, device=device)
    return 2 * source.nbytes / min(timed(partial(target.copy_, source)).seconds for _ in range(10))

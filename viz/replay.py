"""CUDA graphs: work that is recorded once, so that its hundreds of kernels start with one call."""

import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

recording = threading.RLock()  # one graph at a time, and no memory may go back to the driver meanwhile


def record(work: Callable[[], object], rehearsal: Callable[[], object], device: torch.device) -> Callable[[], None]:
    """Records `work` without doing it, and returns what does it.

    `rehearsal` calls the same libraries and changes nothing: they allocate once for each stream, which cannot be
    recorded.
    """
    graph = torch.cuda.CUDAGraph()
    with recording, torch.cuda.device(device):
        main, side = torch.cuda.current_stream(), _side_stream(device)
        side.wait_stream(main)
        with torch.cuda.stream(side):  # gives the main stream back even if the graph's own exit raises
            rehearsal()
            with torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
                work()
        main.wait_stream(side)
    return graph.replay


class Recordable(TorchDispatchMode):
    """Inside it, an operation that waits for `device` raises a RuntimeError.

    In a recording it would fail as well, but leave torch 2.11 unable to give any memory back to the driver.
    """

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self._device_type = device.type

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        waits = torch.Tag.data_dependent_output in func.tags or torch.Tag.dynamic_output_shape in func.tags
        if func is torch.ops.aten.index.Tensor:
            waits = any(isinstance(index, Tensor) and index.dtype == torch.bool for index in args[1])
        waits = waits and args[0].device.type == self._device_type
        if func is torch.ops.aten._to_copy.default:
            waits = ((kwargs or {}).get("device") or args[0].device).type != args[0].device.type
        if waits:
            raise RuntimeError(f"{func} waits for the device.")
        return func(*args, **(kwargs or {}))


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """Always the same one, since cuBLAS keeps a workspace for each."""
    return torch.cuda.Stream(device)

"""Selects CPU convolution kernels by timing them. The fastest depends on the processor, not on its instruction set."""

import contextlib
import hashlib
import json
import math
import platform
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import torch
import torch.nn.functional as F
from platformdirs import user_cache_path

from ..files import write_whole
from .winograd import WinogradConv

# (channels, size) of a shallow and a deep 3 × 3 convolution with equal operation counts, as in VGG and ResNet.
BENCHMARK_SHAPES = ((128, 80), (256, 40))
BENCHMARK_ROUNDS = 6
MIN_SPEEDUP = 1.1  # A smaller gain is within timing noise, and does not justify other rounding.

_lock = threading.Lock()


@dataclass(frozen=True)
class KernelSelection:
    winograd: bool  # Winograd's algorithm is faster than the stock float32 convolution.
    bfloat16: bool  # The stock bfloat16 convolution is faster than both.


def get_kernel_selection() -> KernelSelection:
    """Return this processor's selection. It is stored on disk, so that all processes round alike."""
    with _lock:
        return _load_or_measure()


def select_kernels(seconds: Mapping[str, float]) -> KernelSelection:
    """Select from the times of "direct", "winograd" and, where the processor has it, "bfloat16"."""
    winograd = MIN_SPEEDUP * seconds["winograd"] < seconds["direct"]
    float32_seconds = seconds["winograd" if winograd else "direct"]
    return KernelSelection(winograd, MIN_SPEEDUP * seconds.get("bfloat16", math.inf) < float32_seconds)


@torch.inference_mode(False)
@torch.no_grad()
def time_kernels() -> dict[str, float]:
    """Return each kernel's shortest time in seconds. Rounds alternate, so that other load affects all alike."""
    calls = [_create_kernel_calls(channels, size) for channels, size in BENCHMARK_SHAPES]
    seconds = [dict.fromkeys(by_kernel, math.inf) for by_kernel in calls]
    for _ in range(BENCHMARK_ROUNDS):
        for by_kernel, shortest in zip(calls, seconds, strict=True):
            for name, call in by_kernel.items():
                start_time = time.perf_counter()
                call()
                shortest[name] = min(shortest[name], time.perf_counter() - start_time)
    return {name: sum(shortest[name] for shortest in seconds) for name in seconds[0]}


def _create_kernel_calls(channels: int, size: int) -> dict[str, Callable[[], object]]:
    x = torch.ones(1, channels, size, size).contiguous(memory_format=torch.channels_last)
    weight = torch.ones(channels, channels, 3, 3).contiguous(memory_format=torch.channels_last)
    winograd = WinogradConv(weight)
    calls: dict[str, Callable[[], object]] = {
        "direct": lambda: F.conv2d(x, weight, padding=1),
        "winograd": lambda: winograd(x, None, 1),
    }
    if torch.cpu._is_avx512_bf16_supported():  # Emulated bfloat16 would take seconds to time.
        half_x = x.bfloat16()
        half_weight = weight.bfloat16()
        calls["bfloat16"] = lambda: F.conv2d(half_x, half_weight, padding=1)
    return calls


@cache
def _load_or_measure() -> KernelSelection:
    path = user_cache_path("convlens") / "kernels-v1" / f"{_compute_processor_digest()}.json"
    with contextlib.suppress(OSError, ValueError, TypeError):  # A missing or corrupt file is measured again.
        return KernelSelection(**json.loads(path.read_bytes()))
    selection = select_kernels(time_kernels())
    with contextlib.suppress(OSError):  # With a read-only cache, each process measures.
        write_whole(path, json.dumps(asdict(selection)).encode())
    return selection


def _compute_processor_digest() -> str:
    """Distinguish machines that share a home directory, and torch versions."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    model = sorted({line for line in lines if line.startswith(("model", "cpu family", "CPU part"))})
    description = (model, platform.machine(), torch.backends.cpu.get_cpu_capability(), torch.__version__)
    return hashlib.sha256(repr(description).encode()).hexdigest()[:16]

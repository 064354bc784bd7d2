"""Which device computes."""

import ctypes
import platform
from functools import cache

import torch

from .replay import recording

# Parameters of glibc's mallopt(3).
M_TRIM_THRESHOLD = -1
M_TOP_PAD = -2
M_MMAP_THRESHOLD = -3
MMAP_THRESHOLD_BYTES = 2**25  # The upper limit of glibc's adaptive threshold, which any mallopt call disables.


def best_device() -> torch.device:
    """CUDA if there is one, else Apple's MPS, else the CPU."""
    if torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{torch.cuda.get_device_name(device)} (CUDA)"
    if device.type == "mps":
        return "Apple GPU (MPS)"
    return f"CPU, {torch.get_num_threads()} threads"


def retain_freed_memory() -> None:
    """Make glibc keep freed heap pages until `return_memory`.

    By default it unmaps them after each optimization step, and the page faults take a sixth of the next step's time.
    """
    _configure_malloc(trim_threshold=2**30, top_pad=2**26)


def return_memory() -> None:
    """Hand what is freed back to the system. Torch on a GPU, and glibc, would keep gigabytes for reuse."""
    with recording:
        torch.cuda.empty_cache()
    _configure_malloc(trim_threshold=2 * MMAP_THRESHOLD_BYTES, top_pad=2**17)  # glibc's own steady state.
    if glibc := _load_glibc():
        glibc.malloc_trim(0)


def _configure_malloc(trim_threshold: int, top_pad: int) -> None:
    if glibc := _load_glibc():
        glibc.mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES)
        glibc.mallopt(M_TRIM_THRESHOLD, trim_threshold)
        glibc.mallopt(M_TOP_PAD, top_pad)


@cache
def _load_glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None

"""Deserializing a checkpoint file. Nothing in the file is executed."""

import argparse
import pickle
import re
import threading
import types
import zipfile
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open

MAX_BYTES = 2**31
RESAVE = 'torch.save(torch.load("your.pt", weights_only=False).state_dict(), "weights.pt")'
QUANTIZED_MESSAGE = (
    "The checkpoint is quantized, and quantized layers have no gradients. "
    "Open the floating-point checkpoint from before quantization."
)
# A ModelProto starts with field 1, `ir_version`, followed by the tag of one of its fields 2 to 8.
ONNX_HEADER = re.compile(rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a\x42]")


class PickledArray:
    """Replaces `numpy.ndarray` during unpickling, because its constructor can read object pointers from raw bytes."""

    def __init__(self, *_: object) -> None:
        self.values: Any = None

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, is_fortran, data = state
        self.values = np.frombuffer(data, dtype).reshape(shape, order="F" if is_fortran else "C")

    def tolist(self) -> Any:
        return np.asarray(self.values).tolist()


def _create_plain_dict(*_: object) -> dict[Any, Any]:
    """Replaces `defaultdict` during unpickling. Its factory is discarded."""
    return {}


# Plain data that training scripts save beside the weights. Every path class becomes a pure path, which any system
# can instantiate; Python 3.13 pickles them under `pathlib._local`.
SAFE_GLOBALS: list[Any] = [
    argparse.Namespace,
    types.SimpleNamespace,
    (_create_plain_dict, "collections.defaultdict"),
    *(list, dict, int, float),
    np.dtype,
    *(type(np.dtype(code)) for code in "?bBhilqefdU"),
    (PickledArray, "numpy.ndarray"),
    *((PickledArray, f"numpy.{core}.multiarray._reconstruct") for core in ("core", "_core")),
    *((np.float64().__reduce__()[0], f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")),
    *(
        (path_class, f"{module}.{name}")
        for module in ("pathlib", "pathlib._local")
        for path_class in (PurePosixPath, PureWindowsPath)
        for name in (path_class.__name__, path_class.__name__.removeprefix("Pure"))
    ),
]
_safe_globals_lock = threading.Lock()


def load_content(path: Path) -> Any:
    """Return the saved object. For safetensors, that is the tensors, with the header's strings under "metadata"."""
    header = b""
    try:
        if not path.is_file():
            raise ValueError("That is not a file. Give the checkpoint's own path.")
        if path.stat().st_size > MAX_BYTES:
            raise ValueError("The file is larger than 2 GB. Save the weights alone, without the optimizer's state.")
        with path.open("rb") as file:
            header = file.read(9)
            if header[8:] == b"{":
                with safe_open(path, "pt") as archive:
                    tensors = {key: archive.get_tensor(key) for key in archive.keys()}  # noqa: SIM118
                    return {"metadata": archive.metadata(), **tensors}
            file.seek(0)
            with _safe_globals_lock, torch.serialization.safe_globals(SAFE_GLOBALS):
                return torch.load(file, "cpu", weights_only=True)
    except PermissionError as error:
        raise ValueError(f"The file cannot be read: {error.strerror}.") from error
    except (pickle.UnpicklingError, RuntimeError, OSError, EOFError, SafetensorError, LookupError, TypeError) as error:
        raise ValueError(_describe_load_error(path, header, str(error))) from error


def _describe_load_error(path: Path, header: bytes, message: str) -> str:
    if ONNX_HEADER.match(header):
        return (
            "The file is an ONNX model, which has no PyTorch modules or gradients. "
            "Save the model that it was exported from: torch.save(model.state_dict(), path)."
        )
    if "TorchScript" in message and zipfile.is_zipfile(path):
        line = 'torch.save(torch.jit.load("your.pt").state_dict(), "weights.pt")'
        return f"The file is TorchScript, which carries code, so it is not opened. If you trust it, re-save it: {line}"
    if re.search(r"quantiz|qtensor|torchao", message, re.IGNORECASE):
        return QUANTIZED_MESSAGE
    if match := re.search(r"GLOBAL (\S+)", message):
        return (
            f"The file holds a pickled object ({match[1]}), and opening that could run code. If you trust it, re-save "
            f"the weights alone: {RESAVE}. For a training checkpoint, write its key in place of .state_dict()."
        )
    return "The file is not a safetensors or PyTorch checkpoint, or is cut short. Save or copy it again."

"""Recording a module whose input format is not known yet, and checking the recording against the module."""

import contextlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from .cut import Cut
from .normalization import Normalize, Statistic, detect_internal_normalization, resolve_statistics
from .preprocess import SIZE_KEYS, Preprocessing
from .record import OUTPUT, Recording, flatten_outputs, record

CHANNEL_MISMATCH = re.compile(r"expected input\[1, 3, .*\] to have (\d+) channels")


@dataclass(frozen=True)
class Trace:
    recording: Recording
    outputs: dict[str, Tensor]  # What the module returned for `create_example`, by the keys of `recording.outputs`.
    preprocessing: Preprocessing
    normalize: Normalize


class _InputError(ValueError):
    """The module rejects the shape of its input."""


@torch.inference_mode(False)
def create_example(shape: tuple[int, ...], device: torch.device, seed: int = 0) -> Tensor:
    return torch.rand(*shape, generator=torch.Generator().manual_seed(seed)).to(device)


@torch.inference_mode(False)
def trace_module(
    module: nn.Module,
    config: Mapping[str, Any],
    geometry: Preprocessing,
    mean: Statistic | None,
    std: Statistic | None,
    device: torch.device,
) -> Trace:
    """Record `module` on three input channels or else one, and complete `geometry` with its normalization."""
    has_config = any(key in config for key in (*SIZE_KEYS, "mean", "std"))
    source = config.get("preprocessing_source") or ("the model's configuration" if has_config else "ImageNet defaults")

    def trace_with(channel_count: int) -> Trace:
        means, stds = resolve_statistics(config, mean, std, channel_count)
        return _record_example(module, replace(geometry, mean=means, std=stds, source=source), device)

    trace = _try_channel_counts(trace_with)
    if mean is not None or std is not None or ("mean" in config and not config.get("is_inherited")):
        return trace
    white = detect_internal_normalization(trace.recording, trace.normalize, geometry.input_size)
    if white is None:
        return trace
    channel_count = len(trace.preprocessing.mean)
    source += f", for a module that normalizes pixels from 0 to {white} itself"
    unnormalized = replace(geometry, mean=(0.0,) * channel_count, std=(1 / white,) * channel_count, source=source)
    return _record_example(module, unnormalized, device)


@torch.no_grad()
def verify_trace(trace: Trace, module: nn.Module, output_key: str, device: torch.device) -> None:
    """Raise a ValueError unless the recorded graph computes the module's output `output_key`."""
    expected = trace.outputs[output_key]
    if not expected.isfinite().all():
        raise ValueError("The network's output is not a finite number. Its weights may have diverged in training.")
    # A value that was frozen into the graph as a constant only shows on a second image.
    needs_second_image = trace.recording.may_differ_from_module
    example = create_example((1, 3, *trace.preprocessing.input_size), device, seed=int(needs_second_image))
    if needs_second_image:
        expected = _run_module(trace, module, example)[output_key]
    actual = Cut(trace.recording.graph, {OUTPUT: trace.recording.outputs[output_key]})(example)[OUTPUT]
    if actual.numel() != expected.numel() or not torch.allclose(
        actual.flatten(), expected.flatten(), rtol=1e-3, atol=1e-4
    ):
        raise ValueError(
            "The recorded network does not give the module's output. Its `forward` may be random (`F.dropout` without "
            "`training=self.training`), compute with NumPy or a TorchScript function, or change a slice of a tensor in "
            "place: assign the slice instead."
        )


def _run_module(trace: Trace, module: nn.Module, images: Tensor) -> dict[str, Tensor]:
    """Run `module` as it is, unless it needs what `record` adds: float32, a kept batch dimension, or inert hooks."""
    if not trace.recording.uses_autocast:
        with contextlib.suppress(RuntimeError, IndexError, ValueError):
            return flatten_outputs(module(trace.normalize(images)))
    return record(module, trace.normalize, images)[1]


def _try_channel_counts(trace_with: Callable[[int], Trace]) -> Trace:
    try:
        return trace_with(3)
    except _InputError as color_error:
        mismatch = CHANNEL_MISMATCH.search(str(color_error))
        if mismatch and mismatch[1] == "1":
            return trace_with(1)
        try:
            return trace_with(1)
        except ValueError:
            if mismatch:
                raise ValueError(
                    f"The network's first convolution takes {mismatch[1]} channels; images have 1 or 3."
                ) from color_error
            raise color_error from color_error.__cause__


def _record_example(module: nn.Module, preprocessing: Preprocessing, device: torch.device) -> Trace:
    height, width = preprocessing.input_size
    failure = f"The network fails on an image of {width} × {height} px; give its `size=`."
    normalize = Normalize(preprocessing, device)
    try:
        recording, outputs = record(module, normalize, create_example((1, 3, height, width), device))
    except torch.OutOfMemoryError:
        raise
    except (RuntimeError, AssertionError, ValueError, IndexError) as error:
        raise _InputError(f"{failure} ({error})") from error
    except (TypeError, AttributeError, KeyError) as error:
        raise ValueError(f"`forward` fails on a tensor of images alone ({type(error).__name__}: {error}).") from error
    if not outputs:
        raise ValueError(
            "The module returns no float tensor that torch operations compute from its input. "
            "Its `forward` may return class indices, or compute with NumPy, ONNX or a TorchScript function."
        )
    # `view(-1, features)` turns surplus pixels or channels into further rows, without an error.
    if len(outputs) == 1 and (value := next(iter(outputs.values()))).ndim == 2 and len(value) != 1:
        raise _InputError(f"{failure} (It returns {len(value)} rows for one image.)")
    return Trace(recording, outputs, preprocessing, normalize)
